"""The exact solution for a mammillary model of one to three compartments, with or without a depot.

With K the matrix of rate constants after the depot, exp(Kt) is the sum of exp(-λt) P over its eigenvalues -λ,
where P is the projector on each eigenvector (Sylvester's formula).
"""

import math
from collections.abc import Callable, Sequence

from scm_cli.estimator.arithmetic import dot, lu_factor, lu_solve, polynomial
from scm_cli.estimator.kernel.evaluate import Evaluator
from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Cell, Position, loop, procedure, span, when_any
from scm_cli.estimator.kernel.jets import Jet, Jets, Kept, Term, choose
from scm_cli.estimator.kernel.system import SPARE, STEADY, System
from scm_cli.estimator.kernel.vectors import Mask
from scm_cli.estimator.model.program import ClosedForm

_SERIES_BELOW = 1e-2
_SERIES = [(-1) ** k / math.factorial(k + 1) for k in range(7)]
"""Of (1 - exp(-x)) / x, exact to rounding below `_SERIES_BELOW`."""
_LEAST_LOSS = 1e-7
"""A compartment that loses less than this share in a dosing interval has no usable steady state."""


class ClosedFormSystem(System):
    def __init__(
        self, form: ClosedForm, terms: Sequence[Term], clock: Jets, infused: Sequence[int], faults: Faults
    ) -> None:
        self._form = form
        self._central = int(form.absorption is not None)
        size = self._central + 1 + len(form.exchange)
        super().__init__(size, size, terms, clock, infused, faults)

    def restart(self) -> None:
        pass

    def prepare(self, evaluate: Evaluator) -> None:
        k = evaluate(self._form.elimination)
        exchange = [(evaluate(out), evaluate(back)) for out, back in self._form.exchange]
        absorption = [evaluate(self._form.absorption)] if self._form.absorption else []
        valid = Mask.of(True)
        for constant in (k, *absorption, *(each for pair in exchange for each in pair)):
            valid &= (constant.value >= 0) & constant.value.finite
        self.faults.unless(valid, Fault.RATE_CONSTANT)
        roots = _eigenvalues(k, exchange)
        self._roots = [Kept(root) for root in roots]
        self._projectors = [[list(map(Kept, row)) for row in _projector(k, exchange, roots, root)] for root in roots]
        self._absorption = [Kept(each) for each in absorption]

    @procedure
    def _advance(self, which: Position) -> None:
        state, t = self.state(which), self._duration[0]
        amounts = state.read()
        rates = dict(zip(self.infused, self.rates.read(), strict=True))
        zero = Jet.lift(0)
        inflow = [rates.get(index, zero) for index in range(self._central, self.size)]
        new = [zero] * len(inflow)
        if self._central:
            # The depot empties into the centre at the rate (ka A - r) exp(-ka t) + r, if r is infused into it.
            ka, into_depot = self._absorption[0].get(), rates.get(0, zero)
            left = (-(ka * t)).apply("exp")
            surge = ka * amounts[0] - into_depot
            inflow[0] += into_depot
            state[0] = amounts[0] * left + (into_depot * _overlap(zero, ka, Jet.lift(1), left, t) if 0 in rates else 0)
        for kept_root, projector in zip(self._roots, self._projectors, strict=True):
            root = kept_root.get()
            decay = (-(root * t)).apply("exp")
            moved = [amount * decay for amount in amounts[self._central :]]
            if rates:
                filled = _overlap(zero, root, Jet.lift(1), decay, t)
                moved = [each + rate * filled for each, rate in zip(moved, inflow, strict=True)]
            if self._central:
                moved[0] += surge * _overlap(root, ka, decay, left, t)
            new = [each + dot([item.get() for item in row], moved) for each, row in zip(new, projector, strict=True)]
        for index, amount in enumerate(new, self._central):
            state[index] = amount

    def settle(self, cycle: Callable[[], None], interval: Jet) -> Mask:
        """A cycle takes A to E A + x, where x is what it makes of empty compartments; so solve (I - E) A = x."""
        steady = self.state(STEADY)
        steady.flat.fill(0)
        cycle()
        self.stop_infusing()
        for column in span(self.size):
            unit = self.state(SPARE + column)
            unit.flat.fill(0)
            unit.put(column, 1)
            self.advance(SPARE + column, interval)
        rows = range(self.size)
        # Nothing flows back into the depot.
        e = [
            [Jet.lift(0) if row < self._central <= col else self.state(SPARE + col)[row] for col in rows]
            for row in rows
        ]
        factors = lu_factor([[float(row == col) - e[row][col] for col in rows] for row in rows])
        steady.write(lu_solve(factors, steady.read()))
        found = Mask.of(True)
        for row in rows:
            found &= abs(factors[row][row].value) < 1 / _LEAST_LOSS
        return found


