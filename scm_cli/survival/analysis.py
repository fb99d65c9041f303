"""The exposure-response analysis of one trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scm_cli.arrays import Bools, Floats
from scm_cli.relations import Outcome, Relation, Relations, Tier
from scm_cli.search.significance import Z_95
from scm_cli.search.stepper import Stepper
from scm_cli.search.stepwise import Path, Rules, search
from scm_cli.survival.cox import CoxError, CoxFit, Survival, p_value
from scm_cli.survival.terms import CONTROL, Term, design_of, fit_terms, places_of


def group_slope(ratios: Floats) -> Floats:
    """Of the hazard ratios, along the last axis, on the groups' numbers, as Poon and Lu (2022) measure steepness."""
    steps = np.arange(ratios.shape[-1]) - (ratios.shape[-1] - 1) / 2
    return ratios @ steps / (steps @ steps)


@dataclass(frozen=True, eq=False)
class CoxModel:
    """The first term is the exposure."""

    survival: Survival
    terms: Sequence[Term]
    where: object

    @cached_property
    def fit(self) -> CoxFit:
        return fit_terms(self.survival, self.terms, self.where)

    @cached_property
    def without(self) -> dict[str, "CoxModel"]:
        return {
            term.name: CoxModel(self.survival, [each for each in self.terms if each is not term], self.where)
            for term in self.terms
        }

    @property
    def slope(self) -> float | None:
        """Per group, among the treated; or else the logarithm of the hazard ratio for one unit."""
        exposure = self.terms[0]
        own = self.fit.coefficients[: len(exposure.labels)]
        if exposure.reference is None:
            return float(own[-1])
        logs = own - own[0] if exposure.reference == CONTROL else np.append(0, own)
        return float(group_slope(np.exp(logs))) if len(logs) > 1 else None

    @property
    def slope_p(self) -> float | None:
        """Wald's test of no slope; for groups, of no trend in the logarithms of their hazard ratios."""
        exposure, size = self.terms[0], len(self.terms[0].labels)
        count = size + (exposure.reference != CONTROL)
        contrast = np.eye(size)[-1] if exposure.reference is None else (np.arange(count) - (count - 1) / 2)[-size:]
        variance = contrast @ self.fit.covariance[:size, :size] @ contrast
        return p_value((contrast @ self.fit.coefficients[:size]) ** 2 / variance, 1) if variance else None

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        names = [(term.name, label) for term in self.terms for label in term.labels]
        table = pd.DataFrame(names, columns=["term", "name"]).assign(
            coefficient=self.fit.coefficients, se=self.fit.errors
        )
        for column, side in (("hazard_ratio", 0), ("lower", -1), ("upper", 1)):
            table[column] = np.exp((table["coefficient"] + side * Z_95 * table["se"]).clip(upper=700))
        return table.assign(p_value=[p_value(z * z, 1) for z in table["coefficient"] / table["se"]])

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Of each term, given the others, and of all together."""
        places = [*places_of(self.terms), list(range(len(self.fit.coefficients)))]
        nested = [*(each.fit.log_likelihood for each in self.without.values()), self.fit.null_log_likelihood]
        design = design_of(self.terms, len(self.survival.time))
        table = pd.DataFrame({"term": [*self.without, "All"], "df": list(map(len, places))})
        statistics = {
            "wald": list(map(self.fit.wald_test, places)),
            "likelihood_ratio": [2 * (self.fit.log_likelihood - each) for each in nested],
            "proportional_hazards": self.survival.proportionality(design, self.fit, places),
        }
        for name, values in statistics.items():
            table[name], table[f"{name}_p"] = values, list(map(p_value, values, table["df"]))
        return table


class _Fitter:
    """Its OFV is -2 times the log partial likelihood."""

    noise = 1e-6

    def __init__(self, survival: Survival, kept: Sequence[Term], terms: Mapping[Relation, Term]) -> None:
        self._survival, self._kept, self._terms = survival, kept, terms

    def fit(self, models: Sequence[Relations], parent: Relations, again: bool = False) -> list[Outcome]:
        return list(map(self._outcome, models))

    def _outcome(self, relations: Relations) -> Outcome:
        terms = [*self._kept, *(term for relation, term in self._terms.items() if relation in relations)]
        try:
            fit = self._survival.fit(design_of(terms, len(self._survival.time)))
        except CoxError as error:
            return Outcome(None, error.trouble, sound=False)
        return Outcome(-2 * fit.log_likelihood, "successful", sound=True)


def select_terms(
    start: CoxModel, tiers: Mapping[Tier, Sequence[Term]], rules: Mapping[Tier, Rules]
) -> tuple[CoxModel, Path]:
    """All that the starting model has is kept."""
    terms = {
        Relation("the hazard", term.name, None, "linear", tier, len(term.labels)): term
        for tier, own in tiers.items()
        for term in own
    }
    path = search(list(terms), rules, Stepper(_Fitter(start.survival, start.terms, terms)), lambda step: None)
    chosen = [term for relation, term in terms.items() if relation in path.final]
    return CoxModel(start.survival, [*start.terms, *chosen], start.where), path


def balance(terms: Sequence[Term], members: Mapping[str, Bools]) -> pd.DataFrame:
    """Each covariate's mean or share in each group, and the range of those in standard deviations."""
    rows = []
    for term in terms:
        for label, values in zip(term.labels, term.rows, strict=True):
            means = np.array([values[own].mean() for own in members.values()])
            rows.append(
                [label, *means, np.ptp(means) / (values.std() or 1), *(means - values.mean()) / (values.std() or 1)]
            )
    return pd.DataFrame(rows, columns=["covariate", *members, "range_in_sd", *(f"{name}_in_sd" for name in members)])
