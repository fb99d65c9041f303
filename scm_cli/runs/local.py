"""Runs jobs on this machine, several at once, within limits of time and memory, and leaves no process behind."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CONSOLE = "console.txt"
_WATCH_SECONDS = 0.2
_ONE_THREAD = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Job:
    folder: Path
    command: tuple[str, ...]
    resident: bool = False
    """Whether the command is a worker that stays for further jobs, and is sent each one's folder."""


@dataclass(frozen=True)
class Finished:
    job: Job
    stopped: str | None
    """`timeout` or `out-of-memory` if the executor ended it. How it went otherwise is for its files to say."""


@dataclass
class _Running:
    process: Process
    began: float
    stopped: str | None = None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalExecutor:
    def __init__(self, jobs: int, timeout_seconds: float | None = None, memory_bytes: float | None = None) -> None:
        self._timeout, self._memory = timeout_seconds, memory_bytes
        self._threads = ThreadPoolExecutor(jobs)
        self._pending: set[Future[Finished]] = set()
        self._lock = threading.Lock()
        self._running: dict[Job, _Running] = {}
        self._idle: list[Process] = []
        self._closed = False
        self._watched = time.monotonic()

    def submit(self, job: Job) -> None:
        self._pending.add(self._threads.submit(self._run, job))

    def poll(self) -> list[Finished]:
        """The jobs that have ended since the last call, after a short wait for one."""
        done, self._pending = wait(self._pending, _WATCH_SECONDS, FIRST_COMPLETED)
        if time.monotonic() - self._watched >= _WATCH_SECONDS:
            self._enforce_limits()
        return [future.result() for future in done]

    def close(self) -> None:
        """Drop what is waiting, and end what is running."""
        with self._lock:
            self._closed = True
            for running in self._running.values():
                _kill(running.process)
        self._threads.shutdown(cancel_futures=True)
        for worker in self._idle:
            _kill(worker)
            _reap(worker)
        self._idle.clear()

    def _run(self, job: Job) -> Finished:
        with self._lock:
            if self._closed:
                return Finished(job, "cancelled")
            process = self._idle.pop() if job.resident and self._idle else _start(job)
            running = self._running[job] = _Running(process, time.monotonic())
        answered = job.resident and _ask(process, job.folder)
        if not job.resident:
            process.wait()
        with self._lock:
            del self._running[job]
            if answered and not running.stopped:
                self._idle.append(process)
            else:
                _reap(process)
        return Finished(job, running.stopped)

    def _enforce_limits(self) -> None:
        self._watched = time.monotonic()
        with self._lock:
            for running in self._running.values():
                if self._timeout and self._watched - running.began > self._timeout:
                    running.stopped = "timeout"
                elif self._memory and _memory_of(running.process) > self._memory:
                    running.stopped = "out-of-memory"
                if running.stopped:
                    _kill(running.process)


def _start(job: Job) -> Process:
    # In a session of its own, so that Ctrl-C reaches this process alone and each job's children can be found.
    if job.resident:
        package_root = str(Path(__file__).parents[2])
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_root]))
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": path}
        pipe = subprocess.PIPE
        return subprocess.Popen(job.command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
    with (job.folder / CONSOLE).open("wb") as console:
        return subprocess.Popen(
            job.command,
            cwd=job.folder,
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _ask(worker: Process, folder: Path) -> bool:
    """Whether the worker lived to answer."""
    assert worker.stdin and worker.stdout
    with suppress(OSError):
        worker.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        worker.stdin.flush()
        return bool(worker.stdout.readline())
    return False


def _reap(process: Process) -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
    process.wait()


def _family(process: Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def _memory_of(process: Process) -> int:
    total = 0
    for member in _family(process):
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def _kill(process: Process) -> None:
    """The tree has children that started sessions of their own; the group has those whose parent is gone."""
    if process.returncode is not None:
        return
    family = _family(process)
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()
