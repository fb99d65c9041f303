"""Simulated one-dose trials with a known exposure-response, and how well Cox models recover it.

Poon and Lu (2022), CPT Pharmacometrics Syst Pharmacol; the equations' numbers are theirs.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from scm_cli.arrays import Bools, Floats
from scm_cli.survival.cox import CoxError, Survival
from scm_cli.survival.terms import quantile_groups

_EMAX_POINTS = 100
_ROUGH = 1e-2
"""A last Newton step of a tenth of a standard error leaves an error of about a thousandth of one."""


@dataclass(frozen=True)
class Weibull:
    """The cumulative hazard is (t / scale)**shape."""

    scale: float
    shape: float

    @classmethod
    def fitted(cls, time: Floats, event: Bools, offset: Floats) -> "Weibull":
        """By maximum likelihood, for patients whose log hazard ratios are known. The profile's slope only falls."""
        logs = np.log(np.maximum(time, time[time > 0].min() / 2))
        low, high = 0.02, 50.0
        while high - low > 1e-9:
            shape = (low + high) / 2
            slope = 1 / shape + logs[event].mean() - softmax(shape * logs + offset) @ logs
            low, high = (shape, high) if slope > 0 else (low, shape)
        return cls(float(np.exp((np.logaddexp.reduce(shape * logs + offset) - np.log(event.sum())) / shape)), shape)

    def times(self, log_hazard_ratio: Floats, random: np.random.Generator) -> Floats:
        """Equation 2b; -log(V) is exponential."""
        draws = np.log(random.standard_exponential(len(log_hazard_ratio)))
        return self.scale * np.exp(((draws - log_hazard_ratio) / self.shape).clip(-300, 300))


@dataclass(frozen=True, eq=False)
class Truth:
    """How survival comes about in the virtual patients."""

    covariates: Floats
    """[coefficient, patient], centred as in the source trial."""
    coefficients: Floats
    covariance: Floats
    baseline: Weibull
    emax: Floats
    ec50: float
    hill: float
    censoring: tuple[float, float]

    def saturation(self, exposure: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (1 + (self.ec50 / exposure) ** self.hill)

    def risks(self, exposure: Floats) -> Floats:
        """The terms of equation 4. Where Emax differs between patients, each exposure is given to all of them.

        With each patient's own Emax, the sicker patients of the lowest group would put confounding into the truth.
        """
        shares = (np.arange(_EMAX_POINTS) + 0.5) / _EMAX_POINTS
        return np.exp(np.outer(self.saturation(exposure), np.quantile(self.emax, shares))).mean(axis=1)

    def trial(self, effect: Floats, random: np.random.Generator) -> Survival:
        """Equation 2a, with coefficients drawn from their uncertainty."""
        drawn = self.coefficients + np.linalg.cholesky(self.covariance) @ random.standard_normal(len(self.coefficients))
        death = self.baseline.times(drawn @ self.covariates + effect, random)
        censored = random.uniform(*self.censoring, len(death))
        return Survival(np.minimum(death, censored), death <= censored)


@dataclass(frozen=True, eq=False)
class Analysis:
    form: str
    """`groups`, `linear` or `log`."""
    covariates: Floats


def hazard_ratios(
    truth: Truth, exposure: Floats, analyses: Mapping[str, Analysis], groups: int, seeds: Sequence[Sequence[int]]
) -> tuple[Floats, dict[str, Floats]]:
    """Of each exposure group against the lowest: the true ones (equation 4), and each analysis's [trial, group].

    A trial that an analysis cannot fit has NaN.
    """
    members = np.eye(groups)[quantile_groups(exposure, groups)].T
    means = members / members.sum(axis=1, keepdims=True)
    effect = truth.emax * truth.saturation(exposure)
    forms = {"groups": members[1:], "linear": exposure[None, :], "log": np.log(exposure)[None, :]}
    designs = {name: np.vstack([forms[each.form], each.covariates]) for name, each in analyses.items()}
    # A straight line is read off at each group's mean exposure.
    contrasts = {name: (means - means[0]) @ forms[each.form].T for name, each in analyses.items()}
    found = {name: np.full((len(seeds), groups), np.nan) for name in analyses}
    for trial, name, coefficients in _fits(truth, effect, designs, seeds):
        found[name][trial] = np.exp(contrasts[name] @ coefficients[: contrasts[name].shape[1]])
    risks = means @ truth.risks(exposure)
    return risks / risks[0], found


def _fits(
    truth: Truth, effect: Floats, designs: Mapping[str, Floats], seeds: Sequence[Sequence[int]]
) -> Iterator[tuple[int, str, Floats]]:
    for trial, seed in enumerate(seeds):
        survival = truth.trial(effect, np.random.default_rng(seed))
        for name, design in designs.items():
            with suppress(CoxError):
                yield trial, name, survival.fit(design, tolerance=_ROUGH).coefficients
