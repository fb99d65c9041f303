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
_SPREAD = 1.2
"""The power to which the shortfalls that a parameter has shown are raised, to be safe."""


def _imagined(relation: Relation, gain: float) -> Trial:
    return Trial(relation, None, frozenset(), Outcome(None, "predicted", sound=False), gain)


class Net:
    """Takes a prediction to be right within a factor, the margin, which follows the errors that the fits show."""

    def __init__(self) -> None:
        self._errors: dict[tuple[Relations, Relation], float] = {}
        """Of gains near the critical one, as factors above 1."""
        self._shortfalls: dict[str, dict[float, float]] = {}
        """For each parameter, predicted gains of significant additions, and the factors by which the fits beat them."""

    def distrust(self) -> None:
        """The parent was at another minimum, where the parameters may have behaved otherwise."""
        self._shortfalls.clear()

    def next_round(
        self,
        predicted: Mapping[Relation, float],
        trials: Sequence[Trial],
        criterion: Criterion,
        forward: bool,
        least: int,
    ) -> list[Relation]:
        """Those not yet fitted that could still be chosen: none, or else at least `least` if there are so many."""
        self._learn(predicted, trials, criterion, forward)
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
        # A covariate with a rare level or outliers errs most. Among many errors, the worst are held against it alone.
        margin = max([LEAST_MARGIN, *errors[len(errors) * 19 // 20 :][:1]])
        margins: dict[str, float] = {}
        for (_, relation), error in self._errors.items():
            margins[relation.term] = max(margins.get(relation.term, margin), error)
        # Many rivals of a small gain are near ties, and the usual error will do to put them in order.
        is_small = (leader.gain or 0) < _NEAR * criterion.goal(leader.df) and len(errors) >= _ENOUGH_ERRORS
        usual = min(errors[len(errors) * 9 // 10] ** 2, margin) if errors else margin

        def hope(trial: Trial, factor: float, slack: float) -> Trial:
            gain = trial.gain or 0
            return _imagined(trial.relation, gain * scale * factor + slack if forward else gain / factor - slack)

        def could_win(trial: Trial) -> bool:
            own = margins.get(trial.relation.term, margin)
            if criterion.passes(hope(trial, own, _SLACK)) != forward:
                return False
            rival = hope(trial, max(usual if is_small else own, self._shortfall(trial) / scale if forward else 1), 0)
            return criterion.passes(leader) != forward or pick(rival, leader, key=criterion.strength) is rival

        ranked = sorted(waiting, key=criterion.strength, reverse=forward)
        # Among those with the same parameter, df and margin, none can win once one cannot.
        alike: dict[object, list[Trial]] = {}
        for trial in ranked:
            alike.setdefault((trial.relation.parameter, trial.df, margins.get(trial.relation.term)), []).append(trial)
        chosen = [trial for group in alike.values() for trial in takewhile(could_win, group)]
        chosen += self._scouts(ranked, chosen, criterion) if forward else []
        filling = (
            [trial for trial in ranked[:least] if trial not in chosen][: max(least - len(chosen), 0)] if chosen else []
        )
        return [trial.relation for trial in chosen + filling]

    def _shortfall(self, trial: Trial) -> float:
        """By what factor a fit may beat this prediction. The smaller a gain, the nearer the OFV is to quadratic."""
        seen = self._shortfalls.get(trial.relation.parameter, {})
        shares = {expected: min((trial.gain or 0) / expected, 1) for expected in seen}
        return max((seen[expected] ** (_SPREAD * share) for expected, share in shares.items()), default=1)

    def _scouts(self, ranked: Sequence[Trial], chosen: Sequence[Trial], criterion: Criterion) -> list[Trial]:
        """The best significant addition on each parameter that no fit has checked.

        How far the OFV is from quadratic is a matter of the parameter: little for one that each subject's data
        determine, and much for one that they only bound.
        """
        checked = {*self._shortfalls, *(trial.relation.parameter for trial in chosen)}
        best = {trial.relation.parameter: trial for trial in reversed(ranked) if criterion.passes(trial)}
        return [trial for parameter, trial in best.items() if parameter not in checked]

    def _learn(
        self, predicted: Mapping[Relation, float], trials: Sequence[Trial], criterion: Criterion, forward: bool
    ) -> None:
        for trial in trials:
            if trial.gain is None or trial.simpler or trial.relation not in predicted:
                continue
            found, expected = max(trial.gain, 0) + 1, max(predicted[trial.relation], 0) + 1
            if trial.outcome.sound and min(found, expected) < _NEAR * criterion.goal(trial.df):
                self._errors[trial.model, trial.relation] = max(found / expected, expected / found)
            if forward and max(found, expected) > criterion.goal(trial.df):
                self._shortfalls.setdefault(trial.relation.parameter, {})[expected] = max(found / expected, 1)
