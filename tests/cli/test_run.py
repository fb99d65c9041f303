"""Whole searches, on the built-in estimator."""

import json
import re
import shutil
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

from scm_cli.errors import InputError
from scm_cli.runs.folder import locked
from tests.runs.test_local import is_gone, wait_for
from tests.support import ROOT, edit, run_search, scmplus, trial_data, write_trial

PHASE3 = ROOT / "configs" / "phase3"


def name(relation):
    return f"{relation['parameter']}-{relation['covariate']}" + (
        "" if relation["level"] is None else f"={relation['level']}"
    )


def final(results):
    return {name(each) for each in results["final_relations"]}


def path_of(results):
    return [
        (step["direction"], step["selected"] and name(step["selected"]), len(step["candidates"]))
        for step in results["steps"]
    ]


def ofvs(results):
    return [each["ofv"] for step in results["steps"] for each in step["candidates"]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = write_trial(tmp_path_factory.mktemp("run") / "Model development (v2)")
    process = scmplus("run", folder / "search.yaml", "--jobs", 2)
    assert process.returncode == 0, process.stderr
    return folder, process, json.loads((folder / "search-results" / "results.json").read_text())


def test_the_true_effects_are_found_and_reported(finished):
    folder, process, results = finished
    assert final(results) == {"CL-WT", "V-WT", "CL-SEX=1"}
    for relation, truth in zip(results["final_relations"], (0.75, 1, -0.4), strict=True):
        assert abs(relation["estimates"][0] - truth) < 3 * relation["standard_errors"][0]
    assert process.stdout.startswith("Engine: builtin") and "Final model" in process.stdout
    assert max(len(line) for line in process.stdout.splitlines() if not line.startswith(("Results:", "Report:"))) <= 80
    assert pd.read_csv(folder / "search-results" / "steps.csv").ofv.tolist() == pytest.approx(ofvs(results))


def test_the_final_model_runs_as_it_stands_somewhere_else(finished, tmp_path):
    folder, _, results = finished
    copy = shutil.copytree(folder / "search-results" / "final", tmp_path / "elsewhere")
    assert scmplus("fit", "model.mod", cwd=copy).returncode == 0
    run = json.loads(scmplus("inspect", copy / "model.lst", "--json").stdout)
    assert run["ofv"] == pytest.approx(results["final_ofv"], abs=0.01) and run["covariance_status"] == "successful"
    assert (copy / "sdtab").is_file()


def test_results_do_not_depend_on_the_number_of_jobs(finished, tmp_path):
    assert run_search(finished[0] / "search.yaml", tmp_path / "out", jobs=1) == finished[2]


def test_the_nonmem_engine_takes_the_same_steps_through_subprocesses(finished, tmp_path):
    folder = write_trial(tmp_path)
    edit(
        folder / "search.yaml", "engine: builtin", "engine: {name: nonmem, command: scmplus-nmfe, options: -background}"
    )
    results = run_search(folder / "search.yaml")
    assert results["engine"] == "nonmem" and path_of(results) == path_of(finished[2])
    assert ofvs(results) == pytest.approx(ofvs(finished[2]), abs=0.01)


def test_the_same_command_again_fits_nothing_and_new_data_overwrite_nothing(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "moved")
    out = folder / "search-results"
    before = {path: path.stat().st_mtime_ns for path in out.rglob("model.lst")}
    assert scmplus("status", out).stdout == "State: finished\n"
    assert run_search(folder / "search.yaml") == finished[2]
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("model.lst")}
    write_trial(folder, data=trial_data(seed=2))
    assert run_search(folder / "search.yaml")["base_ofv"] != finished[2]["base_ofv"]
    assert json.loads((out / "earlier-1" / "results.json").read_text()) == finished[2]


def test_files_as_people_save_them_give_the_same_result(finished, trial):
    lines = (trial / "trial.csv").read_text().splitlines()
    header = ",".join(f'"{word}"' for word in lines[0].split(","))
    (trial / "trial.csv").write_bytes(
        "\r\n".join(["\ufeffStudy 12, cut 3", header, *lines[1:], ",,,", "", ""]).encode()
    )
    model = (trial / "base.mod").read_text().replace("; CL", "; CL in \xb5L").replace("\n", "\r\n")
    (trial / "base.mod").write_bytes(model.encode("latin-1"))
    assert ofvs(run_search(trial / "search.yaml")) == ofvs(finished[2])


def test_a_folder_that_is_not_ours_or_is_in_use_is_refused(trial):
    with pytest.raises(InputError, match="not the folder of a search"):
        run_search(trial / "search.yaml", trial)
    with locked(trial / "out"):
        process = scmplus("run", trial / "search.yaml", "--out", trial / "out")
    assert process.returncode == 2 and "another search is running" in process.stderr


def test_a_final_model_that_is_the_next_base_is_not_replaced(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    edit(folder / "search.yaml", "base.mod", "search-results/final/model.mod")
    with pytest.raises(InputError, match="would replace its own input"):
        run_search(folder / "search.yaml")


def test_bad_input_exits_with_2_and_no_traceback_before_anything_is_written(trial):
    edit(trial / "base.mod", "  S1 = V", '" CALL MINE')
    process = scmplus("run", trial / "search.yaml")
    assert process.returncode == 2 and re.match(r"Error: .*base\.mod:10: .* verbatim code", process.stderr)
    assert not (trial / "search-results").exists()


def test_check_shows_the_scope_and_its_code(trial):
    process = scmplus("check", trial / "search.yaml")
    assert process.returncode == 0 and "RACE=3 on V" in process.stdout and "TVCL = TVCL*CL_WT" in process.stdout


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_leaves_no_process_and_resumes(finished, trial, sent):
    command = [sys.executable, "-m", "scm_cli", "run", trial / "search.yaml"]
    # A test runner that was started in the background hands down an ignored SIGINT.
    process = psutil.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    journal = trial / "search-results" / "journal.jsonl"
    wait_for(lambda: journal.is_file() and journal.read_text())
    children = process.children(recursive=True)
    process.send_signal(sent)
    assert process.wait() == 130 and children and all(is_gone(child.pid) for child in children)
    assert run_search(trial / "search.yaml") == finished[2]


@pytest.mark.slow
def test_phase3_with_tiers_and_its_template_take_the_same_steps(tmp_path):
    plain, templated = (
        run_search(PHASE3 / f"{each}.yaml", tmp_path / each, engine="builtin") for each in ("tiers", "template")
    )
    assert path_of(plain) == path_of(templated) and ofvs(plain) == pytest.approx(ofvs(templated), abs=1e-3)
    assert {"CL-WT", "V-WT", "CL-GENO=4", "MAT-FOOD=0", "FREL-FOOD=0", "CL-NCI=1"} <= final(plain)


@pytest.mark.parametrize(("method", "models"), [("scm+", 262), pytest.param("scm", 403, marks=pytest.mark.slow)])
def test_phase3_flat_reaches_the_figures_of_an_independent_prototype(tmp_path, method, models):
    results = run_search(PHASE3 / "flat.yaml", tmp_path, method=method, engine="builtin")
    expected = {"CL-WT", "V-WT", "CL-GENO=1", "CL-NCI=1", "MAT-FOOD=0", "FREL-FOOD=0", "FREL-FORM=1", "FREL-GENO=2"}
    assert [results["base_ofv"], results["final_ofv"]] == pytest.approx([-1810.03, -2701.55], abs=0.01)
    assert (final(results), results["models_run"]) == (expected, models)
