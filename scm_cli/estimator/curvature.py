"""The quadratic model of the OFV from which the optimiser takes its steps."""

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.surface import Position

_MEMORY = 8
_FAR = 2.0
"""A step that gains more OFV than this for each subject came from where the curvature is quite another."""
_RIDGE = 1e-3
"""For a change of a parameter by its own size. It keeps one that the data say nothing about from wandering."""


class Curvature:
    """The subjects' outer product at the current position, or a measured Hessian, corrected by recent steps."""

    def __init__(self) -> None:
        self._measured: Floats | None = None
        self._steps: list[tuple[Floats, Floats]] = []
        self.age = 0
        """Steps since the model was last made anew."""

    @property
    def is_measured(self) -> bool:
        return self._measured is not None

    def reset(self) -> None:
        self._measured, self._steps, self.age = None, [], 0

    def measure(self, position: Position) -> None:
        self.reset()
        hessian = position.hessian(central=False)
        hessian = (hessian + hessian.T) / 2
        scale = np.sqrt(np.abs(np.diag(hessian)) + _ridge(position))
        values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
        self._measured = (vectors * np.maximum(np.abs(values), 1e-6)) @ vectors.T * np.outer(scale, scale)
        self._measured += np.diag(_ridge(position))

    def learn(self, before: Position, after: Position) -> None:
        step, change = after.x - before.x, after.gradient - before.gradient
        self.age += 1
        if before.ofv - after.ofv > _FAR * len(after.scores):
            self.reset()
        elif self._measured is None:
            self._steps = [*self._steps, (step, change)][-_MEMORY:]
        else:
            self._measured = _bfgs(self._measured, step, change)

    def at(self, position: Position) -> Floats:
        if self._measured is not None:
            return self._measured
        # A score grows with the residuals, but the curvature does not.
        matrix = position.information(1 / position.objective.misfit(position.point))
        subjects, size = position.scores.shape
        # With few subjects the outer product is near singular, so it is drawn towards its diagonal.
        matrix = matrix + np.diag(np.diag(matrix) * min(size / subjects, 1) ** 2 / 4 + _ridge(position))
        for step, change in self._steps:
            matrix = _bfgs(matrix, step, change)
        return matrix


def _ridge(position: Position) -> Floats:
    return _RIDGE / position.scale**2


def _bfgs(matrix: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping to keep the matrix positive definite."""
    predicted = matrix @ step
    expected, found = step @ predicted, step @ change
    if not expected > 0:
        return matrix
    if found < 0.1 * expected:
        share = 0.9 * expected / (expected - found)
        change, found = share * change + (1 - share) * predicted, 0.1 * expected
    return matrix - np.outer(predicted, predicted / expected) + np.outer(change, change / found)


def bounded_step(matrix: Floats, gradient: Floats, lower: Floats, upper: Floats) -> Floats:
    """The minimum of gradient.d + d.matrix.d / 2 within the bounds, by an active-set method from d = 0."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    matrix = matrix / np.outer(scale, scale) + 1e-10 * np.eye(len(scale))
    gradient, lower, upper = gradient / scale, lower * scale, upper * scale
    step, held = np.zeros(len(scale)), np.zeros(len(scale), dtype=bool)
    for _ in range(4 * len(scale)):
        free, move = ~held, np.zeros(len(scale))
        move[free] = -np.linalg.solve(matrix[free][:, free], (gradient + matrix @ step)[free])
        room = np.where(move > 0, upper, lower) - step
        fractions = np.divide(room, move, out=np.full(len(scale), np.inf), where=np.abs(move) > np.abs(room))
        first = int(np.argmin(fractions))
        step += min(fractions[first], 1) * move
        if fractions[first] < 1:
            held[first] = True
            continue
        pull = (gradient + matrix @ step) * np.where(step - lower < upper - step, -1, 1) * held
        if pull.max() <= 1e-9:
            break
        held[np.argmax(pull)] = False
    return step / scale
