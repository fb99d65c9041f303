import difflib
import re

import numpy as np
import pytest

from scm_cli.covariates.candidate import Estimates
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Parameters
from tests.covariates.probes import render, values, with_coefficients
from tests.support import (
    BASE_MODEL,
    CONFIG,
    edit,
    model_of,
    problem_in,
    trial_data,
    write_trial,
)

FORMS = ["linear", "hockey-stick", "exponential", "power"]
WIDE = CONFIG.replace("form: power", f"form: [{', '.join(FORMS)}]")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_its_formula_centred_where_asked_and_1_where_missing(tmp_path, form):
    data = trial_data()
    data.loc[data.ID == 3, "WT"] = -99
    problem = problem_in(
        write_trial(tmp_path, config=WIDE.replace("scope:", "  reference: {WT: 60}\nscope:"), data=data)
    )
    relation = next(each for each in problem.scope if each.form == form)
    x = data.WT.mask(data.WT == -99, 60).to_numpy()
    expected = {
        "linear": 1 + 0.01 * (x - 60),
        "hockey-stick": 1 + np.where(x > 60, 0.02, 0.01) * (x - 60),
        "exponential": np.exp(0.01 * (x - 60)),
        "power": (x / 60) ** 0.01,
    }
    text = with_coefficients(problem, relation, (0.01, 0.02))
    np.testing.assert_allclose(values(tmp_path, text, "CL"), 4 * expected[form], rtol=1e-14)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-5, 0), (1e4, 0), (1, 1e5)])
def test_bounds_keep_the_factor_positive_and_allow_both_signs_at_any_scale(tmp_path, scale, shift):
    data = trial_data(12)
    problem = problem_in(write_trial(tmp_path, config=WIDE, data=data.assign(WT=data.WT * scale + shift)))
    for relation in problem.scope[:4]:
        thetas = problem.renderer.effects[relation].thetas
        assert all(theta.lower < 0 < theta.initial < theta.upper for theta in thetas)
        for bounds in zip(*((theta.lower, theta.upper) for theta in thetas), strict=True):
            factors = values(tmp_path, with_coefficients(problem, relation, bounds), "CL_WT")
            assert np.isfinite(factors).all() and factors.min() > 0


def test_levels_keep_their_exact_codes(tmp_path):
    data = trial_data()
    problem = problem_in(write_trial(tmp_path, data=data.assign(SEX=data.SEX + 123456)))
    relation = next(each for each in problem.scope if each.covariate == "SEX")
    assert values(tmp_path, with_coefficients(problem, relation, (0.5,)), "CL").tolist() == (4 + 2 * data.SEX).tolist()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_final_model_only_adds_lines_to_the_users(tmp_path, newline):
    original = BASE_MODEL.lower().replace("\n", newline)
    problem = problem_in(write_trial(tmp_path, model=original))
    changes = list(difflib.ndiff(original.splitlines(True), render(problem, problem.scope).splitlines(True)))
    assert {line[0] for line in changes} == {" ", "+"} and all(line.endswith(newline) for line in changes)


def test_a_candidate_starts_from_its_parent_and_only_estimates(trial):
    edit(trial / "base.mod", "FILE=sdtab", "FILE=../tables/sdtab\n$PROBLEM later\n$TABLE ID FILE=/tmp/other")
    edit(trial / "base.mod", "MAXEVAL=9999", "MAXEVAL=9999 MSFO=../run1.msf FILE=raw.txt")
    problem = problem_in(trial)
    first, second = problem.scope[:2]
    start = Estimates(Parameters(np.array([5.0, 51]), np.diag([0.2, 1e-9]), np.array([[0.01]])), {second: (0.9,)})
    candidate = model_of(render(problem, [first, second], start, {"CTYPE": 4, "MAXEVALS": 77}))
    assert candidate.initial.theta[[0, 1, 3]].tolist() == [5, 51, 0.9] and 0 < candidate.initial.theta[2] < 0.1
    assert np.diag(candidate.initial.omega).tolist() == [0.2, 1e-4]
    assert candidate.control.all_records[-1].name == "ESTIMATION"
    assert "MAXEVALS=77 MSFO=run1.msf FILE=model.ext\n  CTYPE=4" in candidate.control.text
    assert re.findall(r"FILE=(\S+)", render(problem, [first])) == ["model.ext", "sdtab", "other"]


