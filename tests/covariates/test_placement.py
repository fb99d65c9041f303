"""Effects in control streams of every style."""

import json
import re

import numpy as np
import pytest
from scipy.special import expit, logit

from scm_cli.covariates.placement import find_slot
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import read_run
from scm_cli.workflow.fit import FitOptions, fit_file
from tests.covariates.probes import render, values, with_coefficients
from tests.support import (
    BASE_MODEL,
    CONFIG,
    REFERENCE,
    edit,
    model_of,
    needs_reference,
    problem_in,
    reference_rows,
    trial_data,
    write_trial,
)

DATA = trial_data(12)
RATIO = (DATA.WT / 70).to_numpy()


def problem_with(folder, code, parameter="CL", data=DATA, covariate="WT", form="power"):
    model = BASE_MODEL.replace("  TVCL = THETA(1)\n", "").replace("  CL = TVCL*EXP(ETA(1))", code)
    config = f"""
        model: base.mod
        covariates: {{continuous: {covariate}, categorical: SEX, reference: {{{covariate}: 70}}}}
        scope: {{exploratory: {{parameters: {parameter}, covariates: [{covariate}, SEX], form: {form}}}}}"""
    return problem_in(write_trial(folder, model, config, data))


@pytest.mark.parametrize(
    ("code", "varying", "variable", "scale", "line"),
    [
        ("CL = THETA(1)*EXP(ETA(1))", False, "CL", "plain", 1),
        ("IF (A.EQ.1) THEN\nTVCL = 1\nELSE\nTVCL = 2\nENDIF\nCL = TVCL*EXP(ETA(1))", False, "TVCL", "plain", 5),
        ("TVCL = 1 ; TVCL = 2\nLTVCL = 3\nCL = TVCL + ETA(1)", False, "TVCL", "plain", 1),
        ("TVCL = THETA(1)\nMU_1 = LOG(TVCL)\nCL = EXP(MU_1 + ETA(1))", False, "TVCL", "plain", 1),
        ("TVCL = THETA(1)\nMU_1 = LOG(TVCL)\nCL = EXP(MU_1 + ETA(1))", True, "CL", "plain", 3),
        ("TVCL = THETA(1)\nMU_1 = TVCL\nCL = EXP(MU_1 + ETA(1))", False, "TVCL", "log", 1),
        ("MU_1 = THETA(1)\nCL = EXP(MU_1 + ETA(1))", False, "MU_1", "log", 1),
        ("MU_1 = THETA(1)\nCL = EXP(MU_1 + ETA(1))", True, "CL", "plain", 2),
        ("MU_1 = THETA(1)\nCL = EXP(MU_1 + ETA(1))\nV = EXP(MU_1)", False, "CL", "plain", 2),
        ("MU_1 = THETA(1)\nCL = MU_1 + ETA(1)", False, "CL", "plain", 2),
        ("TVCL = THETA(1)\nCL = EXP(TVCL + ETA(1))", False, "CL", "plain", 2),
        ("TVCL = THETA(1)\nCL = TVCL*EXP(ETA(1)) + RENAL", False, "CL", "plain", 2),
        ("TVCL = THETA(1)\nCL = TVCL + ETA(1)\nY = EXP(-CL*T)", False, "TVCL", "plain", 1),
        ("TVCL = THETA(1)\nCL = TVCL + ETA(1)\nY = EXP(-CL)*CL**DV", False, "TVCL", "plain", 1),
        ("HEP = 1\n; scmplus: effects on CL multiply HEP\nCL = HEP + 2", False, "HEP", "plain", 2),
        ("X = 1\n; scmplus: effects on CL add to X\nCL = 3*X", False, "X", "logit", 2),
        ('"FIRST\n" USE MINE\nCALLFL = -2\nCL = THETA(1)\n" WRITE (*,*) CL', False, "CL", "plain", 4),
    ],
)
def test_effects_go_where_they_scale_the_parameter(code, varying, variable, scale, line):
    model = model_of(f"$PK\n{code}\n")
    slot = find_slot(model, "CL", varying, "here")
    assert (slot.variable, slot.scale, model.control.where(slot.offset)) == (variable, scale, f"model.mod:{line + 2}")


