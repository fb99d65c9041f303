"""PREDPP's events for any compartment system: doses, lags, infusions, additional doses, steady state, resets."""

from collections.abc import Callable
from typing import NamedTuple

from scm_cli.estimator.kernel.closed_form import ClosedFormSystem
from scm_cli.estimator.kernel.evaluate import Evaluator
from scm_cli.estimator.kernel.faults import Fault
from scm_cli.estimator.kernel.flow import Cell, Position, decide, loop, procedure, span, tape, when
from scm_cli.estimator.kernel.jets import Jet, Jets, choose
from scm_cli.estimator.kernel.pending import AT_HAND, Infusions, Series
from scm_cli.estimator.kernel.system import AMOUNTS, STEADY, System
from scm_cli.estimator.kernel.vectors import Index, Mask, Vector, maximum, minimum, where
from scm_cli.estimator.model.graph import ZERO, Node
from scm_cli.estimator.model.program import Events, Input, Kinetics

_WORTH_SUMMING = 3
_FOREVER = 1e10
_TIE = 1e-12
"""Relative. A lagged or additional dose that is due at a record's time, but for rounding, comes before it."""
_MODELLED_RATE, _MODELLED_DURATION = -1, -2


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
        times = self._clock.terms
        self._series, self._infusions = Series(self._faults, times), Infusions(self._faults, times, system.terms)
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
            self._infusions.stop_into(compartment)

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
        series = self._series
        inputs, compartment, code = self._kinetics.inputs, series.into[slot], series.rate[slot]
        amount = self._of(compartment, lambda each: each.bioavailability).scaled(series.amount[slot])
        rate, duration, valid = (Jet.lift(maximum(code, 0) if self._system.infused else 0), Jet.lift(0), Mask.of(True))
        if any(each.rate for each in inputs):
            rate = choose(code.equals(_MODELLED_RATE), self._of(compartment, lambda each: each.rate), rate)
        if any(each.stated_rate or each.rate for each in inputs):
            # The rate is kept, so bioavailability changes the duration.
            share = self._of(compartment, lambda each: each.timing[-1])
            by_rate = (code > 0) | code.equals(_MODELLED_RATE)
            duration = choose(by_rate, share.scaled(series.amount[slot]) / rate, 0)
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
        infusions = self._infusions

        def fill(slot: Index) -> None:
            infusions.end[slot], infusions.flow[slot] = self._new_end[0], self._new_flow[0]
            infusions.target[slot], infusions.paused[slot] = self._series.into[source], 0
            infusions.modelled[slot] = where(self._series.rate[source].equals(_MODELLED_RATE), 1, 0)

        infusions.add(fill)

    @procedure
    def _give(self, slot: Position) -> None:
        dose = self._delivery(slot)
        self._add_bolus(self._amounts, dose)
        if self._system.infused:
            with when(dose.infused):
                self._begin_infusion(slot, dose.rate, self._clock[0] + dose.duration)

    def _follow_modelled_rates(self) -> None:
        """What is left of an infusion with RATE=-1 runs at the rate of the record at hand."""
        infusions = self._infusions
        for slot in span(infusions.used):
            with when(infusions.live[slot].nonzero & infusions.modelled[slot].nonzero):
                rate, now = self._of(infusions.target[slot], lambda each: each.rate), self._clock[0]
                self._faults.unless(rate.value > 0, Fault.DOSE_PARAMETER)
                before = infusions.flow[slot]
                before = Jet({term: before[term] for term in self._clock.terms}, before.order)
                infusions.end[slot] = now + (infusions.end[slot] - now) * before / rate
                infusions.flow[slot] = rate

    def _dose(self) -> None:
        series = self._series
        events, evaluate = self._events, self._evaluator()
        items = (events.amount, events.rate, events.compartment, events.interval, events.additional)
        for array, node in zip(
            (series.amount, series.rate, series.into, series.interval, series.last), items, strict=True
        ):
            array.put(AT_HAND, evaluate(node).value)
        series.number.put(AT_HAND, 0)
        lag = self._of(series.into[AT_HAND], lambda each: each.lag)
        self._faults.unless(lag.value >= 0, Fault.DOSE_PARAMETER)
        start = evaluate(events.time) + lag
        steady = evaluate(events.steady_state).value
        if events.steady_state is not ZERO:
            with when(steady > 0):
                self._to_steady_state(steady.equals(2), lag)
        with when(decide(lag.value.equals(0))):
            self._give(AT_HAND)
            series.number[AT_HAND] = 1
        if self._queued:
            with when(series.number[AT_HAND] <= series.last[AT_HAND]):
                series.queue(start, series.number[AT_HAND], series.last[AT_HAND])

    @procedure
    def _advance(self) -> None:
        """To the time of the record, through whatever is pending before it."""
        series, infusions = self._series, self._infusions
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
            for slot in span(infusions.used) if system.infused else ():
                running = infusions.live[slot].nonzero & infusions.paused[slot].equals(0)
                consider(running, infusions.end[slot], -1 - slot.vector)
                for place, index in enumerate(system.infused):
                    flow = choose(running & infusions.target[slot].equals(index), infusions.flow[slot], 0)
                    system.rates.put(place, system.rates[place] + flow)
            for slot in span(series.used) if self._queued else ():
                consider(series.live[slot].nonzero, series.next_time(slot), 1 + slot.vector)
            self._move_to(choose(which.value.nonzero, due[0], time))
            keep(which.value.nonzero & decide(self._faults.none) & ~tape().full)
            for slot in span(infusions.used) if system.infused else ():
                infusions.live[slot] = where(which.value.equals(-1 - slot.vector), 0, infusions.live[slot])
            for slot in span(series.used) if self._queued else ():
                with when(which.value.equals(1 + slot.vector)):
                    number = series.number[slot]
                    if summing:
                        self._sum_doses(slot, time, summed)
                    with when(series.number[slot].equals(number)):
                        self._give(slot)
                        series.number[slot] = number + 1
                    series.live[slot] = where(series.number[slot] <= series.last[slot], 1, 0)
        self._faults.unless(~tape().full, Fault.PENDING_DOSES)
        if summing:
            with when(summed.value.nonzero):
                self._amounts.write(a + b for a, b in zip(self._amounts.read(), self._summed.read(), strict=True))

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
        series = self._series
        system, interval, steady = self._system, series.interval[slot], self._system.state(STEADY)
        whole = ((time.value - self._clock[0].value) / interval + 1e-9).apply("floor")
        cycles = tape().remember(minimum(whole, series.last[slot] - series.number[slot] + 1))
        with when(cycles >= _WORTH_SUMMING), when(decide(self._delivery(slot).duration.value <= interval)):
            self._settle(slot)
            with when(decide(self._settled.value.nonzero)):
                limit = steady.read()
                system.advance(STEADY, Jet.lift(cycles * interval))
                steady.write(a - b for a, b in zip(limit, steady.read(), strict=True))
                series.number[slot] += cycles
                system.advance(STEADY, time - series.next_time(slot))
                pairs = zip(self._summed.read(), steady.read(), strict=True)
                self._summed.write(choose(summed.value.nonzero, earlier, 0) + new for earlier, new in pairs)
                summed.value = 1

    @procedure
    def _settle(self, slot: Position) -> None:
        """Make STEADY the amounts just before a dose of an endless series."""
        system, interval = self._system, Jet.lift(self._series.interval[slot])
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
        system = self._system
        steady, time, interval = system.state(STEADY), self._clock[0], self._series.interval[AT_HAND]
        kept = [choose(adding, amount, 0) for amount in self._amounts.read()]
        with when(~adding):
            self._series.clear()
            self._infusions.clear()
        steady.write(map(self._evaluator(), self._kinetics.initial))
        dose = self._delivery(AT_HAND)
        if system.infused:
            with when(interval.equals(0)):
                self._set_rates(dose.compartment, dose.rate)
                system.advance(STEADY, Jet.lift(_FOREVER))
        with when(interval > 0):
            self._settle(AT_HAND)
            self._faults.unless(self._settled.value.nonzero, Fault.STEADY_STATE)
        self._amounts.flat.copy(steady.flat)
        with when(interval > 0):
            self._infusions.pause(True)
            # With a lag, the last dose of the series began before the record. Go back to it.
            back = tape().remember(-(-(lag.value / interval)).apply("floor"))
            began = choose(back > 0, time + lag - Jet.lift(back * interval), time)
            if system.infused:
                earlier = Cell()
                earlier.put(0, 1)
                with loop() as keep:
                    end = began + dose.duration - Jet.lift(earlier.value * interval)
                    keep(decide((end.value > began.value) & self._faults.none))
                    self._begin_infusion(AT_HAND, dose.rate, end)
                    earlier.value += 1
            if self._lagged:
                with when(back > 0):
                    self._clock[0] = began
                    self._series.queue(time + lag, -back, Vector.lift(-1))
                    self._advance()
            self._infusions.pause(False)
        self._amounts.write(a + b for a, b in zip(self._amounts.read(), kept, strict=True))
