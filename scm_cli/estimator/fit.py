"""A whole run of the built-in estimator: from a control stream to NONMEM's files."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.kernel.assembler import host_lanes
from scm_cli.estimator.model.mixture import Mixture
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.output import raw, report
from scm_cli.estimator.output.destination import Destination, write_lines
from scm_cli.estimator.settings import Plan, read_plan
from scm_cli.estimator.steps import Progress, StepResult, program_for, run_step
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import Dataset, read_dataset
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.results import read_final_estimates, read_individuals

_last_read: dict[object, Records] = {}


@dataclass(frozen=True)
class Fit:
    steps: list[StepResult]
    notices: tuple[str, ...]


def check_model(model: Model, dataset: Dataset) -> None:
    """Raise what a fit would raise before its first evaluation."""
    plan = read_plan(model)
    translation = Translation(model, Records(dataset, lanes=1))
    Coordinates(model, model.initial)
    Mixture(translation, ())
    for step in plan.steps:
        program_for(translation, step)


def fit_model(model: Model, listing: Path, at: Path | None = None, progress: Progress = lambda *_: None) -> Fit:
    """Run the model, or with `at` only evaluate it at the final estimates in that `.ext` file."""
    began = time.process_time()
    plan = read_plan(model)
    translation = Translation(model, _records(model))
    start, etas = model.initial, None
    if at:
        plan, start, etas = _evaluation(plan, translation, at)
    destination = Destination(listing, model.control.path.stem)
    destination.claim()
    results: list[StepResult] = []
    for step in plan.steps:
        covariance = plan.covariance if step is plan.steps[-1] else None
        results.append(run_step(translation, step, start, etas, covariance, progress))
        if results[-1].failed:
            break
        start = results[-1].point.parameters
    _write(model, plan, results, destination, time.process_time() - began)
    return Fit(results, plan.notices)


def fit_as_nmfe(path: Path, listing: Path, folder: Path) -> None:
    """As NONMEM does, find the data from the working `folder`, and put an error in the listing too."""
    control = ControlStream.read(path)
    Destination(listing, path.stem).claim()
    try:
        fit_model(Model(control, folder), listing)
    except InputError as error:
        write_lines(listing, report.rejection(control.text, str(error)))
        raise


def _records(model: Model) -> Records:
    """The data, read once for as many models as use them in a row."""
    spec = model.data
    status = spec.path.stat() if spec.path.is_file() else None
    key = replace(spec, path=spec.path.resolve()), status and (status.st_mtime_ns, status.st_size)
    if key not in _last_read:
        _last_read.clear()
        _last_read[key] = Records(read_dataset(spec), host_lanes())
    return _last_read[key]


def _evaluation(plan: Plan, translation: Translation, ext: Path) -> tuple[Plan, Parameters, Floats | None]:
    initial, estimates = translation.model.initial, read_final_estimates(ext)
    # NONMEM lists a SIGMA(1,1) even for a model that has none.
    estimates = replace(estimates, sigma=estimates.sigma if initial.sigma.size else initial.sigma)
    omega = estimates.omega[np.ix_(*[translation.active_etas] * 2)] if estimates.labels() == initial.labels() else None
    if omega is None or np.linalg.eigvalsh(omega).min(initial=1) <= 0:
        raise InputError(
            ext, "these estimates do not fit the model's THETAs, OMEGAs and SIGMAs", "Give this model's .ext."
        )
    step = replace(plan.steps[-1], limits=replace(plan.steps[-1].limits, evaluations=0))
    etas, notices, phi = None, plan.notices, ext.with_suffix(".phi")
    if phi.is_file() and step.method != "FO" and not translation.model.control.find("MIX"):
        given = read_individuals(phi).etas
        if given.shape == (translation.records.subjects, len(initial.omega)):
            etas = given[:, translation.active_etas]
            notices += (f"the search for each subject's ETAs starts from {phi}",)
    return replace(plan, steps=(step,), covariance=None, notices=notices), estimates, etas


def _write(model: Model, plan: Plan, results: list[StepResult], destination: Destination, seconds: float) -> None:
    files: dict[str, list[str]] = {".ext": [], ".phi": []}
    lines = list(report.opening(model, plan.covariance is not None, plan.notices))
    for number, result in enumerate(results, 1):
        lines += report.step_report(number, result)
        files[".ext"] += raw.ext_table(number, result)
        files[".phi"] += [] if result.failed else raw.phi_table(number, result)
        files |= raw.covariance_tables(number, result)
    for suffix, content in files.items():
        if content:
            write_lines(destination.path(suffix), content)
    # Last, as a whole listing is what says that a run is over.
    write_lines(destination.listing, lines + report.closing(seconds))