@pytest.mark.parametrize(
    ("code", "parameter"),
    [("CL = 1\nK = CL/V\nCL = 2*CL", "CL"), ("AUC = 1\nCL = 2", "AUC"), ('CL = 1\n" CL = 2*CL', "CL")],
)
def test_an_unclear_place_is_refused_with_the_way_to_mark_it(code, parameter):
    with pytest.raises(InputError, match=f"; scmplus: effects on {parameter} multiply"):
        find_slot(model_of(f"$PK\n{code}\n"), parameter, False, "here")


def test_a_misspelt_mark_is_not_passed_over():
    with pytest.raises(InputError, match=r"model\.mod:4: cannot read this mark"):
        find_slot(model_of("$PK\nCL = 1\n; scmplus: effect on CL\n"), "CL", False, "here")


@pytest.mark.parametrize("form", ["power", "linear"])
@pytest.mark.parametrize(
    ("code", "parameter"),
    [
        ("CL = THETA(1)*EXP(ETA(1))", "CL"),
        ("MU_1 = LOG(THETA(1)) ; a comment\nCL = EXP(MU_1 + ETA(1))", "CL"),
        ("TVCL = LOG(THETA(1))\nMU_1 = TVCL\nCL = EXP(MU_1 + ETA(1))", "CL"),
        ("TVLCL = LOG(THETA(1))\nLCL = TVLCL + ETA(1)\nCL = EXP(LCL)", "LCL"),
        ("IOV = 0\nIF (TIME.GT.5) IOV = ETA(2)\nTVCL = THETA(1)\nCL = TVCL*EXP(ETA(1) + IOV)", "CL"),
        ("CL_WT = 2\nCL = THETA(1)*EXP(ETA(1))*CL_WT/2", "CL"),
    ],
)
def test_however_a_parameter_is_written_a_form_is_the_same_factor(tmp_path, code, parameter, form):
    problem = problem_with(tmp_path, code, parameter, form=form)
    expected = RATIO**0.01 if form == "power" else 1 + 0.01 * (DATA.WT - 70)
    text = with_coefficients(problem, problem.scope[0], (0.01,))
    np.testing.assert_allclose(values(tmp_path, text, "CL"), 4 * expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("code", "parameter"),
    [
        ("F1 = 1/(1 + EXP(-(1 + ETA(1))))", "F1"),
        ("MU_1 = THETA(1) - 3\nODDS = EXP(MU_1 + ETA(1))\nF1 = ODDS/(ODDS + 1)", "F1"),
        ("TVF1 = EXP(1)/(1 + EXP(1))\nF1 = TVF1", "F1"),
        ("TVBIO = 1\nBIO = TVBIO + ETA(1)\nF1 = EXP(BIO)/(1 + EXP(BIO))", "BIO"),
    ],
)
def test_effects_on_a_share_are_terms_of_its_logit(tmp_path, code, parameter):
    problem = problem_with(tmp_path, f"CL = 4\n{code}", parameter)
    for relation, term in zip(problem.scope, (2 * np.log(RATIO), 2 * DATA.SEX), strict=True):
        shares = values(tmp_path, with_coefficients(problem, relation, (2,)), "F1")
        np.testing.assert_allclose(logit(shares), 1 + term, atol=1e-12)
    assert expit(1) < shares.max() < 1


def test_a_mu_is_set_once_and_stays_linear_in_the_thetas(tmp_path):
    problem = problem_with(tmp_path, "  MU_1 = THETA(1) ; log CL\n  CL = EXP(MU_1 + ETA(1))")
    lines = ["CL_WT = THETA(3)*LOG(WT/70)", "CL_SEX_1 = 0", "IF (SEX.EQ.1) CL_SEX_1 = THETA(4)"]
    assert "\n  ".join([*lines, "MU_1 = THETA(1) + CL_WT + CL_SEX_1 ; log CL"]) in render(problem, problem.scope)
    problem = problem_with(
        tmp_path, "MU_1 = THETA(1)\nCL = EXP(MU_1 + ETA(1))", data=DATA.assign(WT=DATA.WT + DATA.TIME)
    )
    sources = syntax.sources(model_of(render(problem, problem.scope)).statements, "MU_1")
    assert "SEX" in sources and "WT" not in sources


