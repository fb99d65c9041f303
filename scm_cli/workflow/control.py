"""A search that runs away from the terminal: starting it there, looking in on it, and stopping it."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig
from scm_cli.errors import InputError, ScmError
from scm_cli.files import write_text
from scm_cli.runs import folder as run_folder
from scm_cli.runs.cluster.batches import DRIVER, Batch, cancel_batches, recorded_batches
from scm_cli.runs.cluster.schedulers import ALIVE, SCHEDULERS, SchedulerError
from scm_cli.runs.folder import STATUS
from scm_cli.runs.jobs import read_json, worker_environment
from scm_cli.runs.status import CANCEL, read_status
from scm_cli.workflow.executors import end_all_fits, site_of

DRIVER_LOG = "scmplus.log"
_PROGRAM = (sys.executable, "-P", "-m", "scm_cli")
_WAIT_SECONDS = 180


def detach(arguments: Sequence[str], out: Path) -> str:
    """Run these arguments of `scmplus` in a session of their own. Returns once that driver has the folder."""
    with run_folder.locked(out):
        (out / DRIVER_LOG).touch()
    with (out / DRIVER_LOG).open("ab") as log:
        driver = subprocess.Popen(
            [*_PROGRAM, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | worker_environment(),
            start_new_session=True,
        )
    while (read_json(out / STATUS) or {}).get("pid") != driver.pid:
        if driver.poll() is not None and (read_json(out / STATUS) or {}).get("pid") != driver.pid:
            raise ScmError(out / DRIVER_LOG, "the search could not start", "The end of this file says why.")
        time.sleep(0.05)
    return f"process {driver.pid}"


def submit_driver(arguments: Sequence[str], loaded: LoadedConfig, out: Path) -> str:
    """Run these arguments of `scmplus` as a job."""
    if not (site := site_of(loaded, out)):
        raise InputError("--submit", "the executor is local", "Add --executor slurm or sge, or use --detach.")
    site = replace(site, cores=1, memory_mb=None, timeout_minutes=None)
    with run_folder.locked(out):
        try:
            if _driver_is_queued(out):
                raise InputError(out, "a driver for this folder is in the queue already", "Wait for it, or cancel it.")
            script = site.script([*_PROGRAM, *arguments], Path.cwd(), out.absolute() / DRIVER_LOG, numbered=False)
            batch = Batch.recorded(out, site.scheduler, [], DRIVER)
            write_text(batch.path.with_suffix(".sh"), script)
            SCHEDULERS[site.scheduler].submit(
                script, batch.name, 1, 1, [*site.options, *loaded.config.executor.driver_options]
            )
        except SchedulerError as error:
            raise ScmError("", f"{site.scheduler} refuses the job: {error}", "Check the executor's settings.") from None
    return f"job {batch.name}"


def status(out: Path) -> dict[str, Any]:
    _require_search(out)
    found = read_status(out)
    with suppress(SchedulerError):
        if found["state"] in ("stopped", "cancelled", "failed") and _driver_is_queued(out):
            found["state"] = "queued"
    return found


def cancel(out: Path) -> str:
    """Stop the driver, wherever it runs, and all its fits. Says what was done."""
    _require_search(out)
    was_running, deadline = read_status(out)["state"] == "running", time.monotonic() + _WAIT_SECONDS
    while read_status(out)["state"] == "running":
        if time.monotonic() > deadline:
            raise ScmError(out, "the driver does not stop", "Try again, or end the process that scmplus status names.")
        (out / CANCEL).touch()
        time.sleep(0.1)
    try:
        count = cancel_batches(list(recorded_batches(out, DRIVER)))
        with run_folder.locked(out, wait_seconds=30):
            (out / CANCEL).unlink(missing_ok=True)
            count += end_all_fits(out)
    except SchedulerError as error:
        raise ScmError(out, f"jobs may still be in the queue: {error}", "Run this command again later.") from None
    return "Cancelled. The same scmplus run resumes." if was_running or count else "Nothing was running."


def _driver_is_queued(out: Path) -> bool:
    return any(
        task.state in ALIVE
        for batch in recorded_batches(out, DRIVER)
        for task in SCHEDULERS[batch.scheduler].tasks([batch.name])
    )


def _require_search(out: Path) -> None:
    if not (out / run_folder.MANIFEST).is_file() and not any(out.glob("scmplus.*")):
        raise InputError(
            out, "this is not the folder of a search", "Give the folder that scmplus run writes its results to."
        )
    run_folder.read_manifest(out)
