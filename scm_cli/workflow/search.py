"""A covariate search, from its config to its results."""

import math
import re
from contextlib import closing
from pathlib import Path
from typing import Any

from scm_cli.config import schema
from scm_cli.config.load import LoadedConfig, load_config
from scm_cli.config.schema import Config
from scm_cli.errors import InputError
from scm_cli.nonmem.model import Model
from scm_cli.report.audit import record_start
from scm_cli.report.psn_log import write_logs
from scm_cli.report.raw_results import write_raw_results
from scm_cli.report.results import SearchRecord, summarise, write_results
from scm_cli.runs import folder as run_folder
from scm_cli.runs.bench import Bench
from scm_cli.runs.engines import Engine, find_nmfe, nonmem_engine
from scm_cli.runs.fitted import Fitted
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.jobs import STEM, Executor
from scm_cli.runs.local import Workers
from scm_cli.runs.status import Beacon
from scm_cli.search.steps import Step
from scm_cli.search.stepwise import search
from scm_cli.workflow.executors import local_jobs, open_executor, site_of
from scm_cli.workflow.expectation import disappointments, expected_relations
from scm_cli.workflow.methods import arrange
from scm_cli.workflow.problem import Problem, prepare

_EARLY_WORKERS = 8
_LEAST_ITERATIONS = 25
"""The cap allows about this many, however few the base needed. One costs an evaluation for each parameter."""


class Observer:
    """Is told how a search goes. These methods do nothing; override those that you need."""

    def started(self, engine: Engine, problem: Problem, out: Path) -> None: ...

    def note(self, text: str) -> None: ...

    def fitting(self, done: int, total: int, remark: str) -> None: ...

    def base_fitted(self, base: Fitted) -> None: ...

    def step_taken(self, step: Step) -> None: ...

    def refitting_final(self) -> None: ...


