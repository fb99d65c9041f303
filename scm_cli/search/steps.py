"""One step of a search: its trials, and the rules that choose among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scm_cli.relations import Outcome, Relation, Relations, Tier
from scm_cli.search.significance import log_p_value

Direction = Literal["forward", "backward"]


@dataclass(frozen=True)
class Trial:
    relation: Relation
    model: Relations
    """The parent with the relation added or removed."""
    outcome: Outcome
    gain: float | None
    """How much lower the OFV is with the relation than without it."""

    @property
    def log_p(self) -> float | None:
        return None if self.gain is None else log_p_value(self.gain, self.relation.df)

    def is_significant(self, alpha: float) -> bool:
        # At alpha = 1 a relation goes in even if it gains nothing.
        return self.log_p is not None and (self.log_p < math.log(alpha) or alpha >= 1)


@dataclass(frozen=True)
class Step:
    tier: Tier
    direction: Direction
    alpha: float
    parent: Relations
    parent_ofv: float
    trials: tuple[Trial, ...]
    selected: Trial | None
    stashed: tuple[Relation, ...] = ()
    retest: bool = False


def _rank(trial: Trial) -> tuple[float, float]:
    """Most significant first. Of equals, `min` and `max` take the first in the scope, so reruns agree."""
    return trial.log_p or 0.0, -(trial.gain or 0.0)


def best_addition(trials: Sequence[Trial], alpha: float) -> Trial | None:
    """A fit that stopped short can only understate its gain, so it may still win."""
    return min((trial for trial in trials if trial.is_significant(alpha)), key=_rank, default=None)


def best_removal(trials: Sequence[Trial], alpha: float) -> Trial | None:
    """A relation stays unless a fit without it shows that it is not needed."""
    needless = [trial for trial in trials if trial.gain is not None and not trial.is_significant(alpha)]
    return max(needless, key=_rank, default=None)


def stash(trials: Sequence[Trial], alpha: float) -> tuple[Relation, ...]:
    """Scope reduction. Only a sound fit can show that a relation is not significant."""
    return tuple(trial.relation for trial in trials if trial.outcome.sound and not trial.is_significant(alpha))
