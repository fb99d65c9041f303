"""Results as plain text that fits a terminal of 80 columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.statistics import Covariate
from scm_cli.relations import TIERS, Relation
from scm_cli.report.layout import number, table
from scm_cli.report.results import decision
from scm_cli.search.steps import Step, Trial


def _p_value(trial: Trial) -> str:
    if trial.log_p is None:
        return ""
    if trial.log_p > math.log(1e-4):
        return f"{math.exp(trial.log_p):.4f}"
    exponent, rest = divmod(trial.log_p / math.log(10), 1)
    return f"{min(10**rest, 9.9):.1f}e{exponent:.0f}"


def step_table(index: int, step: Step) -> str:
    forward = step.direction == "forward"
    forms = {trial.relation.effect: trial.relation.form for trial in step.trials}
    ambiguous = {trial.relation.effect for trial in step.trials if forms[trial.relation.effect] != trial.relation.form}
    rows = [
        [
            f"{trial.relation}" + (f" ({trial.relation.form})" if trial.relation.effect in ambiguous else ""),
            number(trial.outcome.ofv, ".2f"),
            number(None if trial.outcome.ofv is None else trial.outcome.ofv - step.parent_ofv, "+.2f"),
            str(trial.relation.df),
            _p_value(trial),
            decision(step, trial) + ("" if trial.outcome.sound else f": {trial.outcome.status}"),
        ]
        for trial in sorted(
            step.trials, key=lambda each: (each.log_p is None, (each.log_p or 0) * (1 if forward else -1))
        )
    ]
    kind = "retest of the stash" if step.retest else step.direction
    heading = f"Step {index}: {step.tier}, {kind} at p {step.alpha:g}, from OFV {step.parent_ofv:.2f}"
    return "\n".join([heading, table(["Relation", "OFV", "Change", "df", "p", ""], rows, "<>>>><")])


def final_summary(results: Mapping[str, Any]) -> str:
    rows = []
    for each in results["final_relations"]:
        relation = Relation(each["parameter"], each["covariate"], each["level"], each["form"], each["tier"], 0)
        for index, (value, error) in enumerate(zip(each["estimates"], each["standard_errors"], strict=True)):
            names = [""] * 3 if index else [str(relation), relation.tier, relation.form]
            rows.append([*names, number(value, ".4g"), "fixed" if each["fixed"] else number(error, ".3g")])
    refits = f", with {results['refits']} further attempts" if results["refits"] else ""
    return "\n".join(
        [
            f"Final model: OFV {results['final_ofv']:.2f}, from {results['base_ofv']:.2f} at the base",
            table(["Relation", "Tier", "Form", "Coefficient", "SE"], rows, "<<<>>")
            if rows
            else "  No relation was selected.",
            f"{results['models_run']} models fitted{refits}; {results['function_evaluations']} function evaluations",
        ]
    )


def covariate_table(covariates: Iterable[Covariate]) -> str:
    rows = [
        [
            each.name,
            each.kind,
            f"{each.reference:.14g}",
            (
                ", ".join(f"{level.code:.14g} ({level.subjects})" for level in each.levels)
                or f"{each.minimum:g} to {each.maximum:g}, median {each.median:g}"
            )
            + "; varies in time" * each.varies_within_subject,
        ]
        for each in covariates
    ]
    return table(["Covariate", "Kind", "Reference", "Values (subjects)"], rows, "<<><")


def scope_table(scope: Sequence[Relation]) -> str:
    rows = [[each.tier, str(each), each.form, str(each.df)] for each in scope]
    return table(["Tier", "Relation", "Form", "df"], rows, "<<<>")


def code_listing(renderer: Renderer) -> str:
    """What each relation would add to the base model, were it the only one."""
    parts = []
    for relation, effect in renderer.effects.items():
        slot = renderer.slots[relation.parameter]
        lines = effect.code(len(renderer.model.thetas) + 1, slot.variable)
        lines += [f"$THETA {theta.code(theta.initial)}" for theta in effect.thetas]
        parts.append("\n  ".join([f"{relation}, below {renderer.model.control.where(slot.offset)}", *lines]))
    return "\n".join(parts)


def scope_counts(scope: Sequence[Relation]) -> str:
    counts = {tier: sum(relation.tier == tier for relation in scope) for tier in TIERS}
    return ", ".join(f"{count} {tier}" for tier, count in counts.items() if count)
