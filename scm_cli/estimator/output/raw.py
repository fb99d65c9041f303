"""The `.ext`, `.phi`, `.cov`, `.cor` and `.coi` files."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.steps import StepResult
from scm_cli.nonmem import tables
from scm_cli.nonmem.model import Parameters, lower_triangle, triangle_labels

MARK = "Estimator=scmplus"
_TERMINATION = {"converged": (0, 37), "rough": (0, 37), "singular": (136, 0), "exhausted": (131, 0)}


class Heading(NamedTuple):
    number: int
    subproblem: int
    method: str

    def title(self, goal: str = "") -> str:
        nesting = f"Subproblem={self.subproblem} Superproblem1=0 Iteration1=0 Superproblem2=0 Iteration2=0"
        return f"TABLE NO.{self.number:6}: {self.method}: {goal}Problem=1 {nesting} {MARK}"


def _header(labels: Iterable[str]) -> str:
    return "".join(f" {label:12}" for label in labels).rstrip()


def _rows(leading: Iterable[str], values: Floats, last: Sequence[float] | None = None) -> list[str]:
    layout = " %12.5E" * values.shape[1]
    ends = [f"    {value:.17G}" for value in last] if last is not None else [""] * len(values)
    return [start + layout % tuple(row) + end for start, row, end in zip(leading, values.tolist(), ends, strict=True)]


def correlation_form(matrix: Floats) -> Floats:
    """Standard deviations on the diagonal, and correlations off it."""
    scale = np.sqrt(np.diag(matrix))
    form = np.divide(matrix, np.outer(scale, scale), out=np.zeros_like(matrix), where=np.outer(scale, scale) > 0)
    np.fill_diagonal(form, scale)
    return np.asarray(form)


def eigenvalues(covariance: Floats) -> Floats:
    """Of the correlation matrix of the estimates. A SAME block repeats parameters, and these count once."""
    used = np.flatnonzero(np.diag(covariance) > 0)
    used = np.sort(used[np.unique(covariance[used], axis=0, return_index=True)[1]])
    correlation = correlation_form(covariance[np.ix_(used, used)])
    np.fill_diagonal(correlation, 1)
    return np.linalg.eigvalsh(correlation).astype(float)


def ext_table(heading: Heading, result: StepResult) -> list[str]:
    final = result.point.parameters
    size = len(result.estimated)

    def padded(values: Iterable[float]) -> Floats:
        return np.append(list(values), np.zeros(size))[:size]

    rows: dict[int, tuple[Any, float]] = dict(enumerate(result.history))
    if not result.failed:
        rows[tables.FINAL] = final.flat(), result.point.ofv
        if result.covariance and (matrix := result.covariance.matrix) is not None:
            errors = np.where(result.estimated, np.sqrt(np.abs(np.diag(matrix))), tables.NOT_ESTIMATED)
            roots = eigenvalues(matrix)
            rows[tables.STANDARD_ERRORS] = errors, 0
            rows[tables.EIGENVALUES] = padded(roots), 0
            rows[tables.CONDITION_NUMBER] = (padded([roots[-1] / max(roots[0], 1e-300), roots[0], roots[-1]]), 0)
        correlations = Parameters(
            np.zeros_like(final.theta), correlation_form(final.omega), correlation_form(final.sigma)
        )
        rows[tables.CORRELATION_FORM] = correlations.flat(), 0
        rows[tables.FIXED] = 1.0 - result.estimated, 0
        if result.minimum:
            rows[tables.TERMINATION] = padded(_TERMINATION[result.minimum.ending]), 0
    values = np.array([flat for flat, _ in rows.values()]).reshape(len(rows), size)
    return [
        heading.title("Goal Function=MINIMUM VALUE OF OBJECTIVE FUNCTION: "),
        _header(["ITERATION", *final.labels(), "OBJ"]),
        *_rows((f"{iteration:13}" for iteration in rows), values, [ofv for _, ofv in rows.values()]),
    ]


def phi_table(heading: Heading, result: StepResult) -> list[str]:
    etas, covariances = result.individuals()
    size = etas.shape[1]
    labels = [*(f"ETA({eta + 1})" for eta in range(size)), *triangle_labels("ETC", size)]
    values = np.hstack([etas, covariances[:, lower_triangle(size)]])
    if result.step.method == "FO":
        values[:] = 0

    return [
        heading.title(),
        _header(["SUBJECT_NO", "ID", *labels, "OBJ"]),
        *_rows(_subjects(result), values, result.point.by_subject.tolist()),
    ]


def draws_table(heading: Heading, result: StepResult, draws: Floats) -> list[str]:
    values = draws @ result.embedding
    leading = [f"{subject} {number + 1:12}" for subject in _subjects(result) for number in range(draws.shape[1])]
    labels = ["SUBJECT_NO", "ID", "SAMPLE", *(f"ETA({eta + 1})" for eta in range(values.shape[2]))]
    return [heading.title(), _header(labels), *_rows(leading, values.reshape(len(leading), values.shape[2]))]


def _subjects(result: StepResult) -> list[str]:
    dataset = result.objective.records.dataset
    return [f"{number:13} {each:12.0f}" for number, each in enumerate(dataset.get("ID")[dataset.starts].tolist(), 1)]


def covariance_tables(heading: Heading, result: StepResult) -> dict[str, list[str]]:
    """By the file's suffix."""
    if not result.covariance or (matrix := result.covariance.matrix) is None:
        return {}
    labels = result.point.parameters.labels()
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), np.inf))
    inverse = np.linalg.pinv(matrix / np.outer(scale, scale), hermitian=True) / np.outer(scale, scale)
    return {
        suffix: [heading.title(), _header(["NAME", *labels]), *_rows((f" {each:12}" for each in labels), values)]
        for suffix, values in ((".cov", matrix), (".cor", correlation_form(matrix)), (".coi", inverse))
    }
