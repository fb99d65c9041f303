"""A covariate search, from its config to its results."""

import math
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig, load_config
from scm_cli.config.schema import Config
from scm_cli.relations import Tier
from scm_cli.report.results import SearchRecord, summarise, write_results
from scm_cli.runs import folder as run_folder
from scm_cli.runs.engines import STEM, Engine, find_nmfe, nonmem_engine
from scm_cli.runs.fitter import Fitted, ModelFitter
from scm_cli.runs.local import LocalExecutor, usable_cores
from scm_cli.search.steps import Step
from scm_cli.search.stepwise import Rules, search
from scm_cli.workflow.problem import Problem, prepare

_SEARCHED: tuple[Tier, ...] = ("structural", "exploratory")


class Observer:
    """Is told how a search goes. These methods do nothing; override those that you need."""

    def started(self, engine: Engine, problem: Problem, out: Path) -> None: ...

    def note(self, text: str) -> None: ...

    def fitting(self, done: int, total: int) -> None: ...

    def base_fitted(self, base: Fitted) -> None: ...

    def step_taken(self, step: Step) -> None: ...

    def refitting_final(self) -> None: ...


def default_folder(config: Path) -> Path:
    return config.with_name(f"{config.stem}-results")


def run_search(
    config_path: Path,
    out: Path | None = None,
    *,
    method: str | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run or resume a search, and return what `results.json` holds. The keywords override the config."""
    out, observer = out or default_folder(config_path), observer or Observer()
    loaded = load_config(config_path)
    config = loaded.config.model_copy(update={"method": method or loaded.config.method})
    chosen = choose_engine(loaded, engine, run_folder.engine_of(out))
    problem = checked_problem(replace(loaded, config=config), chosen)
    limits = config.executor
    executor = LocalExecutor(
        jobs or limits.jobs or usable_cores(),
        limits.timeout_minutes and limits.timeout_minutes * 60,
        limits.memory_mb and limits.memory_mb * 2**20,
    )
    with run_folder.locked(out), closing(executor):
        observer.started(chosen, problem, out)
        folder = run_folder.RunFolder(out, chosen, problem.model.control.text, problem.data.text)
        if folder.moved_to:
            observer.note(f"the model, data or engine has changed; the earlier results are now in {folder.moved_to}")
        fitter = ModelFitter(problem.renderer, folder, chosen, executor, observer.fitting)
        base = fitter.fit_base()
        observer.base_fitted(base)
        fitter.options = _estimation_options(config, base)
        path = search(problem.scope, _rules(config), fitter, observer.step_taken)
        observer.refitting_final()
        final = fitter.fit_final(path.final, _data_name(problem))
        record = SearchRecord(config, chosen, problem.renderer, problem.covariates, problem.notes, fitter, path, final)
        results = summarise(record, out)
        write_results(results, out)
    return results


def choose_engine(loaded: LoadedConfig, override: str | None = None, resumed: Engine | None = None) -> Engine:
    """The one that is named; else the one that the folder was begun with; else NONMEM if it is on PATH."""
    given, folder = loaded.config.engine, loaded.document.path.parent
    where = "--engine" if override else loaded.document.where("engine")
    name = override or (given.name if given else resumed.name if resumed else "nonmem" if find_nmfe() else "builtin")
    if name == "builtin":
        return Engine(name, classical=bool(given and given.classical))
    command, options = (given.command, given.options) if given else (None, [])
    return nonmem_engine(
        command or (resumed.command[0] if resumed and resumed.command else None), options, folder, where
    )


def checked_problem(loaded: LoadedConfig, engine: Engine) -> Problem:
    problem = prepare(loaded)
    if engine.name == "builtin":
        # Imported here, so that wrapping NONMEM never depends on the estimator.
        from scm_cli.estimator.fit import check_model

        check_model(problem.model, problem.data.dataset, engine.classical)
    return problem


def _rules(config: Config) -> dict[Tier, Rules]:
    rules = {}
    for tier in _SEARCHED:
        forward, backward, stash = config.thresholds(tier)
        rules[tier] = Rules(
            forward, backward, stash if config.method == "scm+" else None, config.retest, config.direction
        )
    return rules


def _estimation_options(config: Config, base: Fitted) -> dict[str, object]:
    """SCM+'s changes to the candidates' `$ESTIMATION`."""
    options: dict[str, object] = {}
    if config.method == "scm+":
        if config.ctype:
            options["CTYPE"] = config.ctype
        if config.maxeval_factor and (evaluations := sum(attempt.evaluations for attempt in base.attempts)):
            options["MAXEVALS"] = max(math.floor(config.maxeval_factor * evaluations), 1)
    return options


def _data_name(problem: Problem) -> str:
    """The data file's own name, unless NONMEM could stumble over it or write to it."""
    name = problem.model.data.path.name
    return name if re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII) and not name.startswith(f"{STEM}.") else "data.csv"
