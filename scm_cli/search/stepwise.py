"""The order of a search's steps: SCM, SCM+, COSSAC and tiers.

SCM+ and stage-wise filtering are as in Svensson and Jonsson (2022), CPT Pharmacometrics Syst Pharmacol 11:1210.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scm_cli.relations import Relation, Relations, Tier
from scm_cli.search.stepper import Move, Screen, Stepper
from scm_cli.search.steps import Criterion, Direction, Step, stash

Scope = list[list[Relation]]
"""For each effect of a tier, its forms."""


@dataclass(frozen=True)
class Cossac:
    """As in Chauvin, Ayral and Traynard (2018), PAGE 27, abstract 8624."""

    p_values: Screen
    forward: float
    """An addition is tried if its screening p-value is below this."""
    backward: float
    """A removal is tried if it is above this."""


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
    cossac: Cossac | None = None


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...]
    final: Relations
    final_ofv: float


def search(
    scope: Sequence[Relation],
    rules: Mapping[Tier, Rules],
    stepper: Stepper,
    on_step: Callable[[Step], None],
    included: Collection[Relation] = (),
    refit_rejected: bool = False,
) -> Path:
    """Put the mechanistic relations in, then search each tier of `rules` in turn, with the earlier ones fixed.

    A tier starts with those of its relations that are `included`, which can be removed like any other.
    """
    stepper.include([relation for relation in scope if relation.tier == "mechanistic"], "the mechanistic relations")
    tiers: dict[Tier, dict[object, list[Relation]]] = {tier: {} for tier in rules}
    for relation in scope:
        tiers.get(relation.tier, {}).setdefault(relation.effect, []).append(relation)
    searches = [_TierSearch(stepper, tier, list(forms.values()), rules[tier]) for tier, forms in tiers.items()]
    steps = []
    for phase in (
        *(each.steps(included) for each in searches),
        *(each.rejected() for each in searches if refit_rejected),
    ):
        for step in phase:
            on_step(step)
            steps.append(step)
    return Path(tuple(steps), stepper.model, stepper.ofv)


@dataclass(frozen=True)
class _TierSearch:
    stepper: Stepper
    tier: Tier
    scope: Scope
    rules: Rules

    def steps(self, included: Collection[Relation]) -> Iterator[Step]:
        rules = self.rules
        if start := [relation for forms in self.scope for relation in forms if relation in included]:
            self.stepper.include(start, f"the included {self.tier} relations")
        elif rules.direction == "backward":
            self.stepper.include([forms[0] for forms in self.scope], f"all {self.tier} relations")
        if rules.direction != "backward":
            yield from self._one_by_one(rules.cossac, "forward") if rules.cossac else self._forward()
        if rules.direction != "forward":
            yield from self._one_by_one(rules.cossac, "backward") if rules.cossac else self._backward()

    def rejected(self) -> Iterator[Step]:
        if moves := [move for move in self._additions() if not move[1]]:
            yield self.stepper.table(self.tier, moves, self.rules.forward)

    def _step(self, direction: Direction, moves: list[Move]) -> Step:
        return self.stepper.step(self.tier, direction, moves, getattr(self.rules, direction))

    def _additions(self) -> Iterator[Move]:
        taken, progression = {relation.effect: relation for relation in self.stepper.model}, self.rules.progression
        for forms in self.scope:
            current = taken.get(forms[0].effect)
            if current and (progression == "none" or current not in forms):
                continue
            later = forms[forms.index(current) + 1 :] if current else forms
            yield from ((relation, current) for relation in later[: 1 if progression == "next" else None])

    def _removals(self) -> Iterator[Move]:
        for forms in self.scope:
            for current in self.stepper.model.intersection(forms):
                yield current, None
                earlier = [each for each in forms[: forms.index(current)] if each.df <= current.df]
                reach = {"none": [], "next": earlier[-1:], "any": earlier}[self.rules.progression]
                yield from ((current, simpler) for simpler in reach)

    def _forward(self) -> Iterator[Step]:
        rules, taken = self.rules, 0
        stashed: set[Relation] = set()
        while taken != rules.max_steps and (moves := [move for move in self._additions() if move[0] not in stashed]):
            step = self._step("forward", moves)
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
        moves = [move for move in self._additions() if move[0] in stashed]
        while rules.retest and taken != rules.max_steps and moves:
            step = self._step("forward", moves)
            yield replace(step, retest=True)
            taken += 1
            moves = list(self._additions()) if step.selected else []

    def _backward(self) -> Iterator[Step]:
        while moves := list(self._removals()):
            yield (step := self._step("backward", moves))
            if not step.selected:
                break

    def _one_by_one(self, cossac: Cossac, direction: Direction) -> Iterator[Step]:
        """Each move is tried once, the most promising first, and before all those that screening cannot see."""
        forward, taken = direction == "forward", 0
        tried: set[Move] = set()
        while not forward or taken != self.rules.max_steps:
            moves = [move for move in (self._additions() if forward else self._removals()) if move not in tried]
            p_values = cossac.p_values(self.stepper.model, [relation for relation, simpler in moves if not simpler])
            doubts = {
                move: float(not forward) if move[1] else p_values.get(move[0], float(not forward)) for move in moves
            }
            moves = [
                move for move in moves if (doubts[move] < cossac.forward if forward else doubts[move] > cossac.backward)
            ]
            if not moves:
                return
            tried.add(move := (min if forward else max)(moves, key=doubts.__getitem__))
            step = self._step(direction, [move])
            taken += bool(step.selected)
            yield replace(step, screening_p=None if move[1] else p_values.get(move[0]))
