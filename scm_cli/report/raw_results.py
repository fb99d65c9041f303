"""The table of all runs, with the columns of PsN's raw results."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from scm_cli.covariates.candidate import Renderer
from scm_cli.files import write_text
from scm_cli.nonmem.labels import theta_comments
from scm_cli.nonmem.model import Model, triangle_labels
from scm_cli.relations import Relations
from scm_cli.report.psn_log import state_after, term
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.folder import RAW_RESULTS
from scm_cli.search.steps import Step

_DIAGNOSTICS = [
    *["covariance_step_run", "minimization_successful", "covariance_step_successful", "covariance_step_warnings"],
    *["estimate_near_boundary", "rounding_errors", "zero_gradients", "final_zero_gradients", "hessian_reset"],
    *["s_matrix_singular", "significant_digits", "condition_number", "est_methods", "model_run_time"],
    *["subprob_est_time", "subprob_cov_time", "ofv"],
]


def write_raw_results(steps: Sequence[Step], renderer: Renderer, fitter: ModelFitter, out: Path) -> None:
    model = renderer.model
    thetas = _theta_labels(model)
    variances = triangle_labels("OMEGA", len(model.initial.omega)) + triangle_labels("SIGMA", len(model.initial.sigma))
    coefficients = {
        relation: [
            f"{relation.parameter}{term(relation)}-{relation.state}-{index + 1}" for index in range(len(effect.thetas))
        ]
        for relation, effect in renderer.effects.items()
    }
    rows = []
    for number, (step, action, name, relations) in enumerate(_runs(steps), 1):
        best = fitter.models[relations].best
        row: dict[str, object] = {"step.number": step, "action": action, "relation": name, "model": number}
        row |= {"problem": 1, "subproblem": 1, "covariance_step_run": 0, "minimization_successful": 0}
        if best.result and best.ofv is not None:
            listing, labels = best.result.listing, thetas | {label: label for label in variances}
            for relation, numbers in renderer.theta_numbers(relations).items():
                labels |= {f"THETA{each}": label for each, label in zip(numbers, coefficients[relation], strict=True)}
            row |= {label: best.result.estimates.get(own) for own, label in labels.items()}
            row |= {
                "minimization_successful": int(listing.status.startswith(("successful", "completed"))),
                "estimate_near_boundary": int(listing.near_boundary),
                "rounding_errors": int(listing.status == "rounding-errors"),
                "significant_digits": listing.significant_digits,
                "ofv": best.ofv,
            }
        rows.append(row)
    parameters = [
        *thetas.values(),
        *dict.fromkeys(label for each in coefficients.values() for label in each),
        *variances,
    ]
    columns = ["step.number", "action", "relation", "model", "problem", "subproblem", *_DIAGNOSTICS, *parameters]
    table = pd.DataFrame(rows, columns=columns + [f"se{label}" for label in parameters], dtype=object)
    write_text(out / RAW_RESULTS, table.to_csv(index=False, na_rep="NA", lineterminator="\n"))


def _runs(steps: Sequence[Step]) -> Iterator[tuple[int, str, str, Relations]]:
    yield 0, "none (base)", "none", steps[0].parent if steps else frozenset()
    for number, step in enumerate(steps, 1):
        for trial in step.trials:
            name = f"{trial.relation.parameter}{term(trial.relation)}-{state_after(step, trial)}"
            yield number, "added" if step.direction == "forward" else "removed", name, trial.model


def _theta_labels(model: Model) -> dict[str, str]:
    """The comment on each THETA's line, unless another has the same or a spreadsheet could take it for a formula."""
    texts = [
        match[0].strip() if (match := re.match(r"[\w\[][ -~]*", each, re.A)) else "" for each in theta_comments(model)
    ]
    return {
        f"THETA{number}": text if text and texts.count(text) == 1 and text not in _DIAGNOSTICS else f"THETA{number}"
        for number, text in enumerate(texts, 1)
    }
