"""The results so far, kept while a search is unfinished: each line adds to those before it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from scm_cli.runs.folder import PROGRESS, append_line


def begin_progress(out: Path, known: dict[str, Any]) -> None:
    (out / PROGRESS).unlink(missing_ok=True)
    add_progress(out, known)


def add_progress(out: Path, known: dict[str, Any]) -> None:
    append_line(out / PROGRESS, known)


def read_progress(out: Path) -> dict[str, Any] | None:
    """Laid out as `results.json` is. A last line that is not whole is left out."""
    known: dict[str, Any] = {"steps": []}
    with suppress(FileNotFoundError, ValueError):
        for line in (out / PROGRESS).read_bytes().splitlines():
            news = json.loads(line)
            known |= news | {"steps": known["steps"] + news.get("steps", [])}
    return known if "scope" in known else None
