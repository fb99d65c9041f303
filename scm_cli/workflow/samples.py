"""Many searches in one folder, as a bootstrap or a study needs, of which only summaries and final models are kept."""

import json
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from scm_cli.config.load import LoadedConfig
from scm_cli.errors import UnfittedError
from scm_cli.files import write_text
from scm_cli.report.search.entries import effect_of
from scm_cli.runs import folder as run_folder
from scm_cli.runs.engines import Engine
from scm_cli.runs.jobs import read_json
from scm_cli.runs.local import Workers
from scm_cli.runs.status import Beacon, CancelledError
from scm_cli.workflow.driver import Observer
from scm_cli.workflow.executors import WORK, local_jobs, site_of
from scm_cli.workflow.problem import Problem
from scm_cli.workflow.search import search_briefly

_AT_ONCE_ON_A_CLUSTER = 20
NO_PART_IN_RESULTS = {"executor", "out", "expect", "engine", "model", "templates", "refit_rejected"}
_KEPT = ("method", "base_ofv", "final_ofv", "models_run", "function_evaluations", "final_relations", "warnings")

Item = TypeVar("Item")
Progress = Callable[[int, int], None]


class Samples(Observer):
    def __init__(self, loaded: LoadedConfig, engine: Engine, out: Path, count: int) -> None:
        given = loaded.config.executor
        self._engine, self._out, self._count, self._executor = engine, out, count, given.name
        jobs = given.jobs if site_of(loaded, out) else local_jobs(loaded)
        self._at_once = min(jobs or count, count, count if given.name == "local" else _AT_ONCE_ON_A_CLUSTER)
        self._share = jobs and jobs // self._at_once
        self._workers, self._stopping = Workers(), threading.Event()

    def each(self, work: Callable[[int], Item], kind: str, inputs: str, progress: Progress) -> list[Item]:
        """Do the work for each sample, numbered from 1. `inputs` stands for all that the samples depend on."""
        with (
            run_folder.locked(self._out),
            Beacon(self._out, self._executor) as beacon,
            closing(self._workers),
            ThreadPoolExecutor(self._at_once) as threads,
        ):
            run_folder.claim_for_samples(self._out, self._engine, kind, inputs)
            futures = [threads.submit(work, number) for number in range(1, self._count + 1)]
            try:
                while True:
                    done, pending = wait(futures, 0.3, FIRST_EXCEPTION)
                    results = [future.result() for future in futures if future in done]
                    progress(len(done), self._count)
                    if not pending:
                        return results
                    beacon.tell(task=f"{len(done)} of {self._count} samples done")
                    beacon.check()
            finally:
                self._stopping.set()
                threads.shutdown(cancel_futures=True)

    def fitting(self, done: int, total: int, remark: str) -> None:
        if self._stopping.is_set():
            raise CancelledError("", "the work was stopped")

    def summary(self, number: int, problem: Callable[[], Problem], prefix: str = "") -> dict[str, Any]:
        """Of the problem's search, which is run unless it has been. One that gives no OFV has only its `error`."""
        name = f"{prefix}{number:04}"
        path, work = self._out / "samples" / f"{name}.json", self._out / WORK / name
        if not (summary := read_json(path)):
            summary = {"sample": number, "error": None}
            path.parent.mkdir(exist_ok=True)
            own = problem()
            config = own.loaded.overridden(jobs=self._share).config.model_copy(update={"refit_rejected": False})
            own = replace(own, loaded=replace(own.loaded, config=config))
            try:
                results, final = search_briefly(own, self._engine, work, self, self._workers)
            except UnfittedError as error:
                summary["error"] = error.found
            else:
                chosen = set(map(effect_of, results["final_relations"]))
                summary["relations"] = list(dict.fromkeys(str(each) for each in own.scope if each.effect in chosen))
                summary |= {key: results[key] for key in _KEPT}
                write_text(path.with_suffix(".mod"), final)
            write_text(path, json.dumps(summary, indent=2) + "\n")
        shutil.rmtree(work, ignore_errors=True)
        return dict(summary)
