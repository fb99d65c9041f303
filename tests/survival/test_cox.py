"""The Cox model against R's survival package, and against its own definition."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from scm_cli.survival.cox import CoxError, Survival, kaplan_meier
from scm_cli.survival.trials import Weibull
from scm_cli.workflow.exposure_fit import analyse_trial
from tests.support import REFERENCE, ROOT

PBC = pd.read_csv(ROOT / "configs/pbc/pbc.csv").dropna(subset="copper")
TIME, DIED = PBC.time.to_numpy(float), (PBC.status == 2).to_numpy()
# From survival 3.5: coxph(Surv(ceiling(time/365), status == 2) ~ copper + age + log(bili) + strata(sex)), and cox.zph.
FROM_R = {
    "efron": [
        [0.0028745523123, 0.03726269393, 0.96803234848],
        [0.0010929559184, 0.0086787457385, 0.10394120572],
        [-581.69529015, -505.02297259],
        [0.72803284033, 1.1212680988, 0.035387669763, 2.1561822809],
    ],
    "breslow": [
        [0.0024755989363, 0.035403747486, 0.90051506767],
        [0.0010640672564, 0.0087381066991, 0.10272894095],
        [-586.14249577, -517.90934265],
        [0.27537163589, 0.86668604795, 0.039656266943, 1.3395174161],
    ],
}
_SHARED = REFERENCE / "datasets/cox-reference.json"
SHARED_FITS = json.loads(_SHARED.read_text())["fits"] if _SHARED.is_file() else []


@pytest.mark.parametrize("ties", FROM_R)
def test_heavy_ties_strata_and_the_test_of_proportional_hazards_agree_with_r(ties):
    survival = Survival(np.ceil(TIME / 365), DIED, pd.factorize(PBC.sex)[0], ties)
    fit = survival.fit(design := np.array([PBC.copper, PBC.age, np.log(PBC.bili)]))
    proportionality = survival.proportionality(design, fit, [[0], [1], [2], [0, 1, 2]])
    found = [fit.coefficients, fit.errors, [fit.null_log_likelihood, fit.log_likelihood], proportionality]
    for ours, theirs in zip(found, FROM_R[ties], strict=True):
        assert ours == pytest.approx(theirs, rel=1e-7)


def test_kaplan_meier_and_weibull_agree_with_r():
    times, shares = kaplan_meier(TIME, DIED)
    at = np.searchsorted(times, [1000, 2000, 4000], "right") - 1
    assert shares[at] == pytest.approx([0.82745878526, 0.69831593229, 0.39276042039])
    weibull = Weibull.fitted(TIME, DIED, np.zeros(len(TIME)))
    assert [weibull.scale, weibull.shape] == pytest.approx([4629.9112274, 1.1263346903])


@pytest.mark.parametrize("case", SHARED_FITS, ids=lambda case: f"{case['file']}-{case['n']}-{case['ties']}")
def test_the_reference_fits_through_a_config(case, tmp_path):
    event, terms = re.fullmatch(r"Surv\(time, status == (\d)\) ~ (.*)", case["formula"]).groups()
    config = {
        "data": str(REFERENCE / "datasets" / case["file"]),
        "time": "time",
        "event": {"column": "status", "value": event},
        "exposure": {"column": "age", "form": "linear"},
        "adjust_for": [term for term in terms.split(" + ") if term != "age"],
        "ties": case["ties"],
    } | ({"subset": case["subset"], "reference": {"rx": "Obs"}} if case["subset"] else {})
    (tmp_path / "fit.yaml").write_text(json.dumps(config))
    results = analyse_trial(tmp_path / "fit.yaml").summary
    ours = results["adjusted"]
    assert (results["patients"], results["events"]) == (case["n"], case["events"])
    for key in ("coefficients", "standard_errors"):
        assert {name.replace("=", ""): each for name, each in ours[key].items()} == pytest.approx(case[key], rel=1e-6)
    assert [ours[key] for key in ("null_log_likelihood", "log_likelihood", "score_test", "wald_test")] == pytest.approx(
        [case[key] for key in ("log_partial_likelihood_null", "log_partial_likelihood", "score_test", "wald_test")],
        abs=1e-6,
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_fit_is_the_maximum_of_efrons_likelihood_whatever_the_order_and_units(seed):
    random = np.random.default_rng(seed)
    design, time, event = random.normal(size=(2, 40)), random.integers(0, 8, 40) * 1.0, random.random(40) < 0.7

    def likelihood(coefficients):
        risk, total = np.exp(coefficients @ design), 0
        for at in np.unique(time[event]):
            dying = risk[event & (time == at)]
            left = risk[time >= at].sum() - np.arange(len(dying)) / len(dying) * dying.sum()
            total += np.log(dying).sum() - np.log(left).sum()
        return total

    fit = Survival(time, event).fit(design)
    assert fit.log_likelihood == pytest.approx(likelihood(fit.coefficients))
    assert all(likelihood(fit.coefficients + step) < fit.log_likelihood for step in random.normal(0, 1e-3, (10, 2)))
    order, units = random.permutation(40), np.array([1e6, 1e-6])
    other = Survival(time[order], event[order]).fit((design[:, order] + 1e3) * units[:, None])
    assert other.coefficients * units == pytest.approx(fit.coefficients)


@pytest.mark.parametrize(
    ("extra", "trouble", "places"),
    [
        (~DIED & (np.arange(len(PBC)) % 9 == 0), "separated", [1]),
        (-TIME, "separated", [1]),
        (2 * PBC.age + 1, "collinear", [0, 1]),
        (np.full(len(PBC), 0.1), "collinear", [1]),
    ],
)
def test_coefficients_that_the_data_do_not_determine_are_named(extra, trouble, places):
    with pytest.raises(CoxError) as error:
        Survival(TIME, DIED).fit(np.array([PBC.age, extra], dtype=float))
    assert error.value.trouble == trouble and list(error.value.places) == places
