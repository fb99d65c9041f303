"""One run of an engine, judged by its files, and whether a model needs another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scm_cli.nonmem.results import RunResult, read_run
from scm_cli.relations import Outcome
from scm_cli.runs.engines import LISTING
from scm_cli.runs.local import CONSOLE

MAX_ATTEMPTS = 3
SAME_OFV = 0.1
_CONVERGED = ("successful", "successful-with-problems", "completed")
_HOPELESS = ("nmtran-error", "timeout", "out-of-memory")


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
        return Attempt(folder, stopped, "the fit went past the executor's limit")
    result = read_run(folder / LISTING) if (folder / LISTING).is_file() else None
    if result and result.listing.status != "truncated":
        return Attempt(folder, result.listing.status, result.listing.message, result)
    # Without a report, the cause is in NM-TRAN's messages or in what the script printed.
    texts = [path.read_text("utf-8", "replace") for name in ("FMSG", CONSOLE) if (path := folder / name).is_file()]
    if texts and "AN ERROR WAS FOUND" in texts[0]:
        return Attempt(folder, "nmtran-error", " ".join(texts[0].split())[-600:])
    return Attempt(folder, "truncated" if result else "no-output", " ".join(" ".join(texts).split())[-600:])


def best(attempts: Sequence[Attempt]) -> Attempt:
    """The lowest OFV, or a converged fit that is as good; failing any, the last."""
    fitted = [(attempt.ofv, attempt) for attempt in attempts if attempt.ofv is not None]
    if not fitted:
        return attempts[-1]
    return min(fitted, key=lambda each: each[0] - SAME_OFV * (each[1].status in _CONVERGED))[1]


def judge(attempts: Sequence[Attempt], ceiling: float | None) -> Outcome:
    """`ceiling` is the OFV of a model nested in this one, which this one can do no worse than."""
    chosen = best(attempts)
    if chosen.ofv is None:
        return Outcome(None, chosen.status, sound=False)
    if ceiling is not None and chosen.ofv > ceiling + SAME_OFV:
        return Outcome(chosen.ofv, "worse-than-parent", sound=False)
    agreeing = sum(each.ofv is not None and abs(each.ofv - chosen.ofv) < SAME_OFV for each in attempts)
    return Outcome(chosen.ofv, chosen.status, sound=chosen.status in _CONVERGED or agreeing > 1)


def next_move(attempts: Sequence[Attempt], ceiling: float | None) -> Literal["continue", "restart"] | None:
    """Go on from the best estimates so far, start from somewhere else, or leave it."""
    outcome = judge(attempts, ceiling)
    if outcome.sound or len(attempts) >= MAX_ATTEMPTS or attempts[-1].status in _HOPELESS:
        return None
    stopped_short = attempts[-1].ofv is not None and attempts[-1].status not in _CONVERGED
    return "continue" if stopped_short and attempts[-1] is best(attempts) else "restart"
