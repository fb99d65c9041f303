"""The coordinates in which the optimiser moves: free, box-bounded, and logarithmic for what is positive."""

from collections.abc import Iterator

import numpy as np

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.nonmem.model import Model, Parameters, lower_triangle
from scm_cli.nonmem.variances import Block, block_slices

_INSIDE = 1e-9
"""How far inside its bound, relative to it, a THETA stays."""
_LOG_RANGE = 25.0
"""How far the logarithm of a THETA or variance may fall below where it starts."""
_LOG_STEP = 2.0


class _Factor:
    """An estimated block as L L', with the logarithms of L's diagonal. Zeros of a band matrix stay zeros."""

    def __init__(self, model: Model, block: Block, matrix: str, start: int) -> None:
        self.matrix = matrix
        self.copies: list[slice] = []
        self.size = block.size
        self.rows, self.columns = np.nonzero(np.tril(block.matrix))
        self.diagonal = self.rows == self.columns
        self.place = slice(start, start + len(self.rows))
        if np.linalg.cholesky(block.matrix)[block.matrix == 0].any():
            where = model.control.where(block.offset)
            raise InputError(where, "the zeros in this block do not form a band", "Give them small initial values.")

    def coordinates(self, block: Floats) -> Floats:
        values = np.linalg.cholesky(block)[self.rows, self.columns]
        values[self.diagonal] = np.log(values[self.diagonal])
        return np.asarray(values, dtype=float)

    def root(self, x: Floats) -> Floats:
        root = np.zeros((self.size, self.size))
        root[self.rows, self.columns] = np.exp(x[self.place], out=x[self.place].copy(), where=self.diagonal)
        return root


