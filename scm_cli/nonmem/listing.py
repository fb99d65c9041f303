"""NONMEM's report file: how the last estimation step of the first problem ended."""

import re
from dataclasses import dataclass, replace

from scm_cli.nonmem.model import triangle_labels
from scm_cli.nonmem.numbers import read_number

BANNER = "1NONLINEAR MIXED EFFECTS MODEL PROGRAM"
OWN_BANNER = "1SCMPLUS BUILT-IN ESTIMATOR"
"""Opens the report of the built-in estimator, which does not pass itself off as NONMEM."""

# The first text that is found decides.
_TERMINATIONS = {
    "MAX. NO. OF FUNCTION EVALUATIONS EXCEEDED": "max-evaluations",
    "DUE TO ROUNDING ERRORS": "rounding-errors",
    "DUE TO PROXIMITY OF": "infinite-proximity",
    "DUE TO ZERO GRADIENT": "zero-gradient",
    "OBJECTIVE FUNCTION IS INFINITE": "ofv-infinite",
    "USER INTERRUPT": "interrupted",
    "MINIMIZATION TERMINATED": "terminated",
    "PROBLEMS OCCURRED WITH THE MINIMIZATION": "successful-with-problems",
    "MINIMIZATION SUCCESSFUL": "successful",
    "OPTIMIZATION WAS NOT COMPLETED": "not-completed",
    "OPTIMIZATION NOT COMPLETED": "not-completed",
    "REDUCED STOCHASTIC PORTION WAS NOT COMPLETED": "not-completed",
    "STATISTICAL PORTION WAS NOT COMPLETED": "not-completed",
    "COMPLETED": "completed",
    "NOT TESTED FOR CONVERGENCE": "completed",
}
_NEED_AN_OFV = ("successful", "successful-with-problems", "completed", "evaluation-only")
_ABORT = re.compile(r"^0(?:PROGRAM TERMINATED|PRED EXIT CODE|HESSIAN OF POSTERIOR).*(?:\n[ 0][A-Z ].*){0,6}", re.M)


@dataclass(frozen=True)
class Listing:
    status: str
    covariance_status: str
    message: str = ""
    """NONMEM's own words on how the run ended."""
    version: str | None = None
    method: str | None = None
    steps: int = 0
    ofv: float | None = None
    function_evaluations: int | None = None
    significant_digits: float | None = None
    near_boundary: bool = False
    estimates: dict[str, float] | None = None
    """To the three digits that the report gives."""


def parse_listing(text: str) -> Listing:
    text = text.replace("\r", "").replace("\0", " ")
    # The file opens with a copy of the control stream, whose comments may say anything.
    banner = re.search(rf"^(?:{BANNER}.*VERSION\s+(\S+)|{OWN_BANNER})", text, re.M)
    if not banner:
        return _never_started(text)
    problem = re.split(r"^ PROBLEM NO\.: +2\b", text[banner.end() :], maxsplit=1, flags=re.M)
    report = problem[0]
    finished = len(problem) > 1 or re.search(r"^(Stop Time:| #CPUT:)", report, re.M) is not None
    wanted = _wants_covariance(text[: banner.start()], report)
    _, *steps = re.split(r"^ #METH:", report, flags=re.M)
    if not steps or not steps[-1].partition("\n")[0].strip():
        abort = _ABORT.search(report)
        status = "program-terminated" if abort else "no-estimation" if finished else "truncated"
        return Listing(status, "not-run" if wanted else "not-requested", _tidy(abort[0] if abort else ""), banner[1])
    return replace(_read_step(steps[-1], finished, wanted), version=banner[1], steps=len(steps))


def _wants_covariance(echo: str, report: str) -> bool:
    if stated := re.search(r"^.COVARIANCE STEP OMITTED: +(YES|NO)", report, re.M):
        return stated[1] == "NO"
    first_problem = re.split(r"^\s*\$PROB", echo, flags=re.M | re.I)[1:2]
    return any(re.search(r"^\s*\$COV", records, re.M | re.I) for records in first_problem)


