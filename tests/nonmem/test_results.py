import json

import pytest

from scm_cli.nonmem.results import read_run
from scm_cli.report.run import describe_run
from tests.support import REFERENCE, needs_reference, reference_rows

OPENING = """$PROB x ; 0MINIMIZATION SUCCESSFUL, AN ERROR WAS FOUND
1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION 7.5.1
 PROBLEM NO.:         1
 #METH: First Order
 #TERM:
"""
ENDING = " NO. OF FUNCTION EVALUATIONS USED:  42\n #TERE:\n #OBJV:*****   -12.346   *****\nStop Time:\n"
EXT = "TABLE NO. 1: First Order: Problem=1\n ITERATION THETA1 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 1.0-100 2 3 {}\n"


@needs_reference
@pytest.mark.parametrize("row", reference_rows("nonmem/outputs/expected.csv"), ids=lambda row: row["file"])
def test_real_listings(row):
    path = REFERENCE / "nonmem" / "outputs" / row["file"]
    run = json.loads(json.dumps(describe_run(path), allow_nan=False))
    assert (run["status"], run["covariance_status"]) == (row["status"], row["covariance_status"])
    assert run["nonmem_version"] == (row["nonmem_version"] or None)
    assert run["function_evaluations"] == (int(row["function_evaluations"]) if row["function_evaluations"] else None)
    # The listing has three decimals.
    assert run["ofv"] == (pytest.approx(float(row["final_ofv"]), abs=5e-4) if row["final_ofv"] else None)
    assert read_run(path).ext_ofv == (float(row["ext_final_ofv"]) if row["ext_final_ofv"] else None)
    assert bool(run["estimates"]) or not row["final_ofv"]


@pytest.mark.parametrize(
    ("text", "status", "ofv"),
    [
        (f"{OPENING}0MINIMIZATION SUCCESSFUL\n{ENDING}", "successful", -12.346),
        (
            f"{OPENING}0MINIMIZATION TERMINATED\n DUE TO ROUNDING ERRORS (ERROR=134)\n{ENDING}",
            "rounding-errors",
            -12.346,
        ),
        (f"{OPENING}0MINIMIZATION SUCCESSFUL\n", "truncated", None),
        (OPENING.splitlines()[0], "truncated", None),
        ("", "truncated", None),
    ],
)
def test_the_echo_of_the_control_stream_is_not_taken_for_the_report(tmp_path, text, status, ofv):
    (tmp_path / "a.lst").write_text(text)
    run = read_run(tmp_path / "a.lst")
    assert (run.listing.status, run.ofv) == (status, ofv)


@pytest.mark.parametrize(("objective", "ofv", "theta"), [(-12.34567, -12.34567, 1e-100), (99.0, -12.346, None)])
def test_the_ext_file_is_used_only_if_it_is_from_the_same_run(tmp_path, objective, ofv, theta):
    (tmp_path / "a.lst").write_text(f"{OPENING}0MINIMIZATION SUCCESSFUL\n{ENDING}")
    (tmp_path / "a.ext").write_text(EXT.format(objective))
    run = read_run(tmp_path / "a.lst")
    assert (run.ofv, run.estimates.get("THETA1")) == (ofv, theta)
