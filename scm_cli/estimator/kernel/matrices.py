"""Small symmetric matrices, one a lane, in loops that are written once whatever their size."""

from collections.abc import Callable, Iterator

from scm_cli.estimator.kernel.flow import Array, Cell, procedure, span
from scm_cli.estimator.kernel.vectors import Index, Mask, Vector, where


def total(stop: Index | int, term: Callable[[Index], Vector], start: Index | int = 0) -> Vector:
    result = Cell()
    result.put(0, 0)
    for index in span(stop, start):
        result.put(0, result.value + term(index))
    return result.value


def inner(left: Array, right: Array) -> Vector:
    return total(left.size, lambda index: left[index] * right[index])


def lower_triangle(n: int) -> Iterator[tuple[Index, Index]]:
    """The places of each element on or below the diagonal, and of its mirror image."""
    for row in span(n):
        for column in span(row + 1):
            yield row * n + column, column * n + row


def multiply(target: Array, matrix: Array, vector: Array) -> None:
    for row in span(target.size):
        target[row] = inner(vector, matrix.view(row * target.size))


class Cholesky:
    """Put a matrix's lower triangle in `matrix` and `factor` it; then put a right side in `vector` and `solve`."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.matrix, self.vector = Array(n * n), Array(n)
        self._positive = Cell()

    @property
    def positive_definite(self) -> Mask:
        return self._positive.value.nonzero

    @procedure
    def factor(self) -> None:
        """In place, with the reciprocals on the diagonal."""
        matrix, n = self.matrix, self.n
        self._positive.value = 1
        for column in span(n):
            pivot = matrix[column * (n + 1)]
            self._positive.value = where(pivot > 0, self._positive.value, 0)
            matrix[column * (n + 1)] = reciprocal = 1 / pivot.apply("sqrt")
            for row in span(n, column + 1):
                matrix[row * n + column] = value = matrix[row * n + column] * reciprocal
                for later in span(row + 1, column + 1):
                    matrix[row * n + later] -= value * matrix[later * n + column]

    @procedure
    def solve(self) -> None:
        matrix, x, n = self.matrix, self.vector, self.n
        for row in span(n):
            x[row] = value = x[row] * matrix[row * (n + 1)]
            for below in span(n, row + 1):
                x[below] -= matrix[below * n + row] * value
        for count in span(n):
            row = n - 1 - count
            x[row] = value = x[row] * matrix[row * (n + 1)]
            for above in span(row):
                x[above] -= matrix[row * n + above] * value

    def log_determinant(self) -> Vector:
        return -2 * total(self.n, lambda row: self.matrix[row * (self.n + 1)].apply("log"))

    def invert(self, target: Array) -> None:
        for column in span(self.n):
            self.vector.fill(0)
            self.vector[column] = 1
            self.solve()
            target.view(column * self.n).copy(self.vector)
