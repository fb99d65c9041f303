"""The model that a search has reached, and the taking of one step from it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from scm_cli.errors import UnfittedError
from scm_cli.relations import Outcome, Relation, Relations, Tier
from scm_cli.search.doubts import doubt_from_additions, doubt_from_removals
from scm_cli.search.guided import LEAST_MARGIN, Net
from scm_cli.search.steps import Criterion, Direction, Step, Trial, best_addition, best_removal

_MAX_REPAIRS = 3

Move = tuple[Relation, Relation | None]
"""A relation, and the earlier form of it that it is tested against, or None for no effect."""
Screen = Callable[[Relations, Sequence[Relation]], Mapping[Relation, float]]
"""Gives a number for those of the relations of which a model's fit can tell something."""


class Fitter(Protocol):
    noise: float
    """OFVs that are closer than this cannot be told apart."""

    def fit(self, models: Sequence[Relations], parent: Relations, again: bool = False) -> list[Outcome]:
        """Fit the models from the parent's estimates; with `again`, even those that have a fit. The best stands."""


class Stepper:
    def __init__(
        self,
        fitter: Fitter,
        predict: Screen | None = None,
        least_round: int = 1,
        on_stuck: Callable[[], None] = lambda: None,
    ) -> None:
        """With `predict`, which gives gains, a step fits only what could be chosen, but `least_round` at a time."""
        self._fitter, self._predict, self._least_round, self._on_stuck = fitter, predict, least_round, on_stuck
        self.model: Relations = frozenset()
        self.ofv = 0.0
        self._gains: dict[Relation, float] = {}
        self._net = Net()

    def include(self, relations: Sequence[Relation], what: str) -> None:
        taken = {relation.effect for relation in self.model}
        model = self.model | {relation for relation in relations if relation.effect not in taken}
        outcome = self._fitter.fit([model], self.model)[0]
        if outcome.ofv is None:
            raise UnfittedError(
                "", f"the model with {what} could not be fitted ({outcome.status})", "Try fewer of them."
            )
        self.model, self.ofv = model, outcome.ofv

    def step(self, tier: Tier, direction: Direction, moves: list[Move], criterion: Criterion) -> Step:
        parent, first_ofv, forward = self.model, self.ofv, direction == "forward"
        trials, predicted = self._screened(moves, criterion, forward, again=False)
        for _ in range(_MAX_REPAIRS):
            expected = self._gains | {relation: LEAST_MARGIN * gain for relation, gain in predicted.items()}
            doubt = (
                doubt_from_additions(trials, expected) if forward else doubt_from_removals(trials, self._fitter.noise)
            )
            ofv = self._fitter.fit([parent], doubt.model, again=True)[0].ofv if doubt else None
            if ofv is None or ofv > self.ofv - self._fitter.noise:
                break
            # The trials started from the same wrong place.
            self.ofv = ofv
            self._net.distrust()
            self._on_stuck()
            trials, predicted = self._screened(moves, criterion, forward, again=True)
        self._gains |= {trial.relation: trial.gain for trial in trials if trial.gain is not None}
        selected = best_addition(trials, criterion) if forward else best_removal(trials, criterion)
        stuck_at = first_ofv if first_ofv != self.ofv else None
        step = Step(tier, direction, criterion, parent, self.ofv, trials, selected, stuck_at, predicted=predicted)
        if selected and selected.outcome.ofv is not None:
            self.model, self.ofv = selected.model, selected.outcome.ofv
        return step

    def table(self, tier: Tier, moves: list[Move], criterion: Criterion) -> Step:
        """Fit all these additions, and choose none."""
        return Step(
            tier, "forward", criterion, self.model, self.ofv, self._trials(moves, True, False), None, for_table=True
        )

    def _screened(
        self, moves: list[Move], criterion: Criterion, forward: bool, again: bool
    ) -> tuple[tuple[Trial, ...], Mapping[Relation, float]]:
        plain = [relation for relation, simpler in moves if not simpler]
        predicted = self._predict(self.model, plain) if self._predict else {}
        trials: tuple[Trial, ...] = ()
        batch = [(relation, simpler) for relation, simpler in moves if simpler or relation not in predicted]
        while batch := batch + [
            (each, None) for each in self._net.next_round(predicted, trials, criterion, forward, self._least_round)
        ]:
            trials, batch = trials + self._trials(batch, forward, again), []
        order = {move: index for index, move in enumerate(moves)}
        return tuple(sorted(trials, key=lambda trial: order[trial.relation, trial.simpler])), predicted

    def _trials(self, moves: list[Move], forward: bool, again: bool) -> tuple[Trial, ...]:
        models = [self.model ^ frozenset(filter(None, move)) for move in moves]
        sign = 1 if forward else -1
        return tuple(
            Trial(*move, model, outcome, None if outcome.ofv is None else sign * (self.ofv - outcome.ofv))
            for move, model, outcome in zip(moves, models, self._fitter.fit(models, self.model, again), strict=True)
        )