def _overlap(a: Jet, b: Jet, decay_a: Jet, decay_b: Jet, t: Jet) -> Jet:
    """(exp(-at) - exp(-bt)) / (b - a), which stays accurate as b nears a."""
    direct = (decay_a - decay_b) / (b - a)
    x = (b - a) * t
    near = abs(x.value) < _SERIES_BELOW
    result = Jets(1, sorted({(), *direct.terms}, key=len))
    result.put(0, direct)
    with when_any(near):
        coefficients, series = _SERIES, []
        for _ in range(3):
            series.append(polynomial(x.value, coefficients))
            coefficients = [power * each for power, each in enumerate(coefficients)][1:]
        result.put(0, choose(near, t * decay_a * x.chain(*series), result[0]))
    return result[0]


def _eigenvalues(k: Jet, exchange: list[tuple[Jet, Jet]]) -> list[Jet]:
    total = sum((out + back for out, back in exchange), k)
    if len(exchange) < 2:
        return _quadratic_roots(total, k * exchange[0][1]) if exchange else [k]
    (k12, k21), (k13, k31) = exchange
    pairs = k * (k21 + k31) + k21 * k31 + k12 * k31 + k13 * k21
    product = k * k21 * k31

    def newton_step(x: Jet, a: Jet, b: Jet, c: Jet) -> Jet:
        return x - (((x - a) * x + b) * x - c) / ((3 * x - 2 * a) * x + b)

    # Newton's method falls steadily to the largest root from above it. Each further step on jets
    # then adds one order of derivatives.
    guess = Cell()
    guess.put(0, (total.value * total.value - 2 * pairs.value).apply("sqrt"))
    with loop() as keep:
        before = guess.value
        guess.value = newton_step(*(Jet.lift(each) for each in (before, total.value, pairs.value, product.value))).value
        keep(guess.value < before * (1 - 1e-10))
    largest = Jet.lift(guess.value)
    for _ in range(max(total.order, 1)):
        largest = newton_step(largest, total, pairs, product)
    rest = product / largest
    return [largest, *_quadratic_roots((pairs - rest) / largest, rest)]


def _quadratic_roots(total: Jet, product: Jet) -> list[Jet]:
    """The smaller root comes from the product, as a difference would cancel."""
    larger = (total + (total * total - 4 * product).apply("sqrt")) * 0.5
    return [larger, product / larger]


def _projector(k: Jet, exchange: list[tuple[Jet, Jet]], roots: list[Jet], root: Jet) -> list[list[Jet]]:
    """The adjugate of sI - K at s = -root, over the derivative there of its determinant."""
    scale = Jet.lift(1)
    for other in roots:
        scale = scale if other is root else scale * (other - root)
    scale = 1 / scale
    if not exchange:
        return [[scale]]
    centre = sum((out for out, _ in exchange), k) - root
    (k12, k21), (k13, k31) = (*exchange, (Jet.lift(0), Jet.lift(0)))[:2]
    second, third = k21 - root, k31 - root if len(exchange) == 2 else Jet.lift(1)
    adjugate = [
        [second * third, k21 * third, k31 * second],
        [k12 * third, centre * third - k13 * k31, k12 * k31],
        [k13 * second, k13 * k21, centre * second - k12 * k21],
    ]
    return [[item * scale for item in row[: len(roots)]] for row in adjugate[: len(roots)]]