def test_many_terms_of_a_mu_are_continued(tmp_path):
    problem = problem_with(tmp_path, "MU_1 = THETA(1) - 3\nCL = EXP(MU_1 + ETA(1))", data=DATA.assign(SEX=DATA.ID))
    text = render(problem, problem.scope[1:])
    assert max(map(len, text.splitlines())) < 80
    np.testing.assert_allclose(np.log(values(tmp_path, text, "CL")), 1 + 0.01 * (DATA.ID > 1))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("TVCL = THETA(1)\nX = WT*2\nIF (SEX.EQ.1) X = X*0.85\nCL = TVCL*EXP(ETA(1))", 2 - 0.3 * DATA.SEX),
        ("IF (NEWIND.LE.1) X = WT + TIME\nCL = THETA(1)*EXP(ETA(1))", 1),
    ],
)
def test_a_covariate_may_be_computed_in_the_code(tmp_path, code, expected):
    problem = problem_with(tmp_path, code, covariate="X")
    x = DATA.WT * expected
    assert problem.covariates["X"].median == pytest.approx(x.median())
    np.testing.assert_allclose(values(tmp_path, with_coefficients(problem, problem.scope[0], (1,)), "CL"), 4 * x / 70)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("X = WT*THETA(2)", "depends on THETA"),
        ("IF (TIME.EQ.0) X = 1\nX = X + 1", "record before"),
        ("X = AGE", "AGE is missing"),
    ],
)
def test_a_computed_covariate_that_the_data_do_not_settle_is_refused(tmp_path, code, message):
    with pytest.raises(InputError, match=message):
        problem_with(
            tmp_path, f"{code}\nCL = THETA(1)", covariate="X", data=DATA.assign(AGE=DATA.AGE.mask(DATA.ID == 2, -99))
        )


def test_a_dropped_covariate_is_read_again(trial):
    edit(trial / "base.mod", "AGE SEX", "DROP=AGE SEX=SKIP")
    problem = problem_in(trial)
    assert "WT AGE SEX RACE" in render(problem, problem.scope) and "AGE is no longer dropped in $INPUT" in problem.notes


def test_new_thetas_go_ahead_of_a_priors_and_into_later_problems(trial):
    edit(trial / "base.mod", "$PK", "$PRIOR NWPRI NTHETA=2 NETA=2 NTHP=2 NETP=0\n$PK")
    edit(trial / "base.mod", "$OMEGA 0.1 0.1", "$THETA 5 FIX 50 FIX\n$OMEGA 0.1 0.1\n$OMEGA 4 FIX 100 FIX")
    edit(trial / "base.mod", "$PROBLEM", "$SIZES LTH=4\n$PROBLEM")
    edit(trial / "base.mod", "FILE=sdtab", "FILE=sdtab\n$PROBLEM again\n$THETA 1 2")
    problem = problem_in(trial)
    text = render(problem, problem.scope[:1])
    candidate = model_of(text)
    assert len(candidate.thetas) == 3 and candidate.prior.mean.tolist() == [5, 50] and "LTH=5" in text
    assert text.count("; CL_WT") == 2
    edit(trial / "base.mod", "(0, 40) ; V\n$THETA", "(0, 40)")
    with pytest.raises(InputError, match="prior's THETAs on a new line"):
        problem_in(trial)


def test_named_thetas_and_replaced_names_stay_and_are_not_reused(trial):
    edit(
        trial / "base.mod",
        "$PK\n  TVCL = THETA(1)",
        "$ABBR REPLACE THETA(CL)=THETA(1)\n$ABBR REPLACE CL_WT=3\n$PK\n  TVCL = THETA(CL)",
    )
    problem, weights = problem_in(trial), trial_data().WT
    text = with_coefficients(problem, problem.scope[0], (1,))
    np.testing.assert_allclose(values(trial, text, "CL"), 4 * weights / weights.median())


