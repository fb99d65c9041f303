"""A covariate search, from its config to its results."""

import math
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from scm_cli.config.load import LoadedConfig, load_config
from scm_cli.config.schema import Config
from scm_cli.nonmem.model import Model
from scm_cli.relations import Tier
from scm_cli.report.psn_log import write_logs
from scm_cli.report.raw_results import write_raw_results
from scm_cli.report.results import SearchRecord, summarise, write_results
from scm_cli.runs import folder as run_folder
from scm_cli.runs.engines import STEM, Engine, find_nmfe, nonmem_engine
from scm_cli.runs.fitted import Fitted
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.local import LocalExecutor, usable_cores
from scm_cli.search.steps import Criterion, Step
from scm_cli.search.stepwise import Rules, search
from scm_cli.workflow.problem import Problem, prepare

_SEARCHED: tuple[Tier, ...] = ("structural", "exploratory")
_LEAST_ITERATIONS = 25
"""The cap allows about this many, however few the base needed. One costs an evaluation for each parameter."""


class Observer:
    """Is told how a search goes. These methods do nothing; override those that you need."""

    def started(self, engine: Engine, problem: Problem, out: Path) -> None: ...

    def note(self, text: str) -> None: ...

    def fitting(self, done: int, total: int) -> None: ...

    def base_fitted(self, base: Fitted) -> None: ...

    def step_taken(self, step: Step) -> None: ...

    def refitting_final(self) -> None: ...


def run_search(
    source: Path | LoadedConfig,
    out: Path | None = None,
    *,
    method: str | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Run or resume a search, and return what `results.json` holds. The keywords override the config."""
    loaded = source if isinstance(source, LoadedConfig) else load_config(source)
    out, observer = out or loaded.results_folder, observer or Observer()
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
        fitter = ModelFitter(problem.renderer, folder, chosen, executor, observer.fitting, problem.extra_files)
        base = fitter.fit_base()
        observer.base_fitted(base)
        fitter.options = _estimation_options(config, base, problem.model)
        steps: list[Step] = []
        parameters = {relation.parameter for relation in problem.scope}

        def step_taken(step: Step) -> None:
            steps.append(step)
            write_logs(steps, step.selected.model if step.selected else step.parent, parameters, out)
            observer.step_taken(step)

        path = search(problem.scope, _rules(config), fitter, step_taken, problem.included)
        write_logs(steps, path.final, parameters, out)
        write_raw_results(steps, problem.renderer, fitter, out)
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
    named = given and (given.name or (given.command and "nonmem"))
    name = override or named or (resumed.name if resumed else "nonmem" if find_nmfe() else "builtin")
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
    rules, by_ofv = {}, config.criterion == "ofv"
    for tier in _SEARCHED:
        p_forward, p_backward, p_stash = config.thresholds(tier)
        forward = Criterion(p_forward, config.ofv_forward if by_ofv else None)
        stash = forward if p_stash == p_forward else Criterion(p_stash)
        rules[tier] = Rules(
            forward,
            Criterion(p_backward, config.ofv_backward if by_ofv else None),
            stash if config.method == "scm+" else None,
            **{
                name: getattr(config, name)
                for name in ("retest", "direction", "stash_steps", "max_steps", "progression")
            },
        )
    return rules


def _estimation_options(config: Config, base: Fitted, model: Model) -> dict[str, object]:
    """The changes to the candidates' `$ESTIMATION`."""
    options: dict[str, object] = {"NITER": config.niter, "ISAMPLE": config.isample}
    if config.method == "scm+":
        evaluations = sum(attempt.evaluations for attempt in base.attempts)
        cap = config.maxeval or math.floor((config.maxeval_factor or 0) * evaluations)
        least = _LEAST_ITERATIONS * (len(model.initial.flat().nonzero()[0]) + 2)
        options |= {"CTYPE": config.ctype, "MAXEVALS": cap and max(cap, least)}
    return {name: value for name, value in options.items() if value}


def _data_name(problem: Problem) -> str:
    """The data file's own name, unless NONMEM could stumble over it or write to it."""
    name = problem.model.data.path.name
    return name if re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII) and not name.startswith(f"{STEM}.") else "data.csv"
