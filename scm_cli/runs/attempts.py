"""One run of an engine, judged by its files, and whether a model needs another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from scm_cli.nonmem.results import RunResult, read_run
from scm_cli.nonmem.thetas import Theta
from scm_cli.relations import SAME_OFV, Outcome
from scm_cli.runs.jobs import CONSOLE, LISTING

MAX_ATTEMPTS = 3
STUCK, ON_BOUND = "stuck", "on-bound"
_UNMOVED = 1e-4
_CONVERGED = ("successful", "successful-with-problems", "completed")
_HOPELESS = ("nmtran-error", "timeout", "out-of-memory", "crashed")


@dataclass(frozen=True)
class Attempt:
    folder: Path
    status: str
    message: str = ""
    result: RunResult | None = None

    @property
    def ofv(self) -> float | None:
        """None unless the run gave a finite OFV and the estimates that go with it."""
        result = self.result
        usable = result and result.ofv is not None and math.isfinite(result.ofv) and result.estimates
        return result.ofv if result and usable else None

    @property
    def evaluations(self) -> int:
        return (self.result.listing.function_evaluations if self.result else None) or 0

    @property
    def is_verdict(self) -> bool:
        """Whether the engine had its say. If the machine was at fault, a resumed search runs the fit again."""
        return self.result is not None and self.status not in ("truncated", "licence-error", "interrupted")


def read_attempt(folder: Path, stopped: str | None = None) -> Attempt:
    if stopped:
        return Attempt(
            folder, stopped, "the process died each time" if stopped == "crashed" else "it passed the executor's limit"
        )
    result = read_run(folder / LISTING) if (folder / LISTING).is_file() else None
    if result and result.listing.status != "truncated":
        return Attempt(folder, result.listing.status, result.listing.message, result)
    # Without a report, the cause is in NM-TRAN's messages or in what the script printed.
    texts = [path.read_text("utf-8", "replace") for name in ("FMSG", CONSOLE) if (path := folder / name).is_file()]
    if texts and "AN ERROR WAS FOUND" in texts[0]:
        return Attempt(folder, "nmtran-error", " ".join(texts[0].split())[-600:])
    return Attempt(folder, "truncated" if result else "no-output", " ".join(" ".join(texts).split())[-600:])


def best(attempts: Sequence[Attempt], noise: float) -> Attempt:
    """The first whose OFV is as good as any, a converged one if there is one; failing any OFV, the last."""
    fitted = [(attempt.ofv, attempt) for attempt in attempts if attempt.ofv is not None]
    if not fitted:
        return attempts[-1]
    lowest = min(ofv for ofv, _ in fitted)
    equals = [attempt for ofv, attempt in fitted if ofv <= lowest + noise]
    return next((attempt for attempt in equals if attempt.status in _CONVERGED), equals[0])


def judge(attempts: Sequence[Attempt], ceiling: float | None, noise: float = SAME_OFV) -> Outcome:
    """`ceiling` is the OFV of a model nested in this one, which this one can do no worse than."""
    chosen = best(attempts, noise)
    if chosen.ofv is None:
        return Outcome(None, chosen.status, sound=False)
    if ceiling is not None and chosen.ofv > ceiling + noise:
        return Outcome(chosen.ofv, "worse-than-parent", sound=False)
    agreeing = sum(each.ofv is not None and abs(each.ofv - chosen.ofv) < noise for each in attempts)
    return Outcome(
        chosen.ofv, chosen.status, chosen.status in _CONVERGED or (agreeing > 1 and chosen.status != ON_BOUND)
    )


def next_move(
    attempts: Sequence[Attempt], ceiling: float | None, noise: float
) -> Literal["continue", "restart"] | None:
    """Go on from the best estimates so far, start from somewhere else, or leave it."""
    last = attempts[-1]
    if judge(attempts, ceiling, noise).sound or last.status in _HOPELESS:
        return None
    stopped_short = last.ofv is not None and last.status not in (*_CONVERGED, STUCK, ON_BOUND)
    return "continue" if stopped_short and last is best(attempts, noise) else "restart"


def with_flaws(attempt: Attempt, starts: Mapping[int, Theta]) -> Attempt:
    """NONMEM calls a fit successful that never moved, or ended on a bound. `starts` has the THETAs to look at."""
    if attempt.result is None or attempt.ofv is None or attempt.status not in _CONVERGED or not starts:
        return attempt
    ends = [(theta, attempt.result.estimates.get(f"THETA{number}", math.nan)) for number, theta in starts.items()]
    if all(math.isclose(value, theta.initial, rel_tol=_UNMOVED) for theta, value in ends):
        return replace(attempt, status=STUCK)
    return replace(attempt, status=ON_BOUND) if any(theta.on_bound(value) for theta, value in ends) else attempt
