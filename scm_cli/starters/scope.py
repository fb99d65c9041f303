"""Guesses at a model's parameters, and at which of its columns are covariates."""

import re
from dataclasses import dataclass, field

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.covariates.placement import find_slot
from scm_cli.covariates.statistics import Covariate, Kind, describe
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.data_spec import RESERVED_LABELS
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.labels import etas_in
from scm_cli.nonmem.model import Model

MISSING = -99
_MOST_LEVELS = 8
_DESIGN = re.compile(
    r"C|TAD.*|TAFD|TALD|TS[FL]D|N?TIM.*|NOMT.*|NTAD|DAY|VISIT|OCC.*|PERIOD|FLAG|TYPE|DVID|BLQ|BQL|CENS|L?LOQ|LIMIT|ROW|REC.*"
    r"|LINE|NUM|REF|.*DV|CONC|CP|.*SUBJ.*|.{0,2}ID|DOS.*"
)
_SIZE = re.compile(r"B?WT|B?WGT|WEIGHT|T?BW|IBW|LB[MW]|FFM|BSA|BMI|HT|HGT|HEIGHT|CRCL|CLCR|E?GFR")
_RANDOM_PART = re.compile(r"(ET|IOV|BOV|IIV|BSV|ISV|KAPPA|PHI|BXPAR).*")


@dataclass
class Guess:
    parameters: list[str]
    covariates: dict[str, Covariate] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The columns, by the reason."""

    def entries(self, model: Model) -> list[tuple[list[str], list[str], str | None]]:
        """Parameters, covariates and form, without the relations that the model has or has no place for."""
        groups: dict[tuple[tuple[str, ...], str | None], list[str]] = {}
        for name, covariate in self.covariates.items():
            open_ones = tuple(
                each
                for each in self.parameters
                if name not in syntax.sources(model.statements, each)
                and _has_slot(model, each, covariate.varies_within_subject)
            )
            is_power = covariate.kind == "continuous" and _SIZE.fullmatch(name) and covariate.minimum > 0
            groups.setdefault((open_ones, "power" if is_power else None), []).append(name)
        return [(list(parameters), names, form) for (parameters, form), names in groups.items() if parameters]


def guess_scope(model: Model, dataset: Dataset, candidates: list[str]) -> Guess:
    guess = Guess(_parameters(model))
    for name in candidates:
        if reason := _objection(model, dataset, name):
            guess.left_out.setdefault(reason, []).append(name)
            continue
        values = np.unique(_present(dataset, name))
        is_coded = len(values) <= min(_MOST_LEVELS, len(dataset.starts) / 3) and not (values % 1).any()
        kind: Kind = "categorical" if len(values) == 2 or (is_coded and not _SIZE.fullmatch(name)) else "continuous"
        guess.covariates[name] = describe(dataset, name, kind, MISSING, None, None, "")
    return guess


def candidate_columns(model: Model) -> list[str]:
    columns = [column.names for column in model.data.columns if not column.dropped]
    return [names[0] for names in columns if RESERVED_LABELS.isdisjoint(names)]


def _present(dataset: Dataset, name: str) -> Floats:
    return dataset.columns[name][~dataset.nulls[name] & (dataset.columns[name] != MISSING)]


def _objection(model: Model, dataset: Dataset, name: str) -> str | None:
    if len(np.unique(_present(dataset, name))) < 2:
        return "have one value"
    if _DESIGN.fullmatch(name):
        return "look like design items"
    if dataset.nulls[name].any() and name in model.names_read:
        return "have gaps that the model reads"
    changes = (np.diff(dataset.columns[name]) != 0) & ~dataset.first[1:] & ~dataset.nulls[name][1:]
    return "change on most records" if changes.sum() > 0.6 * (~dataset.first).sum() else None


def _parameters(model: Model) -> list[str]:
    """The variables that take an ETA, at first hand or by way of a sum of ETAs; failing any, the typical values."""
    statements = [each for each in syntax.walk(model.statements) if isinstance(each, syntax.Assignment)]
    random_parts, found = set[str](), []
    for statement in statements:
        name, reads = statement.target, syntax.names_in(statement.value)
        if etas_in(model, statement.value) or reads & random_parts:
            is_plain_sum = not ({"EXP", "THETA"} & syntax.sources(model.statements, name))
            if _RANDOM_PART.fullmatch(name) or is_plain_sum:
                random_parts.add(name)
            else:
                found.append(name)
    typical = [each.target.removeprefix("TV") for each in statements if "THETA" in syntax.names_in(each.value)]
    effects = [name for name in found if name not in ("Y", "W") and not _scales_error(model, name)]
    return [name for name in dict.fromkeys(effects or typical) if name != "Y" and _has_slot(model, name, False)]


def _scales_error(model: Model, name: str) -> bool:
    name = re.escape(name)
    return bool(re.search(rf"\b{name}\s*\*\s*(EPS|ERR)|(EPS|ERR)\s*\(\w+\)\s*\*\s*{name}\b", model.control.text, re.I))


def _has_slot(model: Model, parameter: str, time_varying: bool) -> bool:
    try:
        return "(" not in parameter and bool(find_slot(model, parameter, time_varying, ""))
    except InputError:
        return False
