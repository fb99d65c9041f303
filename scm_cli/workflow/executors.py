"""The executor that a config asks for, and the end of all that a search has left running."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scm_cli.config.load import LoadedConfig
from scm_cli.errors import InputError
from scm_cli.resources import Templates
from scm_cli.runs.cluster.batches import Site, cancel_batches, recorded_batches
from scm_cli.runs.cluster.executor import ClusterExecutor, Patience
from scm_cli.runs.cluster.schedulers import SCHEDULERS, SchedulerError
from scm_cli.runs.jobs import STARTED, Executor
from scm_cli.runs.local import LocalExecutor, Workers, usable_cores
from scm_cli.runs.processes import end_fit

WORK = "work"
"""Holds the searches that a bootstrap has under way."""
_SITE_KEYS = (
    "template",
    "queue",
    "account",
    "cores",
    "parallel_environment",
    "memory_mb",
    "timeout_minutes",
    "setup",
    "options",
)


def site_of(loaded: LoadedConfig, out: Path, must_run: bool = True) -> Site | None:
    """None for this machine. Whatever would fail at the first submission fails here."""
    given, where = loaded.config.executor, loaded.document.where("executor")
    if given.name == "local":
        return None
    for command in SCHEDULERS[given.name].commands if must_run else ():
        if not shutil.which(command):
            raise InputError(
                where,
                f"{given.name} is asked for, but {command} is not on PATH",
                "Run this on the cluster, or use --executor local.",
            )
    site = Site(given.name, Templates(*loaded.template_folders), **{key: getattr(given, key) for key in _SITE_KEYS})
    site.script(["true"], out.absolute(), out.absolute(), numbered=True)
    return site


def local_jobs(loaded: LoadedConfig) -> int:
    given = loaded.config.executor
    return given.jobs or max(usable_cores() // given.cores, 1)


@contextmanager
def open_executor(loaded: LoadedConfig, site: Site | None, out: Path, workers: Workers) -> Iterator[Executor]:
    given = loaded.config.executor
    executor: Executor
    if site:
        executor = ClusterExecutor(site, out, given.jobs, Patience(given.grace_seconds, 60 * given.outage_minutes))
    else:
        executor = LocalExecutor(
            workers,
            local_jobs(loaded),
            given.timeout_minutes and given.timeout_minutes * 60,
            given.memory_mb and given.memory_mb * 2**20,
        )
    try:
        yield executor
    finally:
        executor.close()
        # If the scheduler is down, the records stay for the next run or for scmplus cancel.
        with suppress(SchedulerError, OSError):
            end_all_fits(out)


def end_all_fits(out: Path) -> int:
    """On this machine and in any queue, whichever driver started them. Says how many there were."""
    try:
        count = cancel_batches(list(recorded_batches(out)))
    finally:
        local = sum(end_fit(mark.parent) for pattern in ("*", "models/*") for mark in out.glob(f"{pattern}/{STARTED}"))
    return count + local + sum(map(end_all_fits, out.glob(f"{WORK}/*")))
