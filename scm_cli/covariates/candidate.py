"""Writes the control stream that has a set of relations. All else in the user's text stays as it is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from scm_cli.covariates.effects import Effect
from scm_cli.covariates.placement import Slot
from scm_cli.errors import InputError
from scm_cli.nonmem.companions import keep_in_folder
from scm_cli.nonmem.control import Edit
from scm_cli.nonmem.data_spec import set_data_path
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.options import read_options, set_options
from scm_cli.nonmem.thetas import set_thetas
from scm_cli.nonmem.variances import set_blocks
from scm_cli.relations import Relation, Relations

_DEFAULT_THETA_LIMIT = 100
_LEAST_VARIANCE = 1e-3
"""Of the user's initial value. From any lower, an estimator on the log scale cannot bring a variance back."""
_NOT_IN_CANDIDATES = ("COVARIANCE", "TABLE", "SCATTERPLOTS", "NONPARAMETRIC")


@dataclass(frozen=True, eq=False)
class Estimates:
    """A fit's estimates, with each relation's coefficients apart from the base model's own parameters."""

    base: Parameters
    coefficients: Mapping[Relation, tuple[float, ...]] = field(default_factory=dict)


class Renderer:
    def __init__(self, model: Model, effects: Mapping[Relation, Effect], slots: Mapping[str, Slot]) -> None:
        """The order of `effects` is the order of their code and their THETAs."""
        self.model, self.effects, self.slots = model, effects, slots
        self._rank = {relation: rank for rank, relation in enumerate(effects)}
        control = model.control
        for record in control.find("MSFI", "THETAI", "THETAR", "CHAIN", "SIMULATION"):
            raise InputError(
                control.where(record.start),
                f"a model with ${record.name} cannot be searched",
                "Give a model that estimates from the data, with initial values in $THETA, $OMEGA and $SIGMA.",
            )
        if (prior := control.find("PRIOR")) and not control.find("THETAP", "OMEGAP", "SIGMAP"):
            raise InputError(
                control.where(prior[0].start),
                "the prior's values are in $THETA and $OMEGA, where new THETAs would displace them",
                "Move them to $THETAP, $THETAPV, $OMEGAP and $OMEGAPD.",
            )
        control.require("THETA")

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
            edits += set_thetas(model.thetas, start.base.theta.tolist())
            for blocks, initial, estimate in (
                (model.omegas, model.initial.omega, start.base.omega),
                (model.sigmas, model.initial.sigma, start.base.sigma),
            ):
                lift = np.maximum(_LEAST_VARIANCE * np.diag(initial) - np.diag(estimate), 0)
                edits += set_blocks(blocks, estimate + np.diag(lift if estimation is not None else lift * 0))
        if estimation is None:
            return control.edited(edits)
        if estimation and model.estimations[-1].is_classical:
            edits += model.estimations[-1].set(dict(estimation))
        cuts = [Edit(record.start, record.end, "") for record in control.find(*_NOT_IN_CANDIDATES)]
        cuts.append(Edit(control.records[-1].end, len(control.text), ""))
        return control.edited(
            [*cuts, *(each for each in edits if not any(cut.start < each.start < cut.end for cut in cuts))]
        )

    def _code(self, relations: Relations) -> Iterator[Edit]:
        control = self.model.control
        for relation, numbers in self.theta_numbers(relations).items():
            slot, effect = self.slots[relation.parameter], self.effects[relation]
            line = control.text[control.text.rfind("\n", 0, slot.offset) + 1 : slot.offset]
            indent = re.split(r"[^ \t]", line, maxsplit=1)[0]
            lines = effect.code(numbers.start, slot.variable)
            yield control.insert_lines(slot.offset, [indent + each for each in lines])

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
        yield control.insert_lines(control.find("THETA")[-1].content_end, lines)
        if (count := len(self.model.thetas) + len(lines)) > _DEFAULT_THETA_LIMIT:
            yield from self._room_for(count)

    def _room_for(self, thetas: int) -> list[Edit]:
        control = self.model.control
        for record in control.find("SIZES")[:1]:
            options = read_options(record, valued=["LTH"])
            given = [
                abs(int(each.value))
                for each in options
                if each.name == "LTH" and each.value and each.value.lstrip("-").isdecimal()
            ]
            return [] if given and given[-1] >= thetas else set_options(control, record, options, {"LTH": thetas})
        first = control.records[0].start
        return [Edit(first, first, f"$SIZES LTH={thetas}{control.newline}")]
