"""`scmplus er fit` and `scmplus er study`."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from scm_cli.errors import InputError
from scm_cli.resources import Templates
from scm_cli.simulation.exposure import Kinetics, Regimen
from scm_cli.survival.formulas import Formula
from scm_cli.survival.trials import Analysis, Truth, Weibull, hazard_ratios
from scm_cli.workflow.exposure_fit import analyse_trial
from scm_cli.workflow.exposure_study import study_analysis
from scm_cli.workflow.fit import fit_file
from tests.support import BASE_MODEL, ROOT, edit, read_table, write_trial

ONCOLOGY = ROOT / "configs" / "oncology"
TRIAL = pd.read_csv(ONCOLOGY / "trial.csv")
TREATED = TRIAL[TRIAL.ARM == "treated"]


def analyse(folder, table=TREATED, **changes):
    if table is not None:
        table.to_csv(folder / "trial.csv", index=False)
    config = {"data": "trial.csv", "time": "OS", "event": {"column": "DEATH", "value": 1}, "exposure": "PCMIN"}
    (folder / "fit.yaml").write_text(yaml.safe_dump(config | {"adjust_for": ["log(ECD)", "RACE"]} | changes))
    return analyse_trial(folder / "fit.yaml")


def test_quintiles_the_slope_and_the_plotted_numbers(tmp_path):
    analysis = analyse(tmp_path)
    results, groups = analysis.summary, pd.qcut(TREATED.PCMIN, 5, labels=False)
    assert [each["patients"] for each in results["groups"]] == groups.value_counts().sort_index().tolist()
    ratios = [1, *(np.exp(results["adjusted"]["coefficients"][f"PCMIN=Q{number}"]) for number in range(2, 6))]
    assert results["adjusted"]["slope"] == pytest.approx(np.polyfit(range(5), ratios, 1)[0])
    without = analyse(tmp_path, adjust_for="RACE").summary["adjusted"]
    assert results["leave_one_out"][1]["coefficient"] == pytest.approx(without["coefficients"]["PCMIN=Q5"])
    ratio = results["adjusted"]["tests"][1]["likelihood_ratio"]
    assert ratio == pytest.approx(2 * (results["adjusted"]["log_likelihood"] - without["log_likelihood"]))
    at_risk = re.findall(r'class="at-risk">(\d+)<', (analysis.out / "report/kaplan-meier.svg").read_text())
    assert list(map(int, at_risk[:3])) == [(TREATED.OS[groups == 0] >= at).sum() for at in (0, 5, 10)]


def test_selection_keeps_the_exposure_and_fits_all_models_to_the_same_rows(tmp_path):
    table = TRIAL.assign(NOISE=np.where(TRIAL.index < 20, np.nan, TRIAL.index % 7), TWICE=2 * TRIAL.AGE)
    scope = {"structural": ["log(ECD)"], "exploratory": ["NOISE", "log(ALBUM)", "TWICE"]}
    results = analyse(tmp_path, table, control={"ARM": "control"}, adjust_for="AGE", scope=scope).summary
    assert list(results["adjusted"]["coefficients"])[5:] == ["AGE", "log(ECD)", "log(ALBUM)"]
    assert (results["patients"], results["missing"], results["groups"][0]["patients"]) == (629, {"NOISE": 20}, 386)
    assert results["unadjusted"]["null_log_likelihood"] == pytest.approx(results["adjusted"]["null_log_likelihood"])
    assert "TWICE could not be tested: it is collinear" in results["warnings"]


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_result(tmp_path):
    clean = analyse(tmp_path).summary["adjusted"]
    text = TREATED.assign(DEATH=TREATED.DEATH.map({0: "Alive", 1: "Dead"})).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "trial.csv").write_text("\ufeffTrial 7, final cut;;\n\n" + text + ";;;\n", newline="\r\n")
    assert analyse(tmp_path, None, event={"column": "death", "value": "dead"}).summary["adjusted"] == clean
    assert (
        analyse(tmp_path, TREATED.assign(DEATH=TREATED.DEATH + 1), event={"column": "DEATH", "value": 2}).summary[
            "adjusted"
        ]
        == clean
    )


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        ({}, {"event": "DEATH"}, "which value of DEATH is an event is not given"),
        ({"DEATH": 0}, {}, "there are no events"),
        ({"DEATH": np.resize(["1", "alive", "died"], 263)}, {}, "not clear whether alive, died"),
        ({"OS": TREATED.OS - 5}, {}, r"trial.csv:\d+: OS is negative"),
        ({"ID": TREATED.ID // 2}, {}, "has an earlier row too"),
        ({"PCMIN": ["<0.01", *TREATED.PCMIN[1:]]}, {}, "trial.csv:2: PCMIN is '<0.01'"),
        ({"PCMIN": TREATED.PCMIN.round()}, {"exposure": {"column": "PCMIN", "form": "log"}}, "not above 0"),
        ({"RACE": TREATED.RACE.mask((TREATED.DEATH == 0) & (TREATED.ID < 9), "Rare")}, {}, "RACE=Rare is 0 or inf"),
        ({}, {"adjust_for": ["AGE", "AGE/10"]}, "AGE, AGE/10 are collinear"),
        ({}, {"adjust_for": ["ALBUMIN"]}, r"fit.yaml:2:3: ALBUMIN is not a column[\s\S]*Did you mean ALBUM"),
        ({}, {"adjust_for": ["log(ECOG)"]}, "has no value where ECOG is 0"),
        ({}, {"adjust_for": ["__import__('os').getcwd()"]}, "neither a column nor a formula"),
        ({}, {"adjust_for": ["OS"]}, "already the outcome"),
    ],
)
def test_what_cannot_be_analysed_is_refused_with_its_cause(tmp_path, columns, changes, message):
    with pytest.raises(InputError, match=message):
        analyse(tmp_path, TREATED.assign(**columns), **changes)
    assert not (tmp_path / "fit-results").exists()


def test_formulas_read_any_column_name_and_take_medians_from_the_source():
    table = pd.DataFrame({"ph.ecog": [1.0, 2, np.nan], "log": [2.0, 4, 8], "wt (kg)": [1.0, 1, 1]})
    formula = Formula("log(LOG)^2 / median(ph.ecog) + (wt (kg) != 2)", table.columns, "here")
    expected = [np.log(2) ** 2 / 3 + 1, np.log(4) ** 2 / 3 + 1, np.nan]
    assert formula.values(table, table * 2) == pytest.approx(expected, nan_ok=True)


def test_exposure_from_parameters_agrees_with_closed_forms():
    cl, v, ka, amounts = np.array([2.0, 5.0]), np.array([30.0, 20.0]), np.array([1.5, 0.7]), np.array([100.0, 50.0])
    k, steady = cl / v, Regimen(12, 200, None)
    bolus, oral = (Kinetics.of_parameters({"CL": cl, "V": v} | more, Templates()) for more in ({}, {"KA": ka}))
    trough = amounts / v * (np.exp(-12 * k) + np.exp(-24 * k))
    assert bolus.exposure(amounts, Regimen(12, 2, None), "trough") == pytest.approx(trough)
    assert bolus.exposure(amounts, steady, "peak") == pytest.approx(amounts / v / (1 - np.exp(-12 * k)))
    assert bolus.exposure(amounts, Regimen(12, 1, 2), "peak") == pytest.approx(amounts / 2 / cl * (1 - np.exp(-2 * k)))
    # The trapezoids and the grid's nearest point are good to about four digits.
    assert oral.exposure(amounts, steady, "auc") == pytest.approx(amounts / cl, rel=3e-4)
    peak = amounts / v * (k / ka) ** (k / (ka - k))
    assert oral.exposure(amounts, Regimen(12, 1, None), "peak") == pytest.approx(peak, rel=3e-4)


def test_two_compartment_troughs_agree_with_the_matrix_exponential(tmp_path):
    """The table's own, to four digits, are by that."""
    given = {
        "parameters": {name: name for name in ("CL", "V1", "Q", "V2")},
        "regimen": {"dose": "3.6*WT", "interval": 21},
    }
    assert analyse(tmp_path, exposure=given).exposure == pytest.approx(TREATED.PCMIN.to_numpy(), rel=5e-3)


