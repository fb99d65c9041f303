"""One estimation step, from its starting values to its result."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.covariance import Covariance, estimate_covariance
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.program import Program
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.objective import Objective, Point
from scm_cli.estimator.optimiser import Minimum, minimise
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
    covariance: Covariance | None = None

    @property
    def failed(self) -> bool:
        return not np.isfinite(self.point.ofv)

    def individuals(self) -> tuple[Floats, Floats]:
        """Each subject's ETAs and their covariance, `0 FIX` ones included, in its most probable subpopulation."""
        conditional, point = self.objective.conditional, self.point
        subjects, size = len(point.by_subject), len(point.parameters.omega)
        active = np.flatnonzero(np.diag(point.parameters.omega))
        best = np.argmax(point.weights, axis=0), np.arange(subjects)
        etas, covariances = np.zeros((subjects, size)), np.zeros((subjects, size, size))
        etas[:, active] = np.array([conditional.etas(modes) for modes in point.modes])[best]
        covariances[:, active[:, None], active] = np.array([conditional.covariances(each) for each in point.modes])[
            best
        ]
        return etas, covariances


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
    objective = Objective(translation, program_for(translation, step), coordinates.estimated, coordinates.positive)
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
    if covariance is not None and len(position.x):
        result.covariance = estimate_covariance(position, covariance)
    return result


def program_for(translation: Translation, step: Step) -> Program:
    program = translation.program(step.method, step.interaction, step.kind)
    observation = program.observation
    if not translation.observed.any():
        raise InputError(translation.model.data.path, "found no observations", "Check MDV, EVID and IGNORE.")
    if observation.kind is graph.ZERO and observation.variance is graph.ZERO:
        raise InputError(step.where, "Y has no residual error", "Add an EPS and a $SIGMA, or say LIKELIHOOD.")
    if program.etas and observation.kind is not graph.ZERO and step.method != "LAPLACE":
        raise UnsupportedError(step.where, "a likelihood with ETAs but without LAPLACIAN", "Add METHOD=1 LAPLACIAN.")
    if (
        program.etas
        and step.method == "FO"
        and step.interaction
        and observation.variance.depends & ~graph.DATA & ~graph.PARAMETER
    ):
        raise UnsupportedError(step.where, "INTERACTION with METHOD=0", "Write METHOD=1, or take INTERACTION out.")
    return program
