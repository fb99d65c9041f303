"""Asks the scheduler how our tasks stand, less often while nothing is new, and waits out its silences."""

import time
from collections.abc import Collection

from scm_cli.errors import ScmError
from scm_cli.runs.cluster.schedulers import Scheduler, SchedulerError, Task

RESUME = "Finished fits are kept; the same command goes on."
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


class QueueWatch:
    def __init__(self, scheduler: Scheduler, outage_seconds: float) -> None:
        self._scheduler, self._outage_seconds = scheduler, outage_seconds
        self.pause, self._next_query = _FIRST_PAUSE, 0.0
        self._silent_since: float | None = None
        self.remark = ""
        """Why jobs are waiting, or why nothing is known."""

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_query

    @property
    def is_silent(self) -> bool:
        """Whether the last query failed."""
        return self._silent_since is not None

    def start_over(self, at_once: bool) -> None:
        """After a submission."""
        self.pause, self._next_query = _FIRST_PAUSE, time.monotonic() + _FIRST_PAUSE * (not at_once)

    def ask_by(self, moment: float) -> None:
        self._next_query = min(self._next_query, moment)

    def tasks(self, names: Collection[str]) -> dict[tuple[str, int], Task] | None:
        """By the name of the array and the number in it. None if the scheduler does not answer."""
        self.pause = min(1.3 * self.pause, _LONGEST_PAUSE)
        try:
            tasks = list(self._scheduler.tasks(names))
        except SchedulerError as error:
            self._silent_since = self._silent_since or time.monotonic()
            self.remark = f"{self._scheduler.name} does not answer: {error}"
            if time.monotonic() - self._silent_since > self._outage_seconds:
                raise ScmError("", self.remark, RESUME) from None
            return None
        finally:
            self._next_query = time.monotonic() + self.pause
        self._silent_since = None
        self.remark = ", ".join(sorted({each.reason for each in tasks if each.state == "waiting"} - {""}))
        return {(each.name, each.number): each for each in tasks}
