"""What dosing needs of a compartment system, whether it has a closed form or differential equations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from scm_cli.estimator.kernel.evaluate import Evaluator
from scm_cli.estimator.kernel.faults import Faults
from scm_cli.estimator.kernel.flow import Position
from scm_cli.estimator.kernel.jets import Jet, Jets, Term
from scm_cli.estimator.kernel.vectors import Mask

AMOUNTS, STEADY, SPARE = range(3)
"""The states: the subject's own amounts, a steady state, and from SPARE on those that a system works in."""


class System(ABC):
    def __init__(
        self, size: int, spare: int, terms: Sequence[Term], clock: Jets, infused: Sequence[int], faults: Faults
    ) -> None:
        self.size, self.terms, self.infused, self.faults = size, terms, infused, faults
        self.clock = clock
        self._states = Jets(size * (SPARE + spare), terms)
        self._duration = Jets(1, clock.terms)
        self.rates = Jets(len(infused), terms)
        """Of the infusions into each of the `infused` compartments, during the next `advance`."""

    def state(self, which: Position) -> Jets:
        return self._states.view(which * self.size, self.size)

    def advance(self, which: Position, duration: Jet) -> None:
        """Move a state on from the time on the clock. The clock itself is left to the caller."""
        self._duration.put(0, duration)
        self._advance(which)

    def stop_infusing(self) -> None:
        for index in range(len(self.infused)):
            self.rates.put(index, 0)

    @abstractmethod
    def prepare(self, evaluate: Evaluator) -> None:
        """Take new parameter values."""

    @abstractmethod
    def restart(self) -> None:
        """Forget everything about the subject before."""

    @abstractmethod
    def _advance(self, which: Position) -> None: ...

    @abstractmethod
    def settle(self, cycle: Callable[[], None], interval: Jet) -> Mask:
        """Make STEADY the state that `cycle`, one dosing interval on it, leaves as it is. False where none is."""
