"""Everything that a `$TABLE` can list, by name, with a value for each record."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator import residuals
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import ZERO
from scm_cli.estimator.model.translate import Translation, setting
from scm_cli.estimator.readings import Individuals, Reader
from scm_cli.nonmem.model import Parameters


@dataclass(frozen=True, eq=False)
class State:
    """What the tables describe."""

    parameters: Parameters
    individuals: Individuals
    ofv: Floats | None = None
    """By subject; None if nothing was estimated or evaluated, and then there are no weighted residuals."""
    interaction: bool = False
    kind: int = 0
    replicate: int = 0


class Items:
    def __init__(self, translation: Translation, state: State, names: Collection[str]) -> None:
        """`names` has all that will be asked for."""
        self._translation, self._state = translation, state
        self._data, tracer = translation.records.dataset, translation.tracer
        self.variables = [name for name in dict.fromkeys(names) if name in tracer.bindings and name != "DV"]
        y = tracer.read("Y")
        by_epsilon = graph.derivatives([y], translation.epsilons)[0]
        flags = [tracer.bindings[name].value if name in tracer.bindings else ZERO for name in ("F_FLAG", "MDVRES")]
        nodes = [y, *flags, *(by_epsilon.get(epsilon, ZERO) for epsilon in translation.epsilons)]
        self._first_variable = len(nodes)
        # What the code sets only while COMACT is 1, at ETA = 0, keeps that value for the table.
        self._saved = {
            name for name in self.variables if setting("COMACT") in graph.ordered([tracer.bindings[name].unset])
        }
        for name in self.variables:
            nodes += tracer.bindings[name] if name in self._saved else (tracer.read(name), ZERO)
        read, chosen = Reader(translation, nodes), state.individuals
        self._zero = read(state.parameters, replace(chosen, etas=chosen.etas * 0), COMACT=1, IREP=state.replicate)[0]
        self._mode = read(state.parameters, chosen, COMACT=2, IREP=state.replicate)[0]

    def get(self, name: str, cholesky: bool = False) -> Floats | None:
        """None for what is not known here, such as NPDE."""
        state, subject = self._state, self._data.subject
        if name in self._data.columns:
            return self._data.columns[name]
        if name in self.variables:
            place = self._first_variable + 2 * self.variables.index(name)
            return np.where(self._mode[:, place + 1, 0] != 0, self._zero[:, place, 0], self._mode[:, place, 0])
        if name in residuals.ITEMS:
            unweighted = state.ofv is None and "WR" in name
            return np.zeros(len(subject)) if unweighted else self.residuals.item(name, state.interaction, cholesky)
        if (match := re.fullmatch(r"ETA?\(?(\d+)\)?", name)) and 0 < int(match[1]) <= state.individuals.etas.shape[1]:
            return state.individuals.etas[:, int(match[1]) - 1][subject]
        if name == "OBJI" and state.ofv is not None:
            return state.ofv[subject]
        return {"EVID": self._data.evid, "MDV": np.where(self._translation.observed, 0.0, 1.0)}.get(name)

    @cached_property
    def residuals(self) -> residuals.Residuals:
        state, translation = self._state, self._translation
        normal = (self._mode[:, 1, 0] == 0) & (state.kind == 0)
        counted = translation.observed & (self._mode[:, 2, 0] == 0)
        # A likelihood among a subject's observations leaves it without residuals, unless MDVRES sets that record aside.
        counted &= ~np.isin(self._data.subject, self._data.subject[counted & ~normal])
        etas = state.individuals.etas[:, translation.active_etas]
        zero, mode = (
            residuals.Expansion(values[:, 0], values[:, 3 : self._first_variable], etas * factor)
            for values, factor in ((self._zero, 0), (self._mode, 1))
        )
        return residuals.Residuals(translation, state.parameters, counted, zero, mode)
