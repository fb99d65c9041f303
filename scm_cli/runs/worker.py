"""The process that runs jobs, and keeps the built-in estimator's data and kernel from one to the next.

On this machine it reads a job from each line of its input, and answers with a line. On a cluster it is given a
batch's file and the number of its own task.
"""

import importlib
import json
import re
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from scm_cli.errors import InputError
from scm_cli.files import write_text
from scm_cli.runs import jobs
from scm_cli.runs.jobs import CONSOLE, DONE, LISTING, MODEL, STARTED, STEM, Job
from scm_cli.runs.processes import end_fit, identity

_OUTPUTS = [f"{STEM}.{suffix}" for suffix in ("lst", "ext", "phi", "cov", "cor", "coi", "ets")]
_SCRATCH = re.compile(
    r"FCON|FDATA(\.csv)?|FSTREAM|FREPORT|FSIZES|FSUBS.*|fsubs.*|FLIB|FORIG|FREPL|FWARN|FWORK|INTER|LINKC?\.LNK"
    r"|PRSIZES\.f90|prsizes\..*|nmprd4p\.mod|nonmem(\.exe)?|temp_dir|worker\d+|.*\.set|trash\..*|garbage\.out"
    r"|compile\.lnk|g?fortran\.txt|ifort\.txt|nmpathlist\.txt|FILE\d\d|WK_.*"
)


def run_once(job: Job) -> None:
    folder = job.folder
    with FileLock(folder / jobs.LOCK):
        if job.receipt() or jobs.checksum((folder / MODEL).read_bytes()) != job.checksum:
            return
        end_fit(folder)
        for name in (DONE, CONSOLE, "FMSG", *_OUTPUTS, *job.tables):
            (folder / name).unlink(missing_ok=True)
        mark: dict[str, Any] = identity() | {"folder": str(folder.resolve()), "began": time.time()}
        write_text(folder / STARTED, json.dumps(mark))
        error = None
        try:
            _run_command(job) if job.command else _run_builtin(job, mark)
        except OSError as failure:
            error = f"{failure.filename or folder}: {failure.strerror}"
        sizes = {name: path.stat().st_size for name in _OUTPUTS if (path := folder / name).is_file()}
        receipt = {"checksum": job.checksum, "seconds": time.time() - mark["began"], "sizes": sizes, "error": error}
        write_text(folder / DONE, json.dumps(receipt | {"host": mark["host"]}))
        (folder / STARTED).unlink(missing_ok=True)


def _run_command(job: Job) -> None:
    with (job.folder / CONSOLE).open("wb") as console:
        subprocess.run(
            job.command, cwd=job.folder, stdin=subprocess.DEVNULL, stdout=console, stderr=console, check=False
        )
    # NONMEM's scratch files come to tens of megabytes a run.
    for path in job.folder.iterdir():
        if _SCRATCH.fullmatch(path.name):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _run_builtin(job: Job, mark: dict[str, object]) -> None:
    # Imported here, so that wrapping NONMEM never depends on the estimator.
    from scm_cli.estimator.fit import FitOptions, fit_as_nmfe

    folder, told = job.folder, time.monotonic()

    def progress(iteration: int, ofv: float) -> None:
        nonlocal told
        if time.monotonic() - told > 1:
            told = time.monotonic()
            write_text(folder / STARTED, json.dumps(mark | {"iteration": iteration, "ofv": ofv}))

    try:
        options = FitOptions(classical=job.classical, etas=folder / jobs.START_ETAS, progress=progress)
        fit_as_nmfe(folder / MODEL, folder / LISTING, folder, options)
    except InputError:
        pass  # The listing has the message.
    except OSError:
        raise
    except Exception:  # One fit's failure must not cost the others.
        (folder / CONSOLE).write_text(traceback.format_exc(), encoding="utf-8")


def main(arguments: list[str]) -> None:
    if arguments == [jobs.LOAD_ESTIMATOR]:
        importlib.import_module("scm_cli.estimator.fit")
    elif arguments:
        for values in json.loads(Path(arguments[0]).read_bytes())["tasks"][int(arguments[1]) - 1]:
            run_once(Job.from_json(values))
        return
    # The driver may have been killed meanwhile.
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            try:
                run_once(Job.from_json(json.loads(line)))
                answer = None
            except OSError as error:
                answer = f"{error.filename}: {error.strerror}"
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
