"""One control stream on the built-in estimator."""

from pathlib import Path

from scm_cli.estimator.fit import FitOptions, fit_as_nmfe, fit_model
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model

__all__ = ["FitOptions", "fit_as_nmfe", "fit_file"]


def fit_file(path: Path, out: Path | None = None, options: FitOptions | None = None) -> tuple[Path, list[str]]:
    """The listing that was written, and notices of what was skipped."""
    listing = (out or path.parent) / f"{path.stem}.lst"
    return listing, fit_model(Model(ControlStream.read(path)), listing, options).notices
