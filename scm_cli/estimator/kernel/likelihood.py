"""A subject's observations, summed into D = -2 log p(y | ETA), its gradient, and A.

A is half the second derivative of D under Laplace, and otherwise half its expectation.
"""

from collections.abc import Sequence

from scm_cli.estimator.arithmetic import dot, forward_solve, lu_factor
from scm_cli.estimator.kernel.evaluate import Evaluator
from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Array, Cell, active, span, when
from scm_cli.estimator.kernel.jets import Jet, Jets, Term, choose
from scm_cli.estimator.kernel.vectors import Index, Mask, Vector, maximum, where
from scm_cli.estimator.model.program import Program

Matrix = list[list[Jet]]
_USUAL_DEVIANCE = 20


class Likelihood:
    def __init__(self, program: Program, terms: Sequence[Term], variance_has_etas: bool, faults: Faults) -> None:
        self._program, self._faults = program, faults
        self._size = program.observation.group_size
        self._n = n = program.etas
        self.sums = Array(2 + n + n * n)
        self.deviance, self.gradient = self.sums.view(0, 1), self.sums.view(1, n)
        self.information = self.sums.view(1 + n, n * n)
        """A, of which only the lower triangle is kept."""
        self.squares = self.sums.view(1 + n + n * n, 1)
        """The part of D that is squared weighted residuals, or stands for them."""
        self.needs_variances = variance_has_etas and not program.interaction and program.method != "FO"
        """Whether a pass at ETA = 0 must come first, to store the variances."""
        self.storing = Cell()
        self._variances = Array(buffer="variances")
        # The L2 group so far, latest first: residual, variance, presence and loadings of each observation.
        self._width = 3 + len(program.observation.loadings)
        self._group = Jets((self._size - 1) * self._width, terms)
        self._covariances = Jets(self._size**2, terms)

    def restart(self) -> None:
        for array in (self.sums, self._group.flat):
            for index in span(array.size):
                array.put(index, 0)

    def observe(self, evaluate: Evaluator, slot: Index) -> None:
        observation = self._program.observation
        y, kind = evaluate(observation.prediction), evaluate(observation.kind).value
        residual = evaluate(observation.dv) - y
        variance = evaluate(observation.variance)
        loadings = [evaluate(node) for node in observation.loadings]
        weighted = [evaluate(node) for node in observation.weighted_loadings]
        end = evaluate.mask(observation.group_end)
        normal = kind.equals(0)
        if not normal.known:
            deviance = evaluate(observation.deviance)
            with when(~normal):
                self._faults.unless(deviance.value.finite, Fault.LIKELIHOOD)
                self._add(deviance)
                self._accumulate(self.squares, 0, maximum(deviance.value - _USUAL_DEVIANCE, 0))
        if normal.known is False:
            return
        if self._size == 1:
            with when(normal):
                self._add_normal([residual], [[variance]], slot)
            return
        latest = [choose(normal, residual, 0), choose(normal, variance, 1), choose(normal, 1, 0)]
        latest += [choose(normal, each, 0) for each in loadings]
        self._add_group(latest, [choose(normal, each, 0) for each in weighted], end, slot)

    def _add_group(self, latest: list[Jet], weighted: list[Jet], end: Mask, slot: Index) -> None:
        earlier = self._group.read()
        members = [latest, *(earlier[start : start + self._width] for start in range(0, len(earlier), self._width))]
        size = self._size
        matrix = [[Jet.lift(0)] * size for _ in range(size)]
        for row, member in enumerate(members):
            present = member[2].value.nonzero
            matrix[row][row] = choose(present, member[1], 1)
            for column in range(row):
                stored = self._covariances[(row - 1) * size + column - 1] if column else dot(member[3:], weighted)
                matrix[row][column] = matrix[column][row] = choose(present, stored, 0)
        for row in range(size - 1):
            for column in range(row):
                self._covariances[row * size + column] = matrix[row][column]
        self._group.write(choose(end, 0, item) for member in members[:-1] for item in member)
        with when(end):
            self._add_normal([member[0] for member in members], matrix, slot)

    def _add_normal(self, residuals: list[Jet], variance: Matrix, slot: Index) -> None:
        if not self._program.interaction:
            variance = [[Jet.lift(item.value) for item in row] for row in variance]
        if self.needs_variances:
            stored, storing = self._variances.view(slot * self._size**2), self.storing.value.nonzero
            for index, item in enumerate(item for row in variance for item in row):
                stored[index] = where(storing, item.value, stored[index])
            variance = [[Jet.lift(stored[i * self._size + j]) for j in range(self._size)] for i in range(self._size)]
        # V = L diag(1 / weights) L', so that L makes the observations of a group independent.
        factors = lu_factor(variance)
        weights = [row[index] for index, row in enumerate(factors)]
        deviance = Jet.lift(0)
        for residual, weight in zip(forward_solve(factors, residuals), weights, strict=True):
            self._faults.unless(~(weight.value <= 0) & ~weight.value.equals(float("inf")), Fault.VARIANCE)
            deviance += residual * residual * weight - weight.apply("log")
            self._accumulate(self.squares, 0, residual.value * residual.value * weight.value)
        self._add(deviance)
        if self._program.method != "LAPLACE":
            self._add_expected(residuals, variance, [[item.value for item in row] for row in factors])

    def _add(self, deviance: Jet) -> None:
        total = deviance.value
        for term, value in deviance.terms.items():
            total += value
            if len(term) == 2:
                self._accumulate(
                    self.information, term[1] * self._n + term[0], value if term[0] == term[1] else value * 0.5
                )
            else:
                self._accumulate(self.gradient if term else self.deviance, term[0] if term else 0, value)
        self._faults.unless(total.finite, Fault.NOT_FINITE)

    def _accumulate(self, array: Array, index: int, value: Vector) -> None:
        array.put(index, array[index] + where(active(), value, 0))

    def _add_expected(self, residuals: list[Jet], variance: Matrix, factors: list[list[Vector]]) -> None:
        """A += g' inv(V) g + tr(inv(V) dV inv(V) dV) / 2, as a sum of weighted outer products."""
        etas, members = range(self._n), range(len(residuals))
        slopes = [forward_solve(factors, [residual[eta,] for residual in residuals]) for eta in etas]
        spreads = []
        for eta in etas:
            half = [forward_solve(factors, [item[eta,] for item in row]) for row in variance]
            spreads.append([forward_solve(factors, [row[a] for row in half]) for a in members])
        products = [(factors[a][a], [slopes[eta][a] for eta in etas]) for a in members]
        for a in members:
            for b in range(a + 1):
                weight = factors[a][a] * factors[b][b] * (0.5 if a == b else 1)
                products.append((weight, [spreads[eta][a][b] for eta in etas]))
        plain = [[where(active(), item, 0) for item in vector] for _, vector in products]
        weighted = [[where(active(), item * weight, 0) for item in vector] for weight, vector in products]
        for row in etas:
            for column in range(row + 1):
                gain = dot([vector[row] for vector in weighted], [vector[column] for vector in plain])
                if gain.known != 0:
                    self.information.put(row * self._n + column, self.information[row * self._n + column] + gain)
