"""SCM, SCM+ and stage-wise filtering, as in Svensson and Jonsson (2022), CPT Pharmacometrics Syst Pharmacol 11:1210."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from scm_cli.errors import ScmError
from scm_cli.relations import Outcome, Relation, Relations, Tier
from scm_cli.search.steps import Direction, Step, Trial, best_addition, best_removal, stash


class Fitter(Protocol):
    def fit(self, models: Sequence[Relations], parent: Relations) -> list[Outcome]:
        """Fit the models from the parent's estimates. A model that has been fitted is not fitted again."""


@dataclass(frozen=True)
class Rules:
    p_forward: float
    p_backward: float
    p_stash: float | None = None
    """None for no scope reduction."""
    retest: bool = True
    direction: Literal["both", "forward", "backward"] = "both"


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...]
    final: Relations
    final_ofv: float


def search(
    scope: Sequence[Relation], rules: Mapping[Tier, Rules], fitter: Fitter, on_step: Callable[[Step], None]
) -> Path:
    """Put the mechanistic relations in, then search each tier of `rules` in turn, with the earlier ones fixed."""
    state = _Search(fitter)
    state.include([relation for relation in scope if relation.tier == "mechanistic"], "the mechanistic relations")
    steps = []
    for tier, tier_rules in rules.items():
        for step in state.search_tier(tier, [relation for relation in scope if relation.tier == tier], tier_rules):
            on_step(step)
            steps.append(step)
    return Path(tuple(steps), state.model, state.ofv)


class _Search:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter = fitter
        self.model: Relations = frozenset()
        self.ofv = 0.0

    def include(self, relations: Sequence[Relation], what: str) -> None:
        model = self.model | frozenset(relations)
        outcome = self.fitter.fit([model], self.model)[0]
        if outcome.ofv is None:
            raise ScmError("", f"the model with {what} could not be fitted ({outcome.status})", "Try fewer of them.")
        self.model, self.ofv = model, outcome.ofv

    def search_tier(self, tier: Tier, scope: list[Relation], rules: Rules) -> Iterator[Step]:
        if rules.direction == "backward":
            first_forms = {relation.effect: relation for relation in reversed(self._open(scope))}
            self.include(list(first_forms.values()), f"all {tier} relations")
        else:
            yield from self._forward(tier, scope, rules)
        while rules.direction != "forward" and (included := [each for each in scope if each in self.model]):
            step = self._step(tier, "backward", included, rules.p_backward)
            yield step
            if not step.selected:
                break

    def _open(self, relations: Sequence[Relation]) -> list[Relation]:
        """Those that are not in the model, in their own form or another."""
        taken = {relation.effect for relation in self.model}
        return [relation for relation in relations if relation.effect not in taken]

    def _forward(self, tier: Tier, scope: list[Relation], rules: Rules) -> Iterator[Step]:
        stashed: set[Relation] = set()
        while candidates := [each for each in self._open(scope) if each not in stashed]:
            step = self._step(tier, "forward", candidates, rules.p_forward)
            if step.selected and rules.p_stash is not None:
                step = replace(
                    step, stashed=stash([each for each in step.trials if each is not step.selected], rules.p_stash)
                )
                stashed.update(step.stashed)
            yield step
            if not step.selected:
                break
        # Once a retest has changed the model, whatever is not in it has to be tested against the new one.
        candidates = [each for each in self._open(scope) if each in stashed]
        while rules.retest and candidates:
            step = self._step(tier, "forward", candidates, rules.p_forward)
            yield replace(step, retest=True)
            candidates = self._open(scope) if step.selected else []

    def _step(self, tier: Tier, direction: Direction, relations: list[Relation], alpha: float) -> Step:
        parent, parent_ofv = self.model, self.ofv
        models = [parent ^ {relation} for relation in relations]
        sign = 1 if direction == "forward" else -1
        trials = tuple(
            Trial(relation, model, outcome, None if outcome.ofv is None else sign * (parent_ofv - outcome.ofv))
            for relation, model, outcome in zip(relations, models, self.fitter.fit(models, parent), strict=True)
        )
        selected = best_addition(trials, alpha) if direction == "forward" else best_removal(trials, alpha)
        if selected and selected.outcome.ofv is not None:
            self.model, self.ofv = selected.model, selected.outcome.ofv
        return Step(tier, direction, alpha, parent, parent_ofv, trials, selected)
