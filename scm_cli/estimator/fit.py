"""A whole run of the built-in estimator: from a control stream to NONMEM's files."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.items import Items, State
from scm_cli.estimator.kernel.assembler import host_lanes
from scm_cli.estimator.model.mixture import Mixture
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.output import raw, report
from scm_cli.estimator.output.destination import Destination
from scm_cli.estimator.output.tables import table_lines
from scm_cli.estimator.readings import Individuals
from scm_cli.estimator.sampling import sample
from scm_cli.estimator.settings import read_plan
from scm_cli.estimator.simulation import simulate
from scm_cli.estimator.steps import Progress, StepResult, program_for, run_step, table_state
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import Dataset, read_dataset
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.results import read_final_estimates, read_individuals

_last_read: dict[object, Records] = {}
_last_etas: dict[bytes, Floats] = {}


@dataclass(frozen=True)
class FitOptions:
    at: Path | None = None
    """An `.ext` file at whose final estimates the model is only to be evaluated."""
    classical: bool = False
    """Put FOCEI or Laplace in the place of EM and Bayesian estimation."""
    draws: int = 0
    """How many to write to the `.ets` file from each subject's conditional distribution."""
    etas: Path | None = None
    """A `.phi` file from whose ETAs the search for each subject's mode starts."""
    progress: Progress = lambda *_: None


@dataclass(frozen=True)
class Fit:
    steps: list[StepResult]
    """Of the last subproblem."""
    notices: list[str]


def check_model(model: Model, dataset: Dataset, classical: bool) -> None:
    """Raise what a fit would raise before its first evaluation."""
    plan = read_plan(model, classical)
    translation = Translation(model, Records(dataset, lanes=1))
    Coordinates(model, model.initial)
    Mixture(translation, ())
    for step in plan.steps:
        program_for(translation, step)


def fit_model(model: Model, listing: Path, options: FitOptions | None = None) -> Fit:
    return _Run(model, listing, options or FitOptions()).run()


def fit_as_nmfe(path: Path, listing: Path, folder: Path, options: FitOptions) -> None:
    """As NONMEM does, find the data from the working `folder`, and put an error in the listing too."""
    control = ControlStream.read(path)
    try:
        fit_model(Model(control, folder), listing, options)
    except InputError as error:
        destination = Destination(listing, path.stem)
        destination.claim()
        destination.finish(report.rejection(control.text, str(error)))
        raise


