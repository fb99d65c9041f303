"""Inputs on which tools of this kind have failed, as whole searches."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from scm_cli.nonmem.results import read_run
from tests.runs.test_nonmem_engine import first_step, install
from tests.support import BASE_MODEL, edit, run_search, trial_data, write_trial


def configure(folder, **settings):
    (folder / "search.yaml").write_text(json.dumps({"model": "base.mod", "engine": "builtin", **settings}))
    return folder / "search.yaml"


def scripted(folder, names, plan, **settings):
    """A search of covariates on CL, in which the OFV is 1000 less the drops whose names are all in the model."""
    data, random = trial_data(), np.random.default_rng(1)
    extra = [name for name in names if name not in data]
    data = data.assign(**{name: random.uniform(1, 2, 61)[data.ID] for name in extra})
    write_trial(folder, BASE_MODEL.replace("RACE", " ".join(["RACE", *extra])), data=data.assign(RACE=data.ID % 4 + 1))
    install(folder, **plan)
    kinds = {"continuous": [name for name in names if name != "RACE"], "categorical": "RACE"}
    scope = {"exploratory": {"parameters": "CL", "covariates": list(names), "form": settings.pop("form", "linear")}}
    return run_search(
        configure(folder, engine={"command": "bin/nmfe75"}, covariates=kinds, scope=scope, **settings), folder / "out"
    )


def final(results):
    return [each["covariate"] for each in results["final_relations"]]


@pytest.mark.parametrize(("drop", "kept"), [(30, "ABCD"), (8, "ACD")])
def test_after_a_retest_the_model_the_log_and_the_refit_agree(tmp_path, drop, kept):
    drops = {"CL_A": 50, "CL_B": drop, "CL_A CL_C": 20, "CL_C CL_D": 15}
    results, out = scripted(tmp_path, "ABCD", {"drops": drops}), tmp_path / "out"
    assert sum(bool(step["retest"] and step["selected"]) for step in results["steps"]) == 2
    assert final(results) == re.findall(r"; CL_(\w)", (out / "final" / "model.mod").read_text()) == list(kept)
    assert re.findall(
        r"(\w)-2", (out / "scmlog.txt").read_text().split("after this step:")[-1].split("---")[0]
    ) == list(kept)
    assert results["final_fit"]["ofv"] == results["final_ofv"] == 915 - 30 * ("B" in kept)


def test_a_relation_that_changed_form_is_still_tested_against_no_effect(tmp_path):
    plan = {"drops": {"CL_WT": 8, "CL_WT (WT/": 0.5}}
    results = scripted(tmp_path, ["WT"], plan, form=["linear", "power"], progression="next", method="scm")
    moves = [
        (each["form"], each["against"], each["decision"]) for step in results["steps"] for each in step["candidates"]
    ]
    assert moves[:3] == [("linear", None, "added"), ("power", "linear", "changed"), ("power", None, "removed")]
    assert final(results) == []


def test_joint_coding_has_its_degrees_of_freedom(tmp_path):
    trial = scripted(tmp_path, ["RACE"], {"drops": {"CL_RACE": 7}}, coding="joint")["steps"][0]["candidates"][0]
    assert (trial["level"], trial["df"], trial["decision"]) == (None, 3, "not significant")


def test_a_long_search_in_a_deep_folder_stays_shallow(tmp_path):
    folder = tmp_path / ("x" * max(200 - len(str(tmp_path)), 1))
    names = [f"C{number}X" for number in range(15)]
    results = scripted(folder, names, {"drops": {f"CL_{name}": 20 for name in names}}, direction="forward")
    models = list((folder / "out" / "models").rglob("model.mod"))
    assert len(final(results)) == 15 and {path.parents[2] for path in models} == {folder / "out"}
    assert max(len(re.search(r"\$DATA (\S+)", path.read_text())[1]) for path in models) <= 80


def test_each_estimate_is_its_own_runs_when_the_first_candidate_fails(tmp_path):
    plan = {"CL_AGE": [{}], "CL_WT": [{"ofv": 999, "theta": 0.001}], "CL_RACE": [{"ofv": 998, "theta": 0.3}]}
    scripted(tmp_path, ["AGE", "WT", "RACE"], plan, coding="joint")
    table = pd.read_csv(tmp_path / "out" / "raw_results.csv").set_index("relation").filter(regex=r"^CL.*-\d$")
    assert [row.dropna().to_dict() for _, row in table[1:].iterrows()] == [
        {},
        {"CLWT-2-1": 0.001},
        {f"CLRACE-2-{index}": 0.3 for index in (1, 2, 3)},
    ]


def test_the_best_ofv_wins_beside_nan_and_no_output(tmp_path):
    plan = {"CL_A": [{"ofv": float("nan")}], "CL_B": [{}], "CL_C": [{"ofv": 990}], "CL_D": [{"ofv": 980}]}
    decisions = [each[2] for each in first_step(scripted(tmp_path, "ABCD", plan, max_steps=1, direction="forward"))]
    assert decisions == ["undecided", "undecided", "significant", "added"]


def test_the_larger_of_two_huge_drops_wins(tmp_path):
    assert scripted(tmp_path, "AB", {"drops": {"CL_A": 1600, "CL_B": 2000}})["steps"][0]["selected"]["covariate"] == "B"


def test_a_weight_that_varies_with_a_censored_row_no_typical_value_and_a_given_centre(tmp_path):
    data = trial_data()
    data = data.assign(WT=data.WT * 1.2 + data.TIME / 10, RACE=(data.index == 4).astype(int))
    censored = (
        "IF (RACE.EQ.1) THEN\nF_FLAG = 1\nY = PHI((0.5 - F)/(0.1*F))\nELSE\nF_FLAG = 0\nY = F*(1 + EPS(1))\nENDIF"
    )
    model = BASE_MODEL.replace("Y = F*(1 + EPS(1))", censored).replace("METHOD=1", "METHOD=1 LAPLACE")
    write_trial(tmp_path, model.replace("  TVCL = THETA(1)\n", "").replace("TVCL", "THETA(1)"), data=data)
    scope = {"exploratory": {"parameters": "CL", "covariates": "WT", "form": "power"}}
    results = run_search(configure(tmp_path, covariates={"continuous": "WT", "reference": {"WT": 70}}, scope=scope))
    assert (
        final(results) == ["WT"]
        and results["final_relations"][0]["reference"] == 70 < results["covariates"][0]["median"]
    )
    assert "(WT/70)**" in (tmp_path / "search-results" / "final" / "model.mod").read_text()


def test_long_codes_with_an_ignore_list_in_a_scope_of_categories_alone(tmp_path):
    data = trial_data()
    write_trial(tmp_path, data=data.assign(SEX=data.SEX + 123456))
    edit(tmp_path / "base.mod", "IGNORE=@", "IGNORE=@ IGNORE=(ID.EQ.7)")
    scope = {"exploratory": {"parameters": "CL", "covariates": "SEX"}}
    results = run_search(configure(tmp_path, covariates={"categorical": "SEX"}, scope=scope))
    assert [level["codes"] for level in results["covariates"][0]["levels"]] == [[123456], [123457]]
    estimate = read_run(tmp_path / "search-results" / "final" / "model.lst").estimates["THETA3"]
    assert results["final_relations"][0]["level"] == 123457 and estimate == pytest.approx(-0.4, abs=0.1)
