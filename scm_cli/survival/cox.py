"""The Cox model, by Newton's method on the partial likelihood.

Therneau and Grambsch (2000), Modeling Survival Data, chapters 3 and 6. Designs are [coefficient, patient].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from scm_cli.arrays import Bools, Floats, Ints

Ties = Literal["efron", "breslow"]
Sums = tuple[float, Floats, Floats]
_MAX_ITERATIONS, _MAX_HALVINGS = 60, 30


class CoxError(Exception):
    """The data do not determine the coefficients at these places."""

    def __init__(self, trouble: Literal["no events", "collinear", "separated"], places: Sequence[int] = ()) -> None:
        self.trouble, self.places = trouble, places


@dataclass(frozen=True, eq=False)
class CoxFit:
    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    null_log_likelihood: float
    score_test: float

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def wald_test(self, places: Sequence[int]) -> float:
        own = self.coefficients[list(places)]
        return float(own @ np.linalg.solve(self.covariance[np.ix_(places, places)], own))


def p_value(statistic: float, df: int) -> float:
    return float(chdtrc(df, max(statistic, 0)))


class _Stratum:
    """Patients from the latest time to the earliest, so that a risk set is all those up to some place."""

    def __init__(self, patients: Ints, time: Floats, event: Bools, ties: Ties) -> None:
        self.order = patients[np.argsort(-time[patients])]
        times = -time[self.order]
        self.events = np.flatnonzero(event[self.order])
        lasts = np.searchsorted(times, times[self.events], "right") - 1
        is_new = np.diff(lasts, prepend=-1) > 0
        self._last, self._firsts, self._group = lasts[is_new], np.flatnonzero(is_new), np.cumsum(is_new) - 1
        """For each time of an event, the end of its risk set and its first event; and for each event, its time."""
        self._tied = not is_new.all()
        sizes = np.diff(self._firsts, append=len(lasts))
        self._gone = (np.arange(len(lasts)) - self._firsts[self._group]) / sizes[self._group] * (ties == "efron")
        """Under Efron's rule, the share of its tied events that each one no longer has at risk."""

    def _by_time(self, values: Floats) -> Floats:
        """Sums over the events."""
        return np.add.reduceat(values, self._firsts, axis=-1) if self._tied else values

    def sums(self, design: Floats, coefficients: Floats, weights: Floats | None) -> Sums:
        """The log likelihood, the score and the information; the last two with a weight for each event."""
        linear = coefficients @ design
        linear -= linear.max()
        risk = np.exp(linear)
        weighted, total = design * risk, np.cumsum(risk)[self._last]
        if self._tied:
            total = total[self._group] - self._gone * self._by_time(risk[self.events])[self._group]
        hazard = 1 / total if weights is None else weights / total
        # Each patient's cumulative hazard turns a sum of outer products over all risk sets into one product.
        exposed = np.bincount(self._last, self._by_time(hazard), len(risk))[::-1].cumsum()[::-1].copy()
        if self._tied:
            exposed[self.events] -= self._by_time(self._gone * hazard)[self._group]
        residual = -risk * exposed
        residual[self.events] += 1 if weights is None else weights
        of_means = self._products_of_means(weighted, total, hazard)
        weighted *= exposed
        return float(linear[self.events].sum() - np.log(total).sum()), design @ residual, weighted @ design.T - of_means

    def _products_of_means(self, weighted: Floats, total: Floats, hazard: Floats) -> Floats:
        """Over the events. With the sums S of a risk set and T of its tied events, a mean is (S - gone T) / total."""
        if not self._tied:
            means = np.cumsum(weighted, axis=1).take(self._last, axis=1) / total
            return (means * (hazard * total)) @ means.T
        starts = np.append(0, self._last[:-1] + 1)
        at_risk = np.add.reduceat(weighted[:, : self._last[-1] + 1], starts, axis=1).cumsum(axis=1)
        # Relative to each time's first event, as the square of a small total could underflow.
        scale = total[self._firsts]
        whole, tied = at_risk / scale, self._by_time(weighted.take(self.events, axis=1)) / scale
        share = hazard * scale[self._group] * (scale[self._group] / total)
        a, b, c = (self._by_time(share * self._gone**power) for power in range(3))
        return (whole * a - tied * b) @ whole.T + (tied * c - whole * b) @ tied.T


