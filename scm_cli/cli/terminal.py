"""Shows a search as it goes: results on standard output, progress on standard error."""

import sys
import time
from pathlib import Path

import click

from scm_cli.cli.notes import show_note
from scm_cli.report import text
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitted import Fitted
from scm_cli.search.steps import Step
from scm_cli.workflow.driver import Observer
from scm_cli.workflow.problem import Problem

_LOG_SECONDS = 30
"""How often progress is written where there is no terminal to redraw it on."""


class Terminal(Observer):
    def __init__(self, task: str = "Base model", unit: str = "fits") -> None:
        self.shown: set[str] = set()
        self._steps = 0
        self._task, self._unit = task, unit
        self._logged = time.monotonic()
        self._bar = None
        if sys.stderr.isatty():
            from rich import console, progress

            columns = [
                "{task.description}",
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[remark]}", markup=False),
            ]
            self._bar = progress.Progress(
                *columns,  # type: ignore[arg-type]
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def close(self) -> None:
        """Take the progress bar off the screen."""
        if self._bar and self._bar.task_ids:
            self._bar.stop()
            self._bar.remove_task(self._bar.task_ids[0])

    def started(self, engine: Engine, problem: Problem, out: Path) -> None:
        data = problem.data.dataset
        click.echo(f"Engine: {engine}")
        click.echo(f"Model: {problem.model.control.path.name}; {len(data.starts)} subjects, {len(data)} records")
        click.echo(f"Method: {problem.loaded.config.method}; relations: {text.scope_counts(problem.scope)}")
        for note in problem.notes:
            self.note(note)

    def note(self, text: str) -> None:
        self.shown.add(text)
        show_note(text)

    def fitting(self, done: int, total: int, remark: str) -> None:
        if self._bar:
            if not self._bar.task_ids:
                self._bar.add_task(self._task, total=total, remark="")
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, remark=remark[:40])
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            click.echo(
                f"{self._task}: {done} of {total} {self._unit} done{remark and f'; waiting: {remark}'}", err=True
            )

    def counting(self, done: int, total: int) -> None:
        self.fitting(done, total, "")

    def base_fitted(self, base: Fitted) -> None:
        self._show(f"Base model: OFV {base.best.ofv:.2f} ({base.best.status})")

    def step_taken(self, step: Step) -> None:
        self._steps += 1
        self._show(text.step_table(self._steps, step))

    def refitting_final(self) -> None:
        self._task = "Final model"

    def _show(self, result: str) -> None:
        self.close()
        click.echo(f"\n{result}")
        self._task = f"Step {self._steps + 1}"
