"""The commands of SLURM and Grid Engine. They say only whether a job is alive; how it went, its own files say."""

import getpass
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol
from xml.etree import ElementTree

_ANSWER_SECONDS = 120

State = Literal["waiting", "running", "ended", "broken", "impossible", "timeout", "out-of-memory"]
"""`broken` will never run and stays in the queue; `impossible` asks for what the cluster does not have."""
ALIVE: tuple[State, ...] = ("waiting", "running")


class SchedulerError(Exception):
    """A command failed, in these words. A failed query is not an empty queue."""


@dataclass(frozen=True)
class Task:
    name: str
    job_id: str
    number: int
    state: State
    reason: str


class Scheduler(Protocol):
    name: str
    commands: tuple[str, ...]

    def submit(self, script: str, name: str, tasks: int, at_once: int, options: Sequence[str]) -> None:
        """As an array whose tasks count from 1."""

    def tasks(self, names: Collection[str]) -> Iterator[Task]:
        """Those of the jobs with these names, by one query."""

    def explain(self, task: Task) -> str: ...

    def cancel(self, tasks: Collection[Task], whole_jobs: bool) -> None: ...


def _call(*command: str, script: str = "") -> str:
    # These would narrow what squeue lists, so that our jobs would seem lost.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        process = subprocess.run(
            command,
            input=os.fsencode(script),
            capture_output=True,
            timeout=_ANSWER_SECONDS,
            env=environment,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SchedulerError(f"{command[0]}: {getattr(error, 'strerror', 'no answer')}") from None
    if process.returncode:
        raise SchedulerError(" ".join((process.stderr + process.stdout).decode(errors="replace").split())[:500])
    return process.stdout.decode(errors="replace")


class Slurm:
    name = "slurm"
    commands: tuple[str, ...] = ("sbatch", "squeue", "scancel")
    _ENDED = re.compile(r"COMPLETED|CANCELLED|FAILED|NODE_FAIL|PREEMPTED|BOOT_FAIL|DEADLINE|REVOKED")
    _IMPOSSIBLE = re.compile(r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|\w+PerJob\w*")

    def submit(self, script: str, name: str, tasks: int, at_once: int, options: Sequence[str]) -> None:
        # A folder's name could hold a % for SLURM to expand, so the script changes folder and opens its log itself.
        ours = ["--parsable", f"--job-name={name}", f"--array=1-{tasks}%{at_once}", "--chdir=/", "--output=/dev/null"]
        _call("sbatch", *options, *ours, script=script)

    def tasks(self, names: Collection[str]) -> Iterator[Task]:
        listing = _call("squeue", "-h", "-r", "-a", "-t", "all", "-u", str(os.getuid()), "-o", "%j|%i|%T|%r")
        for name, job_id, number, word, reason in re.findall(r"(?m)^([\w-]+)\|(\d+)_(\d+)\|(\w+)\|(.*)", listing):
            if name in names:
                reason = word if reason == "None" else reason
                yield Task(
                    name, job_id, int(number), self._state(word, reason), word if self._ENDED.match(word) else reason
                )

    def _state(self, word: str, reason: str) -> State:
        if word == "PENDING":
            held = "requeued held" in reason.replace("_", " ")
            return "impossible" if self._IMPOSSIBLE.fullmatch(reason) else "broken" if held else "waiting"
        limits: dict[str, State] = {"TIMEOUT": "timeout", "OUT_OF_MEMORY": "out-of-memory"}
        return limits.get(word, "ended" if self._ENDED.match(word) else "running")

    def explain(self, task: Task) -> str:
        return task.reason

    def cancel(self, tasks: Collection[Task], whole_jobs: bool) -> None:
        _call("scancel", *{task.job_id if whole_jobs else f"{task.job_id}_{task.number}" for task in tasks})


class GridEngine:
    name = "sge"
    commands: tuple[str, ...] = ("qsub", "qstat", "qdel")

    def submit(self, script: str, name: str, tasks: int, at_once: int, options: Sequence[str]) -> None:
        ours = ["-terse", "-N", name, "-t", f"1-{tasks}", "-tc", str(at_once), "-wd", "/", "-j", "y", "-o", "/dev/null"]
        _call("qsub", *options, *ours, script=script)

    def tasks(self, names: Collection[str]) -> Iterator[Task]:
        listing = _call("qstat", "-xml", "-g", "d", "-u", getpass.getuser())
        try:
            root = ElementTree.fromstring(listing)
        except ElementTree.ParseError:
            raise SchedulerError(f"qstat answered {listing[:200]!r}") from None
        for job in root.iter("job_list"):
            name, job_id, number, letters = (
                job.findtext(tag, "") for tag in ("JB_name", "JB_job_number", "tasks", "state")
            )
            if name in names and number.isdecimal():
                state: State = "broken" if "E" in letters else "waiting" if "q" in letters else "running"
                yield Task(name, job_id, int(number), state, "" if letters == "qw" else letters)

    def explain(self, task: Task) -> str:
        reason = re.search(r"error reason\s*\d*:\s*(.*)", _call("qstat", "-j", task.job_id))
        return f"{task.reason}: {reason[1]}" if reason else task.reason

    def cancel(self, tasks: Collection[Task], whole_jobs: bool) -> None:
        _call("qdel", *{task.job_id if whole_jobs else f"{task.job_id}.{task.number}" for task in tasks})


SCHEDULERS: dict[str, Scheduler] = {"slurm": Slurm(), "sge": GridEngine()}
