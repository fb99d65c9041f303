"""Which of a step's models are worth fitting, given their predicted gains."""

from collections.abc import Mapping, Sequence

from scm_cli.relations import Outcome, Relation
from scm_cli.search.steps import Criterion, Trial

_FIRST_MARGIN = 1.5
_SLACK = 0.3
"""In OFV, on top of the margin."""
_NEAR = 4.0
"""Within this factor of the critical drop, an error in a prediction can change the final model."""


def _imagined(relation: Relation, gain: float) -> Trial:
    return Trial(relation, None, frozenset(), Outcome(None, "predicted", sound=False), gain)


class Net:
    """Takes a prediction to be right within a factor, the margin, which grows whenever a fit shows a larger error."""

    def __init__(self) -> None:
        self.margin = _FIRST_MARGIN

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

        def could_win(trial: Trial) -> bool:
            gain = trial.gain or 0
            hope = _imagined(
                trial.relation, gain * scale * self.margin + _SLACK if forward else gain / self.margin - _SLACK
            )
            if not criterion.passes(leader) and forward:
                return criterion.passes(hope)
            return criterion.passes(hope) == forward and pick(hope, leader, key=criterion.strength) is hope

        ranked = sorted(waiting, key=criterion.strength, reverse=forward)
        chosen = [trial for trial in ranked if could_win(trial)]
        filling = [trial for trial in ranked if trial not in chosen][: max(least - len(chosen), 0)] if chosen else []
        return [trial.relation for trial in chosen + filling]

    def _learn(self, predicted: Mapping[Relation, float], trials: Sequence[Trial], criterion: Criterion) -> None:
        for trial in trials:
            if trial.outcome.sound and trial.gain is not None and not trial.simpler and trial.relation in predicted:
                low, high = sorted((max(trial.gain, 0) + 1, predicted[trial.relation] + 1))
                if low < _NEAR * criterion.goal(trial.df):
                    self.margin = max(self.margin, high / low)
