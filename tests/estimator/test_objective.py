"""Each objective function against its textbook formula, in NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from scm_cli.nonmem.results import read_individuals
from tests.support import fit, read_table

OMEGA = np.array([[0.09, 0.03], [0.03, 0.16]])
SIGMA = np.array([[0.02, 0.01], [0.01, 0.05]])
TIMES = np.array([1.0, 1, 3, 3, 6, 8])
GROUPS = np.array([1, 1, 2, 2, 2, 3])
MODEL = """$PRED
F = THETA(1)*EXP(ETA(1))*EXP(-THETA(2)*EXP(ETA(2))*TIME)
Y = F + F*EPS(1)*EXP(0.3*ETA(2)) + EPS(2)*KIND + EPS(3)
$THETA 10 0.2
$OMEGA BLOCK(2) 0.09 0.03 0.16
$SIGMA BLOCK(2) 0.02 0.01 0.05
$SIGMA 0.03
$ESTIMATION MAXEVAL=0 """
KINDS = np.array([0, 1, 0, 4, -3, 1])


def data_set():
    random = np.random.default_rng(5)
    rows = [
        [subject, time, kind, group, round(10 * np.exp(-0.2 * time + random.normal(0, 0.25)), 3)]
        for subject in range(1, 4)
        for time, kind, group in zip(TIMES, KINDS, GROUPS, strict=True)
    ]
    return pd.DataFrame(rows, columns=["ID", "TIME", "KIND", "L2", "DV"])


def moments(eta, joined):
    mean = 10 * np.exp(eta[0] - 0.2 * np.exp(eta[1]) * TIMES)
    loadings = np.column_stack([mean * np.exp(0.3 * eta[1]), KINDS])
    shared = GROUPS[:, None] == GROUPS if joined else np.eye(len(TIMES))
    return mean, (loadings @ SIGMA @ loadings.T + 0.03) * shared


def slopes(function, eta, step=1e-4):
    return np.array([(function(eta + each) - function(eta - each)) / (2 * step) for each in step * np.eye(len(eta))])


def textbook_ofv(y, method, interaction, joined):
    def variance(eta):
        return moments(eta * interaction, joined)[1]

    def mean(eta):
        return moments(eta, joined)[0]

    def deviance(eta):
        return np.linalg.slogdet(variance(eta))[1] + (y - mean(eta)) @ np.linalg.solve(variance(eta), y - mean(eta))

    zero, precision = np.zeros(2), np.linalg.inv(OMEGA)
    if method == "0":
        total = slopes(mean, zero).T @ OMEGA @ slopes(mean, zero) + variance(zero)
        return np.linalg.slogdet(total)[1] + (y - mean(zero)) @ np.linalg.solve(total, y - mean(zero))
    near = optimize.minimize(lambda eta: deviance(eta) + eta @ precision @ eta, zero, method="Nelder-Mead").x
    mode = optimize.root(lambda eta: slopes(deviance, eta, 1e-5) + 2 * precision @ eta, near, tol=1e-10).x
    if "LAPLACE" in method:
        information = slopes(lambda eta: slopes(deviance, eta), mode) / 2
    else:
        inverse, g = np.linalg.inv(variance(mode)), slopes(mean, mode)
        scaled = inverse @ slopes(variance, mode)
        information = g @ inverse @ g.T + np.einsum("aij,bji->ab", scaled, scaled) / 2
    return deviance(mode) + mode @ precision @ mode + np.linalg.slogdet(OMEGA @ (precision + information))[1]


@pytest.mark.parametrize("joined", [False, True], ids=["", "L2"])
@pytest.mark.parametrize(("method", "interaction"), [("0", 0), ("1", 0), ("1", 1), ("1 LAPLACE", 0), ("1 LAPLACE", 1)])
def test_normal_observations(tmp_path, method, interaction, joined):
    data = data_set() if joined else data_set().drop(columns="L2")
    fit(tmp_path, f"{MODEL} METHOD={method}{' INTER' * interaction}", data)
    expected = [textbook_ofv(each.DV.to_numpy(), method, interaction, joined) for _, each in data.groupby("ID")]
    # The reference differentiates numerically.
    np.testing.assert_allclose(read_individuals(tmp_path / "model.phi").ofv, expected, atol=2e-5)


COUNTS = pd.DataFrame({"ID": np.repeat([1, 2, 3], 3), "DV": [0, 1, 0, 4, 7, 5, 2, 2, 3]})
POISSON = "$PRED\nRATE = THETA(1)*EXP(ETA(1))\nLL = DV*LOG(RATE) - RATE - GAMLN(DV + 1)\n{}\n$THETA 2\n$OMEGA 0.5\n"


def joint_density(counts):
    return lambda eta: stats.poisson.pmf(counts, 2 * np.exp(eta)).prod() * stats.norm.pdf(eta, scale=0.5**0.5)


@pytest.mark.parametrize(
    ("code", "option"),
    [
        ("Y = EXP(LL)", "LIKELIHOOD"),
        ("Y = -2*LL", "-2LL"),
        ("F_FLAG = 1\nY = EXP(LL)", ""),
        ("F_FLAG = 2\nY = -2*LL", ""),
    ],
)
def test_counts_by_laplace(tmp_path, code, option):
    expected = 0
    for _, each in COUNTS.groupby("ID"):
        total = each.DV.sum()
        mode = optimize.brentq(lambda eta, total=total: total - 6 * np.exp(eta) - eta / 0.5, -5, 5, xtol=1e-14)
        expected -= 2 * np.log(joint_density(each.DV)(mode) * np.sqrt(2 * np.pi / (6 * np.exp(mode) + 2)))
    run = fit(tmp_path, POISSON.format(code) + f"$EST METHOD=1 LAPLACE MAXEVAL=0 {option}", COUNTS)
    assert run.ofv == pytest.approx(expected, abs=1e-6)


def test_importance_sampling_and_its_draws_agree_with_quadrature(tmp_path):
    body = POISSON.format("Y = -2*LL") + "$EST METHOD=IMP EONLY=1 ISAMPLE=4000 -2LL"
    run = fit(tmp_path, body, COUNTS, draws=400)
    draws, expected = read_table(tmp_path / "model.ets"), 0
    for subject, each in COUNTS.groupby("ID"):
        density = joint_density(each.DV)
        mass = integrate.quad(density, -6, 6)[0]
        expected -= 2 * np.log(mass)
        cdf = np.vectorize(lambda x, density=density, mass=mass: integrate.quad(density, -6, x)[0] / mass)
        assert stats.kstest(draws["ETA(1)"][subject == draws.ID][:150], cdf).pvalue > 0.001
    # Laplace is off by 0.03 here.
    assert (run.listing.status, run.ofv) == ("completed", pytest.approx(expected, abs=0.005))


LINEAR = pd.DataFrame({"ID": np.repeat([1, 2, 3, 4], 2), "DV": [0.1, 0.4, 2.2, 1.9, 3.1, 2.8, -0.3, 0.2]})


def linear_ofv(mean):
    """Of each subject, with the variances 0.3 between and 0.1 within."""
    rows = LINEAR.DV.to_numpy().reshape(-1, 2)
    return -2 * stats.multivariate_normal([mean] * 2, 0.3 + 0.1 * np.eye(2)).logpdf(rows) - 2 * np.log(2 * np.pi)


def test_a_mixture(tmp_path):
    body = """$PRED\nY = THETA(1) + ETA(1) + EPS(1)\nIF (MIXNUM.EQ.2) Y = Y + THETA(2)\nBEST = MIXEST
    $MIX\nNSPOP = 2\nP(1) = THETA(3)\nP(2) = 1 - THETA(3)\n$THETA 0.1 2.4 0.4\n$OMEGA 0.3\n$SIGMA 0.1
    $EST METHOD=1 MAXEVAL=0\n$TABLE BEST FIRSTONLY NOAPPEND FILE=best"""
    expected = -2 * np.log(0.4 * np.exp(-linear_ofv(0.1) / 2) + 0.6 * np.exp(-linear_ofv(2.5) / 2)).sum()
    assert fit(tmp_path, body, LINEAR).ofv == pytest.approx(expected, abs=1e-8)
    assert read_table(tmp_path / "best").BEST.tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(
    "prior",
    [
        "$PRIOR NWPRI\n$THETAP 2 FIX\n$THETAPV 0.25 FIX\n$OMEGAP 0.5 FIX\n$OMEGAPD 6 FIX",
        "$PRIOR NWPRI NTHETA=1,NETA=1,NTHP=1,NETP=1\n$THETA 2 FIX 6 FIX\n$OMEGA 0.25 FIX\n$OMEGA 0.5 FIX",
    ],
)
def test_a_prior_moves_the_estimates_to_the_posterior_mode(tmp_path, prior):
    body = f"$PRED\nY = THETA(1) + ETA(1) + EPS(1)\n$THETA 1\n$OMEGA 0.3\n$SIGMA 0.1 FIX\n{prior}\n$EST METHOD=1 SIG=4"
    rows = LINEAR.DV.to_numpy().reshape(-1, 2)

    def negative_log_posterior(x):
        data = stats.multivariate_normal([x[0]] * 2, x[1] + 0.1 * np.eye(2)).logpdf(rows).sum()
        # With one dimension the inverse Wishart is an inverse gamma; this one has its mode at 0.5.
        return -(data + stats.norm.logpdf(x[0], 2, 0.5) + stats.invgamma.logpdf(x[1], 6 / 2 - 1, scale=6 * 0.5 / 2))

    expected = optimize.minimize(negative_log_posterior, [1, 1], method="Nelder-Mead", tol=1e-10).x
    estimates = fit(tmp_path, body, LINEAR).estimates
    np.testing.assert_allclose([estimates["THETA1"], estimates["OMEGA(1,1)"]], expected, rtol=1e-3)
