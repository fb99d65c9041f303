"""How jobs are packed into tasks, and how many of those the scheduler is offered, and when."""

import math
import re
import statistics
import time
from collections.abc import Collection, Sequence

from scm_cli.errors import ScmError
from scm_cli.runs.cluster.batches import Batch
from scm_cli.runs.cluster.watch import RESUME
from scm_cli.runs.jobs import MAX_SUBMISSIONS, Job

_MAX_TASKS = 999
"""Of one array, as SLURM allows by default."""
_PACK_SECONDS = 30
"""Short fits of the built-in estimator share a task until it is expected to take this long."""
_QUEUE_IS_FULL = re.compile(r"MaxSubmit|job submit limit|jobs? (are|is) allowed|Invalid job array|max_aj_tasks", re.I)


def packed(
    jobs: Sequence[Job], lost: Collection[Job], seconds: Sequence[float], timeout_minutes: float | None
) -> list[list[Job]]:
    """The jobs of each task. `seconds` are those that earlier jobs took."""
    size = int(_PACK_SECONDS / max(statistics.median(seconds), 0.01)) if seconds else 1
    if timeout_minutes:
        size = int(size * min(timeout_minutes * 60 / (4 * _PACK_SECONDS), 1))
    # NONMEM is never quick. A job that was lost with others goes alone too, in case it was the cause.
    alone = [job for job in jobs if job in lost or job.command]
    rest = [job for job in jobs if not (job in lost or job.command)]
    packs = math.ceil(len(rest) / max(size, 1))
    return [*([job] for job in alone), *(rest[first::packs] for first in range(packs))]


class Throttle:
    """Learns a site's limit on queued tasks from its refusals."""

    def __init__(self) -> None:
        self._max_tasks, self._queue_was_full = _MAX_TASKS, False
        self._refusals, self._next_submission = 0, 0.0

    def room(self, queued: int) -> int:
        """For how many more tasks, now."""
        return 0 if time.monotonic() < self._next_submission else self._max_tasks - queued * self._queue_was_full

    def accepted(self) -> None:
        self._refusals = 0

    def refused(self, batch: Batch, others_queued: bool, outage: bool, pause: float) -> None:
        """A refusal counts towards giving up unless an outage explains it, or a full queue that can still empty."""
        full = _QUEUE_IS_FULL.search(batch.refusal or "")
        if full:
            self._max_tasks, self._queue_was_full = max(len(batch.tasks) // 2, 1), True
        self._refusals += not (outage or (full and (len(batch.tasks) > 1 or others_queued)))
        if self._refusals >= MAX_SUBMISSIONS:
            advice = f"Check the executor's settings and {batch.path.with_suffix('.sh')}."
            raise ScmError("", f"{batch.scheduler} refuses the job: {batch.refusal}", advice, RESUME)
        self._next_submission = time.monotonic() + (pause if full else 2**self._refusals / 2)
