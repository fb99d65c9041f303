import shutil

import numpy as np
import pandas as pd
import pytest

from scm_cli.errors import InputError, UnsupportedError
from scm_cli.nonmem.results import read_run
from scm_cli.workflow.fit import FitOptions, fit_file
from tests.support import BASE_MODEL, ROOT, edit, fit, read_table, tabulate

SUBJECTS, REPEATS = 40, 5
ONE_WAY = "$PRED\nY = THETA(1) + ETA(1) + EPS(1)\n$THETA {}\n$OMEGA {}\n$SIGMA {}\n$EST METHOD=1 SIG=4 {}"


@pytest.fixture
def balanced():
    random = np.random.default_rng(3)
    values = 5 + random.normal(0, 0.8, (SUBJECTS, 1)) + random.normal(0, 0.5, (SUBJECTS, REPEATS))
    return pd.DataFrame({"ID": np.repeat(np.arange(SUBJECTS), REPEATS), "DV": values.ravel().round(4)})


def closed_form(data):
    """The maximum-likelihood estimates of the balanced one-way model (Searle, Casella and McCulloch, chapter 3)."""
    by_subject = data.groupby("ID").DV
    within = by_subject.var().mean()
    return [data.DV.mean(), within, by_subject.mean().var(ddof=0) - within / REPEATS]


@pytest.mark.parametrize("start", [(1, 1, 1), (-300, 50, 1e-4), (5, 1e-9, 0.25)], ids=["near", "far", "collapsed"])
def test_estimates_have_their_closed_form(tmp_path, balanced, start):
    run = fit(tmp_path, ONE_WAY.format(*start, ""), balanced)
    assert run.listing.status == "successful"
    np.testing.assert_allclose(list(run.estimates.values()), closed_form(balanced), rtol=3e-4)


def test_kinks_from_the_ends_of_infusions_leave_the_standard_error_true_to_the_profile(tmp_path):
    model = shutil.copytree(ROOT / "configs/phase3", tmp_path / "phase3") / "base.mod"
    text = model.read_text()
    model.write_text(text.replace("$COVARIANCE", "$COVARIANCE MATRIX=R"))
    run, rises = read_run(fit_file(model)[0]), []
    for side in (-2, 2):
        share = run.estimates["THETA4"] + side * run.standard_errors["THETA4"]
        model.write_text(text.replace("(0, 0.4, 1)", f"{share} FIX").replace("$COVARIANCE", ""))
        rises.append(read_run(fit_file(model)[0]).ofv - run.ofv)
    # The profile is only roughly a parabola. This allows a tenth in the standard error.
    assert np.mean(rises) == pytest.approx(4, rel=0.2)


def test_standard_errors_have_their_closed_form(tmp_path, balanced):
    _, within, between = closed_form(balanced)
    total = within + REPEATS * between
    of_within = 2 * within**2 / (SUBJECTS * (REPEATS - 1))
    expected = [total / (SUBJECTS * REPEATS), of_within, (2 * total**2 / SUBJECTS + of_within) / REPEATS**2]
    run = fit(tmp_path, ONE_WAY.format(1, 1, 1, "\n$COV MATRIX=R"), balanced)
    np.testing.assert_allclose(list(run.standard_errors.values()), np.sqrt(expected), rtol=1e-3)
    np.testing.assert_allclose(np.diag(read_table(tmp_path / "model.cov").to_numpy()[:, 1:]), expected, rtol=2e-3)
    sandwich = fit(tmp_path, ONE_WAY.format(1, 1, 1, "\n$COV"), balanced).standard_errors
    means = balanced.groupby("ID").DV.mean()
    assert sandwich["THETA1"] == pytest.approx(means.std(ddof=0) / SUBJECTS**0.5, rel=1e-3)


def test_a_parameter_that_the_data_cannot_tell_fails_the_covariance_step_alone(tmp_path, balanced):
    run = fit(tmp_path, ONE_WAY.format("1 2", 1, 1, "\n$COV"), balanced)
    assert (run.listing.status, run.listing.covariance_status, run.estimates["THETA2"]) == ("successful", "aborted", 2)


def test_bounds_hold_and_are_reported(tmp_path, balanced):
    run = fit(tmp_path, ONE_WAY.format("(0, 1, 4)", 1, 1, ""), balanced)
    assert run.estimates["THETA1"] == pytest.approx(4) and run.listing.near_boundary


def test_maxeval_caps_the_search_and_ctype_shortens_it(tmp_path, balanced):
    full, capped, quick = (
        fit(tmp_path, ONE_WAY.format(1, 1, 1, each), balanced) for each in ("", "MAX=4", "CTYPE=4 SIG=2")
    )
    assert capped.listing.status == "max-evaluations" and capped.ofv > full.ofv + 1
    assert quick.listing.function_evaluations < full.listing.function_evaluations
    assert quick.ofv == pytest.approx(full.ofv, abs=0.01)


