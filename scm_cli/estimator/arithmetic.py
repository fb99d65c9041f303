"""What graph nodes, vectors and jets have in common, so that a formula is written once for all three."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar


class Arithmetic:
    """Python's operators in terms of `lift` and `combine`."""

    __slots__ = ()

    @classmethod
    def lift(cls, value: "Self | float") -> Self:
        raise NotImplementedError

    def combine(self, operator: str, other: Self) -> Self:
        """`self operator other`, for one of + - * /."""
        raise NotImplementedError

    def apply(self, function: str) -> Self:
        """One of the functions in `SLOPES`."""
        raise NotImplementedError

    def __add__(self, other: "Self | float") -> Self:
        return self.combine("+", self.lift(other))

    def __sub__(self, other: "Self | float") -> Self:
        return self.combine("-", self.lift(other))

    def __mul__(self, other: "Self | float") -> Self:
        return self.combine("*", self.lift(other))

    def __truediv__(self, other: "Self | float") -> Self:
        return self.combine("/", self.lift(other))

    def __radd__(self, other: float) -> Self:
        return self.lift(other).combine("+", self)

    def __rsub__(self, other: float) -> Self:
        return self.lift(other).combine("-", self)

    def __rmul__(self, other: float) -> Self:
        return self.lift(other).combine("*", self)

    def __rtruediv__(self, other: float) -> Self:
        return self.lift(other).combine("/", self)

    def __neg__(self) -> Self:
        return self * -1.0


T = TypeVar("T", bound=Arithmetic)

SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    "exp": lambda x, y: y,
    "log": lambda x, y: 1 / x,
    # The tiny term makes the derivative of SQRT(X) zero, and not NaN, where X is a constant zero.
    "sqrt": lambda x, y: 0.5 / (y + 1e-100),
    "floor": lambda x, y: x * 0,
    "sin": lambda x, y: x.apply("cos"),
    "cos": lambda x, y: -x.apply("sin"),
    "asin": lambda x, y: 1 / (1 - x * x).apply("sqrt"),
    "atan": lambda x, y: 1 / (1 + x * x),
    "erfc": lambda x, y: (-(x * x)).apply("exp") * (-2 / math.sqrt(math.pi)),
}
"""The derivative of each function, given its argument x and its value y."""


def dot(left: Sequence[T], right: Sequence[T] | Sequence[float]) -> T:
    total = left[0] * right[0]
    for index in range(1, len(left)):
        total = total + left[index] * right[index]
    return total


def polynomial(x: T, coefficients: Sequence[float]) -> T:
    """The sum of coefficients[k] * x**k. Estrin's scheme keeps the chain of dependent operations short."""
    terms = [x.lift(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def lu_factor(matrix: Sequence[Sequence[T]]) -> list[list[T]]:
    """L below the diagonal, U above it, and on it the reciprocals of the pivots. No rows are exchanged."""
    rows = [list(row) for row in matrix]
    for pivot, top in enumerate(rows):
        top[pivot] = 1 / top[pivot]
        for row in rows[pivot + 1 :]:
            row[pivot] = row[pivot] * top[pivot]
            for column in range(pivot + 1, len(rows)):
                row[column] = row[column] - row[pivot] * top[column]
    return rows


def forward_solve(factors: Sequence[Sequence[T]], right: Sequence[T]) -> list[T]:
    """Solve with the L of `lu_factor` alone."""
    solution: list[T] = []
    for row, value in zip(factors, right, strict=True):
        solution.append(value - dot(solution, row) if solution else value)
    return solution


def lu_solve(factors: Sequence[Sequence[T]], right: Sequence[T]) -> list[T]:
    solution = forward_solve(factors, right)
    for index in reversed(range(len(solution))):
        if later := solution[index + 1 :]:
            solution[index] = solution[index] - dot(later, factors[index][index + 1 :])
        solution[index] = solution[index] * factors[index][index]
    return solution
