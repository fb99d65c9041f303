"""The whole search on resampled subjects. The relations, their references and pooled levels are the original data's."""

import json
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig
from scm_cli.covariates.resampling import Resampler
from scm_cli.errors import InputError, ScmError, UnfittedError, did_you_mean
from scm_cli.files import write_text
from scm_cli.report.stability import summarise_samples
from scm_cli.runs import folder as run_folder
from scm_cli.runs.engines import Engine
from scm_cli.runs.jobs import MODEL, read_json
from scm_cli.runs.local import Workers, usable_cores
from scm_cli.runs.status import Beacon, CancelledError
from scm_cli.workflow.executors import WORK, site_of
from scm_cli.workflow.problem import Problem
from scm_cli.workflow.search import Observer, checked_problem, choose_engine, search_problem

_SAMPLES_ON_A_CLUSTER = 20
"""That are searched at once."""
_NO_PART_IN_RESULTS = {"executor", "out", "expect", "engine", "model"}


def run_bootstrap(
    loaded: LoadedConfig,
    samples: int,
    out: Path,
    stratify: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Run or resume it, and return what `bootstrap.json` holds. A later call may ask for more samples."""
    engine = choose_engine(loaded, run_folder.engine_of(out, "bootstrap"))
    problem, given = checked_problem(loaded, engine), loaded.config.executor
    stratify, labels = stratify and stratify.upper(), problem.data.dataset.columns
    if stratify and stratify not in labels:
        raise InputError(
            "--stratify", f"{stratify} is not a column", did_you_mean(stratify, labels) or "Name one of $INPUT."
        )
    at_once = (
        min(given.jobs or _SAMPLES_ON_A_CLUSTER, _SAMPLES_ON_A_CLUSTER)
        if site_of(loaded, out)
        else given.jobs or usable_cores()
    )
    share = max((given.jobs or at_once) // min(at_once, samples), 1) if given.jobs or given.name == "local" else None
    config = loaded.overridden(jobs=share).config.model_copy(update={"expect": None, "refit_rejected": False})
    sampler = _Sampler(
        replace(problem, loaded=replace(loaded, config=config)),
        engine,
        Resampler(problem.data, stratify, "--stratify"),
        out,
    )
    settings = config.model_dump_json(exclude=_NO_PART_IN_RESULTS)
    code = repr(list(problem.renderer.effects.values()))
    inputs = run_folder.digest(
        problem.model.control.text, problem.data.text, settings, code, stratify or "", engine.name
    )
    with run_folder.locked(out), Beacon(out, given.name) as beacon, ThreadPoolExecutor(at_once) as threads:
        run_folder.claim_for_samples(out, engine, inputs)
        futures = [threads.submit(sampler.result, number) for number in range(1, samples + 1)]
        try:
            while True:
                done, pending = wait(futures, 0.3, FIRST_EXCEPTION)
                results = [future.result() for future in futures if future in done]
                progress(len(done), samples)
                if not pending:
                    break
                beacon.tell(task=f"{len(done)} of {samples} samples done")
                beacon.check()
        finally:
            sampler.stopping.set()
            threads.shutdown(cancel_futures=True)
            sampler.workers.close()
        if all(result["error"] for result in results):
            raise ScmError(out, "no sample could be searched", results[0]["error"])
        return summarise_samples(problem.scope, results, out)


@dataclass(frozen=True)
class _Sampler(Observer):
    problem: Problem
    engine: Engine
    resampler: Resampler
    out: Path
    workers: Workers = field(default_factory=Workers)
    stopping: threading.Event = field(default_factory=threading.Event)

    def fitting(self, done: int, total: int, remark: str) -> None:
        if self.stopping.is_set():
            raise CancelledError("", "the bootstrap was stopped")

    def result(self, number: int) -> dict[str, Any]:
        """Only this summary and the final model are kept."""
        path, work = self.out / "samples" / f"{number:04}.json", self.out / WORK / f"{number:04}"
        if not (summary := read_json(path)):
            seed = int(run_folder.digest(self.problem.loaded.config.seed)[:8], 16)
            summary = {"sample": number, "error": None}
            path.parent.mkdir(exist_ok=True)
            try:
                problem = replace(self.problem, data=self.resampler.sample([seed, number]))
                results = search_problem(problem, self.engine, work, self, self.workers)
            except UnfittedError as error:
                summary["error"] = error.found
            else:
                chosen = {(each["parameter"], each["covariate"], each["level"]) for each in results["final_relations"]}
                summary["relations"] = list(dict.fromkeys(str(each) for each in problem.scope if each.effect in chosen))
                summary |= {
                    key: results[key]
                    for key in ("method", "base_ofv", "final_ofv", "models_run", "final_relations", "warnings")
                }
                shutil.copyfile(work / run_folder.FINAL / MODEL, path.with_suffix(".mod"))
            write_text(path, json.dumps(summary, indent=2) + "\n")
        shutil.rmtree(work, ignore_errors=True)
        return dict(summary)
