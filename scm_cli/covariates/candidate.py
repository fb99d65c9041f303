"""Writes the control stream that has a set of relations. All else in the user's text stays as it is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from scm_cli.covariates.effects import Effect
from scm_cli.errors import InputError
from scm_cli.nonmem.companions import keep_in_folder
from scm_cli.nonmem.control import Edit
from scm_cli.nonmem.data_spec import set_data_path
from scm_cli.nonmem.estimation import shorten
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.options import read_options, set_options
from scm_cli.nonmem.prior import counts_in_place
from scm_cli.nonmem.syntax import Assignment
from scm_cli.nonmem.thetas import read_thetas, set_thetas
from scm_cli.nonmem.variances import set_blocks
from scm_cli.relations import Relation, Relations

_DEFAULT_THETA_LIMIT = 100
_TERMS_A_LINE = 4
_LEAST_VARIANCE = 1e-3
"""Of the user's initial value. From any lower, an estimator on the log scale cannot bring a variance back."""
_NOT_IN_CANDIDATES = ("COVARIANCE", "TABLE", "SCATTERPLOTS", "NONPARAMETRIC")


@dataclass(frozen=True, eq=False)
class Estimates:
    """A fit's estimates, with each relation's coefficients apart from the base model's own parameters."""

    base: Parameters
    coefficients: Mapping[Relation, tuple[float, ...]] = field(default_factory=dict)


class Renderer:
    def __init__(self, model: Model, effects: Mapping[Relation, Effect]) -> None:
        """The order of `effects` is the order of their code and their THETAs."""
        self.model, self.effects = model, effects
        self._rank = {relation: rank for rank, relation in enumerate(effects)}
        control = model.control
        for record in control.find("MSFI", "THETAI", "THETAR", "CHAIN", "SIMULATION"):
            raise InputError(
                control.where(record.start),
                f"a model with ${record.name} cannot be searched",
                "Give a model that estimates from the data, with initial values in $THETA, $OMEGA and $SIGMA.",
            )
        control.require("THETA")
        self._theta_ends = _theta_ends(model)

    def ordered(self, relations: Relations) -> list[Relation]:
        return sorted(relations, key=self._rank.__getitem__)

    def theta_numbers(self, relations: Relations) -> dict[Relation, range]:
        numbers, following = {}, len(self.model.thetas) + 1
        for relation in self.ordered(relations):
            numbers[relation] = range(following, following + len(self.effects[relation].thetas))
            following = numbers[relation].stop
        return numbers

    def split(self, relations: Relations, fitted: Parameters) -> Estimates:
        initial = self.model.initial
        omega, sigma = (
            found[: len(own), : len(own)]
            for found, own in ((fitted.omega, initial.omega), (fitted.sigma, initial.sigma))
        )
        coefficients = {
            relation: tuple(fitted.theta[numbers.start - 1 : numbers.stop - 1].tolist())
            for relation, numbers in self.theta_numbers(relations).items()
        }
        return Estimates(Parameters(fitted.theta[: len(initial.theta)], omega, sigma), coefficients)

    def render(
        self,
        relations: Relations,
        start: Estimates | None,
        data_path: str,
        stem: str,
        estimation: Mapping[str, object] | None,
    ) -> str:
        """With `estimation` options, a model for the search, which only estimates; else the user's whole model."""
        model, control = self.model, self.model.control
        edits = [*self._code(relations), *self._new_thetas(relations, start), *set_data_path(control, data_path)]
        edits += keep_in_folder(control, stem)
        if start:
            edits += _initial_values(model, start.base, estimation is not None)
        if estimation is None:
            return control.edited(edits)
        edits += shorten(model.estimations, estimation)
        cuts = [Edit(record.start, record.end, "") for record in control.find(*_NOT_IN_CANDIDATES)]
        cuts.append(Edit(control.records[-1].end, len(control.text), ""))
        return control.edited(
            [*cuts, *(each for each in edits if not any(cut.start < each.start < cut.end for cut in cuts))]
        )

    def _code(self, relations: Relations) -> Iterator[Edit]:
        control = self.model.control
        terms: dict[Assignment, list[str]] = {}
        for relation, numbers in self.theta_numbers(relations).items():
            effect = self.effects[relation]
            slot, lines = effect.slot, effect.definition(numbers.start)
            line_start = control.text.rfind("\n", 0, slot.extends.start if slot.extends else slot.offset) + 1
            indent = re.split(r"[^ \t]", control.text[line_start : slot.offset], maxsplit=1)[0]
            if slot.extends:
                terms.setdefault(slot.extends, []).append(f" + {effect.term}")
                # The statement may share its line with the record's name.
                text = control.newline.join(
                    [""] * (line_start < slot.extends.start) + [indent + each for each in lines]
                )
                yield Edit(slot.extends.start, slot.extends.start, text + control.newline)
            else:
                yield control.insert_lines(slot.offset, [indent + each for each in (*lines, effect.application)])
        for statement, added in terms.items():
            line_start = max(control.text.rfind("\n", 0, statement.end) + 1, statement.start)
            end = line_start + len(control.text[line_start : statement.end].partition(";")[0].rstrip())
            groups = ["".join(added[first : first + _TERMS_A_LINE]) for first in range(0, len(added), _TERMS_A_LINE)]
            yield Edit(end, end, f" &{control.newline}   ".join(groups))

    def _new_thetas(self, relations: Relations, start: Estimates | None) -> Iterator[Edit]:
        control, lines = self.model.control, []
        for relation in self.ordered(relations):
            effect = self.effects[relation]
            values = start.coefficients.get(relation) if start else None
            for index, theta in enumerate(effect.thetas):
                label = effect.factor + (f"_{index + 1}" if len(effect.thetas) > 1 else "")
                lines.append(
                    f"$THETA {theta.code(theta.legal_start(values[index]) if values else theta.initial)} ; {label}"
                )
        for offset in self._theta_ends:
            yield control.insert_lines(offset, lines)
        if lines:
            yield from self._room_for(len(lines))

    def _room_for(self, new: int) -> Iterator[Edit]:
        control = self.model.control
        if own := counts_in_place(control).get("NTHETA"):
            record = control.find("PRIOR")[0]
            yield from set_options(control, record, read_options(record, valued=["NTHETA"]), {"NTHETA": own + new})
        count = len(read_thetas(control)) + new if own else len(self.model.thetas) + new
        sizes = [(record, read_options(record, valued=["LTH"])) for record in control.find("SIZES")]
        for record, options in sizes:
            for value in (each.value or "" for each in options if each.name == "LTH"):
                if value.lstrip("-").isdecimal():
                    if abs(int(value)) < count:
                        yield from set_options(control, record, options, {"LTH": count})
                    return
        if count > _DEFAULT_THETA_LIMIT and sizes:
            yield from set_options(control, *sizes[0], {"LTH": count})
        elif count > _DEFAULT_THETA_LIMIT:
            yield Edit(control.records[0].start, control.records[0].start, f"$SIZES LTH={count}{control.newline}")


