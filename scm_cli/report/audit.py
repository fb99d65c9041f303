"""`audit.jsonl`: a line for each time that a driver took up the folder, with all that the results depend on."""

import getpass
import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from scm_cli import __version__
from scm_cli.config.schema import Config
from scm_cli.relations import TIERS
from scm_cli.runs.engines import Engine
from scm_cli.runs.folder import AUDIT, FORMAT_VERSION, append_line
from scm_cli.runs.jobs import checksum

_LIBRARIES = ("numpy", "scipy", "pandas", "llvmlite", "jinja2")


def record_start(out: Path, config: Config, engine: Engine, inputs: Iterable[Path], data_copy: str) -> None:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        user = None
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "user": user,
        "host": platform.node(),
        "format_version": FORMAT_VERSION,
        "versions": {"scmplus": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "platform": platform.platform(),
        "engine": {"name": engine.name, "command": engine.command},
        "sha256": {str(path): checksum(path.read_bytes()) for path in inputs},
        "data_copy": data_copy,
        "seed": config.seed,
        # Set-up lines may hold a licence server's password, and cannot change a result.
        "settings": config.model_dump(mode="json", exclude={"executor": {"setup"}}),
        "thresholds": {
            tier: dict(zip(("p_forward", "p_backward", "p_stash"), config.thresholds(tier), strict=True))
            for tier in TIERS[1:]
        },
    }
    append_line(out / AUDIT, entry)
