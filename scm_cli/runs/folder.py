"""The folder of one search: its owner, its journal of finished fits, and its copy of the data."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scm_cli import __version__
from scm_cli.errors import InputError
from scm_cli.files import encode, write_bytes, write_text
from scm_cli.runs.engines import Engine
from scm_cli.runs.jobs import checksum

FORMAT_VERSION = 1
AUDIT = "audit.jsonl"
MANIFEST, _JOURNAL, _LOCK = "scmplus.json", "journal.jsonl", "scmplus.lock"
STATUS = "scmplus.status"
RESULTS, STEPS, FINAL = "results.json", "steps.csv", "final"
PROGRESS, SUBJECTS, PREDICTIONS, REPORT = "progress.jsonl", "subjects.csv", "predictions.csv", "report.html"
LOG, SHORT_LOG, RAW_RESULTS = "scmlog.txt", "short_scmlog.txt", "raw_results.csv"


def digest(*texts: str) -> str:
    return checksum(encode("\0".join(texts)))


def seed_number(seed: str) -> int:
    return int(digest(seed)[:8], 16)


def read_manifest(path: Path, advice: str = "Choose another with --out.") -> dict[str, Any] | None:
    """None for a folder that is new or empty. Any other that is not a search's is refused."""
    if not path.exists() or (path.is_dir() and not (path / MANIFEST).exists() and _is_unused(path)):
        return None
    try:
        manifest: dict[str, Any] = json.loads((path / MANIFEST).read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(path, "this exists and is not the folder of a search", advice) from None
    if newer:
        raise InputError(path, "a later version of scmplus wrote this folder", "Upgrade, or choose another with --out.")
    return manifest


def _is_unused(path: Path) -> bool:
    """A driver that has yet to start has a status, a log and perhaps a job on record."""
    names = {each.name for each in path.iterdir()}
    return all(name.startswith("scmplus.") for name in names - ({"jobs"} if STATUS in names else set()))


def append_line(path: Path, entry: object) -> None:
    with path.open("a+b") as file:
        # A driver that was killed, or a full disk, may have left half a line.
        if file.tell():
            file.seek(-1, os.SEEK_END)
            file.write(b"" if file.read(1) == b"\n" else b"\n")
        file.write(json.dumps(entry).encode() + b"\n")


def engine_of(path: Path, kind: str = "search", advice: str = "Choose another with --out.") -> Engine | None:
    """The one that the folder was begun with, if it has been, and for this kind of work."""
    if not (manifest := read_manifest(path, advice)):
        return None
    if (found := manifest.get("kind", "search")) != kind:
        raise InputError(path, f"this is the folder of a {found}", advice)
    return Engine(manifest["engine"], tuple(manifest["command"]))


def claim_for_samples(path: Path, engine: Engine, kind: str, inputs: str) -> None:
    """Samples from other `inputs` must neither be mixed with these nor lost."""
    earlier = read_manifest(path)
    if earlier and earlier["inputs"] != inputs:
        raise InputError(
            path, "these samples are of another model, data set or settings", "Choose another folder with --out."
        )
    if not earlier:
        _write_manifest(path, _manifest(engine, kind=kind, inputs=inputs))


@contextmanager
def claimed(path: Path, kind: str) -> Iterator[None]:
    """For work that has no fits to keep, and writes its results anew each time."""
    with locked(path):
        _write_manifest(path, _manifest(Engine("builtin"), kind=kind))
        yield
        write_text(path / STATUS, json.dumps({"state": "finished", "task": kind}))


def _manifest(engine: Engine, **more: str) -> dict[str, object]:
    return {
        "format_version": FORMAT_VERSION,
        "scmplus_version": __version__,
        "engine": engine.name,
        "command": list(engine.command),
        **more,
    }


def _write_manifest(path: Path, manifest: dict[str, object]) -> None:
    write_bytes(path / MANIFEST, encode(json.dumps(manifest, indent=2) + "\n"), durable=True)


class RunFolder:
    def __init__(self, path: Path, engine: Engine, model_text: str, data_text: str, seed: str) -> None:
        self.path = path
        data_hash = digest(data_text)
        self.data = f"data/{data_hash[:12]}.csv"
        self.inputs = digest(data_hash, engine.name, str(engine.classical), seed, *engine.command[:1])
        """What a fit depends on besides its control stream."""
        self.moved_to: Path | None = None
        """Where the results for another model, data set or engine were put."""
        manifest = _manifest(engine, model_sha256=digest(model_text), data_sha256=data_hash)
        earlier = read_manifest(path)
        if earlier and any(earlier[key] != manifest[key] for key in ("engine", "model_sha256", "data_sha256")):
            self._set_results_aside()
        if earlier != manifest:
            _write_manifest(path, manifest)
        for name in ("data", "models"):
            (path / name).mkdir(exist_ok=True)
        write_text(path / self.data, data_text)
        self._finished: dict[tuple[str, int], str] = {}
        (path / _JOURNAL).touch()
        for line in (path / _JOURNAL).read_bytes().splitlines():
            with suppress(ValueError):
                entry = json.loads(line)
                self._finished[entry["key"], entry["attempt"]] = entry["folder"]

    def _set_results_aside(self) -> None:
        names = (RESULTS, STEPS, FINAL, LOG, SHORT_LOG, RAW_RESULTS, PROGRESS, SUBJECTS, PREDICTIONS, REPORT, "report")
        if results := [self.path / name for name in names if (self.path / name).exists()]:
            self.moved_to = next(path for number in count(1) if not (path := self.path / f"earlier-{number}").exists())
            self.moved_to.mkdir()
            for path in results:
                path.rename(self.moved_to / path.name)

    def finished(self, key: str, attempt: int) -> Path | None:
        folder = self._finished.get((key, attempt))
        return self.path / folder if folder else None

    def record(self, key: str, attempt: int, folder: Path, status: str, ofv: float | None) -> None:
        name = self._finished[key, attempt] = folder.relative_to(self.path).as_posix()
        entry = {"key": key, "attempt": attempt, "folder": name, "status": status, "ofv": ofv}
        append_line(self.path / _JOURNAL, entry)


@contextmanager
def locked(path: Path, wait_seconds: float = 1) -> Iterator[None]:
    """The system drops the lock when its holder dies, so a stale one never blocks."""
    read_manifest(path)
    path.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path / _LOCK, timeout=wait_seconds):
            (path / STATUS).touch()
            yield
    except Timeout:
        raise InputError(
            path, "another search is running in this folder", "Wait for it, end it with scmplus cancel, or use --out."
        ) from None
