"""The NONMEM engine, through real processes that leave made-up or real listings."""

import json
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest

from scm_cli.errors import InputError, ScmError
from scm_cli.runs.attempts import judge, read_attempt
from scm_cli.runs.engines import nonmem_engine
from scm_cli.runs.jobs import checksum
from scm_cli.runs.local import LocalExecutor
from tests.runs.test_local import finish
from tests.support import REFERENCE, edit, needs_reference, reference_rows, run_search

CAPPED = "DUE TO MAX. NO. OF FUNCTION EVALUATIONS EXCEEDED"
CONFIG = """model: base.mod
engine: {name: nonmem, command: bin/nmfe75, options: [-prdefault]}
direction: forward
retest: false
covariates: {continuous: [WT, AGE]}
scope: {exploratory: {parameters: CL, covariates: [WT, AGE]}}
"""


def install(folder, **plan):
    (folder / "plan.json").write_text(json.dumps(plan))
    script = folder / "bin" / "nmfe75"
    script.parent.mkdir(exist_ok=True)
    command = shlex.join(
        [sys.executable, "-S", str(Path(__file__).with_name("fake_nmfe.py")), str(folder / "plan.json")]
    )
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    (folder / "search.yaml").write_text(CONFIG)


def search(folder, **plan):
    install(folder, **plan)
    return run_search(folder / "search.yaml", folder / "out")


def first_step(results):
    return [(each["ofv"], each["status"], each["decision"]) for each in results["steps"][0]["candidates"]]


def test_each_fit_has_its_folder_options_and_cap_and_scratch_is_cleared(trial):
    results = search(trial, CL_WT=[{"ofv": 980, "theta": 0.0123}], final=[{"ofv": 980, "theta": 0.0123}])
    folder = trial / "out" / results["steps"][0]["candidates"][0]["folder"]
    assert sorted(path.name for path in folder.iterdir()) == [
        "arguments",
        "console.txt",
        "model.ext",
        "model.lst",
        "model.mod",
        "scmplus.done",
    ]
    assert json.loads((folder / "arguments").read_text()) == ["model.mod", "model.lst", "-prdefault"]
    assert "MAXEVALS=310\n  CTYPE=4" in (folder / "model.mod").read_text()
    assert results["engine"] == "nonmem" and results["final_relations"][0]["estimates"] == [0.0123]
    final = (trial / "out" / "final" / "model.mod").read_text()
    assert "MAXEVAL=9999" in final and "CTYPE" not in final and "$COV" in final and "$TABLE" in final


def test_a_capped_fit_is_continued_without_the_cap_before_it_decides(trial):
    results = search(trial, CL_WT=[{"ofv": 999, "ending": CAPPED, "theta": 0.0777}, {"ofv": 970}])
    assert first_step(results)[0] == (970, "successful", "added")
    text = (trial / "out" / results["steps"][0]["candidates"][0]["folder"] / "model.mod").read_text()
    assert "0.0777" in text and "MAXEVAL=9999" in text


def test_a_fit_that_is_worse_than_its_parent_is_restarted(trial):
    assert first_step(search(trial, CL_WT=[{"ofv": 1005}, {"ofv": 980}]))[0] == (980, "successful", "added")


def test_a_fit_that_stays_bad_is_shown_as_such_and_not_stashed(trial):
    results = search(trial, CL_WT=[{"ofv": 980}], CL_AGE=[{}])
    assert first_step(results)[1] == (None, "no-output", "undecided") and len(results["steps"]) == 2
    assert any("no sound fit for AGE on CL" in warning for warning in results["warnings"])


def test_many_fits_without_output_stop_the_search_only_if_the_base_model_fails_too(trial):
    def with_crashes(**plan):
        install(trial, **{name: [{}] for name in ("CL_WT", "CL_AGE", "V_WT", "V_AGE")}, **plan)
        edit(trial / "search.yaml", "parameters: CL", "parameters: [CL, V]")
        return run_search(trial / "search.yaml", trial / "out")

    with pytest.raises(ScmError, match=r"(?s)so does the base model.*Segmentation fault"):
        with_crashes(engine_check=[{}])
    assert first_step(with_crashes()) == [(None, "no-output", "undecided")] * 4


def test_a_final_fit_that_disagrees_is_reported(trial):
    warnings = search(trial, CL_WT=[{"ofv": 980}], final=[{"ofv": 985}])["warnings"]
    assert any("985.000 when refitted" in warning for warning in warnings)


