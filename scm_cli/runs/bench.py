"""Where fits are set up, handed to the executor and collected. What an earlier driver finished is not run again."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from scm_cli.errors import ScmError
from scm_cli.files import encode, write_bytes
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.listing import parse_listing
from scm_cli.runs.attempts import Attempt, read_attempt
from scm_cli.runs.engines import Engine
from scm_cli.runs.jobs import DONE, LOCK, MODEL, START_ETAS, STEM, Executor, Job, checksum

_NO_COMPILER = re.compile(
    r"\b(gfortran|ifort|ifx|g95|f95|mpif90|gcc)\b[^:]{0,20}(:[^:]{0,30}(not found|No such file)| is not recognized)",
    re.I,
)
_MAX_SILENT = 12
"""Runs in a row, of several models, that leave no output at all."""
_CHECK = "engine_check"
_ADVICE = "Put this right, and run the same command."


class Bench:
    def __init__(self, engine: Engine, executor: Executor, companions: Mapping[str, bytes]) -> None:
        """The `companions` are files that every fit needs beside its control stream."""
        self._engine, self._executor, self._companions = engine, executor, companions
        self.running: dict[Path, Job] = {}
        self.seconds: list[float] = []
        """How long each fit took."""
        self._rerun: set[Job] = set()
        self._silent: set[Path] = set()
        self.proven: Path | None = None
        """The folder of a fit that worked. To run it again tells a broken machine from models that crash the engine."""

    def start(
        self,
        folder: Path,
        text: str,
        parent: Path | None,
        files: Mapping[str, bytes] = {},
        tables: tuple[str, ...] = (),
    ) -> Attempt | None:
        """The attempt if it has been made; else None, and `collect` will bring it."""
        folder.mkdir(exist_ok=True)
        for name, content in {**self._companions, **files, MODEL: encode(text)}.items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                (folder / DONE).unlink(missing_ok=True)
                write_bytes(folder / name, content)
        job = self._engine.job(folder, checksum(encode(text)), tables)
        if receipt := job.receipt():
            if not receipt["error"] and (attempt := read_attempt(folder)).is_verdict:
                return self._settled(attempt)
            (folder / DONE).unlink()
        # The built-in estimator takes up the parent's ETAs, so that it starts no worse than that.
        if not job.command and parent and (etas := parent / f"{STEM}.phi").is_file():
            write_bytes(folder / START_ETAS, etas.read_bytes())
        self.running[folder] = job
        self._executor.submit(job)
        return None

    def collect(self) -> Iterator[Attempt]:
        for finished in self._executor.poll():
            job, receipt = finished.job, finished.job.receipt()
            attempt = read_attempt(job.folder, finished.stopped)
            self._check_machine(attempt, receipt["error"] if receipt else None)
            # The engine may have been killed from outside. Other starting values would then change the result.
            if not (attempt.is_verdict or finished.stopped or job in self._rerun):
                self._rerun.add(job)
                (job.folder / DONE).unlink(missing_ok=True)
                self._executor.submit(job)
                continue
            del self.running[job.folder]
            self.seconds += [receipt["seconds"]] if receipt else []
            self._check_silence(attempt)
            if job.folder.name != _CHECK:
                yield self._settled(attempt)

    def _settled(self, attempt: Attempt) -> Attempt:
        for name in (START_ETAS, LOCK):
            with suppress(OSError):
                (attempt.folder / name).unlink()
        return attempt

    def _check_machine(self, attempt: Attempt, error: str | None) -> None:
        """Stop at a fault that every other fit would meet too."""
        folder, message = attempt.folder, attempt.message
        if error:
            raise ScmError("", error, _ADVICE)
        if attempt.is_verdict:
            return
        if "licence-error" in (attempt.status, parse_listing(message).status):
            raise ScmError(folder, f"NONMEM has no valid licence: {message}", "Renew it, and run the same command.")
        if _NO_COMPILER.search(message):
            raise ScmError(folder, f"NONMEM cannot find its compiler: {message}", _ADVICE)

    def _check_silence(self, attempt: Attempt) -> None:
        if attempt.folder.name == _CHECK and not attempt.is_verdict:
            found = f"{_MAX_SILENT} fits in a row left no output, and now so does the base model"
            raise ScmError(attempt.folder, found, attempt.message, _ADVICE)
        self._silent = self._silent | {attempt.folder} if attempt.status == "no-output" else set()
        if (
            self.proven
            and len(self._silent) >= _MAX_SILENT
            and (check := self.proven.with_name(_CHECK)) not in self.running
        ):
            (check / DONE).unlink(missing_ok=True)
            self.start(check, ControlStream.read(self.proven / MODEL).text, None)
