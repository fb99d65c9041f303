"""One finished run, from its listing and the `.ext` and `.phi` files beside it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.files import read_text
from scm_cli.nonmem import tables
from scm_cli.nonmem.listing import Listing, parse_listing
from scm_cli.nonmem.model import Parameters


@dataclass(frozen=True)
class RunResult:
    listing: Listing
    ofv: float | None
    """None unless the listing reports one: the `.ext` of an aborted run may have a final row all the same."""
    ext_ofv: float | None
    estimates: dict[str, float]
    standard_errors: dict[str, float]

    @property
    def parameters(self) -> Parameters:
        return Parameters.from_labelled(self.estimates)


@dataclass(frozen=True)
class Individuals:
    """A `.phi` file. Rows are subjects in the order of the data, to be joined by position and not by ID."""

    etas: Floats
    covariances: Floats
    ofv: Floats
    centred: bool
    """False after an EM step, which writes PHI, the ETA plus its MU."""


def read_run(listing_path: Path, ext_path: Path | None = None) -> RunResult:
    listing = parse_listing(read_text(listing_path, "the listing", tables.MAX_MEGABYTES))
    ext_path = ext_path or listing_path.with_suffix(".ext")
    found = tables.read_tables(ext_path) if listing.steps and ext_path.is_file() else []
    table = tables.last_of_first_problem(found, listing.steps)
    estimates, ext_ofv = _split(table.row(tables.FINAL) if table else None)
    errors, _ = _split(table.row(tables.STANDARD_ERRORS) if table else None)
    ofv = listing.ofv
    if ofv is not None and ext_ofv is not None:
        # The listing has three decimals. An .ext that disagrees with it is from another run.
        if math.isclose(ofv, ext_ofv, abs_tol=1e-3):
            ofv = ext_ofv
        else:
            estimates, errors = {}, {}
    errors = {label: value for label, value in errors.items() if 0 < value < tables.NOT_ESTIMATED}
    return RunResult(listing, ofv, ext_ofv, estimates or listing.estimates or {}, errors)


def read_final_estimates(path: Path) -> Parameters:
    table = tables.last_of_first_problem(tables.read_tables(path))
    estimates, _ = _split(table.row(tables.FINAL) if table else None)
    if not estimates:
        raise InputError(path, f"found no final estimates (ITERATION {tables.FINAL})", "Give a finished run's .ext.")
    return Parameters.from_labelled(estimates)


def read_individuals(path: Path) -> Individuals:
    table = tables.last_of_first_problem(tables.read_tables(path))
    if table is None or "SUBJECT_NO" not in table.labels:
        raise InputError(path, "found no table of subjects", "Give a finished run's .phi.")
    values = table.values()
    etas = [label.startswith(("ETA(", "PHI(")) for label in table.labels]
    triangles, size = values[:, [label.startswith(("ETC(", "PHC(")) for label in table.labels]], sum(etas)
    covariances, (rows, columns) = np.zeros((len(values), size, size)), np.tril_indices(size)
    if triangles.shape[1] == len(rows):
        covariances[:, rows, columns] = covariances[:, columns, rows] = triangles
    return Individuals(values[:, etas], covariances, values[:, -1], not any("PHI(" in each for each in table.labels))


def read_covariance(path: Path) -> dict[str, dict[str, float]]:
    table = tables.last_of_first_problem(tables.read_tables(path))
    if table is None or len(values := table.values()[:, 1:]) != len(table.labels) - 1:
        raise InputError(path, "found no covariance matrix", "Give a finished run's .cov.")
    labels = table.labels[1:]
    return {label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, values.tolist(), strict=True)}


def read_draws(path: Path) -> Floats:
    """An `.ets` file, as [subject, draw, ETA]."""
    table = tables.last_of_first_problem(tables.read_tables(path))
    if table is None or "SUBJECT_NO" not in table.labels:
        raise InputError(path, "found no table of subjects", "Give a finished run's .ets.")
    values = table.values()
    subjects = values[:, table.labels.index("SUBJECT_NO")]
    counts = np.unique(subjects, return_counts=True)[1]
    if len(set(counts)) != 1:
        raise InputError(path, "the subjects have different numbers of draws", "Give a finished run's .ets.")
    etas = values[np.argsort(subjects, kind="stable")][:, [label.startswith("ETA(") for label in table.labels]]
    return etas.reshape(len(counts), counts[0], etas.shape[1])


def _split(row: dict[str, float] | None) -> tuple[dict[str, float], float | None]:
    """The parameters, and the last column, which is OBJ, SAEMOBJ or MCMCOBJ."""
    if not row:
        return {}, None
    _, objective = row.popitem()
    return row, objective
