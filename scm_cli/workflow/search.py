"""A covariate search, from its config to its results."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig, load_config
from scm_cli.errors import InputError
from scm_cli.pages.page import check_replaceable
from scm_cli.report.audit import record_start
from scm_cli.report.progress import add_progress, begin_progress
from scm_cli.report.psn_log import write_logs
from scm_cli.report.raw_results import write_raw_results
from scm_cli.report.record import SearchRecord
from scm_cli.report.results import setting_of, standing_of, step_entry, write_results, write_subjects
from scm_cli.report.search.findings import Results
from scm_cli.report.search.page import write_report
from scm_cli.runs import folder as run_folder
from scm_cli.runs.engines import Engine
from scm_cli.runs.jobs import STEM
from scm_cli.runs.local import Workers
from scm_cli.workflow.diagnostics import Diagnostics
from scm_cli.workflow.driver import Observer, driving
from scm_cli.workflow.engines import checked_problem, choose_engine
from scm_cli.workflow.executors import local_jobs
from scm_cli.workflow.expectation import disappointments
from scm_cli.workflow.problem import Problem

_EARLY_WORKERS = 8


def run(
    config: str | Path | LoadedConfig,
    out: str | Path | None = None,
    *,
    method: str | None = None,
    engine: str | None = None,
    executor: str | None = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> Results:
    """Run or resume the search that a YAML or `.scm` file describes. The keywords override the config."""
    loaded = config if isinstance(config, LoadedConfig) else load_config(Path(config))
    loaded = loaded.overridden(method, engine, executor, jobs)
    folder = Path(out or loaded.results_folder)
    chosen = choose_engine(loaded, run_folder.engine_of(folder))
    with closing(Workers()) as workers:
        if chosen.name == "builtin" and loaded.config.executor.name == "local":
            workers.start(min(local_jobs(loaded), _EARLY_WORKERS))
        return _search(checked_problem(loaded, chosen), chosen, folder, observer or Observer(), workers)


def _search(problem: Problem, engine: Engine, out: Path, observer: Observer, workers: Workers) -> Results:
    for path in problem.inputs:
        if path.resolve().is_relative_to((out / run_folder.FINAL).resolve()):
            raise InputError(path, "this search would replace its own input", "Copy it out of there, or use --out.")
    check_replaceable(out / run_folder.REPORT)
    dataset, parameters = problem.data.dataset, {relation.parameter for relation in problem.scope}

    def keep(record: SearchRecord) -> None:
        if not (steps := record.path.steps):
            write_subjects(problem.covariates, dataset, out)
            begin_progress(out, standing_of(record, out) | setting_of(record, dataset, problem.notes))
            return
        write_logs(steps, record.path.final, parameters, out)
        step = step_entry(steps[-1], record.fitter, out, unfitted=False)
        add_progress(out, standing_of(record, out) | {"steps": [step]})

    with driving(problem, engine, out, observer, workers) as driver, ThreadPoolExecutor(1) as meanwhile:
        record_start(out, problem.loaded.config, engine, problem.inputs, driver.folder.data)
        record = driver.search(keep)
        steps, fitter, diagnostics = record.path.steps, record.fitter, Diagnostics(problem, record)
        write_logs(steps, record.path.final, parameters, out)
        write_raw_results(steps, problem.renderer, fitter, out)
        observer.refitting_final()
        driver.beacon.tell(task="Final model")
        results = standing_of(record, out) | setting_of(record, dataset, problem.notes)
        results["steps"] = [step_entry(step, fitter, out) for step in steps]
        measured = meanwhile.submit(diagnostics.measure, results)
        final = fitter.fit_final(record.path.final, _data_name(problem))
        measured.result()
        results |= standing_of(replace(record, final=final), out)
        results["unexpected"] = list(disappointments(problem.loaded, problem.scope, results))
        diagnostics.complete(results, out)
        write_results(results, out)
        write_report(found := Results(out, results), problem.loaded.template_folders)
    return found


def search_briefly(
    problem: Problem, engine: Engine, out: Path, observer: Observer, workers: Workers
) -> tuple[dict[str, Any], str]:
    """Where it ends, and the final control stream; with no logs, no refit of the final model and no report."""
    with driving(problem, engine, out, observer, workers) as driver:
        record = driver.search()
        return standing_of(record, out), record.fitter.final_text(record.path.final, _data_name(problem))


def _data_name(problem: Problem) -> str:
    """The data file's own name, unless NONMEM could stumble over it or write to it."""
    name = problem.model.data.path.name
    return name if re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII) and not name.startswith(f"{STEM}.") else "data.csv"
