"""Turns a search's requests into fits: renders each model, runs it unless it is done, and tries again if need be."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from scm_cli.covariates.candidate import Estimates, Renderer
from scm_cli.errors import InputError, ScmError
from scm_cli.files import encode, write_text
from scm_cli.nonmem.companions import files_read
from scm_cli.relations import Outcome, Relations
from scm_cli.runs import attempts as rules
from scm_cli.runs.attempts import Attempt, read_attempt
from scm_cli.runs.engines import MODEL, STEM, Engine
from scm_cli.runs.folder import FINAL, RunFolder, digest
from scm_cli.runs.local import Job, LocalExecutor

_SHAKE = 0.2
"""The standard deviation, on the log scale, by which a restart moves each THETA."""

Progress = Callable[[int, int], None]
"""Is told how many models of the current batch are done, and of how many."""


@dataclass(eq=False)
class Fitted:
    relations: Relations
    key: str
    name: str
    start: Estimates | None
    parent: Attempt | None
    nested: bool
    """Whether the parent is a special case of this model, which can then do no worse."""
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def ceiling(self) -> float | None:
        return self.parent.ofv if self.parent and self.nested else None

    @property
    def best(self) -> Attempt:
        return rules.best(self.attempts)

    @property
    def outcome(self) -> Outcome:
        return rules.judge(self.attempts, self.ceiling)


class ModelFitter:
    def __init__(
        self, renderer: Renderer, folder: RunFolder, engine: Engine, executor: LocalExecutor, progress: Progress
    ) -> None:
        self._renderer, self._folder, self._engine, self._executor = renderer, folder, engine, executor
        self._progress = progress
        self._companions = list(files_read(renderer.model.control))
        self._inputs = digest(folder.inputs, *(path.read_bytes().hex() for path in self._companions))
        self.models: dict[Relations, Fitted] = {}
        self.options: Mapping[str, object] = {}
        """For `$ESTIMATION`, in the models that are asked for from now on."""
        self._running: dict[Job, Fitted] = {}

    def fit(self, models: Sequence[Relations], parent: Relations) -> list[Outcome]:
        known = self.models.get(parent)
        start = self.estimates(known) if known else None
        new = [relations for relations in dict.fromkeys(models) if relations not in self.models]
        for relations in new:
            # With a fixed coefficient the parent is not a special case of the candidate.
            nested = parent < relations and all(each.df for each in relations - parent)
            key = digest(self._inputs, self._text(relations, None, self.options))
            name = f"{self._label(relations, parent)}-{key[:8]}"
            self.models[relations] = Fitted(relations, key, name, start, known.best if known else None, nested)
            self._advance(self.models[relations])
        while self._running:
            self._progress(len(models) - len(self._running), len(models))
            for finished in self._executor.poll():
                model = self._running.pop(finished.job)
                model.attempts.append(
                    self._collect(finished.job.folder, finished.stopped, model.key, len(model.attempts))
                )
                self._advance(model)
        return [self.models[relations].outcome for relations in models]

    def estimates(self, model: Fitted) -> Estimates | None:
        result = model.best.result
        return (
            self._renderer.split(model.relations, result.parameters) if result and model.best.ofv is not None else None
        )

    def fit_final(self, relations: Relations, data_name: str) -> Attempt:
        """The user's whole model with these relations, in a folder that can be taken elsewhere."""
        text = self._renderer.render(relations, self.estimates(self.models[relations]), data_name, STEM, None)
        key, folder = digest(self._inputs, text), self._folder.path / FINAL
        unchanged = (folder / MODEL).is_file() and (folder / MODEL).read_bytes() == encode(text)
        if unchanged and self._folder.finished(key, 0) and (attempt := read_attempt(folder)).is_verdict:
            return attempt
        self._prepare(folder, text)
        shutil.copyfile(self._folder.path / self._folder.data, folder / data_name)
        self._executor.submit(self._engine.job(folder, self.models[relations].best.folder))
        while not (finished := self._executor.poll()):
            self._progress(0, 1)
        return self._collect(folder, finished[0].stopped, key, 0)

    def _label(self, relations: Relations, parent: Relations) -> str:
        changed = relations ^ parent
        if len(changed) != 1:
            return "start" if relations else "base"
        return ("" if parent < relations else "no_") + self._renderer.effects[next(iter(changed))].factor

    def _text(self, relations: Relations, start: Estimates | None, options: Mapping[str, object]) -> str:
        return self._renderer.render(relations, start, f"../../{self._folder.data}", STEM, options)

    def _advance(self, model: Fitted) -> None:
        """Take up the attempts that an earlier run finished, and submit the next one that is needed."""
        while move := rules.next_move(model.attempts, model.ceiling) if model.attempts else "first":
            number = len(model.attempts)
            done = self._folder.finished(model.key, number)
            if done and (attempt := read_attempt(done)).is_verdict:
                model.attempts.append(attempt)
                continue
            start, options = model.start, self.options
            if move != "first":
                start = self.estimates(model) if move == "continue" else self._shaken(model)
                options = {name: value for name, value in options.items() if name != "MAXEVALS"}
            folder = self._folder.path / "models" / (model.name + (f"-{number + 1}" if number else ""))
            self._prepare(folder, self._text(model.relations, start, options))
            source = model.best if move == "continue" else model.parent
            job = self._engine.job(folder, source.folder if source else None)
            self._running[job] = model
            self._executor.submit(job)
            return

    def _shaken(self, model: Fitted) -> Estimates:
        """Other starting values, which depend on the model alone so that reruns agree."""
        start = model.start or Estimates(self._renderer.model.initial)
        random = np.random.default_rng([int(model.key[:8], 16), len(model.attempts)])
        theta = start.base.theta * np.exp(_SHAKE * random.standard_normal(len(start.base.theta)))
        # New coefficients start further from no effect, on one side and then on the other.
        side = 10 * (-1) ** len(model.attempts)
        effects = self._renderer.effects
        fresh = {each: tuple(side * theta.initial for theta in effects[each].thetas) for each in model.relations}
        return Estimates(replace(start.base, theta=theta), fresh | dict(start.coefficients))

    def _prepare(self, folder: Path, text: str) -> None:
        folder.mkdir(exist_ok=True)
        for stale in folder.glob(f"{STEM}.*"):
            stale.unlink()
        write_text(folder / MODEL, text)
        for path in self._companions:
            shutil.copyfile(path, folder / path.name)

    def _collect(self, folder: Path, stopped: str | None, key: str, number: int) -> Attempt:
        attempt = read_attempt(folder, stopped)
        self._engine.tidy(folder)
        if attempt.status == "licence-error":
            raise ScmError(
                folder, f"NONMEM has no valid licence: {attempt.message}", "Renew it, and run the same command."
            )
        if attempt.is_verdict:
            self._folder.record(key, number, folder, attempt.status, attempt.ofv)
        return attempt

    def fit_base(self) -> Fitted:
        """The user's model, as it is but for `$COV` and `$TABLE`. Nothing can be tested without its OFV."""
        base: Relations = frozenset()
        self.fit([base], base)
        if self.models[base].best.ofv is None:
            first = self.models[base].attempts[0]
            error = InputError if first.status == "nmtran-error" else ScmError
            found = f"the base model gave no OFV ({first.status})"
            raise error(self._renderer.model.control.path, found, first.message, f"Its files are in {first.folder}.")
        return self.models[base]
