"""Differential equations, solved with their derivatives by the ETAs. Each lane has its own step size.

A lane steps explicitly until stability, and no longer accuracy, holds its steps back. It then changes to a
Rosenbrock method, and back again when it can.
"""

import math
from collections.abc import Callable, Collection, Sequence

from scm_cli.estimator.arithmetic import dot, lu_factor, lu_solve
from scm_cli.estimator.kernel import tableaux
from scm_cli.estimator.kernel.evaluate import Evaluator, Leaves
from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Array, Cell, Position, decide, loop, procedure, span, tape, when
from scm_cli.estimator.kernel.jets import Jet, Jets, Kept, Term
from scm_cli.estimator.kernel.system import SPARE, STEADY, System
from scm_cli.estimator.kernel.vectors import Mask, Vector, maximum, minimum, where
from scm_cli.estimator.model.program import Equations

MAX_STEPS = 100_000
"""Between two events."""
MAX_CYCLES = 5000
"""Dosing intervals on the way to a steady state."""
_STABLE_BELOW = 1.5
"""The step times the fastest decay rate. The largest eigenvalue may be twice that rate; the limit is 3.3."""
_PATIENCE = 12
_WORTH_SWITCHING = 20
_DERIVATIVE_SLACK = 10
_UNOBSERVED_FLOOR = 1e-2
"""An amount that only $DES reads, such as an emptying depot, is followed to the relative tolerance down to this
share of its peak. Below that it matters only through the others, whose own errors are controlled."""


