"""SCM, SCM+ and stage-wise filtering, as in Svensson and Jonsson (2022), CPT Pharmacometrics Syst Pharmacol 11:1210."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from scm_cli.errors import ScmError
from scm_cli.relations import Outcome, Relation, Relations, Tier
from scm_cli.search.doubts import doubt_from_additions, doubt_from_removals
from scm_cli.search.steps import Criterion, Direction, Step, Trial, best_addition, best_removal, stash

_MAX_REPAIRS = 3

Move = tuple[Relation, Relation | None]
"""A relation, and the earlier form of it that it is tested against, or None for no effect."""


class Fitter(Protocol):
    noise: float
    """OFVs that are closer than this cannot be told apart."""

    def fit(self, models: Sequence[Relations], parent: Relations, again: bool = False) -> list[Outcome]:
        """Fit the models from the parent's estimates; with `again`, even those that have a fit. The best stands."""


@dataclass(frozen=True)
class Rules:
    forward: Criterion
    backward: Criterion
    stash: Criterion | None = None
    """None for no scope reduction."""
    retest: bool = True
    direction: Literal["both", "forward", "backward"] = "both"
    stash_steps: Collection[int] | None = None
    """The forward steps after which the scope is reduced; None for all."""
    max_steps: int | None = None
    progression: Literal["none", "next", "any"] = "none"
    """Which of a relation's later forms are tried once it is in. With `next`, only the first can bring it in."""


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...]
    final: Relations
    final_ofv: float


def search(
    scope: Sequence[Relation],
    rules: Mapping[Tier, Rules],
    fitter: Fitter,
    on_step: Callable[[Step], None],
    included: Collection[Relation] = (),
) -> Path:
    """Put the mechanistic relations in, then search each tier of `rules` in turn, with the earlier ones fixed.

    A tier starts with those of its relations that are `included`, which can be removed like any other.
    """
    state = _Search(fitter)
    state.include([relation for relation in scope if relation.tier == "mechanistic"], "the mechanistic relations")
    steps = []
    for tier, tier_rules in rules.items():
        forms: dict[object, list[Relation]] = {}
        for relation in scope:
            if relation.tier == tier:
                forms.setdefault(relation.effect, []).append(relation)
        for step in state.search_tier(tier, list(forms.values()), tier_rules, included):
            on_step(step)
            steps.append(step)
    return Path(tuple(steps), state.model, state.ofv)


class _Search:
    """Its methods take a tier's scope as a list, for each effect, of that effect's forms."""

    def __init__(self, fitter: Fitter) -> None:
        self.fitter = fitter
        self.model: Relations = frozenset()
        self.ofv = 0.0
        self._gains: dict[Relation, float] = {}

    def include(self, relations: Sequence[Relation], what: str) -> None:
        taken = {relation.effect for relation in self.model}
        model = self.model | {relation for relation in relations if relation.effect not in taken}
        outcome = self.fitter.fit([model], self.model)[0]
        if outcome.ofv is None:
            raise ScmError("", f"the model with {what} could not be fitted ({outcome.status})", "Try fewer of them.")
        self.model, self.ofv = model, outcome.ofv

    def search_tier(
        self, tier: Tier, scope: list[list[Relation]], rules: Rules, included: Collection[Relation]
    ) -> Iterator[Step]:
        if start := [relation for forms in scope for relation in forms if relation in included]:
            self.include(start, f"the included {tier} relations")
        elif rules.direction == "backward":
            self.include([forms[0] for forms in scope], f"all {tier} relations")
        if rules.direction != "backward":
            yield from self._forward(tier, scope, rules)
        while rules.direction != "forward" and (moves := list(self._removals(scope, rules))):
            step = self._step(tier, "backward", moves, rules.backward)
            yield step
            if not step.selected:
                break

    def _additions(self, scope: list[list[Relation]], rules: Rules) -> Iterator[Move]:
        taken = {relation.effect: relation for relation in self.model}
        for forms in scope:
            current = taken.get(forms[0].effect)
            if current and (rules.progression == "none" or current not in forms):
                continue
            later = forms[forms.index(current) + 1 :] if current else forms
            yield from ((relation, current) for relation in later[: 1 if rules.progression == "next" else None])

    def _removals(self, scope: list[list[Relation]], rules: Rules) -> Iterator[Move]:
        for forms in scope:
            for current in self.model.intersection(forms):
                yield current, None
                earlier = [each for each in forms[: forms.index(current)] if each.df <= current.df]
                reach = {"none": [], "next": earlier[-1:], "any": earlier}[rules.progression]
                yield from ((current, simpler) for simpler in reach)

    def _forward(self, tier: Tier, scope: list[list[Relation]], rules: Rules) -> Iterator[Step]:
        stashed: set[Relation] = set()
        taken = 0
        while taken != rules.max_steps and (
            moves := [move for move in self._additions(scope, rules) if move[0] not in stashed]
        ):
            step = self._step(tier, "forward", moves, rules.forward)
            if not step.selected:
                yield step
                break
            taken += 1
            if rules.stash and (rules.stash_steps is None or taken in rules.stash_steps):
                others = [trial for trial in step.trials if trial is not step.selected]
                step = replace(step, stashed=stash(others, rules.stash))
                stashed.update(step.stashed)
            yield step
        # Once a retest has changed the model, whatever is not in it has to be tested against the new one.
        moves = [move for move in self._additions(scope, rules) if move[0] in stashed]
        while rules.retest and taken != rules.max_steps and moves:
            step = self._step(tier, "forward", moves, rules.forward)
            yield replace(step, retest=True)
            taken += 1
            moves = list(self._additions(scope, rules)) if step.selected else []

    def _step(self, tier: Tier, direction: Direction, moves: list[Move], criterion: Criterion) -> Step:
        parent, first_ofv, forward = self.model, self.ofv, direction == "forward"
        trials = self._trials(moves, forward, again=False)
        for _ in range(_MAX_REPAIRS):
            doubt = (
                doubt_from_additions(trials, self._gains) if forward else doubt_from_removals(trials, self.fitter.noise)
            )
            ofv = self.fitter.fit([parent], doubt.model, again=True)[0].ofv if doubt else None
            if ofv is None or ofv > self.ofv - self.fitter.noise:
                break
            # The trials started from the same wrong place.
            self.ofv = ofv
            trials = self._trials(moves, forward, again=True)
        self._gains |= {trial.relation: trial.gain for trial in trials if trial.gain is not None}
        selected = best_addition(trials, criterion) if forward else best_removal(trials, criterion)
        stuck_at = first_ofv if first_ofv != self.ofv else None
        step = Step(tier, direction, criterion, parent, self.ofv, trials, selected, stuck_at)
        if selected and selected.outcome.ofv is not None:
            self.model, self.ofv = selected.model, selected.outcome.ofv
        return step

    def _trials(self, moves: list[Move], forward: bool, again: bool) -> tuple[Trial, ...]:
        models = [self.model ^ frozenset(filter(None, move)) for move in moves]
        sign = 1 if forward else -1
        return tuple(
            Trial(*move, model, outcome, None if outcome.ofv is None else sign * (self.ofv - outcome.ofv))
            for move, model, outcome in zip(moves, models, self.fitter.fit(models, self.model, again), strict=True)
        )
