"""One step of the outer search: where to go, and how far."""

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.curvature import bounded_step
from scm_cli.estimator.surface import Position

_BOLD = 0.2
"""A step that changes some parameter by more than this share of its size is damped."""


def propose(position: Position, matrix: Floats, held: dict[int, float] | None = None) -> tuple[Floats, float]:
    """A step, and what the quadratic model promises for its best one. `held` limits some coordinates further."""
    reach, scale = position.coordinates.reach(position.x), position.scale
    for index, limit in (held or {}).items():
        for side in reach:
            side[index] = np.clip(side[index], -limit, limit)
    step = bounded_step(matrix, position.gradient, *reach)
    promised = -float(position.gradient @ step + step @ matrix @ step / 2)
    if np.abs(step / scale).max() > _BOLD:
        # A parameter may change manyfold only if that brings a good share of the gain. Otherwise the first
        # steps fling the least informed parameters into the basin of some other minimum.
        step = bounded_step(matrix + np.diag(promised / scale**2), position.gradient, *reach)
    return step, promised


def line_search(start: Position, step: Floats) -> Position | None:
    slope, fraction = float(start.gradient @ step), 1.0
    noise = start.objective.noise * (1 + abs(start.ofv)) / 100
    while -slope * fraction > noise and fraction > 1e-6:
        trial = start.moved(fraction * step)
        change = trial.ofv - start.ofv
        if change <= 1e-4 * fraction * slope:
            return _extend(start, trial, step) if fraction == 1 and change < 0.75 * slope else trial
        # The minimum of the parabola through the two values and the slope at the start.
        fraction *= min(max(-slope * fraction / (2 * (change - slope * fraction)), 0.1), 0.5)
    return None


def _extend(start: Position, best: Position, step: Floats) -> Position:
    """Far from the minimum the outer product overstates the curvature, and steps fall short."""
    lower, upper = start.coordinates.reach(start.x)
    share = float(np.max(np.abs(step) / np.maximum(np.where(step > 0, upper, -lower), 1e-300)))
    while share < 0.8:
        growth = min(2.5, 1 / share)
        step, share = step * growth, share * growth
        trial = start.moved(step)
        if not trial.ofv < best.ofv:
            break
        best = trial
    return best
