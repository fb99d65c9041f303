"""A config's covariates and scope, checked against the model, as requests for relations."""

import re
from collections.abc import Iterator, Mapping

from scm_cli.config import schema
from scm_cli.config.document import Location
from scm_cli.config.load import LoadedConfig
from scm_cli.covariates.forms import CATEGORICAL, FORMS, STATES, Form
from scm_cli.covariates.placement import Slot, find_slot
from scm_cli.covariates.scope import MAX_RELATIONS, Request
from scm_cli.covariates.statistics import Covariate, Kind
from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model
from scm_cli.relations import TIERS
from scm_cli.resources import Templates

_KINDS: tuple[Kind, ...] = ("continuous", "categorical", "ordinal")
_FIRST_OWN_STATE = 6


def covariates_in_scope(loaded: LoadedConfig, model: Model) -> dict[str, tuple[Kind, str]]:
    """The kind of each covariate that the scope names, and the place that says so."""
    given, document = loaded.config.covariates, loaded.document
    declared: dict[str, tuple[Kind, str]] = {}
    for kind in _KINDS:
        for index, name in enumerate(getattr(given, kind)):
            where = document.where("covariates", kind, index)
            _check_known(model, name, where)
            if declared.setdefault(name, (kind, where))[0] != kind:
                raise InputError(where, f"{name} is listed as {declared[name][0]} and as {kind}", "Keep one.")
    for section in ("reference", "labels", "levels", "units"):
        for name in getattr(given, section):
            if name not in declared:
                where = document.where("covariates", section, name, key=True)
                raise InputError(
                    where, f"{name} is not one of the covariates", did_you_mean(name, declared) or "List it."
                )
    used, pairs = set(), 0
    for at, entry in _entries(loaded):
        pairs += len(entry.parameters) * len(entry.covariates)
        if pairs > MAX_RELATIONS:
            raise InputError(document.where(*at), f"the scope has more than {MAX_RELATIONS} relations", "Narrow it.")
        for number, name in enumerate(entry.covariates):
            used.add(name)
            if name not in declared:
                where = document.where(*at, "covariates", number)
                _check_known(model, name, where)
                advice = "List it under covariates as continuous, categorical or ordinal."
                raise InputError(where, f"the kind of {name} is not given", advice)
    return {name: each for name, each in declared.items() if name in used}


def read_requests(
    loaded: LoadedConfig, model: Model, covariates: Mapping[str, Covariate], templates: Templates
) -> Iterator[Request]:
    """In the scope's order."""
    document, logit = loaded.document, loaded.config.logit
    variables = {*syntax.assigned(model.statements)}
    for index, name in enumerate(logit):
        if name not in variables:
            found = f"{name} is not defined in {model.control.path.name}"
            raise InputError(document.where("logit", index), found, did_you_mean(name, variables) or "Take it out.")
    slots: dict[object, Slot] = {}
    for at, entry in _entries(loaded):
        forms = {
            key: tuple(_forms(loaded, (*at, key), getattr(entry, key), templates))
            for key in ("form", "categorical_form")
        }
        tier = next(tier for tier in TIERS if tier in at)
        for number, parameter in enumerate(entry.parameters):
            for name in entry.covariates:
                own = forms["form" if covariates[name].kind == "continuous" else "categorical_form"]
                words = re.findall(r"\w+", " ".join([name, *(form.code or "" for form in own)]))
                needs = frozenset(variables.intersection(words) - {parameter, f"TV{parameter}"})
                key = (parameter, covariates[name].varies_within_subject, needs)
                if key not in slots:
                    where = document.where(*at, "parameters", number)
                    slots[key] = find_slot(model, parameter, key[1], where, parameter in logit, needs)
                yield Request(tier, parameter, name, own, slots[key], tuple(entry.fixed), document.where(*at))


def _entries(loaded: LoadedConfig) -> Iterator[tuple[Location, schema.ScopeEntry]]:
    for tier in TIERS:
        for index, entry in enumerate(getattr(loaded.config.scope, tier)):
            yield ("scope", tier, index), entry


def _check_known(model: Model, name: str, where: str) -> None:
    labels = model.data.labels
    if model.data.position(name) is None and name not in syntax.assigned(model.statements):
        raise InputError(
            where,
            f"covariate {name} is not a column of {model.control.path.name}",
            f"$INPUT has: {' '.join(labels)}",
            did_you_mean(name, labels),
        )


def _forms(loaded: LoadedConfig, at: Location, written: list[schema.Form], templates: Templates) -> Iterator[Form]:
    known = FORMS if at[-1] == "form" else (CATEGORICAL,)
    for index, each in enumerate(written):
        where = loaded.document.where(*at, index)
        name = each.name or (known[0] if each.code is None else f"own-{index + 1}")
        name = name.lower() if name.lower() in STATES else name
        state = each.state or (STATES.get(name) if each.code is None else None) or _FIRST_OWN_STATE + index
        form = Form(name, state, where, each.code, each.lower, each.initial, each.upper, each.included)
        exists = each.code is not None or (templates.find(form.template) and (name in known or name not in STATES))
        if not (re.fullmatch(r"\w[\w ./-]*", name) and exists):
            advice = f"The forms here are {', '.join(known)}, or the path of your own .j2 file."
            raise InputError(where, f"there is no form {name}", did_you_mean(name, known) or advice)
        yield form