def test_generated_code_keeps_nmtrans_rules(tmp_path):
    long_name = "A_VERY_LONG_COVARIATE"[:20]
    model = BASE_MODEL.replace("AGE", long_name).replace("  S1 = V", "S1 = V\nCL_WT = 3")
    data = trial_data()
    data.loc[data.ID == 3, "WT"] = -99
    data["RACE"] = data.ID - 1
    problem = problem_in(write_trial(tmp_path, model, WIDE.replace("AGE", long_name), data))
    candidate = model_of(render(problem, {each.effect: each for each in problem.scope}.values(), options={}))
    new = set(syntax.assigned(candidate.statements)) - set(syntax.assigned(problem.model.statements))
    assert len(new) == len({each.effect for each in problem.scope}) and not new & set(problem.model.data.labels)
    assert max(map(len, new)) <= 20 and max(map(len, candidate.control.text.splitlines())) < 160
    assert all(theta.lower < theta.initial < theta.upper and theta.initial for theta in candidate.thetas)
    assert candidate.control.text.startswith(f"$SIZES LTH={len(candidate.thetas)}\n$PROBLEM")
    for name in new:
        first = next(each for each in candidate.statements if name in syntax.assigned([each]))
        assert isinstance(first, syntax.Assignment) and "ETA" not in syntax.sources(candidate.statements, name)


def test_a_users_own_form_runs_in_the_sandbox(trial):
    edit(trial / "search.yaml", "form: power", "form: emax.j2")
    (trial / "emax.j2").write_text("{{ factor }} = 1 + {{ theta(-1, 0.1, 9) }}*{{ covariate }}/(50 + {{ covariate }})")
    problem, weights = problem_in(trial), trial_data().WT
    np.testing.assert_allclose(
        values(trial, render(problem, problem.scope[:1]), "CL"), 4 + 0.4 * weights / (50 + weights)
    )
    (trial / "emax.j2").write_text("\n{{ theta.__globals__ }}")
    with pytest.raises(InputError, match=r"emax\.j2:2: .*unsafe"):
        problem_in(trial)


@pytest.mark.filterwarnings("ignore")
def test_pharmpy_reads_candidates_and_finds_the_same_model(tmp_path):
    modeling = pytest.importorskip("pharmpy.modeling")
    data = trial_data()
    data.loc[data.ID == 3, "WT"] = -99
    problem = problem_in(write_trial(tmp_path, config=WIDE, data=data))
    for form in FORMS:
        relations = [each for each in problem.scope if each.form in (form, "categorical") or each.covariate == "AGE"]
        text = render(problem, {each.effect: each for each in relations}.values(), options={"CTYPE": 4, "MAXEVALS": 50})
        (tmp_path / "candidate.mod").write_text(text)
        theirs, ours = modeling.read_model(tmp_path / "candidate.mod"), model_of(text)
        thetas = [(each.lower, each.init, each.upper) for each in modeling.get_thetas(theirs)]
        assert thetas == [(each.lower, each.initial, each.upper) for each in ours.thetas]
        assert theirs.execution_steps[0].maximum_evaluations == 50
        clearance, expected = theirs.statements.before_odes.full_expression("CL"), values(tmp_path, text, "CL")
        for record in (0, 10, 25, 40):
            # To Pharmpy's algebra, 2.0 is not 2.
            items = {label: int(each) if each % 1 == 0 else each for label, each in data.iloc[record].items()}
            given = theirs.parameters.inits | items | {"ETA_1": 0}
            assert float(clearance.subs(given)) == pytest.approx(expected[record], rel=1e-12)
