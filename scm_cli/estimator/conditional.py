"""The kernel as Python sees it: each subject's mode, OFV and score for given parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scm_cli.arrays import Bools, Floats, Ints, finite_or_zero
from scm_cli.estimator.kernel.compile import compile_kernel
from scm_cli.estimator.model.inputs import Inputs
from scm_cli.estimator.model.program import Program
from scm_cli.estimator.model.records import Records
from scm_cli.nonmem.model import Parameters

Settings = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Modes:
    """The inner problem solved. The first three are in lanes, [group, item, lane]."""

    etas: Floats
    covariances: Floats
    corrections: Floats
    """To the expected Hessian, as `Conditional.scores` last measured them."""
    ofv: Floats
    """By subject, as the rest; infinite where there is a fault."""
    density: Floats
    """-2 log of the joint density of data and ETAs, but for a constant."""
    faults: Floats
    squares: Floats
    """Of the weighted residuals and ETAs. At good estimates it is about the number of observations."""


class Conditional:
    def __init__(self, program: Program, records: Records, active_etas: Ints, free: Collection[int] = ()) -> None:
        self.inputs = Inputs(program, records, free)
        self.program = self.inputs.program
        self.layout = records.layout
        self.n = len(active_etas)
        self._block = np.ix_(active_etas, active_etas)
        self._active = active_etas
        self._lanes = records.lanes
        self._kernel = compile_kernel(self.program, records.lanes)
        slots = len(self.layout.record_at)
        self._always = {
            "inputs": self.inputs.array,
            "first_slot": self.layout.first_slot,
            "length": self.layout.length,
            "variances": np.ones((slots, self.program.observation.group_size**2, self._lanes)),
            "saved": np.empty((slots, self._lanes)),
        }

    def _zeros(self, items: int) -> Floats:
        return np.zeros((self.layout.groups, items, self._lanes))

    def _run(self, entry: str, directions: int = 0, **arrays: Any) -> None:
        sizes = np.array([self.layout.groups, directions, len(self.layout.record_at)], dtype=np.int64)
        self._kernel(entry, sizes=sizes, **self._always, **arrays)

    def omega(self, parameters: Parameters) -> Floats:
        return parameters.omega[self._block]

    def modes(self, parameters: Parameters, settings: Settings, start: Modes | Floats | None = None) -> Modes:
        """Search from earlier modes, from ETAs given as [subject, ETA], or from 0."""
        self.inputs.update(parameters.flat(), settings)
        corrections = start.corrections.copy() if isinstance(start, Modes) else self._zeros(self.n**2)
        if isinstance(start, Modes):
            etas = start.etas.copy()
        else:
            etas = self._zeros(self.n) if start is None else self.layout.to_lanes(start)
        omega, covariances, results = self.omega(parameters), self._zeros(self.n**2), self._zeros(4)
        precision = np.linalg.inv(omega)
        self._run(
            "modes", precision=precision, etas=etas, corrections=corrections, covariances=covariances, results=results
        )
        share, density, faults, squares = self.layout.from_lanes(results).T
        ofv = np.where(np.isfinite(share) & (faults == 0), share + np.linalg.slogdet(omega)[1], np.inf)
        return Modes(etas, covariances, corrections, ofv, np.where(np.isfinite(ofv), density, np.inf), faults, squares)

    def merged(self, first: Modes, second: Modes, better: Bools) -> Modes:
        """The second's modes for the subjects where it is `better`, and the first's for the rest."""
        in_lanes = better[self.layout.subject_at][:, None, :]
        pairs = zip(vars(first).values(), vars(second).values(), strict=True)
        return Modes(*(np.where(in_lanes if old.ndim > 1 else better, new, old) for old, new in pairs))

    def etas(self, modes: Modes) -> Floats:
        return self.layout.from_lanes(modes.etas)

    def covariances(self, modes: Modes) -> Floats:
        return self.layout.from_lanes(modes.covariances).reshape(len(modes.ofv), self.n, self.n)

    def scores(self, parameters: Parameters, settings: Settings, modes: Modes, positive: Bools) -> Floats:
        """Each subject's OFV differentiated by the flat parameters, [subject, parameter]."""
        flat = parameters.flat()
        directions = self.inputs.directions(flat, settings, positive)
        along, adjoints = self._zeros(len(directions.steps)), self._zeros(self.n)
        precision = np.linalg.inv(self.omega(parameters))
        self._run(
            "slopes",
            len(directions.steps),
            precision=precision,
            etas=modes.etas,
            covariances=modes.covariances,
            corrections=modes.corrections,
            direction_inputs=directions.inputs,
            wanted=directions.wanted,
            steps=directions.steps,
            seeds=directions.seeds,
            seed_of=directions.seed_of,
            along=along,
            adjoints=adjoints,
        )
        # dOFV/dOMEGA = W - W (C + e e' - adjoint e' - e adjoint') W, for the elements of the lower triangle.
        rows, columns = np.nonzero(np.tri(self.n))
        pull = self.etas(modes) @ precision
        push = finite_or_zero(self.layout.from_lanes(adjoints)) @ precision
        scores = self.inputs.scores(directions, self.layout.from_lanes(along), 2 * (push - pull), len(flat))
        pairs = (precision[rows][:, :, None] * precision[columns][:, None, :]).reshape(len(rows), self.n**2)
        by_omega = precision[rows, columns] - self.layout.from_lanes(modes.covariances) @ pairs.T
        by_omega += (push[:, rows] - pull[:, rows]) * pull[:, columns] + pull[:, rows] * push[:, columns]
        size, row, column = len(parameters.omega), self._active[rows], self._active[columns]
        places = len(flat) - size * (size + 1) // 2 + row * (row + 1) // 2 + column
        scores[:, places] += by_omega * np.where(rows == columns, 1, 2)
        return scores

    def deviance(self, parameters: Parameters, settings: Settings, etas: Floats) -> tuple[Floats, Floats, Floats]:
        """At given ETAs: D and the fault by subject, and what is reported, [record, node, value and derivatives]."""
        self.inputs.update(parameters.flat(), settings)
        results = self._zeros(2)
        reported = np.zeros((len(self.layout.record_at), len(self.program.reported), 1 + self.n, self._lanes))
        self._run("deviance", etas=self.layout.to_lanes(etas), results=results, reported=reported)
        deviance, faults = self.layout.from_lanes(results).T
        by_record = reported[self.layout.slot_of, :, :, self.layout.lane_of]
        return np.where(faults == 0, deviance, np.inf), faults, by_record