def test_a_base_without_output_stops_the_search_with_what_the_script_said(trial):
    with pytest.raises(ScmError, match=r"(?s)base model gave no OFV.*Segmentation fault"):
        search(trial, base=[{}])
    assert search(trial)["base_ofv"] == 1000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nmfe75: line 310: gfortran: command not found", "cannot find its compiler"),
        ("NONMEM LICENSE HAS EXPIRED", "no valid licence"),
    ],
)
def test_a_fault_of_the_machine_stops_the_search_at_once_and_is_not_remembered(trial, words, message):
    with pytest.raises(ScmError, match=message):
        search(trial, CL_WT=[{"says": words}])
    assert not list((trial / "out" / "models").glob("*-2"))
    assert first_step(search(trial, CL_WT=[{"ofv": 980}]))[0] == (980, "successful", "added")


def test_a_parallel_file_and_extra_files_reach_the_fit(trial):
    install(trial)
    for name in ("mpi.pnm", "knots.txt"):
        (trial / name).write_text(name)
    edit(trial / "search.yaml", "[-prdefault]}", "[], parafile: mpi.pnm}\nexecutor: {cores: 8}\nextra_files: knots.txt")
    run_search(trial / "search.yaml", trial / "out")
    assert json.loads((trial / "out/final/arguments").read_text())[2:] == [
        f"-parafile={trial / 'mpi.pnm'}",
        "[nodes]=8",
    ]
    assert (trial / "out/final/knots.txt").read_text() == "knots.txt"


def test_nonmem_is_found_on_path_and_a_named_engine_never_falls_back(trial, monkeypatch):
    install(trial)
    edit(trial / "search.yaml", CONFIG.splitlines()[1], "")
    monkeypatch.setenv("PATH", str(trial / "bin"))
    assert run_search(trial / "search.yaml", trial / "out")["engine"] == "nonmem"
    monkeypatch.setenv("PATH", str(trial))
    assert run_search(trial / "search.yaml", trial / "out")["engine"] == "nonmem"
    with pytest.raises(InputError, match="found no nmfe script"):
        run_search(trial / "search.yaml", trial / "other", engine="nonmem")


def test_wrapping_nonmem_does_not_depend_on_what_the_estimator_supports(trial):
    edit(trial / "base.mod", "  S1 = V", 'S1 = FUNCA(V)\n" CALL MINE')
    edit(trial / "base.mod", "TRANS2", "TRANS2 OTHER=code/mine.f90")
    (trial / "code").mkdir()
    (trial / "code" / "mine.f90").write_text("END")
    assert search(trial)["models_run"] == 3
    assert "OTHER=mine.f90" in (trial / "out/final/model.mod").read_text() and (trial / "out/final/mine.f90").is_file()


@needs_reference
@pytest.mark.parametrize("row", reference_rows("nonmem/outputs/expected.csv"), ids=lambda row: row["file"])
def test_real_listings_are_judged_by_their_files(trial, row, workers):
    install(trial, fit=[{"listing": str(REFERENCE / "nonmem" / "outputs" / row["file"])}])
    (trial / "fit").mkdir()
    (trial / "fit" / "model.mod").touch()
    with closing(LocalExecutor(workers, 1)) as executor:
        executor.submit(nonmem_engine("bin/nmfe75", [], trial, "here").job(trial / "fit", checksum(b"")))
        finish(executor, 1)
    outcome = judge([read_attempt(trial / "fit")], None)
    assert outcome.status == row["status"]
    assert outcome.ofv == (pytest.approx(float(row["final_ofv"]), abs=5e-4) if row["final_ofv"] else None)
    assert outcome.sound == (row["status"] in ("successful", "successful-with-problems", "completed"))


@needs_reference
@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("licence-expired", ScmError, "no valid licence"),
        ("nmtran-unknown-option", InputError, "UNKNOWN OPTION"),
        ("pred-error-initial-nm710", ScmError, "V IS NEGATIVE"),
    ],
)
def test_real_failures_of_the_base_stop_the_search_in_nonmems_words(trial, name, error, message):
    with pytest.raises(error, match=message):
        search(trial, base=[{"listing": str(REFERENCE / "nonmem" / "outputs" / f"{name}.lst")}])


@needs_reference
def test_real_failures_of_a_candidate_do_not_stop_it(trial):
    bad = [
        {"listing": str(REFERENCE / "nonmem" / "outputs" / f"{name}.lst")}
        for name in ("hessian-nonpd", "interrupted-imp")
    ]
    assert first_step(search(trial, CL_AGE=[*bad, {"ofv": 950}]))[1] == (950, "successful", "added")
