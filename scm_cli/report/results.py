"""`results.json`, `steps.csv` and `subjects.csv`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from scm_cli import __version__
from scm_cli.config.schema import Config
from scm_cli.covariates.statistics import Covariate
from scm_cli.errors import InputError
from scm_cli.files import write_text
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.results import read_covariance
from scm_cli.relations import TIERS
from scm_cli.report.decisions import TRIAL_COLUMNS, level_code, relation_fields, step_fields
from scm_cli.report.record import SearchRecord, doubts
from scm_cli.runs.attempts import Attempt
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.folder import FORMAT_VERSION, PROGRESS, RESULTS, STEPS, SUBJECTS
from scm_cli.runs.jobs import STEM
from scm_cli.search.steps import Step
from scm_cli.spreadsheet import write_csv

_STEP_COLUMNS = ["step", "tier", "direction", "retest", "for_table", "parent_ofv"]
_NOT_SETTINGS = {"model", "covariates", "scope", "engine", "executor", "templates", "extra_files", "out", "expect"}


def setting_of(record: SearchRecord, dataset: Dataset, notes: list[str]) -> dict[str, Any]:
    """What is known before the first step. The `notes` are on the data and the scope."""
    config, model = record.config, record.renderer.model
    thresholds = {
        tier: dict(zip(("p_forward", "p_backward", "p_stash"), config.thresholds(tier), strict=True))
        for tier in TIERS[1:]
    }
    return {
        "model": {
            "name": model.control.path.name,
            "text": model.control.text,
            "subjects": len(dataset.starts),
            "observations": int(((dataset.evid == 0) & (dataset.get("MDV") == 0)).sum()),
        },
        "settings": config.model_dump(mode="json", exclude={*_NOT_SETTINGS, *thresholds["structural"]}) | thresholds,
        "notes": notes,
        "base_standard_errors": {},
        "covariates": [_covariate(each, config) for each in record.covariates.values()],
        "scope": [
            relation_fields(relation)
            | {"tier": relation.tier, "df": relation.df, "scale": effect.scale, "factor": effect.factor}
            | {"acts_on": effect.slot.subject(relation.parameter), "code": effect.definition(1)}
            for relation, effect in record.renderer.effects.items()
        ],
    }


def standing_of(record: SearchRecord, out: Path) -> dict[str, Any]:
    """The model that the search has reached, and what it has cost."""
    models, final = record.fitter.models, record.final
    attempts = [attempt for model in models.values() for attempt in model.attempts]
    base, shown = models[frozenset()].best, _estimated(record)
    return {
        "format_version": FORMAT_VERSION,
        "scmplus_version": __version__,
        "engine": record.engine.name,
        "engine_version": next((each.result.listing.version for each in attempts if each.result), None),
        "method": record.config.method,
        "base_ofv": base.ofv,
        "final_ofv": record.path.final_ofv,
        "models_run": len(models),
        "refits": len(attempts) - len(models),
        "function_evaluations": sum(attempt.evaluations for attempt in attempts),
        "warnings": [*record.notes, *doubts(record)],
        "final_relations": list(_final_relations(record, shown)),
        "base_folder": _folder(base, out),
        "final_fit": {
            "ofv": final.ofv,
            "status": final.status,
            "covariance_status": final.result.listing.covariance_status if final.result else None,
            "estimation": shown.result.listing.method if shown.result else None,
            "folder": _folder(shown, out),
        },
    }


def steps_table(results: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        [number, *(step[key] for key in _STEP_COLUMNS[1:]), *(trial[key] for key in TRIAL_COLUMNS)]
        for number, step in enumerate(results["steps"], 1)
        for trial in step["candidates"]
    ]
    return pd.DataFrame(rows, columns=_STEP_COLUMNS + TRIAL_COLUMNS, dtype=object)


def write_results(results: dict[str, Any], out: Path) -> None:
    write_csv(out / STEPS, steps_table(results))
    write_text(out / RESULTS, json.dumps(results, indent=2, allow_nan=False) + "\n")
    (out / PROGRESS).unlink(missing_ok=True)


def write_subjects(covariates: Mapping[str, Covariate], dataset: Dataset, out: Path) -> None:
    ids = pd.Series(dataset.get("ID")[dataset.starts])
    write_csv(out / SUBJECTS, pd.DataFrame({"ID": ids} | {name: each.by_subject for name, each in covariates.items()}))


def _folder(attempt: Attempt, out: Path) -> str:
    return attempt.folder.relative_to(out).as_posix()


def step_entry(step: Step, fitter: ModelFitter, out: Path, unfitted: bool = True) -> dict[str, Any]:
    """With where its fits are, and the coefficients of each relation in the one of the two models that has it."""
    entry = step_fields(step, unfitted)
    for trial, candidate in zip(step.trials, entry["candidates"], strict=False):
        having = fitter.estimates(fitter.models[trial.model if step.direction == "forward" else step.parent])
        candidate["folder"] = _folder(fitter.models[trial.model].best, out)
        candidate["estimates"] = list(having.coefficients[trial.relation]) if having else None
    return {"parent_folder": _folder(fitter.models[step.parent].best, out), **entry}


def _estimated(record: SearchRecord) -> Attempt:
    """The final model's refit, unless that went wrong."""
    refitted = record.final.ofv is not None and record.final.ofv < record.path.final_ofv + record.fitter.noise
    return record.final if refitted else record.fitter.models[record.path.final].best


def _final_relations(record: SearchRecord, fit: Attempt) -> Iterator[dict[str, Any]]:
    assert fit.result
    covariance = None
    with suppress(InputError):
        covariance = read_covariance(fit.folder / f"{STEM}.cov") if fit.result.standard_errors else None
    for relation, numbers in record.renderer.theta_numbers(record.path.final).items():
        labels = [f"THETA{number}" for number in numbers]
        errors = [fit.result.standard_errors.get(label) for label in labels]
        block = [[errors[0] ** 2]] if len(errors) == 1 and errors[0] else None
        if len(labels) > 1 and covariance and covariance.keys() >= {*labels}:
            block = [[covariance[row][column] for column in labels] for row in labels]
        yield {
            **relation_fields(relation),
            "tier": relation.tier,
            "scale": record.renderer.effects[relation].scale,
            "estimates": [fit.result.estimates[label] for label in labels],
            "standard_errors": errors,
            "covariance": block,
            "fixed": relation.df == 0,
            "thetas": list(numbers),
            "reference": level_code(record.covariates[relation.covariate].reference),
        }


def _covariate(covariate: Covariate, config: Config) -> dict[str, Any]:
    plain = ("name", "kind", "reference", "minimum", "median", "maximum", "subjects_missing", "varies_within_subject")
    return {
        **{name: getattr(covariate, name) for name in plain},
        "label": config.covariates.labels.get(covariate.name),
        "unit": config.covariates.units.get(covariate.name),
        "levels": [
            {"level": level_code(level.code), "codes": list(map(level_code, level.codes)), "subjects": level.subjects}
            | {"names": [config.covariates.levels.get(covariate.name, {}).get(code) for code in level.codes]}
            for level in covariate.levels
        ],
    }
