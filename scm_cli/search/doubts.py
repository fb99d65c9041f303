"""Signs, in a step's trials, that their parent had stopped short of its minimum."""

from collections.abc import Mapping, Sequence

from scm_cli.relations import Relation
from scm_cli.search.significance import critical_drop
from scm_cli.search.steps import Trial

_SURPRISING = 0.05


def doubt_from_additions(trials: Sequence[Trial], earlier_gains: Mapping[Relation, float]) -> Trial | None:
    """The best trial, if half of them gain much more than they did before: they may share the parent's own gain."""
    gains = {trial: trial.gain for trial in trials if trial.gain is not None}
    surprises = sum(
        gain - max(earlier_gains.get(trial.relation, 0), 0) > critical_drop(_SURPRISING, max(trial.df, 1))
        for trial, gain in gains.items()
    )
    return max(gains, key=gains.__getitem__) if surprises and 2 * surprises >= len(gains) else None


def doubt_from_removals(trials: Sequence[Trial], noise: float) -> Trial | None:
    """The best of the trials that are special cases of the parent and yet beat it."""
    gains = {trial: trial.gain for trial in trials if trial.gain is not None and trial.df and not trial.simpler}
    return min((trial for trial in gains if gains[trial] < -noise), key=gains.__getitem__, default=None)
