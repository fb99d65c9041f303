"""The outer problem: a quasi-Newton search within bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scm_cli.estimator.curvature import Curvature
from scm_cli.estimator.escapes import second_opinion
from scm_cli.estimator.stepping import line_search, propose
from scm_cli.estimator.surface import MAX_FLATNESS, Position

Ending = Literal["converged", "rough", "singular", "exhausted"]
"""`rough`: the gradient points on, but no point nearby is better, as happens where the OFV has a kink or jump.
`singular`: it points to where a subject's Hessian is singular."""

_NEGLIGIBLE = 1e-2
_STEADY = 1e-3
_EXPLORE_EVERY = 10


@dataclass(frozen=True)
class Limits:
    evaluations: int
    digits: int
    ofv_only: bool
    """CTYPE=4: stop once the OFV is steady to `digits` decimals, whatever the parameters do."""


@dataclass(frozen=True)
class Minimum:
    position: Position
    ending: Ending
    digits: float
    """How many digits of the least settled parameter the next step would leave as they are."""


def minimise(position: Position, limits: Limits, on_iteration: Callable[[Position], None]) -> Minimum:
    objective, curvature = position.objective, Curvature()
    subjects, size = objective.records.subjects, len(position.x)
    floor = 10 * objective.noise * np.sqrt(subjects)
    tolerance = max(10.0 ** -max(limits.digits + (0 if limits.ofv_only else 2), 3), floor, 1e-8)
    gain, iteration, spent = 0.0, 0, objective.evaluations
    on_iteration(position)
    while size:
        matrix = curvature.at(position)
        step, promised = propose(position, matrix)
        digits = float(-np.log10(np.max(np.abs(step) / position.scale, initial=1e-15)))
        if objective.evaluations - spent >= limits.evaluations:
            return Minimum(position, "exhausted", digits)
        settled = promised < tolerance and gain < 30 * max(tolerance, _STEADY)
        better = None if settled else line_search(position, step)
        if better:
            curvature.learn(position, better)
            # Slow progress means that the outer product is a poor guide to this model.
            if curvature.age >= max(20, 2 * size):
                curvature.measure(better)
        elif not (curvature.is_measured and (settled or not curvature.age)) and (
            promised > 10 * tolerance or subjects < 3 * size
        ):
            curvature.measure(position)
            continue
        else:
            rough = bool(promised > max(_NEGLIGIBLE, 10 * tolerance))
            if rough and objective.flatness(position.point).max() > MAX_FLATNESS / 10:
                return Minimum(position, "singular", digits)
            better = second_opinion(position, matrix, rough)
            if not better:
                return Minimum(position, "rough" if rough else "converged", digits)
            curvature.reset()
        iteration += 1
        if iteration % _EXPLORE_EVERY == 0:
            better = better.explored()
        gain, position = position.ofv - better.ofv, better
        on_iteration(position)
    return Minimum(position.explored(), "converged", 15.0)