def run_search(
    source: Path | LoadedConfig,
    out: Path | None = None,
    *,
    method: str | None = None,
    engine: str | None = None,
    executor: str | None = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run or resume a search, and return what `results.json` holds. The keywords override the config."""
    loaded = (source if isinstance(source, LoadedConfig) else load_config(source)).overridden(
        method, engine, executor, jobs
    )
    out, observer = out or loaded.results_folder, observer or Observer()
    chosen = choose_engine(loaded, run_folder.engine_of(out))
    with closing(Workers()) as workers:
        if chosen.name == "builtin" and loaded.config.executor.name == "local":
            workers.start(min(local_jobs(loaded), _EARLY_WORKERS))
        return search_problem(checked_problem(loaded, chosen), chosen, out, observer, workers)


def search_problem(problem: Problem, engine: Engine, out: Path, observer: Observer, workers: Workers) -> dict[str, Any]:
    loaded, site = problem.loaded, site_of(problem.loaded, out)
    for path in problem.inputs:
        if path.resolve().is_relative_to((out / run_folder.FINAL).resolve()):
            raise InputError(path, "this search would replace its own input", "Copy it out of there, or use --out.")
    with (
        run_folder.locked(out),
        Beacon(out, loaded.config.executor.name) as beacon,
        open_executor(loaded, site, out, workers) as executor,
    ):
        return _search(problem, engine, executor, out, observer, beacon)


def _search(
    problem: Problem, engine: Engine, executor: Executor, out: Path, observer: Observer, beacon: Beacon
) -> dict[str, Any]:
    loaded, config, model = problem.loaded, problem.loaded.config, problem.model
    parameters = {relation.parameter for relation in problem.scope}
    steps: list[Step] = []
    notes = list(problem.notes)

    def note(text: str) -> None:
        notes.append(text)
        observer.note(text)

    def progress(total: int, bench: Bench) -> None:
        beacon.fitting(total, bench.running, bench.seconds, executor.remark())
        observer.fitting(total - len(bench.running), total, executor.remark())

    def step_taken(step: Step) -> None:
        steps.append(step)
        write_logs(steps, step.selected.model if step.selected else step.parent, parameters, out)
        beacon.tell(task=f"Step {len(steps) + 1}", pending=[])
        observer.step_taken(step)

    observer.started(engine, problem, out)
    folder = run_folder.RunFolder(out, engine, model.control.text, problem.data.text, config.seed)
    if folder.moved_to:
        observer.note(f"the model, data or engine has changed; the earlier results are now in {folder.moved_to}")
    record_start(out, config, engine, problem.inputs, folder.data)
    fitter = ModelFitter(problem.renderer, folder, engine, executor, progress, problem.extra_files)
    base = fitter.fit_base()
    observer.base_fitted(base)
    beacon.tell(task="Step 1", pending=[])
    fitter.options = _estimation_options(config, base, model)
    method = arrange(problem, engine, fitter, note)
    path = search(problem.scope, method.rules, method.stepper, step_taken, problem.included, config.refit_rejected)
    config = config.model_copy(update={"method": method.name})
    write_logs(steps, path.final, parameters, out)
    write_raw_results(steps, problem.renderer, fitter, out)
    observer.refitting_final()
    beacon.tell(task="Final model")
    final = fitter.fit_final(path.final, _data_name(problem))
    results = summarise(
        SearchRecord(config, engine, problem.renderer, problem.covariates, notes, fitter, path, final), out
    )
    results["unexpected"] = list(disappointments(loaded, problem.scope, results))
    write_results(results, out)
    return results


def choose_engine(loaded: LoadedConfig, resumed: Engine | None = None) -> Engine:
    """The one that is named; else the one that the folder was begun with; else NONMEM if it is on PATH."""
    given, where = loaded.config.engine or schema.Engine(), loaded.document.where("engine")
    named = given.name or (given.command and "nonmem")
    if (named or (resumed.name if resumed else "nonmem" if find_nmfe() else "builtin")) == "builtin":
        return Engine("builtin", classical=given.classical)
    options = list(given.options)
    if given.parafile:
        if not (parafile := loaded.path(given.parafile).absolute()).is_file():
            raise InputError(
                loaded.document.where("engine", "parafile"), f"there is no file {parafile}", "Check the path."
            )
        options += [f"-parafile={parafile}", f"[nodes]={loaded.config.executor.cores}"]
    command = given.command or (resumed.command[0] if resumed and resumed.command else None)
    # Set-up lines may be what puts NONMEM on the PATH, on the nodes alone.
    if (
        command
        and Path(command).name == command
        and loaded.config.executor.setup
        and loaded.config.executor.name != "local"
    ):
        return Engine("nonmem", (command, *options))
    return nonmem_engine(command, options, loaded.document.path.parent, where)


def checked_problem(loaded: LoadedConfig, engine: Engine) -> Problem:
    problem = prepare(loaded)
    expected_relations(loaded, problem.scope)
    if engine.name == "builtin":
        # Imported here, so that wrapping NONMEM never depends on the estimator.
        from scm_cli.estimator.fit import check_model

        check_model(problem.model, problem.data.dataset, engine.classical)
    return problem


def _estimation_options(config: Config, base: Fitted, model: Model) -> dict[str, object]:
    """The changes to the candidates' `$ESTIMATION`."""
    options: dict[str, object] = {"NITER": config.niter, "ISAMPLE": config.isample}
    if config.method in ("scm+", "guided"):
        evaluations = sum(attempt.evaluations for attempt in base.attempts)
        cap = config.maxeval or math.floor((config.maxeval_factor or 0) * evaluations)
        least = _LEAST_ITERATIONS * (len(model.initial.flat().nonzero()[0]) + 2)
        options |= {"CTYPE": config.ctype, "MAXEVALS": cap and max(cap, least)}
    return {name: value for name, value in options.items() if value}


def _data_name(problem: Problem) -> str:
    """The data file's own name, unless NONMEM could stumble over it or write to it."""
    name = problem.model.data.path.name
    return name if re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII) and not name.startswith(f"{STEM}.") else "data.csv"
