"""Covariate model building for population PK/PD."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scm_cli.errors import InputError, ScmError

if TYPE_CHECKING:
    from scm_cli.report.search.findings import Results, load_results
    from scm_cli.workflow.driver import Observer
    from scm_cli.workflow.search import run

__version__ = "0.1.0"
__all__ = ["InputError", "Observer", "Results", "ScmError", "load_results", "run"]
_HOMES = {
    "run": "workflow.search",
    "Observer": "workflow.driver",
    "Results": "report.search.findings",
    "load_results": "report.search.findings",
}


def __getattr__(name: str) -> Any:
    """They are imported when first used, so that `--help` and the workers start without pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