def test_em_steps_keep_their_ctype_and_the_tested_ofv_its_samples(trial):
    steps = "$EST METHOD=SAEM NBURN=500 NITER=400 CTYPE=3\n$EST METHOD=IMP NITER=99\n$EST METHOD=IMP EONLY=1 NITER=5"
    edit(trial / "base.mod", "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=9999", steps)
    options = {"CTYPE": 4, "MAXEVALS": 300, "NITER": 40, "ISAMPLE": 100}
    found = model_of(render(problem_in(trial), [], options=options)).estimations
    assert [[step.integer(name, 0) for name in options] for step in found] == [
        [3, 0, 40, 0],
        [3, 0, 40, 100],
        [3, 0, 5, 300],
    ]
    edit(trial / "base.mod", steps, steps.splitlines()[0])
    with pytest.raises(InputError, match=r"(?s)SAEM cannot be used in a likelihood-ratio test.*EONLY=1"):
        problem_in(trial)


def test_a_header_that_disagrees_with_input_is_pointed_out(tmp_path):
    with pytest.raises(InputError, match=r"trial\.csv:1: \$INPUT reads column 5 as WT, but it is headed AGE"):
        problem_in(write_trial(tmp_path, data=DATA[["ID", "TIME", "AMT", "DV", "AGE", "WT", "SEX", "RACE"]]))
    with pytest.raises(InputError, match="reads column 7 as SEX, but it is headed RACE"):
        problem_in(write_trial(tmp_path, config=CONFIG.replace(", RACE", ""), data=DATA.drop(columns="SEX")))
    renamed = DATA.rename(columns={"DV": "LNDV", "WT": "Weight"}).assign(DV=0)
    assert "DV heads column 9" in problem_in(write_trial(tmp_path, data=renamed)).notes[0]
    edit(write_trial(tmp_path, data=DATA) / "trial.csv", "\n2,0,100,0.0", "\n2,0,100,0,0")
    with pytest.raises(InputError, match=r"trial\.csv:7: this row has more items"):
        problem_in(tmp_path)


def usable_runs():
    return [row for row in reference_rows("nonmem/runs/index.csv") if row["function_evaluations"] and row["data"]]


@needs_reference
@pytest.mark.parametrize(
    "row",
    [pytest.param(row, marks=[pytest.mark.slow] * ("tmdd" in row["case"])) for row in usable_runs()],
    ids=lambda row: row["case"],
)
def test_with_null_coefficients_a_candidate_of_a_real_model_is_its_parent(tmp_path, row):
    path = REFERENCE / "nonmem" / "runs" / row["case"] / row["control"]
    model, parameters = Model(ControlStream.read(path)), []
    own = [each for name in ("PK", "PRED") for each in model.code.get(name, ())]
    for name in syntax.assigned(own):
        if "THETA" in syntax.sources(own, name) and not re.match(r"TV|MU_|Y$|.*\(", name):
            try:
                parameters += [name] * bool(find_slot(model, name, False, "here"))
            except InputError as error:
                assert "; scmplus: effects on" in str(error)
    entry = {"parameters": parameters, "covariates": "ID", "form": {"initial": "0 FIX"}}
    config = {"model": str(path), "covariates": {"continuous": "ID"}, "scope": {"exploratory": entry}}
    (tmp_path / "search.yaml").write_text(json.dumps(config))
    problem, ofvs = problem_in(tmp_path), []
    (tmp_path / "trial.csv").write_text(problem.data.text, errors="surrogateescape")
    for relations in ([], problem.scope):
        text = re.sub(r"(?i)\bMAX\w*\s*=\s*\d+", "MAXEVAL=0", render(problem, relations, options={"MAXEVALS": 0}))
        (tmp_path / "model.mod").write_text(text, errors="surrogateescape")
        ofvs.append(read_run(fit_file(tmp_path / "model.mod", None, FitOptions(classical=True))[0]).ofv)
    assert len(problem.scope) == len(parameters) and ofvs[1] == pytest.approx(ofvs[0], rel=1e-7) and ofvs[0]