class OdeSystem(System):
    def __init__(
        self,
        equations: Equations,
        evaluator: Callable[[Leaves], Evaluator],
        terms: Sequence[Term],
        clock: Jets,
        infused: Sequence[int],
        faults: Faults,
        observed: Collection[int],
    ) -> None:
        size = len(equations.slopes)
        super().__init__(size, 1, terms, clock, infused, faults)
        self._equations, self._evaluator = equations, evaluator
        self._y, self._point, self._error = (Jets(size, terms) for _ in range(3))
        self._slopes, self._stages = Jets(7 * size, terms), Jets(6 * size, terms)
        self._elapsed, self._offset, self._step, self._size = Cell(), Cell(), Cell(), Cell()
        self._observed = observed
        self._peak, self._floor = Array(size), Array(size)
        self._strain = Cell()
        """How many steps stability has held back. From `_PATIENCE` on, the lane is stiff."""
        self._stretch = Jets(1, clock.terms)
        """The duration over its value. Time runs at this pace, which brings in the derivatives of event times."""

    def prepare(self, evaluate: Evaluator) -> None:
        pass

    def restart(self) -> None:
        self._step.put(0, math.inf)
        self._strain.put(0, 0)
        for index in range(self.size):
            self._peak.put(index, 0)
            self._floor.put(index, 0 if index in self._observed else _UNOBSERVED_FLOOR)

    def _at(self, point: Jets) -> Evaluator:
        time = self.clock[0] + self._pace.scaled(self._offset.value)
        return self._evaluator({"amount": lambda node: point[node.key], "time": lambda _: time})

    @property
    def _pace(self) -> Jet:
        return self._stretch[0].with_value(1)

    def _slope(self, stage: Position) -> Jets:
        return self._slopes.view(stage * self.size, self.size)

    def _stage(self, stage: Position) -> Jets:
        return self._stages.view(stage * self.size, self.size)

    @procedure
    def _differentiate(self, stage: Position) -> None:
        evaluate, pace = self._at(self._point), self._pace
        rates = dict(zip(self.infused, self.rates.read(), strict=True))
        for index, node in enumerate(self._equations.slopes):
            self._slope(stage).put(index, (evaluate(node) + rates.get(index, 0.0)) * pace)

    def _combine(self, target: Jets, parts: Sequence[tuple[Jets, Vector | float]]) -> None:
        factors = [Vector.lift(factor) for _, factor in parts]
        for index in span(target.flat.size):
            target.flat.put(index, dot([part.flat[index] for part, _ in parts], factors))

    @procedure
    def _advance(self, which: Position) -> None:
        state, duration = self.state(which), self._duration[0]
        self._stretch.put(0, duration.scaled(1 / duration.value))
        for target in (self._y, self._point):
            target.flat.copy(state.flat)
        self._elapsed.put(0, 0)
        self._offset.put(0, 0)
        self._differentiate(0)
        count = Cell()
        count.put(0, 0)
        with loop() as keep:
            remaining = duration.value - self._elapsed.value
            step = self._step.value
            last = decide(step * 1.05 >= remaining)
            self._size.put(0, where(last, remaining, step))
            stiff = decide(self._strain.value >= _PATIENCE)
            accepted = Cell()
            for lanes, attempt, order in ((~stiff, self._explicit_step, 5), (stiff, self._stiff_step, 4)):
                with when(lanes):
                    attempt()
                    accepted.value = where(self._control(order, last), 1, 0)
            with when(accepted.value.nonzero):
                self._y.flat.copy(self._point.flat)
                self._slope(0).flat.copy(self._slope(6).flat)
                self._elapsed.value += self._size.value
                for index in span(self.size):
                    self._peak[index] = maximum(abs(self._y[index].value), self._peak[index])
                self._watch_stiffness(remaining)
            count.value += 1
            done = last & accepted.value.nonzero
            healthy = (
                (count.value < MAX_STEPS) & (self._step.value > 1e-14 * self._elapsed.value + 1e-100) & ~tape().full
            )
            self.faults.unless(done | healthy, Fault.SOLVER)
            keep(~done & decide(self.faults.none))
        state.flat.copy(self._y.flat)

    def _explicit_step(self) -> None:
        h = self._size.value
        for stage, (time, weights) in enumerate(zip(tableaux.EXPLICIT_TIMES, tableaux.EXPLICIT_WEIGHTS, strict=True)):
            self._combine(self._point, [(self._y, 1), *((self._slope(j), h * a) for j, a in enumerate(weights))])
            self._offset.put(0, self._elapsed.value + h * time)
            self._differentiate(stage + 1)
        self._combine(self._error, [(self._slope(j), h * e) for j, e in enumerate(tableaux.EXPLICIT_ERROR)])

    def _stiff_step(self) -> None:
        h, pace = self._size.value, self._pace
        self._offset.put(0, self._elapsed.value)
        evaluate = self._at(self._y)
        rows = [[evaluate(node) * pace for node in row] for row in self._equations.jacobian]
        by_time = Jets(self.size, self.terms)
        for index, row in enumerate(rows):
            by_time.put(index, row.pop() * pace)
        diagonal = 1 / (h * tableaux.STIFF_GAMMA)
        matrix = [[diagonal * (i == j) - item.value for j, item in enumerate(row)] for i, row in enumerate(rows)]
        self._factors = [[Kept(Jet.lift(item)) for item in row] for row in lu_factor(matrix)]
        self._jacobian_slopes = [[Kept(item.with_value(0)) for item in row] for row in rows]
        for stage, time in enumerate(tableaux.STIFF_TIMES):
            earlier = [(self._stage(j), c / h) for j, c in enumerate(tableaux.STIFF_C[stage])]
            slope = self._slope(6 if stage else 0)
            self._combine(self._stage(stage), [(slope, 1), *earlier, (by_time, h * tableaux.STIFF_D[stage])])
            self._solve(stage)
            self._combine(
                self._point, [(self._y, 1), *((self._stage(j), a) for j, a in enumerate(tableaux.STIFF_A[stage]))]
            )
            self._offset.put(0, self._elapsed.value + h * time)
            self._differentiate(6)
        self._combine(self._error, [(self._stage(5), 1)])

    @procedure
    def _solve(self, stage: Position) -> None:
        """Solve a stage's equations in place, order by order: only the matrix's values need factoring."""
        target, width = self._stage(stage), len(self.terms)
        for degree in range(target.order + 1):
            places = [place for place, term in enumerate(self.terms) if len(term) == degree]
            if degree:
                known = [
                    Jet({t: v for t, v in jet.terms.items() if len(t) < degree}, jet.order) for jet in target.read()
                ]
                for index, row in enumerate(self._jacobian_slopes):
                    right = target[index] + dot([item.get() for item in row], known)
                    for place in places:
                        target.flat.put(index * width + place, right[self.terms[place]])
            for term in span(places[-1] + 1, places[0]):
                column = target.flat.view(term)
                factors = [[item.get().value for item in row] for row in self._factors]
                for index, value in enumerate(lu_solve(factors, [column[i * width] for i in range(self.size)])):
                    column.put(index * width, value)

    def _distance(self, error: Jets, start: Jets, end: Jets) -> Vector:
        """The largest error, of an amount or its first derivatives, over what the tolerances allow. NaN is large."""
        worst, check = Cell(), Cell()
        worst.put(0, 0)
        check.put(0, 0)
        for index in span(self.size):
            difference, after = error[index], end[index]
            size = maximum(abs(start[index].value), abs(after.value))
            ratio = abs(difference.value)
            for term in self.terms:
                if len(term) == 1:
                    ratio = maximum(abs(difference[term]) * (1 / _DERIVATIVE_SLACK), ratio)
                    size = maximum(abs(after[term]) * (1 / _DERIVATIVE_SLACK), size)
            size = maximum(self._peak[index] * self._floor[index], size)
            ratio /= self._equations.absolute_tolerance + self._equations.relative_tolerance * size
            worst.put(0, maximum(ratio, worst.value))
            check.put(0, check.value + ratio + self._slope(6)[index].value)
        return where(check.value.finite, worst.value, math.inf)

    def _control(self, order: int, last: Mask) -> Mask:
        """Whether the step stands. Also sets the size of the next."""
        error = tape().remember(self._distance(self._error, self._y, self._point))
        factor = minimum(maximum(0.9 * (error.apply("log") * (-1 / order)).apply("exp"), 0.1), 6)
        proposal = self._size.value * factor
        accepted = error <= 1
        # A step that was cut short to meet an event says little about how long the next may be.
        known = last & accepted & self._step.value.finite
        self._step.value = tape().remember(where(known, maximum(proposal, self._step.value), proposal))
        return accepted

    def _watch_stiffness(self, remaining: Vector) -> None:
        evaluate, fastest = self._at(self._y), Vector.lift(0)
        for index, row in enumerate(self._equations.jacobian):
            fastest = maximum(-evaluate(row[index]).value, fastest)
        step, strain = self._step.value, self._strain.value
        held_back = step * fastest > _STABLE_BELOW
        worthwhile = (strain < _PATIENCE - 1) | (remaining > step * _WORTH_SWITCHING)
        relaxed = where(strain >= _PATIENCE, 0, maximum(strain - 1, 0))
        self._strain.value = where(held_back, strain + where(worthwhile, 1, 0), relaxed)

    def settle(self, cycle: Callable[[], None], interval: Jet) -> Mask:
        """Repeat the cycle until what is still to come, judged by how the changes shrink, is within tolerance."""
        steady, before = self.state(STEADY), self.state(SPARE)
        count, change, found = Array(1), Cell(), Cell()
        count.put(0, 0)
        change.put(0, math.inf)
        with loop() as keep:
            before.flat.copy(steady.flat)
            cycle()
            self._combine(self._error, [(steady, 1), (before, -1)])
            distance = self._distance(self._error, before, steady)
            shrinkage = minimum(distance / change.value, 0.99)
            found.value = where(decide(distance <= 1 - shrinkage), 1, 0)
            change.value = distance
            count[0] += 1
            keep(found.value.equals(0) & (count[0] < MAX_CYCLES) & decide(self.faults.none))
        return found.value.nonzero
