"""Submits jobs as arrays, watches their marks, and submits again those that the cluster loses."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from scm_cli.errors import ScmError
from scm_cli.files import write_text
from scm_cli.runs.cluster.batches import Batch, Site, recorded_batches
from scm_cli.runs.cluster.schedulers import ALIVE, SCHEDULERS, SchedulerError, Task
from scm_cli.runs.cluster.throttle import Throttle, packed
from scm_cli.runs.cluster.watch import RESUME, QueueWatch
from scm_cli.runs.jobs import MAX_SUBMISSIONS, Finished, Job
from scm_cli.runs.local import WORKER


@dataclass(frozen=True)
class Patience:
    grace_seconds: float
    """For a job's files to show on a shared disk after it has ended."""
    outage_seconds: float
    """For a scheduler that does not answer."""


class ClusterExecutor:
    def __init__(self, site: Site, out: Path, at_once: int | None, patience: Patience) -> None:
        self._site, self._out, self._at_once, self._patience = site, out, at_once or math.inf, patience
        self._scheduler = SCHEDULERS[site.scheduler]
        self._batches = [batch for batch in recorded_batches(out) if batch.scheduler == site.scheduler]
        self._earlier = {job: batch for batch in self._batches for task in batch.tasks for job in task}
        self._wanted: dict[Job, Job] = {}
        """Each job as it was submitted to us, by its twin with an absolute path, which batches hold."""
        self._batch_of: dict[Job, Batch] = {}
        self._unsent: list[Job] = []
        self._losses: Counter[Job] = Counter()
        self._late_since: dict[Job, float] = {}
        self._seconds: list[float] = []
        self._throttle, self._watch = Throttle(), QueueWatch(self._scheduler, patience.outage_seconds)

    def submit(self, job: Job) -> None:
        own = replace(job, folder=job.folder.absolute())
        self._wanted[own] = job
        if (batch := self._earlier.pop(own, None)) in self._batches and batch:
            self._batch_of[own] = batch
        else:
            self._unsent.append(own)

    def poll(self) -> list[Finished]:
        self._send()
        finished = list(self._done())
        if not finished and self._watch.is_due:
            finished = list(self._check_queue())
        if not finished:
            time.sleep(self._watch.pause / 10)
        return finished

    def remark(self) -> str:
        return self._watch.remark

    def close(self) -> None:
        """The batches are on record in the run's folder, whose owner cancels what is left of them."""

    def _open_tasks(self, batch: Batch) -> Iterator[tuple[int, list[Job]]]:
        for number, task in enumerate(batch.tasks, 1):
            if jobs := [job for job in task if self._batch_of.get(job) is batch]:
                yield number, jobs

    def _send(self) -> None:
        if not self._unsent or self._watch.is_silent:
            return
        counts = {batch: len(list(self._open_tasks(batch))) for batch in self._batches}
        free = self._at_once - sum(
            count if batch.inherited else min(count, batch.at_once) for batch, count in counts.items()
        )
        room = self._throttle.room(sum(counts.values()))
        if min(free, room) < 1:
            return
        tasks = packed(self._unsent, +self._losses, self._seconds, self._site.timeout_minutes)[:room]
        batch = Batch.recorded(self._out, self._site.scheduler, tasks)
        batch.at_once = int(min(free, len(tasks)))
        self._batches.append(batch)
        self._batch_of |= {job: batch for task in tasks for job in task}
        self._unsent = [job for job in self._unsent if job not in self._batch_of]
        script = self._site.script([*WORKER, str(batch.path)], batch.path.parent, batch.path.with_suffix(".log."), True)
        write_text(batch.path.with_suffix(".sh"), script)
        try:
            self._scheduler.submit(script, batch.name, len(tasks), batch.at_once, self._site.options)
            self._throttle.accepted()
        except SchedulerError as error:
            # It may have gone in all the same. The next query will tell.
            batch.refusal = str(error)
        self._watch.start_over(at_once=bool(batch.refusal))

    def _done(self) -> Iterator[Finished]:
        for batch in self._batches:
            for _, jobs in self._open_tasks(batch):
                for job in jobs:
                    if not self._has_arrived(job):
                        break
                    yield self._finish(job)

    def _has_arrived(self, job: Job) -> bool:
        """A shared disk may show the mark before the files that it vouches for."""
        if not (receipt := job.receipt()):
            return False
        with suppress(OSError):
            if all((job.folder / name).stat().st_size == size for name, size in receipt["sizes"].items()):
                self._seconds.append(receipt["seconds"])
                return True
        return time.monotonic() - self._late_since.setdefault(job, time.monotonic()) > 4 * self._patience.grace_seconds

    def _finish(self, job: Job, stopped: str | None = None) -> Finished:
        del self._batch_of[job]
        return Finished(self._wanted.pop(job), stopped)

    def _check_queue(self) -> Iterator[Finished]:
        outage = self._watch.is_silent
        if (tasks := self._watch.tasks({each.name for each in self._batches})) is None:
            return
        known, alive = {name for name, _ in tasks}, {each.name for each in tasks.values() if each.state in ALIVE}
        for batch in list(self._batches):
            if batch.refusal and batch.name not in known:
                self._throttle.refused(batch, len(self._batches) > 1, outage, self._watch.pause)
                self._send_again([job for _, jobs in self._open_tasks(batch) for job in jobs])
            for number, jobs in list(self._open_tasks(batch)):
                yield from self._check_task(batch, number, jobs, tasks.get((batch.name, number)))
            if batch.name not in alive and not any(self._open_tasks(batch)):
                self._batches.remove(batch)
                batch.forget()

    def _check_task(self, batch: Batch, number: int, jobs: list[Job], task: Task | None) -> Iterator[Finished]:
        now, limit = time.monotonic(), self._site.timeout_minutes
        if task and task.state in ALIVE:
            batch.gone_since.pop(number, None)
            if task.state == "running":
                batch.running_since.setdefault(number, now)
            else:
                batch.running_since.pop(number, None)
            return
        if task and task.state == "impossible":
            found = f"{self._scheduler.name} can never run the job ({task.reason})"
            raise ScmError("", found, "Ask for fewer cores, or less time or memory, or another queue.", RESUME)
        reason, gone = task.reason if task else "it left the queue", batch.gone_since.setdefault(number, now)
        for job in jobs:
            list(job.folder.iterdir())  # This makes NFS look again.
        if jobs[0].receipt():
            return
        if task and task.state == "broken":
            with suppress(SchedulerError):
                reason = self._scheduler.explain(task)
            with suppress(SchedulerError):
                self._scheduler.cancel([task], whole_jobs=False)
        elif now - gone < self._patience.grace_seconds and not batch.inherited and (not task or reason == "COMPLETED"):
            self._watch.ask_by(gone + self._patience.grace_seconds)
            return
        # Grid Engine does not say why a job has gone, so the time that it ran has to.
        ran = gone - batch.running_since.get(number, gone)
        too_long = not task and limit and ran >= 60 * limit - self._watch.pause - 1 > 0
        stopped = task.state if task and task.state in ("timeout", "out-of-memory") else "timeout" if too_long else None
        if stopped and len(batch.tasks[number - 1]) == 1 and not batch.inherited:
            yield self._finish(jobs[0], stopped)
            return
        self._losses[jobs[0]] += not batch.inherited
        if self._losses[jobs[0]] >= MAX_SUBMISSIONS:
            said = batch.log(number).read_text("utf-8", "replace")[-400:] if batch.log(number).is_file() else ""
            found = f"this fit's job was lost {MAX_SUBMISSIONS} times ({reason})"
            advice = "Check that the nodes can reach this folder and this Python, and the limits of time and memory."
            raise ScmError(jobs[0].folder, found, " ".join(said.split()), advice, RESUME)
        self._send_again(jobs)

    def _send_again(self, jobs: list[Job]) -> None:
        for job in jobs:
            del self._batch_of[job]
        self._unsent += jobs