def test_exposure_from_a_fit_has_each_patients_own_clearance(tmp_path):
    folder = write_trial(tmp_path / "pk", BASE_MODEL.replace("ID TIME IPRED", "ID CL FIRSTONLY"))
    fit_file(folder / "base.mod")
    clearances = read_table(folder / "sdtab").set_index("ID").CL
    table = TREATED[:70].sample(frac=1, random_state=1)
    given = {
        "fit": "pk/base.mod",
        "metric": "auc",
        "form": "linear",
        "regimen": {"dose": "2*WT", "interval": 12, "doses": 99},
    }
    analysis = analyse(tmp_path, table, exposure=given, adjust_for=[])
    known = table[table.ID <= 60]
    assert analysis.exposure == pytest.approx((2 * known.WT / known.ID.map(clearances)).to_numpy(), rel=5e-4)
    assert analysis.summary["missing"] == {"exposure": 10}


def test_simulated_trials_have_their_weibull_times_and_only_adjustment_recovers_the_truth():
    random = np.random.default_rng(1)
    assert np.median(Weibull(10, 2).times(np.full(40_000, np.log(3)), random)) == pytest.approx(
        10 * np.sqrt(np.log(2) / 3), rel=0.01
    )
    illness = random.normal(size=(1, 3000))
    # With one exposure to a group, the adjusted model is exactly the true one.
    groups = pd.qcut(random.normal(0, 0.5, 3000) - 0.4 * illness[0], 5, labels=False)
    exposure = 0.1 * 2.0**groups
    truth = Truth(illness, np.array([0.5]), np.array([[1e-3]]), Weibull(10, 1.2), np.full(3000, -1.0), 0.2, 2, (0, 40))
    analyses = {"plain": Analysis("groups", illness[:0]), "adjusted": Analysis("groups", illness)}
    true, found = hazard_ratios(truth, exposure, analyses, 5, [[seed] for seed in range(40)])
    risks = pd.Series(np.exp(-(exposure**2) / (0.04 + exposure**2))).groupby(groups).mean()
    assert true == pytest.approx((risks / risks[0]).to_numpy())
    # A trial's ratios have an SD of 0.05.
    assert found["adjusted"].mean(axis=0) == pytest.approx(true, abs=0.03)
    assert found["plain"].mean(axis=0)[-1] < true[-1] - 0.2


