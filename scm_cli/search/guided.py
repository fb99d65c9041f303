"""Which of a step's models are worth fitting, given their predicted gains."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from scm_cli.relations import Outcome, Relation, Relations
from scm_cli.search.steps import Criterion, Trial

LEAST_MARGIN = 1.5
_SLACK = 0.3
"""In OFV, on top of the margin."""
_NEAR = 4.0
"""Within this factor of the critical drop, an error in a prediction can change the final model."""
_ENOUGH_ERRORS = 20


def _imagined(relation: Relation, gain: float) -> Trial:
    return Trial(relation, None, frozenset(), Outcome(None, "predicted", sound=False), gain)


class Net:
    """Takes a prediction to be right within a factor, the margin, which follows the errors that the fits show."""

    def __init__(self) -> None:
        self._errors: dict[tuple[Relations, Relation], float] = {}
        """Of gains near the critical one, as factors above 1."""

    def next_round(
        self,
        predicted: Mapping[Relation, float],
        trials: Sequence[Trial],
        criterion: Criterion,
        forward: bool,
        least: int,
    ) -> list[Relation]:
        """Those not yet fitted that could still be chosen: none, or else at least `least` if there are so many."""
        self._learn(predicted, trials, criterion)
        pick, fitted = max if forward else min, {trial.relation for trial in trials if not trial.simpler}
        waiting = [_imagined(relation, gain) for relation, gain in predicted.items() if relation not in fitted]
        known = [trial for trial in trials if trial.gain is not None]
        if not waiting:
            return []
        leader = pick(known if fitted & predicted.keys() and known else waiting, key=criterion.strength)
        # Large gains are all underestimated, as the prediction holds the variances fixed.
        expected = predicted.get(leader.relation)
        scale = max((leader.gain or 0) / max(expected, 1), 1) if expected is not None else 1

        errors = sorted(self._errors.values())
        margin = max([LEAST_MARGIN, *errors[-1:]])
        # Many rivals of a small gain are near ties, and the usual error will do to put them in order.
        is_small = (leader.gain or 0) < _NEAR * criterion.goal(leader.df) and len(errors) >= _ENOUGH_ERRORS
        usual = min(errors[len(errors) * 9 // 10] ** 2, margin) if is_small else margin

        def hope(trial: Trial, factor: float, slack: float) -> Trial:
            gain = trial.gain or 0
            return _imagined(trial.relation, gain * scale * factor + slack if forward else gain / factor - slack)

        def could_win(trial: Trial) -> bool:
            if criterion.passes(hope(trial, margin, _SLACK)) != forward:
                return False
            rival = hope(trial, usual, 0)
            return criterion.passes(leader) != forward or pick(rival, leader, key=criterion.strength) is rival

        ranked = sorted(waiting, key=criterion.strength, reverse=forward)
        # Among those with the same df, none can win once one cannot.
        by_df = [[trial for trial in ranked if trial.df == df] for df in sorted({trial.df for trial in ranked})]
        chosen = [trial for group in by_df for trial in takewhile(could_win, group)]
        filling = (
            [trial for trial in ranked[:least] if trial not in chosen][: max(least - len(chosen), 0)] if chosen else []
        )
        return [trial.relation for trial in chosen + filling]

    def _learn(self, predicted: Mapping[Relation, float], trials: Sequence[Trial], criterion: Criterion) -> None:
        for trial in trials:
            if trial.outcome.sound and trial.gain is not None and not trial.simpler and trial.relation in predicted:
                low, high = sorted((max(trial.gain, 0) + 1, predicted[trial.relation] + 1))
                if low < _NEAR * criterion.goal(trial.df):
                    self._errors[trial.model, trial.relation] = high / low
