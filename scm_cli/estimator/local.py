"""A model at given estimates, without fitting it: slopes, curvature, predictions, SEs and conditional draws."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from scm_cli.arrays import Floats, Ints
from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.items import Items
from scm_cli.estimator.kernel.assembler import host_lanes
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.objective import Objective
from scm_cli.estimator.sampling import sample
from scm_cli.estimator.settings import covariance_kind, read_plan
from scm_cli.estimator.steps import StepResult, program_for, run_step, table_state
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.model import Model, Parameters

_STEP = 0.05
"""Of a standard error."""


class Neighbourhood:
    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        at: Parameters,
        etas: Floats | None,
        classical: bool,
        held: Collection[int] = (),
    ) -> None:
        """`etas` has a row for each subject, from which its mode search starts. `held` THETAs count as fixed."""
        step = read_plan(model, classical, evaluate_only=True).steps[0]
        translation = Translation(model, Records(dataset, host_lanes()))
        coordinates = Coordinates(model, model.initial)
        free = coordinates.estimated & (np.arange(len(coordinates.estimated)) < len(at.theta))
        free[list(held)] = False
        self.thetas: Ints = np.flatnonzero(free)
        """The places of those that are estimated."""
        prior = model.prior if step.prior else None
        self._objective = Objective(translation, program_for(translation, step), free, coordinates.positive, prior)
        self._active = translation.active_etas
        usable = (
            etas is not None and etas.shape == (translation.records.subjects, len(at.omega)) and step.method != "FO"
        )
        self._point = self._objective.evaluate(at, etas[:, self._active] if usable and etas is not None else None)
        self.ofv = self._point.ofv
        self._translation, self._step = translation, step

    def derivatives(self) -> tuple[Floats, Floats]:
        """Of each subject's OFV by the estimated THETAs: [subject, THETA] and [subject, THETA, THETA]."""
        objective, point, at = self._objective, self._point, self._point.parameters
        slopes = objective.scores(point)[:, self.thetas]
        errors = np.maximum((slopes**2).sum(axis=0) / 2, 1e-300) ** -0.5
        steps = _STEP * np.minimum(errors, 0.2 * np.where(at.theta[self.thetas], np.abs(at.theta[self.thetas]), 1))
        rows = []
        for place, step in zip(self.thetas, steps, strict=True):
            moved = replace(at, theta=at.theta + step * (np.arange(len(at.theta)) == place))
            rows.append((objective.scores(objective.evaluate(moved, point))[:, self.thetas] - slopes) / step)
        curvature = np.stack(rows, axis=1)
        return slopes, (curvature + curvature.transpose(0, 2, 1)) / 2

    def predictions(self) -> dict[str, Floats]:
        """PRED, IPRED and CWRES at each record; NaN where there is no residual."""
        result = StepResult(self._step, self._objective, np.zeros(0, bool), self._point)
        state = table_state(self._translation, replace(result, step=replace(self._step, posthoc=True)))
        residuals = Items(Translation(self._translation.model, self._translation.records), state, ()).residuals
        names = {"PRED": "PRED", "IPRED": "CIPRED", "CWRES": "CWRES"}
        found = {name: residuals.item(item, state.interaction, cholesky=False) for name, item in names.items()}
        return {name: np.where(residuals.counted, values, np.nan) for name, values in found.items()}

    def standard_errors(self) -> dict[str, float]:
        """By their labels in an `.ext` file; none unless the model has a covariance step, and it succeeds."""
        at, kind = self._point.parameters, covariance_kind(self._translation.model)
        if kind is None or self._step.samples:
            return {}
        etas = self._objective.conditional.etas(self._point.modes[0]) if len(self._point.modes) == 1 else None
        result = run_step(self._translation, self._step, at, etas, kind, lambda *_: None)
        if not result.covariance or result.covariance.matrix is None:
            return {}
        errors = np.sqrt(np.abs(np.diag(result.covariance.matrix))).tolist()
        return {label: error for label, error in zip(at.labels(), errors, strict=True) if 0 < error < np.inf}

    def draws(self, count: int, seed: int) -> Floats:
        """[subject, draw, ETA]"""
        found = sample(self._objective, self._point, 0, seed, count).draws
        return found @ np.eye(len(self._point.parameters.omega))[self._active]