class Survival:
    """The outcomes of a trial, sorted once for all the models that are fitted to them."""

    def __init__(self, time: Floats, event: Bools, strata: Ints | None = None, ties: Ties = "efron") -> None:
        self.time, self.event = time, event
        groups = (
            [np.arange(len(time))] if strata is None else [np.flatnonzero(strata == each) for each in np.unique(strata)]
        )
        self._strata = [_Stratum(each, time, event, ties) for each in groups if event[each].any()]

    def _sorted(self, design: Floats) -> list[Floats]:
        """Centred, which changes nothing but keeps the information from cancelling."""
        parts = [design.take(each.order, axis=1) for each in self._strata]
        return [part - part.mean(axis=1, keepdims=True) for part in parts]

    def _sums(self, parts: list[Floats], at: Floats, weights: Floats | None = None) -> Sums:
        with np.errstate(all="ignore"):
            found = [
                each.sums(part, at, None if weights is None else weights[each.order[each.events]])
                for each, part in zip(self._strata, parts, strict=True)
            ]
        likelihoods, scores, informations = zip(*found, strict=True)
        return sum(likelihoods), reduce(np.add, scores), reduce(np.add, informations)

    def fit(self, design: Floats, tolerance: float = 1e-14) -> CoxFit:
        """It ends once a step is within the root of `tolerance` standard errors. That step is still taken."""
        if not self._strata:
            raise CoxError("no events")
        parts, at = self._sorted(design), np.zeros(len(design))
        likelihood, score, information = self._sums(parts, at)
        spread = np.sqrt(sum(np.einsum("ij,ij->i", part, part) for part in parts) / len(self.time))
        _check_rank(information, spread * np.sqrt(self.event.sum()), np.abs(design[:, 0]))
        null, score_test = likelihood, float(score @ _inverse(information) @ score)
        for _ in range(_MAX_ITERATIONS):
            covariance = _inverse(information)
            step = covariance @ score
            decrement, moving = float(score @ step), np.abs(step) * spread > 1e-2
            if decrement < tolerance and not moving.any():
                return CoxFit(at + step, covariance, likelihood + decrement / 2, null, score_test)
            # A likelihood that has levelled off while a coefficient still grows has no maximum.
            if (decrement < 1e-7 and moving.any()) or not (found := self._uphill(parts, at, step, likelihood)):
                break
            at, (likelihood, score, information) = found
        sizes = np.abs(at) * spread * np.where(moving, 1, 1e-3)
        raise CoxError("separated", np.flatnonzero(sizes >= sizes.max() / 10).tolist())

    def _uphill(self, parts: list[Floats], at: Floats, step: Floats, likelihood: float) -> tuple[Floats, Sums] | None:
        for share in 0.5 ** np.arange(_MAX_HALVINGS):
            found = self._sums(parts, at + share * step)
            if found[0] >= likelihood - 1e-9 * (1 + abs(likelihood)) and np.isfinite(found[2]).all():
                return at + share * step, found
        return None

    def proportionality(self, design: Floats, fit: CoxFit, terms: Sequence[Sequence[int]]) -> list[float]:
        """For each term, the score test of an effect that changes in step with the Kaplan-Meier curve."""
        times, survival = kaplan_meier(self.time, self.event)
        clock = 1 - survival[np.searchsorted(times[1:], self.time)]
        clock -= clock[self.event].mean()
        parts = self._sorted(design)
        (_, score, cross), (_, _, own) = (self._sums(parts, fit.coefficients, clock**power) for power in (1, 2))
        left = own - cross @ fit.covariance @ cross
        return [float(score[each] @ _inverse(left[np.ix_(each, each)]) @ score[each]) for each in map(list, terms)]


def _inverse(information: Floats) -> Floats:
    scale = np.sqrt(np.maximum(np.diag(information), 1e-300))
    scaled = information / np.outer(scale, scale)
    return np.asarray(np.linalg.inv(scaled + 1e-15 * np.eye(len(scale))) / np.outer(scale, scale))


def _check_rank(information: Floats, scale: Floats, sizes: Floats) -> None:
    if (constant := scale <= 1e-11 * sizes).any():
        raise CoxError("collinear", np.flatnonzero(constant).tolist())
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    if len(values) and values[0] < 1e-10:
        raise CoxError("collinear", np.flatnonzero(np.abs(vectors[:, 0]) > 1e-3).tolist())


def kaplan_meier(time: Floats, event: Bools) -> tuple[Floats, Floats]:
    """0 and each time of an event, and the share who survive it."""
    times, deaths = np.unique(time[event], return_counts=True)
    at_risk = len(time) - np.searchsorted(np.sort(time), times)
    return np.append(0.0, times), np.append(1.0, np.cumprod(1 - deaths / at_risk))
