"""One estimation step, from its starting values to its result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.covariance import Covariance, estimate_covariance
from scm_cli.estimator.items import State
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.program import Program
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.objective import Objective, Point
from scm_cli.estimator.optimiser import Minimum, minimise
from scm_cli.estimator.readings import Individuals
from scm_cli.estimator.sampling import Sample, sample
from scm_cli.estimator.settings import Step
from scm_cli.estimator.surface import Position
from scm_cli.nonmem.model import Parameters

_GROSSLY_BETTER = 4.0
"""An evaluation keeps the modes that are found from 0, as NONMEM does, unless others lower the OFV by this much."""

Progress = Callable[[int, float], None]
"""Is told each iteration's number and OFV."""


@dataclass(eq=False)
class StepResult:
    step: Step
    objective: Objective
    estimated: Bools
    """Which of the flat parameters are."""
    point: Point
    history: list[tuple[Floats, float]] = field(default_factory=list)
    """The flat parameters and the OFV at each iteration."""
    minimum: Minimum | None = None
    evaluations: int = 0
    seconds: float = 0.0
    """Of the estimation alone, without compiling the model or the covariance step."""
    covariance: Covariance | None = None
    sampled: Sample | None = None

    @property
    def failed(self) -> bool:
        return not np.isfinite(self.point.ofv)

    def individuals(self) -> tuple[Floats, Floats]:
        """Each subject's ETAs and their covariance, `0 FIX` ones included, in its most probable subpopulation."""
        conditional, point = self.objective.conditional, self.point
        best = np.argmax(point.weights, axis=0), np.arange(len(point.by_subject))
        if self.sampled:
            found, spread = self.sampled.mean, self.sampled.covariance
        else:
            found = np.array([conditional.etas(modes) for modes in point.modes])[best]
            spread = np.array([conditional.covariances(modes) for modes in point.modes])[best]
        return found @ self.embedding, self.embedding.T @ spread @ self.embedding

    @property
    def embedding(self) -> Floats:
        """Takes the estimated ETAs to their places among all."""
        variances = np.diag(self.point.parameters.omega)
        return np.eye(len(variances))[variances != 0]


def run_step(
    translation: Translation,
    step: Step,
    start: Parameters,
    etas: Floats | None,
    covariance: str | None,
    progress: Progress,
) -> StepResult:
    """Given `etas`, an evaluation takes the modes nearest to them and looks for no others."""
    coordinates = Coordinates(translation.model, start)
    prior = translation.model.prior if step.prior else None
    objective = Objective(
        translation, program_for(translation, step), coordinates.estimated, coordinates.positive, prior
    )
    objective.explored_before = etas is not None
    began = time.perf_counter()
    searching = step.limits.evaluations > 0
    point = objective.evaluate(coordinates.parameters(coordinates.start) if searching else start, etas)
    if not np.isfinite(point.ofv) or (etas is None and not searching):
        point = objective.explore(point, _GROSSLY_BETTER)
    result = StepResult(step, objective, coordinates.estimated, point)
    if result.failed:
        return result
    position = Position(objective, coordinates, coordinates.start, point)

    def record(reached: Position) -> None:
        progress(len(result.history), reached.ofv)
        result.history.append((reached.point.parameters.flat(), reached.ofv))

    if searching:
        result.minimum = minimise(position, step.limits, record)
        position = result.minimum.position
        result.point, result.evaluations = position.point, objective.evaluations
        result.seconds = time.perf_counter() - began
    if covariance is not None and len(position.x):
        result.covariance = estimate_covariance(position, covariance)
    if step.samples:
        result.sampled = sampled = sample(objective, point, step.samples, step.seed)
        result.point = replace(point, by_subject=sampled.ofv, ofv=sampled.ofv.sum() + objective.penalty.value(start))
    return result


def table_state(translation: Translation, result: StepResult) -> State:
    """After FO the ETAs are 0, unless POSTHOC asks for their modes."""
    step, point = result.step, result.point
    if step.method == "FO" and step.posthoc:
        conditional = replace(step, method="FOCE", limits=replace(step.limits, evaluations=0))
        result = run_step(translation, conditional, point.parameters, None, None, lambda *_: None)
    etas = result.individuals()[0] * (result.step.method != "FO")
    individuals = Individuals(etas, np.argmax(point.weights, axis=0))
    return State(point.parameters, individuals, point.by_subject, step.interaction, step.kind)


def program_for(translation: Translation, step: Step) -> Program:
    program = translation.program(step.method, step.interaction, step.kind)
    observation = program.observation
    if not translation.observed.any():
        raise InputError(translation.model.data.path, "found no observations", "Check MDV, EVID and IGNORE.")
    if observation.kind is graph.ZERO and observation.variance is graph.ZERO:
        raise InputError(step.where, "Y has no residual error", "Add an EPS and a $SIGMA, or say LIKELIHOOD.")
    if program.etas and observation.kind is not graph.ZERO and step.method != "LAPLACE":
        raise UnsupportedError(step.where, "a likelihood with ETAs but without LAPLACIAN", "Add METHOD=1 LAPLACIAN.")
    random_variance = not observation.variance.depends_only_on(graph.DATA | graph.PARAMETER)
    if program.etas and step.method == "FO" and step.interaction and random_variance:
        raise UnsupportedError(step.where, "INTERACTION with METHOD=0", "Write METHOD=1, or take INTERACTION out.")
    return program
