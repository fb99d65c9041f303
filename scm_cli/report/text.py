"""Results as plain text that fits a terminal of 80 columns."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.statistics import Covariate
from scm_cli.relations import TIERS, Relation
from scm_cli.report.decisions import decision
from scm_cli.report.layout import number, table
from scm_cli.report.search.entries import name_of
from scm_cli.search.cost import expected_fits
from scm_cli.search.steps import Step, Trial

_PREDICTED_ROWS = 3


def _p_value(trial: Trial) -> str:
    if trial.log_p is None:
        return ""
    if trial.log_p > math.log(1e-4):
        return f"{math.exp(trial.log_p):.4f}"
    exponent, rest = divmod(trial.log_p / math.log(10), 1)
    return f"{min(10**rest, 9.9):.1f}e{exponent:.0f}"


def _name(trial: Trial, with_form: bool) -> str:
    if trial.simpler:
        return f"{trial.relation} ({trial.relation.form} against {trial.simpler.form})"
    return f"{trial.relation} ({trial.relation.form})" if with_form else str(trial.relation)


def step_table(index: int, step: Step) -> str:
    forward = step.direction == "forward"
    counts = Counter(trial.relation.effect for trial in step.trials)
    rows = [
        [
            _name(trial, counts[trial.relation.effect] > 1),
            number(trial.outcome.ofv, ".2f"),
            number(None if trial.outcome.ofv is None else trial.outcome.ofv - step.parent_ofv, "+.2f"),
            str(trial.df),
            _p_value(trial),
            decision(step, trial) + ("" if trial.outcome.sound else f": {trial.outcome.status}"),
        ]
        for trial in sorted(
            step.trials, key=lambda each: (each.log_p is None, (each.log_p or 0) * (1 if forward else -1))
        )
    ]
    nearest = sorted(step.unfitted, key=step.predicted.__getitem__, reverse=forward)
    for relation in nearest[:_PREDICTED_ROWS]:
        change = step.predicted[relation] * (-1 if forward else 1)
        rows.append([str(relation), "", f"~{change:+.1f}", str(relation.df), "", "predicted, not fitted"])
    if len(nearest) > _PREDICTED_ROWS:
        rows.append([f"{len(nearest) - _PREDICTED_ROWS} more", "", "", "", "", "predicted, not fitted"])
    kind = "retest of the stash" if step.retest else "rejected relations" if step.for_table else step.direction
    test = f"at p {step.criterion.alpha:g}" if step.criterion.drops is None else "by change in OFV"
    heading = f"Step {index}: {step.tier}, {kind} {test}, from OFV {step.parent_ofv:.2f}"
    if step.screening_p is not None:
        heading += f"; screening p {step.screening_p:.2g}"
    if step.stuck_at is not None:
        heading += f"\n  The parent was stuck at {step.stuck_at:.2f}; it and its candidates were refitted."
    return "\n".join([heading, table(["Relation", "OFV", "Change", "df", "p", ""], rows, "<>>>><")])


def final_summary(results: Mapping[str, Any]) -> str:
    rows = []
    for each in results["final_relations"]:
        for index, (value, error) in enumerate(zip(each["estimates"], each["standard_errors"], strict=True)):
            form = each["form"] + ("" if each["scale"] == "factor" else f", in the {each['scale']}")
            names = [""] * 3 if index else [name_of(each), each["tier"], form]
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
        slot, lines = effect.slot, effect.definition(len(renderer.model.thetas) + 1)
        lines.append(f"{slot.variable} = ... + {effect.term}" if slot.extends else effect.application)
        lines += [f"$THETA {theta.code(theta.initial)}" for theta in effect.thetas]
        place = f"{'at' if slot.extends else 'below'} {renderer.model.control.where(slot.offset)}"
        parts.append("\n  ".join([f"{relation} ({relation.form}), {place}", *lines]))
    return "\n".join(parts)


def cost_forecast(scope: Sequence[Relation], method: str, p_forward: float) -> str:
    rows = [
        [
            name + " (chosen)" * (name == method),
            *(str(expected_fits(scope, name, p_forward, share)) for share in (0, 1 / 6)),
        ]
        for name in ("scm", "scm+", "cossac", "guided")
    ]
    header = ["Method", "If none has an effect", "If one in six has"]
    return f"Relations: {scope_counts(scope)}\nAbout how many fits to expect:\n{table(header, rows, '<>>')}"


def scope_counts(scope: Sequence[Relation]) -> str:
    counts = {tier: sum(relation.tier == tier for relation in scope) for tier in TIERS}
    return ", ".join(f"{count} {tier}" for tier, count in counts.items() if count)
