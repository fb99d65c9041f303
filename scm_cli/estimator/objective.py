"""The objective function of a whole data set, and its gradient subject by subject."""

from dataclasses import dataclass

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.estimator.conditional import Conditional, Modes
from scm_cli.estimator.kernel.compile import noise
from scm_cli.estimator.kernel.faults import Fault, decode
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.mixture import Mixture
from scm_cli.estimator.model.program import Equations, Program
from scm_cli.estimator.model.translate import Translation, parameter
from scm_cli.estimator.penalty import Penalty
from scm_cli.nonmem.model import Parameters
from scm_cli.nonmem.prior import Prior

_DISTINCT = 1e-3
"""Two searches that end further apart than this, in -2 log density, have found different modes."""
_FIRST_STARTS, _ALL_STARTS = 2, 16


@dataclass(frozen=True, eq=False)
class Point:
    parameters: Parameters
    modes: list[Modes]
    """One for each subpopulation."""
    weights: Floats
    """The posterior probability of each subpopulation, [subpopulation, subject]."""
    by_subject: Floats
    ofv: float


class Objective:
    def __init__(
        self, translation: Translation, program: Program, free: Bools, positive: Bools, prior: Prior | None = None
    ) -> None:
        """`free` and `positive` mark flat parameters: those to differentiate by, and those that are scales."""
        self.records, self.program = translation.records, program
        self._positive = positive
        indices = np.flatnonzero(free).tolist()
        self._free_thetas = {parameter(index): index for index in indices if index < len(translation.model.thetas)}
        self.conditional = Conditional(program, self.records, translation.active_etas, indices)
        self.mixture = Mixture(translation, indices)
        self.penalty = Penalty(prior)
        self.noise = noise(program)
        self.evaluations = 0
        self.explored_before = False
        """Whether the modes come from a like model's fit, which has already looked for others."""
        self._observations = np.add.reduceat(translation.observed, self.records.dataset.starts, dtype=int)

    @property
    def switches_in_time(self) -> bool:
        """Whether $DES changes at a time that is estimated. The gradient knows nothing of such a jump."""
        system = self.program.kinetics.system if self.program.kinetics else None
        conditions = [
            node for node in graph.ordered(system.slopes if isinstance(system, Equations) else ()) if node.is_logical
        ]
        return any(node.depends & graph.PARAMETER and graph.leaves([node], "time") for node in conditions)

    @property
    def lag_thetas(self) -> dict[int, bool]:
        """The first estimated THETA in each lag time, and whether the code takes its exponential."""
        found = {}
        for lag in (each.lag for each in self.program.kinetics.inputs) if self.program.kinetics else ():
            nodes = graph.ordered([lag])
            if thetas := [self._free_thetas[node] for node in nodes if node in self._free_thetas]:
                found[min(thetas)] = parameter(min(thetas)) in graph.ordered(each for each in nodes if each.op == "exp")
        return found

    def evaluate(self, parameters: Parameters, start: Point | Floats | None = None) -> Point:
        """Search for the modes from those of another point, from the given ETAs, or from 0."""
        self.evaluations += 1
        conditional, found = self.conditional, []
        for index, settings in enumerate(self.mixture.settings):
            modes = conditional.modes(parameters, settings, start.modes[index] if isinstance(start, Point) else start)
            if start is not None and not np.isfinite(modes.ofv).all():
                modes = conditional.merged(modes, conditional.modes(parameters, settings), np.isinf(modes.ofv))
            found.append(modes)
        return self._point(parameters, found)

    def explore(self, point: Point, least_gain: float = _DISTINCT) -> Point:
        """The point with better modes wherever a search from elsewhere finds them; if nowhere, the point itself.

        The starts are 0, then fixed draws from OMEGA: a few, and more only if some subject has several modes.
        Of two modes the one with the lower OFV is better, as it holds more of the likelihood.
        """
        conditional, parameters = self.conditional, point.parameters
        if self.program.method == "FO" or not conditional.n:
            return point
        draws = np.random.default_rng(0).standard_normal((_ALL_STARTS // 2, 1, conditional.n))
        draws = draws @ np.linalg.cholesky(conditional.omega(parameters)).T
        starts = [np.zeros((1, conditional.n)), *(sign * draw for draw in draws for sign in (1, -1))]
        found, improved = [], False
        for best, settings in zip(point.modes, self.mixture.settings, strict=True):
            several = False
            for count, start in enumerate(starts):
                if count > (0 if self.explored_before else _FIRST_STARTS) and not several:
                    break
                other = conditional.modes(parameters, settings, np.repeat(start, self.records.subjects, axis=0))
                noise = 100 * self.noise * np.abs(np.nan_to_num(best.density, posinf=0))
                better = other.ofv < best.ofv - least_gain - noise
                if self.program.method == "LAPLACE":
                    # A mode that is about to vanish has a Hessian near 0, and a low OFV that means nothing.
                    better &= other.density < best.density - _DISTINCT
                several |= bool((better | (other.density > best.density + _DISTINCT + noise)).any())
                improved |= bool(better.any())
                best = conditional.merged(best, other, better) if better.any() else best
            found.append(best)
        return self._point(parameters, found) if improved else point

    def misfit(self, point: Point) -> Floats:
        """For each subject, how many times its squared residuals exceed what chance allows; at least 1."""
        squares = np.nan_to_num([modes.squares for modes in point.modes], nan=np.inf).min(axis=0)
        return np.asarray(np.maximum(squares / (2 * self._observations + 2), 1))

    def flatness(self, point: Point) -> Floats:
        """For each subject, about how many times wider than OMEGA its posterior variance is where it is widest.

        Only under Laplace can this pass the number of ETAs. As it grows without limit, the OFV falls without limit.
        """
        if self.program.method != "LAPLACE":
            return np.zeros(self.records.subjects)
        precision = np.linalg.inv(self.conditional.omega(point.parameters))
        traces = [np.einsum("ij,sji->s", precision, self.conditional.covariances(modes)) for modes in point.modes]
        return np.asarray(np.max(traces, axis=0))

    def _point(self, parameters: Parameters, modes: list[Modes]) -> Point:
        shares = np.array([each.ofv for each in modes])
        by_subject, weights = self.mixture.combine(parameters, shares)
        return Point(parameters, modes, weights, by_subject, float(by_subject.sum()) + self.penalty.value(parameters))

    def scores(self, point: Point) -> Floats:
        """[subject, flat parameter]"""
        self.evaluations += 1
        scores = self.mixture.scores(point.parameters, point.weights)
        for modes, weights, settings in zip(point.modes, point.weights, self.mixture.settings, strict=True):
            scores += weights[:, None] * self.conditional.scores(point.parameters, settings, modes, self._positive)
        return scores

    def fault(self, point: Point) -> tuple[Fault, int, int]:
        """Why the OFV is not finite: the fault, the subject, and the record's place within the subject."""
        subject = int(np.argmin(np.isfinite(point.by_subject)))
        code = max(modes.faults[subject] for modes in point.modes)
        fault, record = decode(code) if code else (Fault.NOT_FINITE, 0)
        return fault, subject, record
