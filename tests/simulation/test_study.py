"""Search methods compared on simulated trials."""

import json

import numpy as np
import pytest

from scm_cli.errors import InputError
from scm_cli.report.comparison import Comparison
from scm_cli.simulation.design import Arm, records_of
from scm_cli.simulation.trial import observed
from scm_cli.workflow.study import run_study
from tests.support import BASE_MODEL, CONFIG, edit, model_of

STUDY = """\
data_sets: 2
population: {template: trial.csv, keep: AGE}
design:
  - {subjects: 40, doses: {TIME: 0, AMT: 100}, samples: {TIME: [1, 3 to 5, 12]}}
simulation: truth.mod
truth: {parameters: V, covariates: WT}
methods:
  All: {method: scm}
  <b>Few: {method: guided, p_forward: 0.005}
"""
TRUTH = BASE_MODEL.replace("TVV = THETA(2)", "TVV = THETA(2)*(WT/70)**2").replace("0.1 0.1", "0.04 0.04")


def write_study(trial):
    (trial / "truth.mod").write_text(TRUTH)
    (trial / "study.yaml").write_text(CONFIG.replace("[AGE, SEX, RACE]}", "SEX}") + STUDY)
    return trial / "study.yaml"


@pytest.fixture
def config(trial):
    return write_study(trial)


def test_a_small_study_finds_the_truth_and_later_calls_add_to_it(config):
    comparison = run_study(config)
    assert (
        comparison.searches.true_relations.tolist() == [1] * 4 and comparison.searches.final_ofv.round().nunique() == 2
    )
    assert comparison.efficiency.models_saved[1] > 50 and "<b>" not in (comparison.out / "report.html").read_text()
    before = {path: path.stat().st_mtime_ns for path in comparison.out.glob("samples/*")}
    edit(config, "0.005", "0.001")
    assert run_study(config, data_sets=3).searches.final_ofv[0] == comparison.searches.final_ofv[0]
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    assert json.loads((comparison.out / "study.json").read_text())["data_sets"] == 3
    edit(config, "subjects: 40", "subjects: 41")
    with pytest.raises(InputError, match="another model, data set or settings"):
        run_study(config)


def test_a_design_may_be_a_data_file(config):
    edit(config, "\n  - {subjects: 40, doses: {TIME: 0, AMT: 100}, samples: {TIME: [1, 3 to 5, 12]}}", " trial.csv")
    edit(config, "  All: {method: scm}\n", "")
    assert run_study(config, data_sets=1).selections.covariate.tolist() == ["WT"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p_forward: 0.005", "p_forwards: 0.005", r"study.yaml:18:28: unknown key p_forwards\s+Did you mean p_forward"),
        ("p_forward: 0.005", "seed: 5", "all methods have the same seed"),
        ("keep: AGE", "columns: [WT, AGE, SEX]", "has RACE, which the design and the population do not give"),
        ("3 to 5", "3-5", "TIME is '3-5'"),
        ("TIME: 0, AMT: 100", "TIME: 0", "these records have no AMT"),
        ("truth: {parameters: V,", "truth: {parameters: V1,", "V1 is not among the parameters"),
    ],
)
def test_mistakes_are_found_before_any_fit(config, old, new, message):
    edit(config, old, new)
    with pytest.raises(InputError, match=message):
        run_study(config)
    assert not config.with_name("study-results").exists()


def test_a_designs_records_and_their_simulated_observations():
    def fixed(**items):
        return {name: [(each, each) for each in np.atleast_1d(values)] for name, values in items.items()}

    columns = fixed(AMT=[50, 100], WT=140, AGE=1, SEX=0, RACE=1)
    arm = Arm(2000, columns, [fixed(TIME=0, FOOD=1), fixed(TIME=9, FOOD=0)], [{"TIME": [(1, 1), (2, 4), (9, 9)]}])
    table = records_of([arm], np.random.default_rng(1), lambda *_: "")
    assert table[:5].EVID.tolist() == [1, 0, 0, 0, 1] and table[:5].FOOD.tolist() == [1, 1, 1, 1, 0]
    assert table.AMT.value_counts().to_dict() == {0: 6000, 50: 2000, 100: 2000}
    assert table.TIME[2::5].describe()[["min", "mean", "max"]].tolist() == pytest.approx([2, 3, 4], abs=0.05)
    simulated = observed(table, model_of(TRUTH), 1, 1, None)
    logs = np.log(simulated.DV[1::5].to_numpy() / simulated.AMT[::5].to_numpy())
    # V is 160 with a variance of 0.04, and the residual variance is 0.02.
    assert (np.median(logs), logs.var()) == pytest.approx((-np.log(160) - 4 / 160, 0.06), abs=0.012)
    assert len(observed(table, model_of(TRUTH), 1, 1, 0.4)) == 4000 + (simulated.DV >= 0.4).sum()


def test_the_papers_measures_on_a_worked_example(tmp_path):
    def search(models, *names):
        relations = [
            {"parameter": parameter, "covariate": covariate, "level": level, "estimates": [0]}
            for parameter, covariate, level in names
        ]
        return {
            "error": None,
            "models_run": models,
            "function_evaluations": 9,
            "final_ofv": 0,
            "final_relations": relations,
        }

    names = ["WT", "BMI", "GENO"]
    correlations = {one: {other: 0.5 if "GENO" not in (one, other) else 0 for other in names} for one in names}
    facts = {"correlations": correlations, "coefficients": {"WT": 1, "GENO": 3}}
    found = search(100, ("CL", "GENO", 1), ("CL", "GENO", 2), ("CL", "BMI", None), ("V", "BMI", None))
    data_sets = [
        {"searches": {"A": found, "B": search(30, ("CL", "WT", None))}, **facts},
        {"searches": {"A": found, "B": found}, **facts},
        {"searches": {"A": found, "B": {"error": "no OFV"}}, **facts},
    ]
    comparison = Comparison(data_sets, {("CL", "WT"), ("CL", "GENO")}, 0.5, "builtin", tmp_path)
    own = comparison.relevance[comparison.relevance.method == "A"]
    assert (own.coefficients_mean.tolist(), own.relations_mean.tolist()) == ([4, 2, 1, 1], [3, 1, 1, 1])
    assert comparison.efficiency[["models_saved", "same_final_model"]].to_numpy().tolist() == [[0, 2], [35, 1]]
    assert comparison.inclusion.percent.tolist()[:4] == [100, 50, 0, 50]
    assert (comparison.true_coefficients, len(comparison.failures)) == (4, 1)