class _Run:
    def __init__(self, model: Model, listing: Path, options: FitOptions) -> None:
        self._began = time.process_time()
        self._model, self._options = model, options
        self._plan = plan = read_plan(model, options.classical, evaluate_only=options.at is not None)
        self._notices = list(plan.notices)
        self._translation = Translation(model, _records(model))
        self._destination = Destination(listing, model.control.path.stem)
        self._start = self._given_estimates(options.at) if options.at else model.initial
        self._etas = self._given_etas(options.at.with_suffix(".phi") if options.at else options.etas)
        self._lines: list[str] = []
        for step in plan.steps:
            program_for(self._translation, step)

    def run(self) -> Fit:
        plan, results = self._plan, []
        self._destination.claim(spec.file for spec in plan.tables if spec.file)
        try:
            for replicate in range(1, plan.simulation.subproblems + 1) if plan.simulation else [0]:
                results = self._subproblem(replicate)
            closing = report.closing(time.process_time() - self._began)
        except BaseException:
            closing = []
            raise
        finally:
            # Even a run that is cut short leaves a listing, by which the next knows these tables for ours.
            opening = report.opening(self._model, plan.covariance is not None, self._notices)
            self._destination.finish([*opening, *self._lines], closing)
        return Fit(results, self._notices)

    def _subproblem(self, replicate: int) -> list[StepResult]:
        plan, translation = self._plan, self._translation
        subjects = translation.records.subjects
        individuals = Individuals(np.zeros((subjects, len(self._start.omega))), np.zeros(subjects, dtype=int))
        if plan.simulation:
            self._lines.append(f" PROBLEM NO.:         1     SUBPROBLEM NO.:{replicate:7}")
            drawn = simulate(self._model, translation.records, plan.simulation, replicate, self._start)
            individuals = drawn.individuals
            translation = Translation(self._model, Records(drawn.dataset, translation.records.lanes))
        results = list(self._estimate(translation, replicate))
        items = None
        if (plan.tables or plan.covariance is not None) and not (results and results[-1].failed):
            state = table_state(translation, results[-1]) if results else State(self._start, individuals)
            state = replace(state, replicate=replicate)
            names = [
                name for spec in plan.tables for each in (*spec.columns, spec.sort_by, spec.exclude_by) for name in each
            ]
            items = Items(Translation(self._model, translation.records, for_tables=True), state, names)
            variables = Items(drawn.translation, state, names) if plan.simulation and not results else None
            self._write_tables(items, variables, translation.records.dataset, replicate)
        for number, result in enumerate(results, 1):
            conditional = result is results[-1] and result.step.method != "FO"
            shrinkage = items.residuals.epsilon_shrinkage(result.step.interaction) if items and conditional else None
            self._lines += report.step_report(number, result, shrinkage)
        return results

    def _estimate(self, translation: Translation, replicate: int) -> Iterator[StepResult]:
        plan, start, add = self._plan, self._start, self._destination.add
        for number, step in enumerate(plan.steps, 1):
            last = number == len(plan.steps)
            result = run_step(
                translation, step, start, self._etas, plan.covariance if last else None, self._options.progress
            )
            heading = raw.Heading(number, replicate, step.title)
            add(".ext", raw.ext_table(heading, result))
            yield result
            if result.failed:
                return
            add(".phi", raw.phi_table(heading, result))
            for suffix, lines in raw.covariance_tables(heading, result).items():
                add(suffix, lines)
            if last and self._options.draws:
                drawn = sample(result.objective, result.point, 0, step.seed, self._options.draws)
                add(".ets", raw.draws_table(heading, result, drawn.draws))
            start = result.point.parameters

    def _write_tables(self, items: Items, simulated: Items | None, data: Dataset, replicate: int) -> None:
        """With `simulated`, the variables are as they were in the simulation, EPS and all."""
        for number, spec in enumerate(self._plan.tables, 1):

            def get(name: str, cholesky: bool = "WRESCHOL" in spec.flags) -> Floats | None:
                return (simulated if simulated and name in simulated.variables else items).get(name, cholesky)

            lines, lacking = table_lines(spec, number, get, data.first, repeated=replicate > 1)
            self._destination.add_table(spec.file or "", lines)
            if lacking and replicate <= 1:
                self._notices.append(
                    f"{spec.where}: {', '.join(lacking)}: not computed here, and left out of the table"
                )

    def _given_estimates(self, ext: Path) -> Parameters:
        initial, estimates, active = self._model.initial, read_final_estimates(ext), self._translation.active_etas
        # NONMEM lists a SIGMA(1,1) even for a model that has none.
        estimates = replace(estimates, sigma=estimates.sigma if initial.sigma.size else initial.sigma)
        if estimates.labels() != initial.labels() or not (np.diag(estimates.omega)[active] > 0).all():
            found = "these estimates do not fit the model's THETAs, OMEGAs and SIGMAs"
            raise InputError(ext, found, "Give this model's .ext.")
        return estimates.positive_definite()

    def _given_etas(self, phi: Path | None) -> Floats | None:
        """Where a subject has several modes, these keep a run to the ones that the run before it found."""
        conditional = all(step.method != "FO" and not step.samples for step in self._plan.steps)
        if not (phi and phi.is_file() and conditional) or self._model.control.find("MIX"):
            return None
        etas = _etas_in(phi)
        if etas.shape != (self._translation.records.subjects, len(self._start.omega)):
            return None
        self._notices.append(f"the search for each subject's ETAs starts from {phi}")
        return etas[:, self._translation.active_etas]


def _etas_in(phi: Path) -> Floats:
    """Read once for all the candidates that start from one parent."""
    if (content := phi.read_bytes()) not in _last_etas:
        _last_etas.clear()
        _last_etas[content] = read_individuals(phi).etas
    return _last_etas[content]


def _records(model: Model) -> Records:
    """The data, read once for as many models as use them in a row."""
    spec = model.data
    status = spec.path.stat() if spec.path.is_file() else None
    key = replace(spec, path=spec.path.resolve()), status and (status.st_mtime_ns, status.st_size)
    if key not in _last_read:
        _last_read.clear()
        _last_read[key] = Records(read_dataset(spec), host_lanes())
    return _last_read[key]
