"""How a search stands: the driver keeps a file of it, and anyone may read that or ask the driver to stop."""

import json
import statistics
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from scm_cli.errors import ScmError
from scm_cli.files import write_text
from scm_cli.runs.folder import STATUS
from scm_cli.runs.jobs import DONE, STARTED, STEM, read_json
from scm_cli.runs.processes import identity, is_alive, is_local

CANCEL = "scmplus.cancel"
_STALE_SECONDS = 300
"""A driver on another machine that has written nothing for this long is taken for dead."""


class CancelledError(ScmError):
    exit_code = 130


class Beacon:
    def __init__(self, out: Path, executor: str) -> None:
        self._out, self._written = out, 0.0
        self._content = identity() | {
            "executor": executor,
            "state": "running",
            "task": "Base model",
            "began": time.time(),
        }
        (out / CANCEL).unlink(missing_ok=True)
        self.tell()

    def tell(self, **news: object) -> None:
        self._content |= news
        self._written = time.monotonic()
        write_text(self._out / STATUS, json.dumps(self._content | {"updated": time.time()}))

    def fitting(self, total: int, pending: Collection[Path], seconds: Sequence[float], remark: str) -> None:
        """Raises CancelledError if someone has asked for that."""
        if time.monotonic() - self._written > 0.5:
            folders = [folder.relative_to(self._out).as_posix() for folder in pending]
            self.tell(total=total, pending=folders, remark=remark, seconds=statistics.median(seconds[-100:] or [0]))
            self.check()

    def check(self) -> None:
        if (self._out / CANCEL).exists():
            raise CancelledError(self._out, "the search was cancelled", "The same command resumes it.")

    def __enter__(self) -> "Beacon":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        stopped = isinstance(error, CancelledError | KeyboardInterrupt)
        with suppress(OSError):
            self.tell(
                state="cancelled" if stopped else "failed" if error else "finished",
                pending=[],
                remark="" if stopped else str(error or ""),
            )
            (self._out / CANCEL).unlink(missing_ok=True)


def read_status(out: Path) -> dict[str, Any]:
    """`state`, `task` and `remark`; with the step's `total`, its `fits` that are not done, and its `seconds_left`."""
    status = read_json(out / STATUS) or {"state": "stopped", "task": "Not begun"}
    if status["state"] == "running":
        alive = is_alive(status) if is_local(status) else time.time() - status["updated"] < _STALE_SECONDS
        status["state"] = "running" if alive else "stopped"
    fits = [_fit(out / name) for name in status.get("pending", []) if not (out / name / DONE).exists()]
    running = [fit["seconds"] for fit in fits if fit["seconds"] is not None]
    left = None
    if running and (typical := status.get("seconds")):
        queued = (len(fits) - len(running)) * typical
        remaining = [max(typical - seconds, 0) for seconds in running]
        left = max(*remaining, (queued + sum(remaining)) / len(running))
    known = {key: status.get(key) for key in ("state", "task", "remark", "total", "executor", "host", "pid")}
    return known | {"fits": fits, "seconds_left": left}


def _fit(folder: Path) -> dict[str, Any]:
    mark = read_json(folder / STARTED)
    if not mark or (is_local(mark) and not is_alive(mark)):
        return {"name": folder.name, "seconds": None, "iteration": None, "ofv": None}
    iteration, ofv = mark.get("iteration"), mark.get("ofv")
    # NONMEM adds a row as it goes, and the last may be half written.
    with suppress(OSError, ValueError):
        for line in (folder / f"{STEM}.ext").read_text("ascii", "replace").split("\n")[:-1]:
            if (
                (words := line.replace(",", " ").split())
                and words[0].lstrip("-").isdecimal()
                and int(words[0]) > -(10**9)
            ):
                iteration, ofv = int(words[0]), float(words[-1])
    return {"name": folder.name, "seconds": max(time.time() - mark["began"], 0), "iteration": iteration, "ofv": ofv}
