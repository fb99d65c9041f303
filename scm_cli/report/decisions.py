"""What was decided about each trial of a step, and why, as `results.json` has it."""

import math
from typing import Any

from scm_cli.relations import Relation
from scm_cli.search.steps import Step, Trial

TRIAL_COLUMNS = [
    *["parameter", "covariate", "level", "form", "against", "ofv", "delta_ofv", "df", "p_value", "log10_p"],
    *["predicted_gain", "screening_p"],
    *["status", "decision", "reason", "folder"],
]


def decision(step: Step, trial: Trial) -> str:
    if trial is step.selected:
        return "changed" if trial.simpler else "added" if step.direction == "forward" else "removed"
    if trial.relation in step.stashed:
        return "stashed"
    if step.criterion.passes(trial) and (trial.outcome.sound or step.direction == "forward"):
        return "significant"
    return "not significant" if trial.outcome.sound else "undecided"


def reason(step: Step, trial: Trial) -> str:
    """Why the trial was decided as it was."""
    if trial.gain is None:
        return f"no OFV ({trial.outcome.status})"
    passes, forward = step.criterion.passes(trial), step.direction == "forward"
    goal = f"{'above' if passes else 'short of'} {step.criterion.goal(trial.df):.2f}"
    test = f"gains {trial.gain:.2f} on {trial.df} df, {goal}"
    if trial is step.selected:
        return f"{test}; the {'strongest' if forward else 'weakest'} of the step"
    if step.selected and passes == forward:
        return f"{test}; {step.selected.relation} is {'stronger' if forward else 'weaker'}"
    return test if trial.outcome.sound else f"{test}, but the fit is not sound ({trial.outcome.status})"


def level_code(value: float | None) -> float | None:
    return int(value) if value is not None and value.is_integer() else value


def relation_fields(relation: Relation) -> dict[str, Any]:
    return {
        "parameter": relation.parameter,
        "covariate": relation.covariate,
        "level": level_code(relation.level),
        "form": relation.form,
    }


def step_fields(step: Step, unfitted: bool = True) -> dict[str, Any]:
    candidates = [_trial_fields(step, trial) for trial in step.trials]
    for relation in step.unfitted if unfitted else ():
        gain, goal = step.predicted[relation], step.criterion.goal(relation.df)
        why = f"predicted to gain {gain:.2f}, where {goal:.2f} is needed, and so could not be this step's choice"
        known = {
            "df": relation.df,
            "predicted_gain": gain,
            "status": "not-fitted",
            "decision": "screened out",
            "reason": why,
        }
        candidates.append(dict.fromkeys(TRIAL_COLUMNS) | relation_fields(relation) | known)
    return {
        "tier": step.tier,
        "direction": step.direction,
        "retest": step.retest,
        "for_table": step.for_table,
        "alpha": step.criterion.alpha,
        "parent_ofv": step.parent_ofv,
        "selected": relation_fields(step.selected.relation) if step.selected else None,
        "candidates": candidates,
    }


def _trial_fields(step: Step, trial: Trial) -> dict[str, Any]:
    return {
        **relation_fields(trial.relation),
        "ofv": trial.outcome.ofv,
        "delta_ofv": None if trial.outcome.ofv is None else trial.outcome.ofv - step.parent_ofv,
        "against": trial.simpler.form if trial.simpler else None,
        "df": trial.df,
        "p_value": None if trial.log_p is None else math.exp(trial.log_p),
        "log10_p": None if trial.log_p is None else trial.log_p / math.log(10),
        "predicted_gain": None if trial.simpler else step.predicted.get(trial.relation),
        "screening_p": step.screening_p,
        "status": trial.outcome.status,
        "decision": decision(step, trial),
        "reason": reason(step, trial),
        "sound": trial.outcome.sound,
        "gain": trial.gain,
        "gain_needed": goal if math.isfinite(goal := step.criterion.goal(trial.df)) else None,
    }
