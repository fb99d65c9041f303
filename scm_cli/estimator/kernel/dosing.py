"""PREDPP's events for any compartment system: doses, lags, infusions, additional doses, steady state, resets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from scm_cli.estimator.kernel.closed_form import ClosedFormSystem
from scm_cli.estimator.kernel.evaluate import Evaluator
from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Array, Cell, Position, decide, loop, procedure, span, tape, when
from scm_cli.estimator.kernel.jets import Jet, Jets, Term, choose
from scm_cli.estimator.kernel.system import AMOUNTS, STEADY, System
from scm_cli.estimator.kernel.vectors import Index, Mask, Vector, maximum, minimum, where
from scm_cli.estimator.model.graph import ZERO, Node
from scm_cli.estimator.model.program import Events, Input, Kinetics

MAX_PENDING = 200
"""Series of doses, and running infusions, at one time in one subject."""
_WORTH_SUMMING = 3
_FOREVER = 1e10
_TIE = 1e-12
"""Relative. A lagged or additional dose that is due at a record's time, but for rounding, comes before it."""
_MODELLED_RATE, _MODELLED_DURATION = -1, -2


class Slots:
    """Room for pending things. A lane takes its first free slot, and all lanes scan as far as any has got."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self.live = Array(MAX_PENDING + 1)
        self._used = Cell()

    def forget(self) -> None:
        self._used.put_integer(0)

    @property
    def used(self) -> Index:
        return self._used.integer()

    def clear(self) -> None:
        for slot in span(self.used):
            self.live[slot] = 0

    def add(self, fill: Callable[[Index], None]) -> None:
        waiting, used = Cell(), self.used
        waiting.put(0, 1)
        self.live.put(used, 0)
        for slot in span((used + 1).at_most(MAX_PENDING)):
            with when(waiting.value.nonzero & self.live[slot].equals(0)):
                fill(slot)
                self.live[slot], waiting.value = 1, 0
                self._used.put_integer(used + slot + 1 - used.at_most(slot + 1))
        self._faults.unless(waiting.value.equals(0), Fault.PENDING_DOSES)


class Delivery(NamedTuple):
    """How a dose enters: as a bolus of `amount`, or where `infused` at `rate` for `duration`."""

    compartment: Vector
    amount: Jet
    infused: Mask
    rate: Jet
    duration: Jet


class Dosing:
    def __init__(self, events: Events, kinetics: Kinetics, system: System, evaluator: Callable[[], Evaluator]) -> None:
        self._events, self._kinetics, self._system, self._evaluator = events, kinetics, system, evaluator
        self._faults, self._clock = system.faults, system.clock
        self._amounts = system.state(AMOUNTS)
        self._lagged = any(each.lag is not ZERO for each in kinetics.inputs)
        self._queued = self._lagged or events.additional is not ZERO
        times: Sequence[Term] = self._clock.terms
        # A series gives its dose at start + number * interval, for each number up to the last.
        # The slot after the last holds the dose of the record at hand.
        self._series = Slots(self._faults)
        self._start = Jets(MAX_PENDING, times)
        self._number, self._last, self._interval, self._amount, self._rate, self._into = (
            Array(MAX_PENDING + 1) for _ in range(6)
        )
        self._infusions = Slots(self._faults)
        self._end, self._flow = Jets(MAX_PENDING, times), Jets(MAX_PENDING, system.terms)
        self._target, self._modelled, self._paused = (Array(MAX_PENDING) for _ in range(3))
        self._new_end, self._new_flow = Jets(1, times), Jets(1, system.terms)
        self._summed = Jets(system.size, system.terms)

    def restart(self) -> None:
        self._series.forget()
        self._infusions.forget()
        self._system.restart()

    def process(self, first: Mask) -> None:
        """Advance to the record's time, with that record's parameters, and do what it says."""
        events, evaluate = self._events, self._evaluator()
        with when(first | evaluate.mask(events.reset)):
            self._amounts.write(map(self._evaluator(), self._kinetics.initial))
            self._clock[0] = self._evaluator()(events.time)
            self._series.clear()
            self._infusions.clear()
        if any(each.rate for each in self._kinetics.inputs):
            self._follow_modelled_rates()
        self._advance()
        if self._kinetics.inputs:
            with when(evaluate.mask(events.dose)):
                self._dose()

    def turn_off(self) -> None:
        """Empty the compartment that a negative CMT names."""
        if self._events.emptied is ZERO:
            return
        compartment = self._evaluator()(self._events.emptied).value - 1
        with when(compartment >= 0):
            self._amounts.write(choose(compartment.equals(i), 0, each) for i, each in enumerate(self._amounts.read()))
            for slot in span(self._infusions.used):
                self._infusions.live[slot] = where(
                    self._target[slot].equals(compartment), 0, self._infusions.live[slot]
                )

    def _of(self, compartment: Vector, part: Callable[[Input], Node | None]) -> Jet:
        """A parameter of the compartment that each lane doses into."""
        evaluate = self._evaluator()
        values = [(each.compartment, evaluate(node)) for each in self._kinetics.inputs if (node := part(each))]
        result = values.pop()[1] if values else Jet.lift(1)
        for index, value in values:
            result = choose(compartment.equals(index), value, result)
        return result

    def _delivery(self, slot: Position) -> Delivery:
        """By the parameters in force now, which for a later dose are those of the next record."""
        inputs, compartment, code = self._kinetics.inputs, self._into[slot], self._rate[slot]
        amount = self._of(compartment, lambda each: each.bioavailability).scaled(self._amount[slot])
        rate, duration, valid = (Jet.lift(maximum(code, 0) if self._system.infused else 0), Jet.lift(0), Mask.of(True))
        if any(each.rate for each in inputs):
            rate = choose(code.equals(_MODELLED_RATE), self._of(compartment, lambda each: each.rate), rate)
        if any(each.stated_rate or each.rate for each in inputs):
            # The rate is kept, so bioavailability changes the duration.
            share = self._of(compartment, lambda each: each.timing[-1])
            by_rate = (code > 0) | code.equals(_MODELLED_RATE)
            duration = choose(by_rate, share.scaled(self._amount[slot]) / rate, 0)
            valid &= ~by_rate | (rate.value > 0)
        if any(each.duration for each in inputs):
            timed, given = code.equals(_MODELLED_DURATION), self._of(compartment, lambda each: each.duration)
            rate, duration = choose(timed, amount / given, rate), choose(timed, given, duration)
            valid &= ~timed | (given.value > 0)
        self._faults.unless(valid & (amount.value >= 0), Fault.DOSE_PARAMETER)
        return Delivery(compartment, amount, code.nonzero & Mask.of(bool(self._system.infused)), rate, duration)

    def _add_bolus(self, state: Jets, dose: Delivery) -> None:
        for each in self._kinetics.inputs:
            here = dose.compartment.equals(each.compartment) & ~dose.infused
            state[each.compartment] += choose(here, dose.amount, 0)

    def _set_rates(self, compartment: Vector, rate: Jet) -> None:
        for place, index in enumerate(self._system.infused):
            self._system.rates.put(place, choose(compartment.equals(index), rate, 0))

    def _begin_infusion(self, slot: Position, rate: Jet, end: Jet) -> None:
        self._new_end.put(0, end)
        self._new_flow.put(0, rate)
        self._add_infusion(slot)

    @procedure
    def _add_infusion(self, source: Position) -> None:
        def fill(slot: Index) -> None:
            self._end[slot], self._flow[slot] = self._new_end[0], self._new_flow[0]
            self._target[slot], self._paused[slot] = self._into[source], 0
            self._modelled[slot] = where(self._rate[source].equals(_MODELLED_RATE), 1, 0)

        self._infusions.add(fill)

    @procedure
    def _give(self, slot: Position) -> None:
        dose = self._delivery(slot)
        self._add_bolus(self._amounts, dose)
        if self._system.infused:
            with when(dose.infused):
                self._begin_infusion(slot, dose.rate, self._clock[0] + dose.duration)

    def _follow_modelled_rates(self) -> None:
        """What is left of an infusion with RATE=-1 runs at the rate of the record at hand."""
        for slot in span(self._infusions.used):
            with when(self._infusions.live[slot].nonzero & self._modelled[slot].nonzero):
                rate, now = self._of(self._target[slot], lambda each: each.rate), self._clock[0]
                self._faults.unless(rate.value > 0, Fault.DOSE_PARAMETER)
                before = self._flow[slot]
                before = Jet({term: before[term] for term in self._clock.terms}, before.order)
                self._end[slot] = now + (self._end[slot] - now) * before / rate
                self._flow[slot] = rate

    def _dose(self) -> None:
        events, evaluate, own = self._events, self._evaluator(), MAX_PENDING
        items = (events.amount, events.rate, events.compartment, events.interval, events.additional)
        for array, node in zip((self._amount, self._rate, self._into, self._interval, self._last), items, strict=True):
            array.put(own, evaluate(node).value)
        self._number.put(own, 0)
        lag = self._of(self._into[own], lambda each: each.lag)
        self._faults.unless(lag.value >= 0, Fault.DOSE_PARAMETER)
        start = evaluate(events.time) + lag
        steady = evaluate(events.steady_state).value
        if events.steady_state is not ZERO:
            with when(steady > 0):
                self._to_steady_state(steady.equals(2), lag)
        with when(decide(lag.value.equals(0))):
            self._give(own)
            self._number[own] = 1
        if self._queued:
            with when(self._number[own] <= self._last[own]):
                self._queue(start, self._number[own], self._last[own])

    def _queue(self, start: Jet, number: Vector, last: Vector) -> None:
        def fill(slot: Index) -> None:
            self._start[slot], self._number[slot], self._last[slot] = start, number, last
            for array in (self._interval, self._amount, self._rate, self._into):
                array[slot] = array[MAX_PENDING]

        self._series.add(fill)

    @procedure
    def _advance(self) -> None:
        """To the time of the record, through whatever is pending before it."""
        system, time = self._system, self._evaluator()(self._events.time)
        if not (self._queued or system.infused):
            self._move_to(time)
            return
        summing = isinstance(system, ClosedFormSystem) and self._events.additional is not ZERO
        summed = Cell()
        summed.put(0, 0)
        due, which = Jets(1, self._clock.terms), Cell()
        with loop() as keep:
            # `which` is a series' slot + 1, minus (an infusion's slot + 1), or 0 for the record itself.
            due.put(0, time.with_value(time.value + _TIE * abs(time.value) + 1e-300))
            which.put(0, 0)

            def consider(live: Mask, at: Jet, code: Vector) -> None:
                sooner = decide(live & (at.value < due[0].value))
                due.put(0, choose(sooner, at, due[0]))
                which.put(0, where(sooner, code, which.value))

            system.stop_infusing()
            for slot in span(self._infusions.used) if system.infused else ():
                running = self._infusions.live[slot].nonzero & self._paused[slot].equals(0)
                consider(running, self._end[slot], -1 - slot.vector)
                for place, index in enumerate(system.infused):
                    flow = choose(running & self._target[slot].equals(index), self._flow[slot], 0)
                    system.rates.put(place, system.rates[place] + flow)
            for slot in span(self._series.used) if self._queued else ():
                consider(self._series.live[slot].nonzero, self._time_of(slot), 1 + slot.vector)
            self._move_to(choose(which.value.nonzero, due[0], time))
            keep(which.value.nonzero & decide(self._faults.none) & ~tape().full)
            for slot in span(self._infusions.used) if system.infused else ():
                self._infusions.live[slot] = where(which.value.equals(-1 - slot.vector), 0, self._infusions.live[slot])
            for slot in span(self._series.used) if self._queued else ():
                with when(which.value.equals(1 + slot.vector)):
                    number = self._number[slot]
                    if summing:
                        self._sum_doses(slot, time, summed)
                    with when(self._number[slot].equals(number)):
                        self._give(slot)
                        self._number[slot] = number + 1
                    self._series.live[slot] = where(self._number[slot] <= self._last[slot], 1, 0)
        self._faults.unless(~tape().full, Fault.PENDING_DOSES)
        if summing:
            with when(summed.value.nonzero):
                self._amounts.write(a + b for a, b in zip(self._amounts.read(), self._summed.read(), strict=True))

    def _time_of(self, slot: Position) -> Jet:
        return self._start[slot] + Jet.lift(self._number[slot] * self._interval[slot])

    def _move_to(self, time: Jet) -> None:
        duration = time - self._clock[0]
        with when(decide(duration.value > 0)):
            self._system.advance(AMOUNTS, duration)
            self._clock[0] = time

    def _sum_doses(self, slot: Index, time: Jet, summed: Cell) -> None:
        """In a linear system, whole cycles need not be gone through one by one.

        If S is their steady state, m cycles from empty leave S - exp(K m II) S. That is carried on to the record's
        time on its own, and added there.
        """
        system, interval, steady = self._system, self._interval[slot], self._system.state(STEADY)
        whole = ((time.value - self._clock[0].value) / interval + 1e-9).apply("floor")
        cycles = tape().remember(minimum(whole, self._last[slot] - self._number[slot] + 1))
        with when(cycles >= _WORTH_SUMMING), when(decide(self._delivery(slot).duration.value <= interval)):
            self._settle(slot)
            with when(decide(self._settled.value.nonzero)):
                limit = steady.read()
                system.advance(STEADY, Jet.lift(cycles * interval))
                steady.write(a - b for a, b in zip(limit, steady.read(), strict=True))
                self._number[slot] += cycles
                system.advance(STEADY, time - self._time_of(slot))
                pairs = zip(self._summed.read(), steady.read(), strict=True)
                self._summed.write(choose(summed.value.nonzero, earlier, 0) + new for earlier, new in pairs)
                summed.value = 1

    @procedure
    def _settle(self, slot: Position) -> None:
        """Make STEADY the amounts just before a dose of an endless series."""
        system, interval = self._system, Jet.lift(self._interval[slot])
        dose = self._delivery(slot)
        # An infusion that outlasts the interval overlaps its successors.
        overlapping = tape().remember((dose.duration.value / interval.value).apply("floor"))
        part = dose.duration - interval.scaled(overlapping)

        def cycle() -> None:
            self._add_bolus(system.state(STEADY), dose)
            phases = [(overlapping + 1, part)] if system.infused else []
            for running, duration in [*phases, (overlapping, interval - part)]:
                with when(decide(duration.value > 0)):
                    self._set_rates(dose.compartment, dose.rate.scaled(running))
                    system.advance(STEADY, duration)

        self._settled = Cell()
        self._settled.put(0, where(system.settle(cycle, interval), 1, 0))

    def _to_steady_state(self, adding: Mask, lag: Jet) -> None:
        """Bring about the state just before the record's dose, had it been given for ever."""
        system, own = self._system, MAX_PENDING
        steady, time, interval = system.state(STEADY), self._clock[0], self._interval[own]
        kept = [choose(adding, amount, 0) for amount in self._amounts.read()]
        with when(~adding):
            self._series.clear()
            self._infusions.clear()
        steady.write(map(self._evaluator(), self._kinetics.initial))
        dose = self._delivery(own)
        if system.infused:
            with when(interval.equals(0)):
                self._set_rates(dose.compartment, dose.rate)
                system.advance(STEADY, Jet.lift(_FOREVER))
        with when(interval > 0):
            self._settle(own)
            self._faults.unless(self._settled.value.nonzero, Fault.STEADY_STATE)
        self._amounts.flat.copy(steady.flat)
        with when(interval > 0):
            for slot in span(self._infusions.used):
                self._paused[slot] = 1
            # With a lag, the last dose of the series began before the record. Go back to it.
            back = tape().remember(-(-(lag.value / interval)).apply("floor"))
            began = choose(back > 0, time + lag - Jet.lift(back * interval), time)
            if system.infused:
                earlier = Cell()
                earlier.put(0, 1)
                with loop() as keep:
                    end = began + dose.duration - Jet.lift(earlier.value * interval)
                    keep(decide((end.value > began.value) & self._faults.none))
                    self._begin_infusion(own, dose.rate, end)
                    earlier.value += 1
            if self._lagged:
                with when(back > 0):
                    self._clock[0] = began
                    self._queue(time + lag, -back, Vector.lift(-1))
                    self._advance()
            for slot in span(self._infusions.used):
                self._paused[slot] = 0
        self._amounts.write(a + b for a, b in zip(self._amounts.read(), kept, strict=True))
