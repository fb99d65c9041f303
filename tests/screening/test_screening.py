"""Predictions and screening tests, against real fits and SciPy."""

import numpy as np
import pytest
from scipy import stats

from scm_cli.nonmem.results import read_draws, read_individuals
from scm_cli.screening.correlations import etas_of, f_test
from scm_cli.workflow.fit import FitOptions, fit_file
from tests.cli.test_run import final
from tests.runs.test_nonmem_engine import install
from tests.support import BASE_MODEL, CONFIG, edit, model_of, run_search, trial_data, write_trial

TRUE = {"CL-WT", "V-WT", "CL-SEX=1"}


def test_the_f_test_is_pearsons_test_and_anova():
    random = np.random.default_rng(3)
    y, x, group = random.normal(size=40), random.normal(size=40), random.integers(0, 3, 40)
    assert f_test(y + x / 3, x[:, None]) == pytest.approx(stats.pearsonr(y + x / 3, x).pvalue)
    anova = stats.f_oneway(*(y[group == each] for each in range(3))).pvalue
    assert f_test(y, np.eye(3)[group][:, 1:]) == pytest.approx(anova)
    assert f_test(y, np.ones((40, 1))) == 1


def test_a_parameters_etas():
    model = model_of("$PK\nIOV = ETA(3)\nCL = EXP(ETA(1) + IOV + ETA(4))\nV = ETA(2)\nF1 = 1\n$OMEGA 1 1 1 0 FIX")
    assert [etas_of(model, name) for name in ("CL", "V", "F1")] == [[0, 2], [1], []]


def test_draws_and_conditional_variances_are_read_back(trial):
    fit_file(trial / "base.mod", None, FitOptions(draws=200))
    draws, individuals = read_draws(trial / "base.ets"), read_individuals(trial / "base.phi")
    ratio = draws.var(axis=1) / np.einsum("sii->si", individuals.covariances)
    assert draws.shape == (60, 200, 2) and ratio.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("style", ["typical values", "mu", "no eta"])
def test_predictions_are_near_the_fitted_gains(tmp_path, style):
    """With several levels at once, a covariate that varies in time, and missing values."""
    data = trial_data(200)
    data["AGE"] = (data.AGE + np.random.default_rng(1).normal(0, 5, len(data))).mask(data.ID == 2, -99)
    model = {
        "mu": BASE_MODEL.replace("  CL = TVCL*EXP(ETA(1))", "MU_1 = LOG(TVCL)\nCL = EXP(MU_1 + ETA(1))"),
        "no eta": BASE_MODEL.replace("TVV*EXP(ETA(2))", "TVV").replace("0.1 0.1", "0.1"),
    }.get(style, BASE_MODEL)
    config = CONFIG + "coding: joint\nleast_round: 99\np_backward: 1e-300\n"
    results = run_search(write_trial(tmp_path, model, config, data) / "search.yaml", method="guided")
    pairs = [
        (each["predicted_gain"], abs(each["delta_ofv"]), each["df"])
        for step in results["steps"]
        for each in step["candidates"]
        if each["ofv"]
    ]
    predicted, fitted, df = np.array([pair for pair in pairs if pair[1] < 30]).T
    assert len(fitted) > 10 and 2 in df
    np.testing.assert_allclose(predicted, fitted, rtol=0.25, atol=0.1)


@pytest.mark.parametrize("method", ["guided", "cossac"])
@pytest.mark.parametrize("engine", ["builtin", "{name: nonmem, command: scmplus-nmfe}"])
def test_the_true_effects_are_found_with_few_fits(trial, method, engine):
    edit(trial / "search.yaml", "builtin", engine)
    edit(
        trial / "search.yaml",
        "  exploratory:",
        "  structural: {parameters: V, covariates: WT, form: power}\n  exploratory:",
    )
    results = run_search(trial / "search.yaml", method=method)
    assert (results["method"], final(results)) == (method, TRUE) and results["models_run"] < 12
    unfitted = [each for step in results["steps"] for each in step["candidates"] if each["status"] == "not-fitted"]
    assert bool(unfitted) == (method == "guided") and all(each["ofv"] is each["p_value"] is None for each in unfitted)


@pytest.mark.parametrize(
    ("code", "cause"), [("  S1 = V", "where the fit has 1000.00"), ('S1 = V\n" CALL MINE', "verbatim")]
)
def test_where_the_estimator_cannot_follow_nonmem_the_search_says_so_and_is_scm_plus(trial, code, cause):
    install(trial, base=[{"ofv": 1000, "theta": 5}])
    edit(trial / "base.mod", "  S1 = V", code)
    results = run_search(trial / "search.yaml", method="guided")
    assert (results["method"], results["models_run"]) == ("scm+", 3) and cause in results["warnings"][0]
