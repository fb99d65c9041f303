"""A job array and its script. Each is on record before it is submitted, so that a later driver can find it by name."""

import json
import math
import os
import secrets
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scm_cli.errors import InputError
from scm_cli.files import write_text
from scm_cli.resources import Templates
from scm_cli.runs.cluster.schedulers import ALIVE, SCHEDULERS, SchedulerError
from scm_cli.runs.jobs import Job, read_json, worker_environment

JOBS = "jobs"
DRIVER = "driver"
_TASK_NUMBER = {"slurm": '"$SLURM_ARRAY_TASK_ID"', "sge": '"$SGE_TASK_ID"'}
_CANCEL_SECONDS = 30
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NPY_DISABLE_CPU_FEATURES")
"""Grid Engine would show a whole environment to every user of the cluster. The last three bear on rounding."""


@dataclass(frozen=True)
class Site:
    """What a cluster is asked for, and how."""

    scheduler: str
    templates: Templates
    template: str | None = None
    queue: str | None = None
    account: str | None = None
    cores: int = 1
    parallel_environment: str = "smp"
    memory_mb: float | None = None
    timeout_minutes: float | None = None
    setup: Sequence[str] = ()
    options: Sequence[str] = ()

    def script(self, command: Sequence[str], folder: Path, log: Path, numbered: bool) -> str:
        """Runs the command in the folder. If `numbered`, the task's number ends the command and the log's name."""
        number = _TASK_NUMBER[self.scheduler] * numbered
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        prologue = [
            f"exec >>{shlex.quote(str(log))}{number} 2>&1",
            f"cd {shlex.quote(str(folder))} || exit 1",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        ]
        line = shlex.join(["env", *(f"{name}={value}" for name, value in worker_environment().items()), *command])
        if any("\n" in each or "\r" in each for each in (*prologue, line)):
            raise InputError("", "a path has a line break, after which a scheduler would read options", "Rename it.")
        name, run = self.template or f"jobs/{self.scheduler}.sh.j2", f"{line} {number}".rstrip()
        text = self.templates.render(
            name,
            prologue="\n".join(prologue),
            command=run,
            memory_mb=self.memory_mb and math.ceil(self.memory_mb),
            seconds=self.timeout_minutes and math.ceil(60 * self.timeout_minutes),
            **{key: getattr(self, key) for key in ("queue", "account", "cores", "parallel_environment", "setup")},
        )
        if run not in text:
            raise InputError(self.templates.find(name), "this job script runs nothing", "Put {{ command }} in it.")
        return text


@dataclass(eq=False)
class Batch:
    path: Path
    scheduler: str
    tasks: list[list[Job]]
    """The jobs of each task, which it runs in turn."""
    at_once: int = 1
    inherited: bool = False
    """Whether an earlier driver submitted it."""
    refusal: str | None = None
    """What the scheduler said, if submitting it seemed to fail."""
    gone_since: dict[int, float] = field(default_factory=dict)
    running_since: dict[int, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.stem

    @classmethod
    def recorded(cls, out: Path, scheduler: str, tasks: list[list[Job]], kind: str = "fits") -> "Batch":
        (out / JOBS).mkdir(exist_ok=True)
        batch = cls(out.absolute() / JOBS / f"scm-{kind}-{secrets.token_hex(5)}.json", scheduler, tasks)
        listed = [[job.as_json() for job in task] for task in tasks]
        write_text(batch.path, json.dumps({"scheduler": scheduler, "out": str(out.resolve()), "tasks": listed}))
        return batch

    def log(self, number: int) -> Path:
        return self.path.with_suffix(f".log.{number}")

    def forget(self) -> None:
        """Once it has left the queue. Its script stays, and so do logs that say something."""
        self.path.unlink(missing_ok=True)
        for log in map(self.log, range(1, len(self.tasks) + 1)):
            if log.is_file() and not log.stat().st_size:
                log.unlink()


def recorded_batches(out: Path, kind: str = "fits") -> Iterator[Batch]:
    """A copy of a folder has the records of the original's jobs, which are not its own."""
    for path in sorted((out.absolute() / JOBS).glob(f"scm-{kind}-*.json")):
        if (record := read_json(path)) and record["out"] == str(out.resolve()):
            tasks = [list(map(Job.from_json, task)) for task in record["tasks"]]
            yield Batch(path, record["scheduler"], tasks, inherited=True)


def cancel_batches(batches: Sequence[Batch]) -> int:
    """Take them out of the queue, and say how many tasks were in it. Raises SchedulerError if some may remain."""
    count, deadline = 0, time.monotonic() + _CANCEL_SECONDS
    for scheduler in {SCHEDULERS[batch.scheduler] for batch in batches}:
        names, asked = {batch.name for batch in batches}, False
        while tasks := [each for each in scheduler.tasks(names) if each.state in (*ALIVE, "broken", "impossible")]:
            if time.monotonic() > deadline:
                raise SchedulerError(f"{len(tasks)} tasks are still in the queue")
            count += len(tasks) * (not asked)
            # This fails for a job that has just ended. The next query shows what is left.
            with suppress(SchedulerError):
                scheduler.cancel(tasks, whole_jobs=True)
            time.sleep(2 if asked else 0.3)
            asked = True
    for batch in batches:
        batch.forget()
    return count
