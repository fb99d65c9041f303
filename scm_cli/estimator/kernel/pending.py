"""The doses that are still to come in each lane, and the infusions that are running."""

from collections.abc import Callable, Sequence

from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Array, Cell, Position, span, when
from scm_cli.estimator.kernel.jets import Jet, Jets, Term
from scm_cli.estimator.kernel.vectors import Index, Vector, where

MAX_PENDING = 200
"""Series of doses, and running infusions, at one time in one subject."""
AT_HAND = MAX_PENDING
"""The slot of `Series` that holds the dose of the record at hand."""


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


class Series(Slots):
    """Each gives its dose at start + number * interval, for each number up to the last."""

    def __init__(self, faults: Faults, times: Sequence[Term]) -> None:
        super().__init__(faults)
        self._start = Jets(MAX_PENDING, times)
        self.number, self.last, self.interval, self.amount, self.rate, self.into = (
            Array(AT_HAND + 1) for _ in range(6)
        )

    def queue(self, start: Jet, number: Vector, last: Vector) -> None:
        """A series of the dose at hand."""

        def fill(slot: Index) -> None:
            self._start[slot], self.number[slot], self.last[slot] = start, number, last
            for array in (self.interval, self.amount, self.rate, self.into):
                array[slot] = array[AT_HAND]

        self.add(fill)

    def next_time(self, slot: Position) -> Jet:
        return self._start[slot] + Jet.lift(self.number[slot] * self.interval[slot])


class Infusions(Slots):
    def __init__(self, faults: Faults, times: Sequence[Term], terms: Sequence[Term]) -> None:
        super().__init__(faults)
        self.end, self.flow = Jets(MAX_PENDING, times), Jets(MAX_PENDING, terms)
        self.target, self.modelled, self.paused = (Array(MAX_PENDING) for _ in range(3))

    def pause(self, paused: bool) -> None:
        for slot in span(self.used):
            self.paused[slot] = float(paused)

    def stop_into(self, compartment: Vector) -> None:
        for slot in span(self.used):
            self.live[slot] = where(self.target[slot].equals(compartment), 0, self.live[slot])
