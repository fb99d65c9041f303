"""What both kinds of screening need of a search's model, data and fits."""

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.covariates.candidate import Estimates, Renderer
from scm_cli.covariates.effects import Effect
from scm_cli.covariates.features import Features
from scm_cli.errors import InputError
from scm_cli.estimator.local import Neighbourhood
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import Individuals, read_individuals
from scm_cli.relations import Relation, Relations
from scm_cli.runs.fitter import ModelFitter
from scm_cli.runs.jobs import STEM

ESTIMATOR = threading.Lock()
"""The searches of a bootstrap run in threads, and the estimator's graph and compiler serve one at a time."""


@dataclass(frozen=True, eq=False)
class Material:
    renderer: Renderer
    dataset: Dataset
    computed: Mapping[str, Floats]
    """The covariates that the model's code computes."""
    fitter: ModelFitter
    classical: bool

    @cached_property
    def features(self) -> Features:
        return Features({**self.dataset.columns, **self.computed})

    def estimates(self, relations: Relations) -> Estimates:
        estimates = self.fitter.estimates(self.fitter.models[relations])
        assert estimates
        return estimates

    def individuals(self, relations: Relations) -> Individuals | None:
        with suppress(InputError):
            found = read_individuals(self.fitter.models[relations].best.folder / f"{STEM}.phi")
            if found.centred and found.etas.shape == (len(self.dataset.starts), len(self.renderer.model.initial.omega)):
                return found
        return None

    def by_subject(self, values: Floats) -> Floats | None:
        """None if they vary within a subject."""
        firsts = values[self.dataset.starts]
        return firsts if (firsts[self.dataset.subject] == values).all() else None

    def predictions(self, relations: Relations) -> dict[str, Floats]:
        with ESTIMATOR:
            return self.neighbourhood(relations).predictions()

    def standard_errors(self, relations: Relations) -> dict[str, float]:
        with ESTIMATOR:
            return self.neighbourhood(relations).standard_errors()

    def neighbourhood(
        self,
        relations: Relations,
        probes: Mapping[Relation, Effect] = {},
        columns: Mapping[str, Floats] = {},
        held: Collection[int] = (),
    ) -> Neighbourhood:
        """The built-in estimator's view of a fit, with further effects at 0, which may read further columns."""
        own = {relation: self.renderer.effects[relation] for relation in self.renderer.ordered(relations)}
        renderer, estimates = Renderer(self.renderer.model, own | dict(probes)), self.estimates(relations)
        text = renderer.render(relations | probes.keys(), estimates, "data.csv", STEM, None)
        model = Model(ControlStream(text, self.renderer.model.control.path))
        coefficients = [value for relation in own for value in estimates.coefficients[relation]]
        theta = np.concatenate([estimates.base.theta, coefficients, np.zeros(len(probes))])
        dataset = replace(self.dataset, columns=self.dataset.columns | dict(columns))
        individuals = self.individuals(relations)
        at = replace(estimates.base, theta=theta).positive_definite()
        return Neighbourhood(model, dataset, at, individuals.etas if individuals else None, self.classical, held)