class Coordinates:
    def __init__(self, model: Model, start: Parameters) -> None:
        self._start = start
        for item in model.thetas:
            if np.isnan(item.initial):
                raise UnsupportedError(model.control.where(item.span[0]), "a THETA with no initial value", "Give one.")
        thetas = [each for each in model.thetas if not each.fixed]
        self._thetas: Ints = np.flatnonzero([not theta.fixed for theta in model.thetas])
        lower, upper = np.array([(theta.lower, theta.upper) for theta in thetas]).reshape(-1, 2).T
        self._positive: Bools = lower >= 0
        self._factors: list[_Factor] = []
        size = len(thetas)
        for name, blocks in (("sigma", model.sigmas), ("omega", model.omegas)):
            for block, rows in zip(blocks, block_slices(blocks), strict=True):
                if not block.fixed:
                    if not block.same:
                        self._factors.append(_Factor(model, block, name, size))
                        size = self._factors[-1].place.stop
                    self._factors[-1].copies.append(rows)
        self.logarithmic: Bools = np.concatenate([self._positive, *(each.diagonal for each in self._factors)])
        lower, upper = (
            bound + side * _INSIDE * np.minimum(np.abs(bound), 1e6) for side, bound in ((1, lower), (-1, upper))
        )
        theta = np.clip(start.theta[self._thetas], np.where(lower == 0, 1e-300, lower), upper)
        with np.errstate(divide="ignore", invalid="ignore"):
            lower, theta, upper = (np.where(self._positive, np.log(each), each) for each in (lower, theta, upper))
        self.start: Floats = np.concatenate(
            [theta, *(f.coordinates(getattr(start, f.matrix)[f.copies[0], f.copies[0]]) for f in self._factors)]
        )
        self._is_theta = np.arange(size) < len(thetas)
        self.unit: Floats = np.where(self._is_theta, 1.0, 0.5)
        """The change of a logarithmic coordinate that multiplies its parameter by e."""
        floor = np.where(self.logarithmic, self.start - _LOG_RANGE * self.unit, -np.inf)
        self.lower: Floats = np.maximum(np.append(lower, [-np.inf] * (size - len(thetas))), floor)
        self.upper: Floats = np.append(upper, [np.inf] * (size - len(thetas)))
        self.estimated: Bools = np.asarray(self.jacobian(self.start + 0.123).any(axis=1))
        """Which of the flat parameters are."""
        self.positive: Bools = np.arange(len(self.estimated)) >= len(start.theta)
        self.positive[self._thetas] = self._positive

    def index_of(self, theta: int) -> int:
        return self._thetas.tolist().index(theta)

    def parameters(self, x: Floats) -> Parameters:
        theta, values = self._start.theta.copy(), x[: len(self._thetas)].copy()
        values[self._positive] = np.exp(values[self._positive])
        theta[self._thetas] = values
        matrices = {"omega": self._start.omega.copy(), "sigma": self._start.sigma.copy()}
        for factor in self._factors:
            root = factor.root(x)
            for rows in factor.copies:
                matrices[factor.matrix][rows, rows] = root @ root.T
        return Parameters(theta, **matrices)

    def jacobian(self, x: Floats) -> Floats:
        """[flat parameter, coordinate]"""
        count = len(self._thetas)
        by_theta = np.zeros((len(self._start.theta), len(x)))
        by_theta[self._thetas, np.arange(count)] = np.exp(np.where(self._positive, x[:count], 0))
        slopes = {name: np.zeros((*getattr(self._start, name).shape, len(x))) for name in ("sigma", "omega")}
        for factor in self._factors:
            root, change = factor.root(x), np.zeros((factor.size, factor.size, len(factor.rows)))
            chain = np.where(factor.diagonal, root[factor.rows, factor.columns], 1)
            change[factor.rows, :, np.arange(len(chain))] = (root[:, factor.columns] * chain).T
            for rows in factor.copies:
                slopes[factor.matrix][rows, rows, factor.place] = change + change.transpose(1, 0, 2)
        return np.vstack([by_theta, *(each[lower_triangle(len(each))] for each in slopes.values())])

    def scale(self, x: Floats) -> Floats:
        """A change of each coordinate that alters its parameter by about its own size."""
        scale = np.where(self.logarithmic, self.unit, np.maximum(np.abs(x), 1))
        for factor in (each for each in self._factors if each.size > 1):
            spread = np.linalg.norm(factor.root(x), axis=1)[factor.rows]
            scale[factor.place] = np.where(factor.diagonal, scale[factor.place], spread)
        return scale

    def reach(self, x: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest step from x. A bound is approached in a few steps, as models often fail on it."""
        scale = self.scale(x)
        limit = scale * np.where(self.logarithmic, _LOG_STEP, 1)
        down, up = (np.where(gap > 1e-3 * scale, 0.9 * gap, gap) for gap in (x - self.lower, self.upper - x))
        return -np.minimum(limit, down), np.minimum(limit, up)

    def widened(self, x: Floats, sunk: Bools, flat_gradient: Floats) -> Iterator[Floats]:
        """For each block with a `sunk` coordinate, points with more variance along its most promising axis."""
        gradients = self._start.with_flat(flat_gradient)
        for factor in self._factors:
            if factor.size > 1 and sunk[factor.place].any():
                gradient = sum(getattr(gradients, factor.matrix)[rows, rows] for rows in factor.copies)
                values, vectors = np.linalg.eigh((gradient + np.diag(np.diag(gradient))) / 2)
                block = factor.root(x) @ factor.root(x).T
                for share in (1e-3, 1e-2, 0.1) if values[0] < 0 else ():
                    extra = np.outer(vectors[:, 0], vectors[:, 0]) + 1e-3 * np.eye(factor.size)
                    wider = x.copy()
                    wider[factor.place] = factor.coordinates(block + share * np.trace(block) * extra)
                    yield wider

    def near_boundary(self, x: Floats) -> Bools:
        """On a bound, or fallen to a thousandth of where it started."""
        gap = np.minimum(x - self.lower, self.upper - x)
        span = np.minimum(self.scale(x), self.upper - self.lower)
        return np.asarray((gap < 1e-5 * span) | (self.logarithmic & (x < self.start - np.log(1000) * self.unit)))
