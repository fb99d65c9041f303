"""The objective function over the optimiser's coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scm_cli.arrays import Floats, finite_or_zero
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.objective import Objective, Point

MAX_FLATNESS = 1000
"""The search goes no nearer than this to a point where the Laplace approximation breaks down."""


@dataclass(frozen=True, eq=False)
class Position:
    objective: Objective
    coordinates: Coordinates
    x: Floats
    point: Point

    @property
    def ofv(self) -> float:
        return self.point.ofv

    @cached_property
    def scale(self) -> Floats:
        return self.coordinates.scale(self.x)

    @cached_property
    def _flat_scores(self) -> Floats:
        return finite_or_zero(self.objective.scores(self.point))

    @cached_property
    def flat_gradient(self) -> Floats:
        return np.asarray(self._flat_scores.sum(axis=0) + self.objective.penalty.gradient(self.point.parameters))

    @cached_property
    def _jacobian(self) -> Floats:
        return self.coordinates.jacobian(self.x)

    @cached_property
    def scores(self) -> Floats:
        """[subject, coordinate]"""
        return self._flat_scores @ self._jacobian

    @cached_property
    def gradient(self) -> Floats:
        return self.flat_gradient @ self._jacobian

    @cached_property
    def outer_product(self) -> Floats:
        """Near the minimum this estimates the Hessian (Berndt, Hall, Hall and Hausman 1974)."""
        return self.information(np.ones(len(self.scores)))

    def information(self, weights: Floats) -> Floats:
        """The outer product with a weight for each subject, and the prior's information."""
        prior = self.objective.penalty.information(self.point.parameters, self._jacobian)
        return self.scores.T @ (self.scores * weights[:, None]) / 2 + prior

    def moved(self, step: Floats) -> "Position":
        x = np.clip(self.x + step, self.coordinates.lower, self.coordinates.upper)
        point = self.objective.evaluate(self.coordinates.parameters(x), self.point)
        if np.isfinite(point.ofv) and (flatness := self.objective.flatness(point).max()) > MAX_FLATNESS:
            point = replace(point, ofv=np.inf) if flatness > self.objective.flatness(self.point).max() else point
        return Position(self.objective, self.coordinates, x, point)

    def explored(self) -> "Position":
        point = self.objective.explore(self.point)
        return self if point is self.point else Position(self.objective, self.coordinates, self.x, point)

    def hessian(self, central: bool, width: float = 0.02) -> Floats:
        """By differences of the gradient, over `width` standard errors. Their errors leave it not quite symmetric."""
        errors = np.maximum(np.diag(self.outer_product), 1e-300) ** -0.5
        steps = width * np.minimum(errors, 0.1 * self.scale)
        rows = []
        for index, step in enumerate(np.diag(steps)):
            ends = [self]
            for sign in (1, -1):
                other = self.moved(sign * step)
                if np.isfinite(other.ofv) and abs(other.x[index] - self.x[index]) > steps[index] / 2:
                    ends.append(other)
                    if not central:
                        break
            first, last = ends[-2:] if len(ends) > 1 else (self, self)
            rows.append((last.gradient - first.gradient) / (last.x[index] - first.x[index] or 1))
        return np.array(rows).reshape(len(steps), len(steps))
