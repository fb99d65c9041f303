"""COSSAC's screening: Pearson's test or ANOVA, of draws from each subject's conditional distribution on a covariate."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.special import fdtrc

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.labels import etas_in
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import read_draws
from scm_cli.relations import Relation, Relations
from scm_cli.runs.jobs import STEM
from scm_cli.screening.material import ESTIMATOR, Material

DRAWS = 10


class Correlations:
    def __init__(self, material: Material, is_builtin: bool) -> None:
        self._material, self._is_builtin = material, is_builtin
        self._means: dict[object, Floats | None] = {}

    def p_values(self, parent: Relations, relations: Sequence[Relation]) -> dict[Relation, float]:
        """Against the ETA for a relation that is out, and the parameter for one that is in. The unseen are left out."""
        material, found = self._material, {}
        means = self._mean_draws(parent)
        for relation in relations:
            etas = etas_of(material.renderer.model, relation.parameter)
            slopes = material.features.slopes(material.renderer.effects[relation])
            design = None if slopes is None else material.by_subject(slopes)
            if means is not None and etas and design is not None:
                explained = self._explained(parent, relation.parameter) if relation in parent else 0
                found[relation] = f_test(means[:, etas].sum(axis=1) + explained, design)
        return found

    def _explained(self, parent: Relations, parameter: str) -> Floats:
        """What the model's relations add to the parameter's logarithm or logit, on each subject's first record."""
        material, coefficients = self._material, self._material.estimates(parent).coefficients
        total = np.zeros(len(material.dataset))
        for relation in material.renderer.ordered(parent):
            if relation.parameter == parameter:
                term = material.features.term(material.renderer.effects[relation], coefficients[relation])
                total += 0 if term is None else term
        return total[material.dataset.starts]

    def _mean_draws(self, parent: Relations) -> Floats | None:
        """A subject's draws are averaged, as they are not independent of one another."""
        fit = self._material.fitter.models[parent]
        if fit.best.folder not in self._means:
            draws = self._draws(parent, int(fit.key[:8], 16))
            self._means[fit.best.folder] = None if draws is None else draws.mean(axis=1)
        return self._means[fit.best.folder]

    def _draws(self, parent: Relations, seed: int) -> Floats | None:
        material = self._material
        subjects, size = len(material.dataset.starts), len(material.renderer.model.initial.omega)
        if self._is_builtin and (individuals := material.individuals(parent)) and individuals.covariances.any():
            with ESTIMATOR:
                return material.neighbourhood(parent).draws(DRAWS, seed)
        with suppress(InputError):
            draws = read_draws(material.fitter.models[parent].best.folder / f"{STEM}.ets")
            if draws.shape[::2] == (subjects, size):
                return draws
        if not (individuals := material.individuals(parent)) or not individuals.etas.any():
            return None
        values, vectors = np.linalg.eigh(individuals.covariances)
        noise = (
            np.random.default_rng(seed).standard_normal((subjects, DRAWS, size)) * np.sqrt(values.clip(0))[:, None, :]
        )
        return individuals.etas[:, None, :] + noise @ vectors.transpose(0, 2, 1)


def f_test(response: Floats, design: Floats) -> float:
    """With one column this is Pearson's test, and with a categorical covariate's indicators one-way ANOVA."""
    response, design = response - response.mean(), design - design.mean(axis=0)
    coefficients, _, rank, _ = np.linalg.lstsq(design, response)
    rest, left = float(((response - design @ coefficients) ** 2).sum()), len(response) - 1 - rank
    if rank < 1 or left < 1 or not response.any():
        return 1.0
    return float(fdtrc(rank, left, max(response @ response - rest, 0) / rank / max(rest / left, 1e-300)))


def etas_of(model: Model, parameter: str) -> list[int]:
    """The places of the estimated ETAs on which the parameter depends."""
    sources = syntax.sources(model.statements, parameter)
    own = [
        each for each in syntax.walk(model.statements) if isinstance(each, syntax.Assignment) and each.target in sources
    ]
    numbers = {number for each in own for number in etas_in(model, each.value)}
    return sorted(numbers.intersection(np.flatnonzero(np.diag(model.initial.omega)).tolist()))
