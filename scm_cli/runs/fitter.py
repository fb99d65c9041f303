"""Turns a search's requests into fits: renders each model, runs it unless it is done, and tries again if need be."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scm_cli.covariates.candidate import Estimates, Renderer
from scm_cli.errors import InputError, UnfittedError
from scm_cli.nonmem.companions import files_read, files_written
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.thetas import Theta, read_thetas
from scm_cli.relations import SAME_OFV, Outcome, Relation, Relations
from scm_cli.runs.attempts import Attempt, read_attempt, with_flaws
from scm_cli.runs.bench import Bench
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitted import Fitted, Origin
from scm_cli.runs.folder import FINAL, RunFolder, digest
from scm_cli.runs.jobs import MODEL, STEM, Executor, checksum

_SHAKE = 0.2
"""The standard deviation, on the log scale, by which a restart moves each THETA."""
_CAPS = ("MAXEVALS", "NITER", "ISAMPLE")
_SAMPLED = ("IMP", "IMPMAP", "DIRECT")
_SAMPLING_NOISE = 2.0

Progress = Callable[[int, Bench], None]
"""Is told how many models the current batch has, and is shown those of them that are running."""


class ModelFitter:
    def __init__(
        self,
        renderer: Renderer,
        folder: RunFolder,
        engine: Engine,
        executor: Executor,
        progress: Progress,
        extra_files: Sequence[Path] = (),
    ) -> None:
        self._renderer, self._folder, self._progress = renderer, folder, progress
        companions = {path.name: path.read_bytes() for path in (*files_read(renderer.model.control), *extra_files)}
        self._bench = Bench(engine, executor, companions)
        self._inputs = digest(folder.inputs, *map(checksum, companions.values()))
        exact = engine.classical or renderer.model.estimations[-1].method not in _SAMPLED
        self.noise = SAME_OFV if exact else _SAMPLING_NOISE
        self.models: dict[Relations, Fitted] = {}
        self.options: Mapping[str, object] = {}
        """For `$ESTIMATION`, in the models that are asked for from now on."""
        self.hints: dict[Relation, tuple[float, ...]] = {}
        """Where a relation's coefficients are to start, when it is added."""
        self.use_hints = True
        self._running: dict[Path, Fitted] = {}

    def fit(self, models: Sequence[Relations], parent: Relations, again: bool = False) -> list[Outcome]:
        known = self.models.get(parent)
        origin = Origin(parent, known.best, self.estimates(known)) if known else Origin(parent, None, None)
        for relations in dict.fromkeys(models):
            if relations not in self.models:
                key = digest(self._inputs, self._text(relations, None, self.options))
                self.models[relations] = Fitted(
                    relations, key, f"{self._label(relations, parent)}-{key[:8]}", self.noise
                )
            model = self.models[relations]
            if again or not model.attempts or (known and model.is_worth_starting_from(known)):
                model.origins.append(replace(origin, first=len(model.attempts)))
                self._advance(model)
        while self._bench.running:
            self._progress(max(len(models), len(self._bench.running)), self._bench)
            for attempt in self._bench.collect():
                model = self._running.pop(attempt.folder)
                self._add(model, attempt, is_new=True)
                self._advance(model)
        return [self.models[relations].outcome for relations in models]

    def estimates(self, model: Fitted) -> Estimates | None:
        result = model.best.result
        return (
            self._renderer.split(model.relations, result.parameters) if result and model.best.ofv is not None else None
        )

    def final_text(self, relations: Relations, data_name: str) -> str:
        """The user's whole model with these relations."""
        return self._renderer.render(relations, self.estimates(self.models[relations]), data_name, STEM, None)

    def fit_final(self, relations: Relations, data_name: str) -> Attempt:
        """In a folder that can be taken elsewhere."""
        text = self.final_text(relations, data_name)
        data = {data_name: (self._folder.path / self._folder.data).read_bytes()}
        tables = tuple(files_written(self._renderer.model.control))
        attempt = self._bench.start(self._folder.path / FINAL, text, self.models[relations].best.folder, data, tables)
        while not attempt:
            self._progress(1, self._bench)
            attempt = next(self._bench.collect(), None)
        return attempt

    def _label(self, relations: Relations, parent: Relations) -> str:
        changed = relations - parent or parent - relations
        if len(changed) != 1:
            return "start" if relations else "base"
        return ("no_" if relations < parent else "") + self._renderer.effects[next(iter(changed))].factor

    def _text(self, relations: Relations, start: Estimates | None, options: Mapping[str, object]) -> str:
        return self._renderer.render(relations, start, f"../../{self._folder.data}", STEM, options)

    def _advance(self, model: Fitted) -> None:
        """Take up the attempts that an earlier run finished, and submit the next one that is needed."""
        while move := model.next_move:
            number, origin = len(model.attempts), model.origins[-1]
            done = self._folder.finished(model.key, number)
            if done and (attempt := read_attempt(done)).is_verdict:
                self._add(model, attempt, is_new=False)
                continue
            start = origin.estimates
            if start and self.use_hints:
                start = self._hinted(start, model.relations)
            if move != "first":
                start = self.estimates(model) if move == "continue" else self._shaken(model)
            options = {name: value for name, value in self.options.items() if not (number and name in _CAPS)}
            folder = self._folder.path / "models" / (model.name + (f"-{number + 1}" if number else ""))
            # The base is the user's own model, whenever it is fitted.
            text = self._text(model.relations, start, options if model.relations else {})
            source = model.best if move == "continue" else origin.attempt
            if not (made := self._bench.start(folder, text, source.folder if source else None)):
                self._running[folder] = model
                return
            self._add(model, made, is_new=True)

    def _add(self, model: Fitted, attempt: Attempt, is_new: bool) -> None:
        if is_new and attempt.is_verdict:
            self._folder.record(model.key, len(model.attempts), attempt.folder, attempt.status, attempt.ofv)
        # The fit has to have moved the coefficients that the model's first parent lacks, and not to a bound.
        numbers = self._renderer.theta_numbers(model.relations)
        new = [number for each in model.relations - model.origins[0].relations for number in numbers[each]]
        thetas = read_thetas(ControlStream.read(attempt.folder / MODEL)) if new and attempt.ofv is not None else []
        starts = {number: theta for number, theta in enumerate(thetas, 1) if number in new and not theta.fixed}
        model.attempts.append(with_flaws(attempt, starts))

    def _hinted(self, start: Estimates, relations: Relations) -> Estimates:
        effects = self._renderer.effects
        hints = {
            each: tuple(map(_towards, effects[each].thetas, self.hints[each])) for each in relations & self.hints.keys()
        }
        return replace(start, coefficients=hints | dict(start.coefficients))

    def _shaken(self, model: Fitted) -> Estimates:
        """Other starting values, which depend on the model alone so that reruns agree."""
        start = model.origins[-1].estimates or Estimates(self._renderer.model.initial)
        random = np.random.default_rng([int(model.key[:8], 16), len(model.attempts)])
        theta = start.base.theta * np.exp(_SHAKE * random.standard_normal(len(start.base.theta)))
        # New coefficients start further from no effect, on one side and then on the other.
        side = 10 * (-1) ** len(model.attempts)
        effects = self._renderer.effects
        fresh = {
            each: tuple(_towards(own, side * own.initial) for own in effects[each].thetas) for each in model.relations
        }
        return Estimates(replace(start.base, theta=theta), fresh | dict(start.coefficients))

    def fit_base(self) -> Fitted:
        """The user's model, as it is but for `$COV` and `$TABLE`. Nothing can be tested without its OFV."""
        base: Relations = frozenset()
        self.fit([base], base)
        if self.models[base].best.ofv is None:
            first = self.models[base].attempts[0]
            error = InputError if first.status == "nmtran-error" else UnfittedError
            found = f"the base model gave no OFV ({first.status})"
            raise error(self._renderer.model.control.path, found, first.message, f"Its files are in {first.folder}.")
        self._bench.proven = self.models[base].best.folder
        return self.models[base]


def _towards(theta: Theta, value: float) -> float:
    """The value, but no more than half way from the initial value to a bound."""
    return min(max(value, (theta.lower + theta.initial) / 2), (theta.upper + theta.initial) / 2)
