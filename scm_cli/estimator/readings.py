"""The values of a model's variables and predictions at each record, for given ETAs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scm_cli.arrays import Floats, Ints
from scm_cli.estimator.conditional import Conditional
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import Node
from scm_cli.estimator.model.translate import Translation
from scm_cli.nonmem.model import Parameters


@dataclass(frozen=True, eq=False)
class Individuals:
    etas: Floats
    """[subject, ETA], those that are `0 FIX` included."""
    subpopulations: Ints
    """Counting from 0."""


class Reader:
    def __init__(self, translation: Translation, nodes: Sequence[Node]) -> None:
        self._translation = translation
        program = translation.program("FOCE", interaction=True, reported=nodes)
        # No likelihood is wanted, and with a variance of 0 there is none.
        program = replace(program, observation=replace(program.observation, observed=graph.FALSE))
        self._conditional = Conditional(program, translation.records, translation.active_etas)

    def __call__(self, parameters: Parameters, individuals: Individuals, **settings: float) -> tuple[Floats, Floats]:
        """Each node's value and then its derivatives by the estimated ETAs, [record, node, 1 + ETA]; and the faults."""
        etas, subject = individuals.etas[:, self._translation.active_etas], self._translation.records.dataset.subject
        values: Floats | None = None
        faults = np.zeros(len(etas))
        for index in np.unique(individuals.subpopulations).tolist():
            given = settings | {"MIXNUM": index + 1.0, "MIXEST": index + 1.0}
            _, found, reported = self._conditional.deviance(parameters, given, etas)
            here = individuals.subpopulations == index
            values = reported if values is None else np.where(here[subject, None, None], reported, values)
            faults = np.where(here, found, faults)
        assert values is not None
        return values, faults
