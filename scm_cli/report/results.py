"""`results.json` and `steps.csv`."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scm_cli import __version__
from scm_cli.config.schema import Config
from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.statistics import Covariate
from scm_cli.files import write_text
from scm_cli.relations import Relation
from scm_cli.runs.attempts import Attempt
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.folder import FORMAT_VERSION, RESULTS, STEPS
from scm_cli.search import stepwise
from scm_cli.search.significance import critical_drop
from scm_cli.search.steps import Step, Trial

_STEP_COLUMNS = ["step", "tier", "direction", "retest", "for_table", "parent_ofv"]
_TRIAL_COLUMNS = [
    *["parameter", "covariate", "level", "form", "against", "ofv", "delta_ofv", "df", "p_value", "log10_p"],
    *["predicted_gain", "screening_p"],
    *["status", "decision", "reason", "folder"],
]


@dataclass(frozen=True)
class SearchRecord:
    config: Config
    engine: Engine
    renderer: Renderer
    covariates: Mapping[str, Covariate]
    notes: list[str]
    fitter: ModelFitter
    path: stepwise.Path
    final: Attempt


def summarise(record: SearchRecord, out: Path) -> dict[str, Any]:
    models, final = record.fitter.models, record.final
    attempts = [attempt for model in models.values() for attempt in model.attempts]
    return {
        "format_version": FORMAT_VERSION,
        "scmplus_version": __version__,
        "engine": record.engine.name,
        "engine_version": next((each.result.listing.version for each in attempts if each.result), None),
        "method": record.config.method,
        "base_ofv": models[frozenset()].best.ofv,
        "final_ofv": record.path.final_ofv,
        "models_run": len(models),
        "refits": len(attempts) - len(models),
        "function_evaluations": sum(attempt.evaluations for attempt in attempts),
        "warnings": [*record.notes, *_warnings(record)],
        "final_relations": list(_final_relations(record)),
        "final_fit": {
            "ofv": final.ofv,
            "status": final.status,
            "covariance_status": final.result.listing.covariance_status if final.result else None,
        },
        "covariates": [_covariate(each, record.config) for each in record.covariates.values()],
        "steps": [_step(step, record.fitter, out) for step in record.path.steps],
    }


def write_results(results: dict[str, Any], out: Path) -> None:
    rows = [
        {"step": number, **step, **trial}
        for number, step in enumerate(results["steps"], 1)
        for trial in step["candidates"]
    ]
    table = pd.DataFrame(rows, columns=_STEP_COLUMNS + _TRIAL_COLUMNS, dtype=object)
    write_text(out / STEPS, table.to_csv(index=False, lineterminator="\n"))
    write_text(out / RESULTS, json.dumps(results, indent=2, allow_nan=False) + "\n")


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


def _code(value: float | None) -> float | None:
    return int(value) if value is not None and value.is_integer() else value


def _relation(relation: Relation) -> dict[str, Any]:
    return {
        "parameter": relation.parameter,
        "covariate": relation.covariate,
        "level": _code(relation.level),
        "form": relation.form,
    }


def _step(step: Step, fitter: ModelFitter, out: Path) -> dict[str, Any]:
    candidates = [
        {
            **_relation(trial.relation),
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
            "folder": fitter.models[trial.model].best.folder.relative_to(out).as_posix(),
        }
        for trial in step.trials
    ]
    for relation in step.unfitted:
        gain, goal = step.predicted[relation], step.criterion.goal(relation.df)
        why = f"predicted to gain {gain:.2f}, where {goal:.2f} is needed, and so could not be this step's choice"
        known = {
            "df": relation.df,
            "predicted_gain": gain,
            "status": "not-fitted",
            "decision": "screened out",
            "reason": why,
        }
        candidates.append(dict.fromkeys(_TRIAL_COLUMNS) | _relation(relation) | known)
    return {
        "tier": step.tier,
        "direction": step.direction,
        "retest": step.retest,
        "for_table": step.for_table,
        "alpha": step.criterion.alpha,
        "parent_ofv": step.parent_ofv,
        "selected": _relation(step.selected.relation) if step.selected else None,
        "candidates": candidates,
    }


def _final_relations(record: SearchRecord) -> Iterator[dict[str, Any]]:
    searched = record.fitter.models[record.path.final].best
    refitted = record.final.ofv is not None and record.final.ofv < record.path.final_ofv + record.fitter.noise
    result = (record.final if refitted else searched).result
    assert result
    for relation, numbers in record.renderer.theta_numbers(record.path.final).items():
        yield {
            **_relation(relation),
            "tier": relation.tier,
            "scale": record.renderer.effects[relation].scale,
            "estimates": [result.estimates[f"THETA{number}"] for number in numbers],
            "standard_errors": [result.standard_errors.get(f"THETA{number}") for number in numbers],
            "fixed": relation.df == 0,
            "thetas": list(numbers),
            "reference": _code(record.covariates[relation.covariate].reference),
        }


def _covariate(covariate: Covariate, config: Config) -> dict[str, Any]:
    plain = ("name", "kind", "reference", "minimum", "median", "maximum", "subjects_missing", "varies_within_subject")
    return {
        **{name: getattr(covariate, name) for name in plain},
        "label": config.covariates.labels.get(covariate.name),
        "unit": config.covariates.units.get(covariate.name),
        "levels": [
            {"level": _code(level.code), "codes": list(map(_code, level.codes)), "subjects": level.subjects}
            for level in covariate.levels
        ],
    }


def _warnings(record: SearchRecord) -> Iterator[str]:
    path, final = record.path, record.final
    if not (base := record.fitter.models[frozenset()].outcome).sound:
        yield f"the base model did not converge ({base.status}), so every drop from it may be too large"
    for number, step in enumerate(path.steps, 1):
        if step.stuck_at is not None:
            yield f"the parent of step {number} was stuck at {step.stuck_at:.2f}, and refitted to {step.parent_ofv:.2f}"
        if (best := record.fitter.models[step.parent].best.ofv or 0) < step.parent_ofv - record.fitter.noise:
            yield f"the parent of step {number} was later refitted to the OFV {best:.2f}, below the one shown there"
        for trial in step.trials if step.for_table else ():
            if trial.gain is not None and trial.gain > critical_drop(
                record.config.thresholds(step.tier)[1], max(trial.df, 1)
            ):
                yield f"{trial.relation} is not in the final model, but would lower its OFV by {trial.gain:.2f}"
        if bad := [f"{each.relation} ({each.outcome.status})" for each in step.trials if not each.outcome.sound]:
            yield f"step {number} has no sound fit for {', '.join(bad)}"
    if final.ofv is None:
        yield f"final/model.mod gave no OFV ({final.status}): {final.message}"
    elif abs(final.ofv - path.final_ofv) > record.fitter.noise:
        yield f"final/model.mod has the OFV {final.ofv:.3f} when refitted, but had {path.final_ofv:.3f} in the search"
    if final.result and final.result.listing.covariance_status not in ("successful", "not-requested"):
        yield f"the covariance step of final/model.mod ended as {final.result.listing.covariance_status}"
    coefficients = record.fitter.estimates(record.fitter.models[path.final])
    for relation, values in coefficients.coefficients.items() if coefficients else ():
        for theta, value in zip(record.renderer.effects[relation].thetas, values, strict=True):
            if theta.on_bound(value):
                yield f"the coefficient of {relation} is on its bound ({value:g}); another form may suit it better"
