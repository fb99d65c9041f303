"""One column's distribution given others, fitted to weighted patients, and draws from it.

Van Buuren (2018), Flexible Imputation of Missing Data, 2nd edition, sections 3.4 and 3.6.
"""

import numpy as np

from scm_cli.arrays import Floats, Ints

DONORS = 5
_RIDGE = 1.0
"""On standardised predictors. It keeps a rare or perfectly predicted level, and collinear columns, finite."""


def _ridge(size: int) -> Floats:
    """The first predictor is the intercept."""
    return np.diag(np.where(np.arange(size), _RIDGE, 1e-8))


def match_means(
    known: Floats,
    response: Floats,
    weights: Floats,
    wanted: Floats,
    random: np.random.Generator,
    donors: int = DONORS,
) -> Ints:
    """Predictive mean matching: for each row of `wanted`, one of the rows of `known` with a prediction near its own."""
    weighted = known.T * weights
    coefficients = np.linalg.solve(weighted @ known + _ridge(known.shape[1]), weighted @ response)
    # Where the predictors are few or categorical, many predictions are equal. All of those have to be donors.
    jitter = 1e-9 * (response.std() or 1)
    means, targets = (rows @ coefficients + jitter * random.standard_normal(len(rows)) for rows in (known, wanted))
    order, donors = np.argsort(means), min(donors, len(known))
    first = np.searchsorted(means[order], targets) - (donors + random.integers(0, 2, len(wanted))) // 2
    return order[first.clip(0, len(known) - donors) + random.integers(0, donors, len(wanted))]


def draw_levels(known: Floats, levels: Ints, weights: Floats, wanted: Floats, random: np.random.Generator) -> Ints:
    """Multinomial logistic regression; `levels` count from 0."""
    observed = np.eye(levels.max() + 1)[levels]
    size, count = known.shape[1], observed.shape[1]
    coefficients = np.zeros((size, count))
    coefficients[0] = np.log(weights @ observed + 1e-12)
    ridge = _ridge(size)

    def loss(trial: Floats) -> float:
        likelihoods = _shares(known @ trial)[np.arange(len(levels)), levels]
        return float(-weights @ np.log(likelihoods + 1e-300) + np.sum(trial * (ridge @ trial)) / 2)

    # Newton steps with each level's own block of the Hessian, so that the cost grows no faster than the levels.
    current = loss(coefficients)
    for _ in range(100):
        shares = _shares(known @ coefficients)
        gradient = known.T @ (weights[:, None] * (observed - shares)) - ridge @ coefficients
        blocks = [(known.T * (weights * share * (1 - share))) @ known + ridge for share in shares.T]
        step = np.linalg.solve(np.array(blocks), gradient.T[:, :, None])[:, :, 0].T * (count - 1) / count
        while (reached := loss(coefficients + step)) > current + 1e-9:
            step /= 2
        coefficients, gain, current = coefficients + step, current - reached, reached
        if gain < 1e-2:
            break
    below = _shares(wanted @ coefficients).cumsum(axis=1)[:, :-1]
    return np.asarray((random.random((len(wanted), 1)) > below).sum(axis=1))


def _shares(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