def test_a_later_step_goes_on_from_the_one_before(tmp_path, balanced):
    run = fit(tmp_path, ONE_WAY.format(1, 1, 1, "\n$EST MAXEVAL=0"), balanced)
    assert (run.listing.steps, run.listing.status) == (2, "evaluation-only")
    np.testing.assert_allclose(list(run.estimates.values()), closed_form(balanced), rtol=3e-4)


def test_a_switch_time_in_the_equations_is_estimated(tmp_path):
    times = np.arange(0.0, 10)
    data = pd.DataFrame({"ID": 1, "TIME": times, "DV": 2 * np.maximum(times - 3.4, 0) + 0.01 * (-1) ** times})
    body = """$SUBROUTINES ADVAN13 TOL=9\n$MODEL COMP=A\n$PK\nON = THETA(1)\n$DES\nDADT(1) = 0
    IF (T.GT.ON) DADT(1) = 2\n$ERROR\nY = F + EPS(1)\n$THETA (0, 3)\n$OMEGA 0 FIX\n$SIGMA 0.01 FIX\n$EST METHOD=0"""
    assert fit(tmp_path, body, data).estimates["THETA1"] == pytest.approx(3.4, abs=0.005)


def test_residuals_of_a_linear_model_are_whitened(tmp_path, balanced):
    table = tabulate(tmp_path, ONE_WAY.format(5, 0.6, 0.25, "MAXEVAL=0"), balanced, "ID RES WRES CWRES CIWRES ETA1")
    residuals = (balanced.DV - 5).to_numpy().reshape(SUBJECTS, REPEATS)
    values, vectors = np.linalg.eigh(0.6 + 0.25 * np.eye(REPEATS))
    expected = (residuals @ vectors / np.sqrt(values) @ vectors.T).ravel()
    np.testing.assert_allclose(table[["WRES", "CWRES"]].T, [expected, expected], atol=1e-9)
    np.testing.assert_allclose(table.ETA1[::REPEATS], residuals.mean(axis=1) * 0.6 / (0.6 + 0.25 / REPEATS), atol=1e-7)
    np.testing.assert_allclose(table.CIWRES, (table.RES - table.ETA1) / 0.5, atol=1e-9)


def test_table_options(tmp_path, balanced):
    tables = "\n$TABLE ID ETAS(1:LAST) NPDE FIRSTONLY NOAPPEND FORMAT=,F8.3 FILE=../a\n$TABLE PRED ID NOHEADER FILE=b"
    fit(tmp_path / "run", ONE_WAY.format(5, 0.6, 0.25, "MAXEVAL=0" + tables), balanced)
    first, second = ((tmp_path / "run" / name).read_text().splitlines() for name in "ab")
    assert first[1].replace(" ", "") == "ID,ETA1" and len(first) == 2 + SUBJECTS
    assert len(second) == len(balanced) and len(second[0].split()) == 5


def test_simulation_has_the_models_moments_and_is_repeatable(tmp_path, balanced):
    body = """$PRED\nY = THETA(1) + ETA(1) + EPS(1)\nHEADS = 0\nREP = IREP
    IF (ICALL.EQ.4) THEN\nCALL RANDOM(2, R)\nIF (R.LT.0.3) HEADS = 1\nENDIF
    $THETA 5\n$OMEGA 0.64\n$SIGMA 0.25\n$SIM (1) (2 UNIFORM) ONLYSIM NSUB=50"""
    table = tabulate(tmp_path, body, balanced, "REP ID DV Y PRED HEADS")
    assert table.equals(tabulate(tmp_path, body, balanced, "REP ID DV Y PRED HEADS"))
    assert table.DV.equals(table.Y) and (table.PRED == 5).all() and table.REP.unique().tolist() == list(range(1, 51))
    # 2000 subjects: the variance between them has a standard error of 3%.
    np.testing.assert_allclose(closed_form(table.assign(ID=table.REP * 100 + table.ID)), [5, 0.25, 0.64], rtol=0.1)
    assert table.HEADS.mean() == pytest.approx(0.3, abs=0.02)