@lru_cache(maxsize=1)
def _initial_values(model: Model, start: Parameters, lifted: bool) -> tuple[Edit, ...]:
    """The same for all the candidates of a step. If `lifted`, no variance starts near 0."""
    edits = list(set_thetas(model.thetas, start.theta.tolist()))
    for blocks, initial, estimate in (
        (model.omegas, model.initial.omega, start.omega),
        (model.sigmas, model.initial.sigma, start.sigma),
    ):
        lift = np.maximum(_LEAST_VARIANCE * np.diag(initial) - np.diag(estimate), 0)
        edits += set_blocks(blocks, estimate + np.diag(lift * lifted))
    return tuple(edits)


def _theta_ends(model: Model) -> list[int]:
    """The lines below which new THETAs go: after the model's own, and in each later problem that lists them again."""
    control = model.control
    ends: list[int | None] = []
    for record in control.all_records:
        if record.name == "PROBLEM":
            ends.append(None)
        elif record.name == "THETA" and ends:
            ends[-1] = record.content_end
    thetas, own = read_thetas(control), len(model.thetas)
    if own < len(thetas):
        ends[0] = thetas[own - 1].span[1]
    unnumbered = control.find("PRIOR") and not (
        control.find("THETAP", "OMEGAP", "SIGMAP") or "NTHETA" in counts_in_place(control)
    )
    if unnumbered or (own < len(thetas) and not re.search(r"\n[^)]*$", control.text[ends[0] : thetas[own].span[0]])):
        raise InputError(
            control.where(control.find("PRIOR")[0].start),
            "cannot tell where new THETAs would go ahead of the prior's",
            "Move the prior's values to $THETAP, $THETAPV, $OMEGAP and $OMEGAPD,",
            "or give NTHETA and start the prior's THETAs on a new line.",
        )
    return [end for end in ends if end is not None]