def _never_started(text: str) -> Listing:
    text = re.sub(r";.*", "", text)
    if match := re.search(
        r"^.*(LICENSE HAS EXPIRED|ERROR reading license|license file.*(?:invalid|corrupt)).*", text, re.M | re.I
    ):
        return Listing("licence-error", "not-run", _tidy(match[0]))
    if match := re.search(r"AN ERROR WAS FOUND.*|\(DATA ERROR\).*", text, re.DOTALL):
        return Listing("nmtran-error", "not-run", _tidy(match[0].partition("Stop Time")[0]))
    return Listing("truncated", "not-run")


def _read_step(step: str, finished: bool, wanted: bool) -> Listing:
    method = step.partition("\n")[0].strip()
    before, _, after = step.partition(" #TERM:")
    termination, closed, tail = after.partition(" #TERE:")
    termination = re.split(r"ETABAR|TOTAL DATA POINTS", termination, maxsplit=1)[0]
    ofv = _number(r"^ #OBJV:\*+ *(\S+?) *\*", step)
    abort = _ABORT.search(before + termination)
    status = next((status for words, status in _TERMINATIONS.items() if words in termination), None)
    if status is None:
        evaluation = method.endswith("(Evaluation)") and (ofv is not None or not abort)
        status = "evaluation-only" if evaluation else "program-terminated" if abort or closed else "truncated"
    if status in _NEED_AN_OFV and ofv is None:
        status = "program-terminated" if _ABORT.search(step) or (finished and "#OBJV" in step) else "truncated"
    evaluations = _number(r"NO\. OF FUNCTION EVALUATIONS USED: *(\d+)", termination)
    crashed = bool(closed) and status == "truncated"
    return Listing(
        status=status,
        covariance_status=_covariance_status(tail if closed else step, crashed) if wanted else "not-requested",
        message=_tidy(abort[0] if abort and status == "program-terminated" else termination),
        method=method,
        ofv=ofv,
        function_evaluations=None if evaluations is None else int(evaluations),
        significant_digits=_number(r"NO\. OF SIG\. DIGITS IN FINAL EST\.: *(\S+)", termination),
        near_boundary="NEAR ITS BOUNDARY" in after,
        estimates=_estimates(step),
    )


def _covariance_status(text: str, crashed: bool) -> str:
    if "STANDARD ERROR OF ESTIMATE" in text:
        return "successful-with-warning" if "MATRIX ALGORITHMICALLY" in text else "successful"
    if "COVARIANCE MATRIX UNOBTAINABLE" in text:
        return "unobtainable"
    if "COVARIANCE STEP ABORTED" in text or "MESSAGE ISSUED FROM COVARIANCE STEP" in text:
        return "aborted"
    return "crashed" if crashed else "not-run"


def _estimates(step: str) -> dict[str, float] | None:
    final = step.partition("FINAL PARAMETER ESTIMATE")[2]
    final = re.split(r"CORR MATRIX|STANDARD ERROR OF ESTIMATE", final, maxsplit=1)[0]
    parts = re.split(r"^ (THETA|OMEGA|SIGMA) - .*", final, flags=re.M)
    estimates: dict[str, float] = {}
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        values = [read_number(item) or 0.0 for item in re.findall(r"-?\d\.\d\d(?:E[+-]\d\d|[+-]\d{3})|\.{9}", text)]
        size = int((2 * len(values)) ** 0.5)
        labels = [f"THETA{n + 1}" for n in range(len(values))] if name == "THETA" else triangle_labels(name, size)
        estimates |= zip(labels, values, strict=False)
    return estimates or None


def _number(pattern: str, text: str) -> float | None:
    match = re.search(pattern, text, re.M)
    return read_number(match[1]) if match else None


def _tidy(message: str) -> str:
    """On one line, without Fortran's carriage control."""
    return " ".join(re.sub(r"^0", "", message, flags=re.M).split())[:600]
