"""The places where a search by gradients comes to rest short of the minimum, and a way out of each."""

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.estimator.curvature import Curvature
from scm_cli.estimator.stepping import line_search, propose
from scm_cli.estimator.surface import Position

_WORTHWHILE = 1e-3
"""A gain of less OFV than this does not reopen the search."""
_VANISHED = 0.1
"""Information on the logarithm of a parameter, below which the parameter has all but vanished."""
_OTHER_LAGS = (0.55, 1.7, 0.3)
_STEPS_AT_ANOTHER_LAG = 6


def second_opinion(position: Position, matrix: Floats, rough: bool) -> Position | None:
    """A better position, if one is found by looking further afield. `matrix` is the curvature here."""
    if (explored := position.explored()) is not position:
        return explored
    blind = not np.diag(position.outer_product).all() or position.objective.switches_in_time
    found = _revive(position) or _revive_blocks(position) or _try_other_lags(position)
    return found or (_poll(position, matrix) if rough or blind else None)


def _best(position: Position, trials: list[Position]) -> Position | None:
    return min(
        (each for each in trials if each.ofv < position.ofv - _WORTHWHILE), key=lambda each: each.ofv, default=None
    )


def _vanished(position: Position) -> Bools:
    coordinates = position.coordinates
    return coordinates.logarithmic & (np.diag(position.outer_product) * coordinates.unit**2 < _VANISHED)


def _revive(position: Position) -> Position | None:
    """On the log scale, a parameter that has sunk to nothing has no gradient to bring it back. Try larger values."""
    for step in np.diag(position.coordinates.unit * np.log(30))[_vanished(position)]:
        trials = [position.moved(step)]
        while len(trials) < 10 and trials[-1].ofv < min(each.ofv for each in (position, *trials)) + _WORTHWHILE:
            trials.append(trials[-1].moved(step))
        if better := _best(position, trials):
            return better
    return None


def _revive_blocks(position: Position) -> Position | None:
    """A block that has become singular can be stuck too, though the OFV falls if variance is added along some axis."""
    wider = position.coordinates.widened(position.x, _vanished(position), position.flat_gradient)
    return _best(position, [position.moved(x - position.x) for x in wider])


def _try_other_lags(position: Position) -> Position | None:
    """The OFV has a ridge wherever a lag time passes a common sampling time, and a minimum between each two."""
    for theta, exponentiated in position.objective.lag_thetas.items():
        index = position.coordinates.index_of(theta)
        logarithmic = exponentiated or position.coordinates.logarithmic[index]
        for factor in _OTHER_LAGS:
            step = np.zeros(len(position.x))
            step[index] = np.log(factor) if logarithmic else position.x[index] * (factor - 1)
            trial: Position | None = position.moved(step)
            for _ in range(_STEPS_AT_ANOTHER_LAG):
                if trial is None or not np.isfinite(trial.ofv) or _best(position, [trial]):
                    break
                # The other parameters adjust, while the lag is kept from sliding back.
                move, promised = propose(trial, Curvature().at(trial), held={index: abs(step[index]) / 6})
                trial = line_search(trial, move) if trial.ofv - 2 * promised < position.ofv - 1 else None
            if trial and (better := _best(position, [trial])):
                return better
    return None


def _poll(position: Position, matrix: Floats) -> Position | None:
    """Step both ways along each axis of the quadratic model, and then to where those values point."""
    scale = position.scale
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    axes = (vectors / np.sqrt(np.maximum(values, 25)) * scale[:, None]).T
    for radius in (1.0, 0.2, 0.04):
        trials = [position.moved(sign * radius * axis) for axis in axes for sign in (1, -1)]
        up, down = np.array([each.ofv - position.ofv for each in trials]).clip(max=1e6).reshape(-1, 2).T
        along = np.clip((down - up) / (2 * np.maximum(up + down, radius**2 / 4)), -4, 4)
        if better := _best(position, [*trials, position.moved(radius * along @ axes)]):
            return better
    return None
