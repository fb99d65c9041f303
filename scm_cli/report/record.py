"""All that is known of a search at some point, and what in it needs a look."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scm_cli.config.schema import Config
from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.statistics import Covariate
from scm_cli.runs.attempts import Attempt
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitter import ModelFitter
from scm_cli.search import stepwise
from scm_cli.search.significance import critical_drop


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


def doubts(record: SearchRecord) -> Iterator[str]:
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
