"""Takes a problem through its search, in a folder that it has to itself."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scm_cli.config.schema import Config
from scm_cli.nonmem.model import Model
from scm_cli.report.record import SearchRecord
from scm_cli.runs import folder as run_folder
from scm_cli.runs.bench import Bench
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitted import Fitted
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.jobs import Executor
from scm_cli.runs.local import Workers
from scm_cli.runs.status import Beacon
from scm_cli.search import stepwise
from scm_cli.search.steps import Step
from scm_cli.workflow.executors import open_executor, site_of
from scm_cli.workflow.methods import arrange
from scm_cli.workflow.problem import Problem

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


@contextmanager
def driving(problem: Problem, engine: Engine, out: Path, observer: Observer, workers: Workers) -> Iterator["Driver"]:
    loaded, site = problem.loaded, site_of(problem.loaded, out)
    with (
        run_folder.locked(out),
        Beacon(out, loaded.config.executor.name) as beacon,
        open_executor(loaded, site, out, workers) as executor,
    ):
        yield Driver(problem, engine, executor, out, observer, beacon)


class Driver:
    def __init__(
        self, problem: Problem, engine: Engine, executor: Executor, out: Path, observer: Observer, beacon: Beacon
    ) -> None:
        self._problem, self._engine, self._executor, self._observer = problem, engine, executor, observer
        self.beacon, self._notes = beacon, list(problem.notes)
        observer.started(engine, problem, out)
        self.folder = run_folder.RunFolder(
            out, engine, problem.model.control.text, problem.data.text, problem.loaded.config.seed
        )
        if moved_to := self.folder.moved_to:
            observer.note(f"the model, data or engine has changed; the earlier results are now in {moved_to}")
        self._fitter = ModelFitter(problem.renderer, self.folder, engine, executor, self._progress, problem.extra_files)

    def search(self, on_change: Callable[[SearchRecord], None] = lambda record: None) -> SearchRecord:
        """`on_change` is shown the search once its base is fitted, and after each step."""
        problem, fitter, steps = self._problem, self._fitter, list[Step]()
        base = fitter.fit_base()
        self._observer.base_fitted(base)
        fitter.options = _estimation_options(problem.loaded.config, base, problem.model)
        method = arrange(problem, self._engine, fitter, self._note)
        config = problem.loaded.config.model_copy(update={"method": method.name})

        def record(path: stepwise.Path) -> SearchRecord:
            final = fitter.models[path.final].best
            return SearchRecord(
                config, self._engine, problem.renderer, problem.covariates, self._notes, fitter, path, final
            )

        def step_taken(step: Step) -> None:
            steps.append(step)
            on_change(record(stepwise.Path(tuple(steps), method.stepper.model, method.stepper.ofv)))
            self.beacon.tell(task=f"Step {len(steps) + 1}", pending=[])
            self._observer.step_taken(step)

        on_change(record(stepwise.Path((), base.relations, base.best.ofv or 0)))
        self.beacon.tell(task="Step 1", pending=[])
        rules, stepper = method.rules, method.stepper
        return record(
            stepwise.search(problem.scope, rules, stepper, step_taken, problem.included, config.refit_rejected)
        )

    def _note(self, text: str) -> None:
        self._notes.append(text)
        self._observer.note(text)

    def _progress(self, total: int, bench: Bench) -> None:
        self.beacon.fitting(total, bench.running, bench.seconds, self._executor.remark())
        self._observer.fitting(total - len(bench.running), total, self._executor.remark())


def _estimation_options(config: Config, base: Fitted, model: Model) -> dict[str, object]:
    """The changes to the candidates' `$ESTIMATION`."""
    options: dict[str, object] = {"NITER": config.niter, "ISAMPLE": config.isample}
    if config.method in ("scm+", "guided"):
        evaluations = sum(attempt.evaluations for attempt in base.attempts)
        cap = config.maxeval or math.floor((config.maxeval_factor or 0) * evaluations)
        least = _LEAST_ITERATIONS * (len(model.initial.flat().nonzero()[0]) + 2)
        options |= {"CTYPE": config.ctype, "MAXEVALS": cap and max(cap, least)}
    return {name: value for name, value in options.items() if value}
