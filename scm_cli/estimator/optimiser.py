"""The outer problem: a quasi-Newton search within bounds, and the checks that come before it calls a fit done."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.curvature import Curvature, bounded_step
from scm_cli.estimator.surface import MAX_FLATNESS, Position

Ending = Literal["converged", "rough", "singular", "exhausted"]
"""`rough`: the gradient points on, but no point nearby is better, as happens where the OFV has a kink or jump.
`singular`: it points to where a subject's Hessian is singular."""

_WORTHWHILE = 1e-3
"""A check that gains less OFV than this does not reopen the search."""
_NEGLIGIBLE = 1e-2
_WORTH_REVIVING = 0.1
"""Information on the logarithm of a parameter, below which the parameter has all but vanished."""
_EXPLORE_EVERY = 10
_BOLD, _CAUTION = 0.2, 1.0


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
        step, promised = _propose(position, matrix)
        digits = float(-np.log10(np.max(np.abs(step) / position.coordinates.scale(position.x), initial=1e-15)))
        if objective.evaluations - spent >= limits.evaluations:
            return Minimum(position, "exhausted", digits)
        settled = promised < tolerance and gain < 30 * tolerance
        better = None if settled else _line_search(position, step)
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
            better = _second_opinion(position, matrix, rough)
            if not better:
                return Minimum(position, "rough" if rough else "converged", digits)
            curvature.reset()
        iteration += 1
        if iteration % _EXPLORE_EVERY == 0:
            better = better.explored()
        gain, position = position.ofv - better.ofv, better
        on_iteration(position)
    return Minimum(position.explored(), "converged", 15.0)


def _propose(position: Position, matrix: Floats) -> tuple[Floats, float]:
    """A step, and what the quadratic model promises for its best one."""
    reach, scale = position.coordinates.reach(position.x), position.coordinates.scale(position.x)
    step = bounded_step(matrix, position.gradient, *reach)
    promised = -float(position.gradient @ step + step @ matrix @ step / 2)
    if np.abs(step / scale).max() > _BOLD:
        # A parameter may change manyfold only if that brings a good share of the gain. Otherwise the first
        # steps fling the least informed parameters into the basin of some other minimum.
        step = bounded_step(matrix + np.diag(_CAUTION * promised / scale**2), position.gradient, *reach)
    return step, promised


def _line_search(start: Position, step: Floats) -> Position | None:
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


def _second_opinion(position: Position, matrix: Floats, rough: bool) -> Position | None:
    """A better position than the one at which the search has come to rest, from looking further afield."""
    if (explored := position.explored()) is not position:
        return explored
    blind = not np.diag(position.outer_product).all() or position.objective.switches_in_time
    return _revive(position) or _revive_blocks(position) or (_poll(position, matrix) if rough or blind else None)


def _revive(position: Position) -> Position | None:
    """On the log scale, a parameter that has sunk to nothing has no gradient to bring it back. Try larger values."""
    coordinates = position.coordinates
    information = np.diag(position.outer_product) * coordinates.unit**2
    for index in np.flatnonzero(coordinates.logarithmic & (information < _WORTH_REVIVING)):
        best = trial = position
        step = np.eye(len(position.x))[index] * coordinates.unit[index] * np.log(30)
        for _ in range(10):
            trial = trial.moved(step)
            best = trial if trial.ofv < best.ofv else best
            if not trial.ofv < best.ofv + _WORTHWHILE:
                break
        if best.ofv < position.ofv - _WORTHWHILE:
            return best
    return None


def _revive_blocks(position: Position) -> Position | None:
    """A block that has become singular can be stuck too, though the OFV falls if variance is added along some axis."""
    coordinates = position.coordinates
    sunk = coordinates.logarithmic & (np.diag(position.outer_product) * coordinates.unit**2 < _WORTH_REVIVING)
    trials = [position.moved(x - position.x) for x in coordinates.widened(position.x, sunk, position.flat_gradient)]
    best = min(trials, key=lambda trial: trial.ofv, default=position)
    return best if best.ofv < position.ofv - _WORTHWHILE else None


def _poll(position: Position, matrix: Floats) -> Position | None:
    """Step both ways along each axis of the quadratic model, and then to where those values point."""
    scale = position.coordinates.scale(position.x)
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    axes = (vectors / np.sqrt(np.maximum(values, 25)) * scale[:, None]).T
    for radius in (1.0, 0.2, 0.04):
        pairs = [(position.moved(radius * axis), position.moved(-radius * axis)) for axis in axes]
        up, down = np.array([[each.ofv - position.ofv for each in pair] for pair in pairs]).clip(max=1e6).T
        along = np.clip((down - up) / (2 * np.maximum(up + down, radius**2 / 4)), -4, 4)
        trials = [*(each for pair in pairs for each in pair), position.moved(radius * along @ axes)]
        best = min(trials, key=lambda trial: trial.ofv)
        if best.ofv < position.ofv - _WORTHWHILE:
            return best
    return None
