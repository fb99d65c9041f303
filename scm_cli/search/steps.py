"""One step of a search: its trials, and the rules that choose among them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from scm_cli.relations import SAME_OFV, Outcome, Relation, Relations, Tier
from scm_cli.search.significance import critical_drop, log_p_value

Direction = Literal["forward", "backward"]


@dataclass(frozen=True)
class Trial:
    relation: Relation
    simpler: Relation | None
    """The earlier form of the relation that it is tested against; None for no effect."""
    model: Relations
    """The parent with one of the two in the place of the other."""
    outcome: Outcome
    gain: float | None
    """How much lower the OFV is with the relation than with what it is tested against."""

    @property
    def df(self) -> int:
        return self.relation.df - (self.simpler.df if self.simpler else 0)

    @cached_property
    def log_p(self) -> float | None:
        """None where there is no OFV, or no further coefficient to test."""
        return None if self.gain is None or self.df < 1 else log_p_value(self.gain, self.df)


@dataclass(frozen=True)
class Criterion:
    alpha: float
    drops: Mapping[int, float] | None = None
    """If given, trials are ranked by their gain, and need these gains, by df, in place of chi-square's at alpha."""

    def goal(self, df: int) -> float:
        return SAME_OFV if df < 1 else (self.drops or {}).get(df, critical_drop(self.alpha, df))

    def passes(self, trial: Trial) -> bool:
        if trial.gain is None:
            return False
        if trial.log_p is None or self.drops is not None:
            return trial.gain > self.goal(trial.df)
        # At alpha = 1 a relation goes in even if it gains nothing.
        return self.alpha >= 1 or (self.alpha > 0 and trial.log_p < math.log(self.alpha))

    def strength(self, trial: Trial) -> tuple[float, float]:
        """A change of form that cannot be tested ranks below every test that passes."""
        return (-(trial.log_p or 0.0) if self.drops is None else 0.0), trial.gain or 0.0


@dataclass(frozen=True)
class Step:
    tier: Tier
    direction: Direction
    criterion: Criterion
    parent: Relations
    parent_ofv: float
    trials: tuple[Trial, ...]
    selected: Trial | None
    stuck_at: float | None = None
    """The OFV that the parent had until this step's trials showed that it was not at its minimum."""
    stashed: tuple[Relation, ...] = ()
    retest: bool = False
    predicted: Mapping[Relation, float] = field(default_factory=dict)
    """Gains, also of the relations that were not fitted."""
    screening_p: float | None = None
    for_table: bool = False
    """Whether it only records how the rejected relations do on the final model."""

    @cached_property
    def unfitted(self) -> list[Relation]:
        fitted = {trial.relation for trial in self.trials if not trial.simpler}
        return [relation for relation in self.predicted if relation not in fitted]


def best_addition(trials: Sequence[Trial], criterion: Criterion) -> Trial | None:
    """A fit that stopped short can only understate its gain, so it may still win. Of equals, the first does."""
    return max(filter(criterion.passes, trials), key=criterion.strength, default=None)


def best_removal(trials: Sequence[Trial], criterion: Criterion) -> Trial | None:
    """A relation stays unless a fit without it shows that it is not needed."""
    needless = [trial for trial in trials if trial.gain is not None and not criterion.passes(trial)]
    return min(needless, key=criterion.strength, default=None)


def stash(trials: Sequence[Trial], criterion: Criterion) -> tuple[Relation, ...]:
    """Scope reduction. Only a sound fit can show that a relation is not significant."""
    return tuple(trial.relation for trial in trials if trial.outcome.sound and not criterion.passes(trial))