def test_the_shipped_study_at_a_small_size(tmp_path):
    config = shutil.copytree(ONCOLOGY, tmp_path / "copy") / "study.yaml"
    edit(config, "patients: 5000\ntrials: 100", "patients: 600\ntrials: 4")
    edit(config, "0.3, 0.6, 1.2, 2.4, 3.6, 4.8", "0.3, 4.8")
    recovery = study_analysis(config)
    assert len(recovery.measures) == 2 * (6 + 7 + 2 * (12 + 5))
    assert recovery.exposures[4.8] == pytest.approx(16 * recovery.exposures[0.3])
    assert np.median(recovery.exposures[4.8]) == pytest.approx(TREATED.PCMIN.median() * 4.8 / 3.6, rel=0.2)
    first, row = recovery.outcomes[0], recovery.measures.iloc[0]
    errors = [np.sqrt(np.mean((first.ratios[:, group] - first.truth[group]) ** 2)) for group in range(1, 5)]
    assert (row.rmse, row.slope) == pytest.approx(
        (np.mean(errors), np.median(np.polyfit(range(5), first.ratios.T, 1)[0]))
    )
    before = (recovery.out / "results.json").read_text()
    assert json.loads(before)["measures"][0]["rmse"] == row.rmse
    assert (study_analysis(config).out / "results.json").read_text() == before
