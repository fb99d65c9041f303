"""Runs jobs on this machine, several at once, within limits of time and memory, and leaves no process behind."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from scm_cli.errors import ScmError
from scm_cli.runs.jobs import LOAD_ESTIMATOR, MAX_SUBMISSIONS, Finished, Job, worker_environment
from scm_cli.runs.processes import end_fit, kill_family, memory_of

WORKER = (sys.executable, "-P", "-m", "scm_cli.runs.worker")
_WATCH_SECONDS = 0.2

Process = subprocess.Popen[bytes]


@dataclass
class _Running:
    worker: Process
    began: float
    stopped: str | None = None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Idle worker processes. Searches that follow one another share them, and so their imports and kernels."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[Process] = queue.LifoQueue()

    def start(self, count: int) -> None:
        """With the estimator, which they load while the driver is busy."""
        for _ in range(count):
            self.release(_start(LOAD_ESTIMATOR))

    def take(self) -> Process:
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        return _start()

    def release(self, worker: Process) -> None:
        self._idle.put(worker)

    def close(self) -> None:
        while not self._idle.empty():
            kill_family((worker := self._idle.get()).pid)
            _reap(worker)


class LocalExecutor:
    def __init__(
        self, workers: Workers, jobs: int, timeout_seconds: float | None = None, memory_bytes: float | None = None
    ) -> None:
        self._workers, self._timeout, self._memory = workers, timeout_seconds, memory_bytes
        self._threads = ThreadPoolExecutor(jobs)
        self._ended: queue.SimpleQueue[Future[Finished]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._running: dict[Job, _Running] = {}
        self._idle: list[Process] = []
        """Kept to this search until it ends, as they hold its data."""
        self._closed = False
        self._watched = time.monotonic()

    def submit(self, job: Job) -> None:
        self._threads.submit(self._run, job).add_done_callback(self._ended.put)

    def poll(self) -> list[Finished]:
        ended = []
        with suppress(queue.Empty):
            ended.append(self._ended.get(timeout=_WATCH_SECONDS))
            while True:
                ended.append(self._ended.get_nowait())
        if time.monotonic() - self._watched >= _WATCH_SECONDS:
            self._enforce_limits()
        return [future.result() for future in ended]

    def remark(self) -> str:
        return ""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for running in self._running.values():
                kill_family(running.worker.pid)
        self._threads.shutdown(cancel_futures=True)
        while self._idle:
            self._workers.release(self._idle.pop())

    def _run(self, job: Job) -> Finished:
        for _ in range(MAX_SUBMISSIONS):
            with self._lock:
                if self._closed:
                    break
                worker = self._idle.pop() if self._idle else self._workers.take()
                running = self._running[job] = _Running(worker, time.monotonic())
            answer = _ask(worker, job)
            with self._lock:
                del self._running[job]
                if answer and not (running.stopped or self._closed):
                    self._idle.append(worker)
                else:
                    _reap(worker)
            if error := answer and json.loads(answer):
                raise ScmError("", error, "Put this right, and run the same command.")
            if job.receipt():
                return Finished(job)
            end_fit(job.folder)
            if running.stopped:
                return Finished(job, running.stopped)
        return Finished(job, "crashed")

    def _enforce_limits(self) -> None:
        self._watched = time.monotonic()
        with self._lock:
            for running in self._running.values():
                if self._timeout and self._watched - running.began > self._timeout:
                    running.stopped = "timeout"
                elif self._memory and memory_of(running.worker.pid) > self._memory:
                    running.stopped = "out-of-memory"
                if running.stopped:
                    kill_family(running.worker.pid)


def _start(*arguments: str) -> Process:
    # In a session of its own, so that Ctrl-C reaches this process alone and each job's children can be found.
    pipe, environment = subprocess.PIPE, os.environ | worker_environment()
    return subprocess.Popen(
        [*WORKER, *arguments],
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _ask(worker: Process, job: Job) -> bytes:
    """The worker's answer, which is empty if it did not live to give one."""
    assert worker.stdin and worker.stdout
    with suppress(OSError):
        worker.stdin.write(json.dumps(job.as_json()).encode() + b"\n")
        worker.stdin.flush()
        return worker.stdout.readline()
    return b""


def _reap(process: Process) -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
    process.wait()
