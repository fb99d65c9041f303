"""One run of an engine in its folder, and the marks by which any process on any machine can tell how it stands.

A job leaves STARTED while it runs and DONE when the engine has ended, however the fit went. It holds LOCK meanwhile,
so a job that is submitted twice still runs once.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

STEM = "model"
MODEL, LISTING, START_ETAS = f"{STEM}.mod", f"{STEM}.lst", f"{STEM}.start"
CONSOLE = "console.txt"
LOCK, STARTED, DONE = "scmplus.lock", "scmplus.started", "scmplus.done"
LOAD_ESTIMATOR = "--load-estimator"
MAX_SUBMISSIONS = 4
"""Of a job that keeps ending without its mark."""


@dataclass(frozen=True)
class Job:
    folder: Path
    checksum: str
    """Of the control stream that it is to fit."""
    command: tuple[str, ...] = ()
    """Empty for the built-in estimator."""
    classical: bool = False
    tables: tuple[str, ...] = ()
    """The files that it writes besides the usual ones."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder.absolute())}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Job":
        folder, command, tables = Path(values["folder"]), tuple(values["command"]), tuple(values["tables"])
        return cls(folder, values["checksum"], command, values["classical"], tables)

    def receipt(self) -> dict[str, Any] | None:
        """What it left when it was done: `seconds`, the `sizes` of its files, and any `error` of the system."""
        mark = read_json(self.folder / DONE)
        return mark if mark and mark.get("checksum") == self.checksum else None


@dataclass(frozen=True)
class Finished:
    job: Job
    stopped: str | None = None
    """`timeout`, `out-of-memory` or `crashed` if it did not end by itself. How it went otherwise, its files say."""


class Executor(Protocol):
    def submit(self, job: Job) -> None:
        """Have the job run, or wait for it if it is running already."""

    def poll(self) -> list[Finished]:
        """The jobs that have ended since the last call, after a short wait for one."""

    def remark(self) -> str:
        """Why jobs are waiting, if that is worth telling."""

    def close(self) -> None:
        """Drop what is waiting, and end what is running."""


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_json(path: Path) -> Any:
    """None if the file is not there, or not whole."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def worker_environment() -> dict[str, str]:
    """What a worker needs besides the user's own. Our matrices are small, and threads only slow them down."""
    paths = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), str(Path(__file__).parents[2])]
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(map(os.path.abspath, paths))), "OPENBLAS_NUM_THREADS": "1"}
