"""The report file, with NONMEM's tags and messages where a reader looks for them."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scm_cli import __version__
from scm_cli.arrays import Floats
from scm_cli.estimator.output.raw import eigenvalues
from scm_cli.estimator.steps import StepResult
from scm_cli.nonmem.listing import OWN_BANNER
from scm_cli.nonmem.model import Model, Parameters

_ENDINGS = {
    "converged": ["0MINIMIZATION SUCCESSFUL"],
    "rough": [
        "0MINIMIZATION SUCCESSFUL",
        " HOWEVER, PROBLEMS OCCURRED WITH THE MINIMIZATION.",
        " NO POINT NEARBY IS BETTER, BUT THE GRADIENT IS NOT ZERO: THE OBJECTIVE FUNCTION IS NOT SMOOTH HERE.",
    ],
    "singular": [
        "0MINIMIZATION TERMINATED",
        " DUE TO PROXIMITY OF NEXT ITERATION EST. TO A VALUE",
        " AT WHICH THE OBJ. FUNC. IS INFINITE",
    ],
    "exhausted": ["0MINIMIZATION TERMINATED", " DUE TO MAX. NO. OF FUNCTION EVALUATIONS EXCEEDED"],
}
_PER_LINE = 10


def opening(model: Model, covariance: bool, notices: Iterable[str]) -> Iterator[str]:
    yield time.ctime()
    yield from model.control.text.splitlines()
    yield from ("", f"{OWN_BANNER} {__version__}", " THIS REPORT WAS WRITTEN BY SCMPLUS, NOT BY NONMEM.")
    yield from (f" NOTICE: {notice}" for notice in notices)
    yield from ("", " PROBLEM NO.:         1", f"0COVARIANCE STEP OMITTED:        {'NO' if covariance else 'YES'}")


def closing(seconds: float) -> list[str]:
    return [f" #CPUT: Total CPU Time in Seconds, {seconds:12.3f}", "Stop Time:", time.ctime()]


def rejection(model_text: str, message: str) -> list[str]:
    """The report of a model that could not be run, in the place where NM-TRAN puts its errors."""
    heading = [time.ctime(), *model_text.splitlines(), "", f" {OWN_BANNER[1:]} {__version__}"]
    return [*heading, " AN ERROR WAS FOUND IN THE CONTROL STATEMENTS.", *(f" {line}" for line in message.splitlines())]


def step_report(number: int, result: StepResult, epsilon_shrinkage: Floats | None = None) -> Iterator[str]:
    yield from ("1", f" #TBLN:{number:7}", f" #METH: {result.step.title}", "")
    if result.failed:
        yield from _failure(result)
        return
    for iteration, (_, ofv) in enumerate(result.history):
        yield f"0ITERATION NO.:{iteration:5}    OBJECTIVE VALUE: {ofv:20.12f}"
    if result.minimum:
        yield from ("", " #TERM:", *_termination(result), *_shrinkage(result, epsilon_shrinkage), "", " #TERE:")
        yield f" Elapsed estimation  time in seconds: {result.seconds:9.3f}"
    elif result.sampled:
        yield from (" #TERM:", " EXPECTATION ONLY PROCESS COMPLETED", *_shrinkage(result, epsilon_shrinkage), " #TERE:")
    yield from (f"0{message}" for message in (result.covariance.messages if result.covariance else ()))
    yield from ("1", f" #OBJT:{'*' * 14}{'MINIMUM VALUE OF OBJECTIVE FUNCTION':^80}{'*' * 20}")
    yield f" #OBJV:{'*' * 44} {result.point.ofv:12.3f}       {'*' * 50}"
    final = result.point.parameters
    yield from _parameters("FINAL PARAMETER ESTIMATE", final)
    if result.covariance and result.covariance.matrix is not None:
        errors = np.where(result.estimated, np.sqrt(np.abs(np.diag(result.covariance.matrix))), np.nan)
        yield from _parameters("STANDARD ERROR OF ESTIMATE", final.with_flat(errors))
        roots = eigenvalues(result.covariance.matrix)
        yield from (
            "1",
            f" {'*' * 20}{'EIGENVALUES OF COR MATRIX OF ESTIMATE':^80}{'*' * 20}",
            *_lines("", _numbers(roots)),
        )
        yield f" CONDITION NUMBER: {roots[-1] / max(roots[0], 1e-300):.4G}"


def _individual(result: StepResult, subject: int) -> str:
    data = result.objective.records.dataset
    return f"INDIVIDUAL NO. {subject + 1}  ID= {data.get('ID')[data.starts[subject]]:.14g}"


def _failure(result: StepResult) -> Iterator[str]:
    fault, subject, record = result.objective.fault(result.point)
    data = result.objective.records.dataset
    first = int(data.starts[subject])
    yield "0PROGRAM TERMINATED BY OBJ"
    yield f" {_individual(result, subject)}  DATA REC NO. {record + 1}"
    yield from (f" LINE {data.lines[first + record]} OF THE DATA FILE:", f" {fault.value}")
    yield from (" AT INITIAL OBJ. FUNCTION EVALUATION", "", " #TERM:", " #TERE:")


def _termination(result: StepResult) -> Iterator[str]:
    assert result.minimum
    position = result.minimum.position
    yield from _ENDINGS[result.minimum.ending]
    if result.minimum.ending == "singular":
        subject = int(np.argmax(result.objective.flatness(result.point)))
        yield f" THE HESSIAN OF POSTERIOR DENSITY IS NEARLY SINGULAR FOR {_individual(result, subject)}"
    yield f" NO. OF FUNCTION EVALUATIONS USED:{result.evaluations:9}"
    yield f" NO. OF SIG. DIGITS IN FINAL EST.:{max(result.minimum.digits, 0):5.1f}"
    if position.coordinates.near_boundary(position.x).any():
        yield "0PARAMETER ESTIMATE IS NEAR ITS BOUNDARY"


def _shrinkage(result: StepResult, epsilon_shrinkage: Floats | None) -> Iterator[str]:
    etas, covariances = result.individuals()
    variances = np.diag(result.point.parameters.omega)
    if result.step.method == "FO" or not etas.size or len(etas) < 2:
        return
    with np.errstate(all="ignore"):
        error = etas.std(axis=0) / math.sqrt(len(etas))
        kept = etas.var(axis=0, ddof=1) / variances
        explained = 1 - np.diagonal(covariances, axis1=1, axis2=2).mean(axis=0) / variances
        rows = {
            "ETABAR:": etas.mean(axis=0),
            "SE:": error,
            "P VAL.:": np.array([math.erfc(abs(z) / math.sqrt(2)) for z in etas.mean(axis=0) / error]),
            "ETASHRINKSD(%)": 100 * (1 - np.sqrt(kept)),
            "ETASHRINKVR(%)": 100 * (1 - kept),
            "EBVSHRINKSD(%)": 100 * (1 - np.sqrt(explained)),
            "EBVSHRINKVR(%)": 100 * (1 - explained),
        }
    if epsilon_shrinkage is not None:
        rows |= {"EPSSHRINKSD(%)": epsilon_shrinkage, "EPSSHRINKVR(%)": 100 - (100 - epsilon_shrinkage) ** 2 / 100}
    yield ""
    for name, values in rows.items():
        yield f" {name:14}" + "".join(f"{value:12.4E}" for value in np.nan_to_num(values, posinf=0, neginf=0))


def _parameters(heading: str, parameters: Parameters) -> Iterator[str]:
    yield from (
        "1",
        f" {'*' * 20}{heading:^80}{'*' * 20}",
        "",
        " THETA - VECTOR OF FIXED EFFECTS PARAMETERS   *********",
    )
    yield from _lines("", [f"TH{number + 1:2}".ljust(8) for number in range(len(parameters.theta))])
    yield from _lines("", _numbers(parameters.theta))
    for name, kind, matrix in (("OMEGA", "ETA", parameters.omega), ("SIGMA", "EPSILON", parameters.sigma)):
        if len(matrix):
            yield from ("", f" {name} - COV MATRIX FOR RANDOM EFFECTS - {kind}S  ********")
        for row, values in enumerate(matrix):
            yield from ("", f" {kind[:3]}{row + 1}", *_lines("+", _numbers(values[: row + 1])))


def _numbers(values: Floats) -> list[str]:
    return ["." * 9 if math.isnan(value) else f"{value:.2E}" for value in values.tolist()]


def _lines(mark: str, items: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(items), _PER_LINE):
        yield f"{'' if start else mark:7}" + "".join(f"{item:>10}" for item in items[start : start + _PER_LINE])
