"""The whole search on resampled subjects. The relations, their references and pooled levels are the original data's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig
from scm_cli.covariates.resampling import Resampler
from scm_cli.errors import InputError, ScmError, did_you_mean
from scm_cli.report.stability import summarise_samples
from scm_cli.runs import folder as run_folder
from scm_cli.workflow.engines import checked_problem, choose_engine
from scm_cli.workflow.samples import NO_PART_IN_RESULTS, Progress, Samples


def run_bootstrap(
    loaded: LoadedConfig, count: int, out: Path, stratify: str | None = None, progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Run or resume it, and return what `bootstrap.json` holds. A later call may ask for more samples."""
    engine = choose_engine(loaded, run_folder.engine_of(out, "bootstrap"))
    problem = checked_problem(loaded, engine)
    stratify, labels = stratify and stratify.upper(), problem.data.dataset.columns
    if stratify and stratify not in labels:
        raise InputError(
            "--stratify", f"{stratify} is not a column", did_you_mean(stratify, labels) or "Name one of $INPUT."
        )
    samples, resampler = Samples(loaded, engine, out, count), Resampler(problem.data, stratify, "--stratify")
    settings = loaded.config.model_dump_json(exclude=NO_PART_IN_RESULTS, exclude_defaults=True)
    code = repr(list(problem.renderer.effects.values()))
    inputs = run_folder.digest(
        problem.model.control.text, problem.data.text, settings, code, stratify or "", engine.name
    )
    seed = run_folder.seed_number(loaded.config.seed)

    def search(number: int) -> dict[str, Any]:
        return samples.summary(number, lambda: replace(problem, data=resampler.sample([seed, number])))

    results = samples.each(search, "bootstrap", inputs, progress)
    if all(result["error"] for result in results):
        raise ScmError(out, "no sample could be searched", results[0]["error"])
    return summarise_samples(problem.scope, results, out)
