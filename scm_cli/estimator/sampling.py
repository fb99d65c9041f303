"""Importance sampling of each subject's ETAs: the OFV without FOCE's approximation, and conditional draws."""

from dataclasses import dataclass

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.conditional import Conditional, Settings
from scm_cli.estimator.objective import Objective, Point
from scm_cli.nonmem.model import Parameters

LEAST_SAMPLES = 1024
"""For an OFV."""
_SAMPLES_A_DRAW = 20
_WIDTHS = np.array([1.1] * 7 + [2.5])
"""Proposals take these multiples of the conditional standard deviation in turn; the wide one covers the tails."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Each subject's weighted ETAs, summed up. ETAs that are `0 FIX` are left out."""

    ofv: Floats
    mean: Floats
    covariance: Floats
    draws: Floats
    """[subject, draw, ETA]"""


def sample(objective: Objective, point: Point, samples: int, seed: int, draws: int = 0) -> Sample:
    """With `$MIX`, the OFV is that of the mixture and the rest is of each subject's most probable subpopulation."""
    conditional, random = objective.conditional, np.random.default_rng(seed)
    count = max(samples and max(samples, LEAST_SAMPLES), _SAMPLES_A_DRAW * draws, 256)
    parts = []
    for modes, settings in zip(point.modes, objective.mixture.settings, strict=True):
        mean, covariance = conditional.etas(modes), conditional.covariances(modes)
        pilot = _weigh(conditional, point.parameters, settings, mean, covariance, min(count // 4, 256), 0, random)
        # Half of the old covariance stays, in case a few samples carried all the weight.
        covariance = (covariance + pilot.covariance) / 2
        parts.append(_weigh(conditional, point.parameters, settings, pilot.mean, covariance, count, draws, random))
    ofv, weights = objective.mixture.combine(point.parameters, np.array([part.ofv for part in parts]))
    best = np.argmax(weights, axis=0), np.arange(len(ofv))
    return Sample(
        ofv, *(np.array([getattr(part, name) for part in parts])[best] for name in ("mean", "covariance", "draws"))
    )


def _weigh(
    conditional: Conditional,
    parameters: Parameters,
    settings: Settings,
    centre: Floats,
    spread: Floats,
    count: int,
    draws: int,
    random: np.random.Generator,
) -> Sample:
    from scipy.special import ndtri
    from scipy.stats import qmc

    subjects, n = centre.shape
    omega, root = conditional.omega(parameters), np.linalg.cholesky(spread)
    precision = np.linalg.inv(omega)
    # Sobol points, shifted at random for each subject, have far less error than random ones.
    points = qmc.Sobol(max(n, 1), seed=random).random_base2(int(np.ceil(np.log2(count))))[:, :n]
    shift, widths = random.random((subjects, n)), np.repeat(_WIDTHS, len(points) // len(_WIDTHS))
    total, mean, square = np.full(subjects, -np.inf), np.zeros((subjects, n)), np.zeros((subjects, n, n))
    kept = np.repeat(centre[:, None, :], draws, axis=1)
    for uniform, width in zip(points, widths, strict=True):
        z = width * ndtri(np.clip((uniform + shift) % 1, 1e-12, 1 - 1e-12))
        offset = np.einsum("sij,sj->si", root, z)
        etas = centre + offset
        proposal = np.logaddexp.reduce(-(z * z).sum(axis=1)[:, None] / (2 * _WIDTHS**2) - n * np.log(_WIDTHS), axis=1)
        joint = conditional.deviance(parameters, settings, etas)[0] + ((etas @ precision) * etas).sum(axis=1)
        log_weight = np.maximum(-joint / 2, -1e300) - proposal
        total = np.logaddexp(total, log_weight)
        # Running weighted averages; and each draw is replaced with this sample's share of the weight so far.
        share = np.exp(log_weight - total)[:, None]
        mean += share * (offset - mean)
        square += share[:, :, None] * (offset[:, :, None] * offset[:, None, :] - square)
        kept = np.where((random.random((subjects, draws)) < share)[:, :, None], etas[:, None, :], kept)
    scale = np.linalg.slogdet(omega)[1] - np.linalg.slogdet(spread)[1]
    ofv = -2 * (total + np.log(len(_WIDTHS) / len(points))) + scale
    return Sample(ofv, centre + mean, square - mean[:, :, None] * mean[:, None, :], kept)