def test_simulated_data_are_what_is_then_fitted(tmp_path, balanced):
    table = tabulate(tmp_path, ONE_WAY.format(-20, 1, 1, "\n$SIM (7)"), balanced, "ID DV")
    assert table.DV.mean() == pytest.approx(-20, abs=1)
    np.testing.assert_allclose(list(read_run(tmp_path / "model.lst").estimates.values()), closed_form(table), rtol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  S1 = V", '" CALL SOMETHING', r"base\.mod:10: .* verbatim code"),
        ("  S1 = V", "MTIME(1) = 2", r"base\.mod:10: .* MTIME"),
        ("  S1 = V", "S1 = FUNCA(V)", r"base\.mod:10: .* FUNCA"),
        ("  S1 = V", "IF (ICALL.EQ.1) K = 2\nS1 = V*K", r"base\.mod:11: .* set only outside of estimation"),
        ("TRANS2", "TRANS2 OTHER=my.f90", r"base\.mod:4: .* OTHER"),
        ("MAXEVAL=9999", "CENTERING", r"base\.mod:18: .* CENTERING"),
        ("METHOD=1", "METHOD=SAEM", r"base\.mod:18: .* METHOD=SAEM\n.*--classical"),
        ("$COVARIANCE", "$LEVEL SITE=(3[1])", r"base\.mod:19: .* \$LEVEL"),
    ],
)
def test_what_the_estimator_lacks_is_refused_by_name_and_line(trial, old, new, message):
    edit(trial / "base.mod", old, new)
    with pytest.raises(UnsupportedError, match=message):
        fit_file(trial / "base.mod")
    assert not (trial / "base.lst").exists()


def test_em_steps_are_skipped_or_replaced_only_as_asked(trial):
    expected = read_run(fit_file(trial / "base.mod")[0]).ofv
    edit(trial / "base.mod", "$ESTIMATION", "$ESTIMATION METHOD=SAEM NBURN=100\n$ESTIMATION")
    listing, notices = fit_file(trial / "base.mod")
    assert read_run(listing).ofv == expected and "SAEM is skipped" in notices[0]
    edit(trial / "base.mod", "METHOD=1 INTERACTION", "METHOD=IMP EONLY=1")
    listing, notices = fit_file(trial / "base.mod", None, FitOptions(classical=True))
    assert read_run(listing).ofv == expected and "takes the place of METHOD=SAEM" in notices[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("  S1 = V", "S1 = V\nIF (ID.EQ.7) CL = -CL", "IS NEGATIVE"),
        ("  IPRED = F", "IF (ID.EQ.7) EXIT 1 100", "EXIT"),
        ("Y = F*(1 + EPS(1))", "Y = F + (ID - 7)*EPS(1)", "VARIANCE"),
        ("Y = F*(1 + EPS(1))", "Y = F + EPS(1) + LOG(ABS(ID - 7) - 0.5)", "NOT A FINITE NUMBER"),
        (
            "ADVAN1 TRANS2",
            "ADVAN6 TOL=6\n$MODEL COMP=A\n$DES\nDADT(1) = 0\nIF (ID.EQ.7) DADT(1) = A(1)**2",
            "INTEGRATION",
        ),
    ],
)
def test_a_fit_that_cannot_start_names_the_subject_at_fault(trial, old, new, cause):
    edit(trial / "base.mod", old, new)
    run = read_run(fit_file(trial / "base.mod")[0])
    assert (run.listing.status, run.ofv) == ("program-terminated", None)
    assert "ID= 7 " in run.listing.message and cause in run.listing.message


def test_the_search_backs_away_from_where_the_model_fails(trial):
    edit(trial / "base.mod", "  S1 = V", "S1 = V\nIF (THETA(2).GT.44) EXIT 1 1")
    run = read_run(fit_file(trial / "base.mod")[0])
    assert 43 < run.estimates["THETA2"] <= 44 and run.listing.status == "successful-with-problems"


@pytest.mark.parametrize("name", ["base.lst", "base.ext", "sdtab"])
def test_nonmems_files_are_never_overwritten_but_ours_are(trial, name):
    fit_file(trial / "base.mod")
    fit_file(trial / "base.mod")
    (trial / name).write_text("TABLE NO. 1: from NONMEM")
    before = {path: path.read_bytes() for path in trial.iterdir()}
    with pytest.raises(InputError, match="would be overwritten"):
        fit_file(trial / "base.mod")
    assert before == {path: path.read_bytes() for path in trial.iterdir()}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("V = TVV*", "V = TVVV*", r"base\.mod:9: TVVV .*\n.*Did you mean TVV"),
        ("ETA(2)", "ETA(3)", r"base\.mod:9: ETA\(3\)"),
        ("TRANS2", "TRANS1", "does not define K"),
        ("ID TIME AMT DV", "ID DV AMT TIME", r"trial\.csv:\d+: TIME is less"),
    ],
)
def test_mistakes_in_the_model_are_named(trial, old, new, message):
    (trial / "base.mod").write_text(BASE_MODEL.replace(f" {old}", f" {new}").replace(f"({old}", f"({new}"))
    with pytest.raises(InputError, match=message):
        fit_file(trial / "base.mod")
