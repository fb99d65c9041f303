"""No decision rests on a bad fit. NONMEM is scripted here; `fake_nmfe.py` says how."""

import re
import shutil

import pytest

from tests.runs.test_nonmem_engine import first_step, install, search
from tests.support import edit, run_search


def search_with(folder, old, new, **plan):
    install(folder, **plan)
    edit(folder / "search.yaml", old, new)
    return run_search(folder / "search.yaml", folder / "out")


def test_a_success_at_the_initial_values_is_refitted_and_selected(trial):
    for ofv in (1005, 999.5):
        shutil.rmtree(trial / "out", ignore_errors=True)
        assert first_step(search(trial, CL_WT=[{"ofv": ofv, "theta": "initial"}, {"ofv": 980}]))[0] == (
            980,
            "successful",
            "added",
        )


@pytest.mark.parametrize(
    ("scenes", "status"),
    [
        ([{"ofv": 999, "theta": "upper"}], "on-bound"),
        ([{"ofv": ofv, "theta": "initial"} for ofv in (999, 1003, 1004)], "stuck"),
        ([{"ofv": 1002}], "worse-than-parent"),
    ],
)
def test_a_fit_that_stays_bad_is_undecided_and_is_tried_in_the_next_step(trial, scenes, status):
    results = search(trial, CL_WT=[{"ofv": 980}], CL_AGE=scenes)
    assert first_step(results)[1][1:] == (status, "undecided") and len(results["steps"]) == 2
    assert f"No sound fit for CL-AGE ({status})" in (trial / "out" / "scmlog.txt").read_text()


def test_a_gain_that_the_candidates_share_shows_a_stuck_parent(trial):
    plan = {"base": [{"ofv": 4300}, {"ofv": 1000}], "CL_WT": [{"ofv": 999}], "CL_AGE": [{"ofv": 1700}, {"ofv": 998}]}
    results = search(trial, **plan)
    assert first_step(results) == [(999, "successful", "not significant"), (998, "successful", "not significant")]
    assert (results["base_ofv"], results["final_relations"]) == (1000, [])
    assert any("stuck at 4300.00" in warning for warning in results["warnings"])
    again = search(trial, base=[{}], CL_WT=[{}], CL_AGE=[{}])
    assert again["steps"] == results["steps"]


def test_a_reduced_model_that_beats_its_parent_has_the_parent_refitted(trial):
    plan = {"start": [{"ofv": 990}, {"ofv": 950}], "no_CL_WT": [{"ofv": 980}], "no_CL_AGE": [{"ofv": 995}]}
    results = search_with(trial, "direction: forward", "direction: backward", **plan)
    assert results["final_ofv"] == 950 and len(results["final_relations"]) == 2


def test_a_relation_that_went_in_on_its_parents_own_gain_does_not_stay(trial):
    plan = {"base": [{"ofv": 1000}, {"ofv": 901}], "CL_WT": [{"ofv": 900}]}
    install(trial, **plan)
    edit(trial / "search.yaml", "direction: forward", "direction: both")
    edit(trial / "search.yaml", "[WT, AGE]}}", "[WT, AGE, SEX]}}")
    edit(trial / "search.yaml", "[WT, AGE]}\n", "[WT, AGE], categorical: SEX}\n")
    results = run_search(trial / "search.yaml", trial / "out")
    assert (results["final_ofv"], results["final_relations"]) == (901, [])


def test_a_base_that_starts_at_its_optimum_does_not_starve_the_candidates(trial):
    results = search(trial, base=[{"ofv": 1000, "evaluations": 6}])
    text = (trial / "out" / results["steps"][0]["candidates"][0]["folder"] / "model.mod").read_text()
    assert int(re.search(r"MAXEVALS=(\d+)", text)[1]) >= 150


def test_the_noise_of_importance_sampling_is_no_bad_fit(trial):
    edit(trial / "base.mod", "METHOD=1 INTERACTION MAXEVAL=9999", "METHOD=SAEM CTYPE=3\n$EST METHOD=IMP EONLY=1")
    results = search(trial, CL_WT=[{"ofv": 1000.8}])
    assert first_step(results)[0] == (1000.8, "successful", "not significant") and results["refits"] == 0


def test_output_beside_the_base_model_is_never_taken_for_its_own(trial):
    results = search(trial, base=[{"ofv": 5000}])
    for path in next((trial / "out" / "models").glob("base-*")).glob("model.[le]*"):
        shutil.copyfile(path, trial / f"base{path.suffix}")
    (trial / "base.phi").write_text("TABLE NO. 1\n")
    shutil.rmtree(trial / "out")
    results = search(trial)
    assert results["base_ofv"] == 1000
    folder = trial / "out" / results["steps"][0]["candidates"][0]["folder"]
    assert not re.search(r"\$ETAS|MCETA|\.phi", (folder / "model.mod").read_text())
