import numpy as np
import pytest

from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.thetas import set_thetas
from scm_cli.nonmem.variances import set_blocks
from tests.support import model_of

INF = float("inf")


def test_records_go_by_abbreviations_and_aliases_in_any_case():
    model = model_of("$prob x\r\n $inp ID\r\n$Infile a\r\n$SUBS ADVAN1\r\n$the 1\r\n$THETAP 1 FIX\r\n$estm\r\n$covr")
    names = [record.name for record in model.control.records]
    assert names == ["PROBLEM", "INPUT", "DATA", "SUBROUTINES", "THETA", "THETAP", "ESTIMATION", "COVARIANCE"]


def test_bytes_that_are_not_edited_survive(tmp_path):
    original = b"; caf\xe9\r\n$PROB x\r\n$THETA\t(0,  1.5) ; \xb5g/L\r\n;$THETA 9\r\n"
    (tmp_path / "a.mod").write_bytes(original)
    control = ControlStream.read(tmp_path / "a.mod")
    text = control.edited(set_thetas(model_of(control.text).thetas, [2.25]))
    assert text.encode("utf-8", "surrogateescape") == original.replace(b"1.5", b"2.25")


@pytest.mark.parametrize("spelling", ["MAX 300", "MAXEVAL = 300", "maxevals=300", "PRINT=1,MAXE=300", "MAX=3E2"])
def test_an_option_may_be_spelt_in_many_ways(spelling):
    model = model_of(f"$EST METH=COND {spelling} INTER ; MAXEVAL=1\n")
    assert model.estimations[0].integer("MAXEVALS", 0) == 300
    changed = model_of(model.control.edited(model.estimations[0].set({"MAXEVALS": 7, "CTYPE": 4}))).estimations[0]
    assert (changed.integer("MAXEVALS", 0), changed.integer("CTYPE", 0), changed.method) == (7, 4, "CONDITIONAL")
    assert "INTERACTION" in changed.options


def test_later_steps_inherit_options_unless_they_switch_them_off():
    _, second = model_of("$EST METHOD=1 INTER LAPLACE SIG=4 SIGL=9\n$EST NOLAPLACE").estimations
    assert (second.method, second.integer("SIGDIGITS", 3)) == ("CONDITIONAL", 4)
    assert "INTERACTION" in second.options and "LAPLACIAN" not in second.options


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 .5 -2D-1", [(-INF, 1, INF, False), (-INF, 0.5, INF, False), (-INF, -0.2, INF, False)]),
        ("(0,1) FIX (-INF 2 1000000) 3 FIXED", [(0, 1, INF, True), (-INF, 2, INF, False), (-INF, 3, INF, True)]),
        ("(0, 1, 2)x2 (4,4,4) (5 FIX)", [(0, 1, 2, False)] * 2 + [(4, 4, 4, True), (-INF, 5, INF, True)]),
        ("CL=(0,7) ; 8\n NUMBERPOINTS=3", [(0, 7, INF, False)]),
    ],
)
def test_thetas(text, expected):
    assert [(t.lower, t.initial, t.upper, t.fixed) for t in model_of(f"$THETA {text}").thetas] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DIAG(2) 1 (2 SD)", [[1, 0], [0, 4]]),
        ("(0.5)x2", [[0.5, 0], [0, 0.5]]),
        ("BLOCK(2) VALUES(4, 1)", [[4, 1], [1, 4]]),
        ("BLOCK(2) SD CORR 2 0.5 3", [[4, 3], [3, 9]]),
        ("BLOCK(2) CHOLESKY 2 1 3", [[4, 2], [2, 10]]),
        ("BLOCK(1) 3\n$OMEGA BLOCK SAME", [[3, 0], [0, 3]]),
        ("0 FIX 2", [[0, 0], [0, 2]]),
    ],
)
def test_omegas(text, expected):
    np.testing.assert_allclose(model_of(f"$OMEGA {text}").initial.omega, expected)


@pytest.mark.parametrize("seed", range(5))
def test_estimates_written_as_initial_values_are_read_back(seed):
    random = np.random.default_rng(seed)
    model = model_of(
        "$THETA (0,1)x2 2 FIX (-1,,1) 3\n$OMEGA (0.1 SD)x2 0.3 FIX\n$OMEGA BLOCK(2) VALUES(1,0.1)\n"
        "$OMEGA BLOCK(2) SAME\n$OMEGA BLOCK(2) CORR SD 1 0.1 1\n$OMEGA BLOCK(2) CHOL 1 0.1 1\n"
    )
    theta = [*random.uniform(0.1, 5, 2), 2, *random.uniform(-0.9, 0.9, 2)]
    omega = np.diag([*random.uniform(0.1, 1, 2), 0.3, *[0] * 8])
    for starts in ((3, 5), (7,), (9,)):
        root = random.normal(size=(2, 4))
        for start in starts:
            omega[start : start + 2, start : start + 2] = root @ root.T
    again = model_of(model.control.edited([*set_thetas(model.thetas, theta), *set_blocks(model.omegas, omega)]))
    np.testing.assert_array_equal(again.initial.theta, theta)
    # Variances are written with eight digits.
    np.testing.assert_allclose(again.initial.omega, omega, rtol=1e-6, atol=1e-7)


def test_estimates_that_nmtran_would_refuse_are_moved():
    model = model_of("$THETA (0,1,2) 1 (0,1)\n$OMEGA BLOCK(2) 1 0.1 1")
    edits = [*set_thetas(model.thetas, [2, 0, 0]), *set_blocks(model.omegas, np.ones((2, 2)))]
    again = model_of(model.control.edited(edits)).initial
    assert 1.99 < again.theta[0] < 2 and 0 < again.theta[1] < 0.01 and 0 < again.theta[2] < 0.01
    assert 0 < np.linalg.eigvalsh(again.omega)[0] < 0.01


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("$THETA (0, 5, 2)", "not inside its bounds"),
        ("$THETA (0, one)", "cannot read"),
        ("$OMEGA BLOCK(2) 1 2", "has 2 values"),
        ("$OMEGA BLOCK(2) 1 2 1", "not positive definite"),
        ("$OMEGA BLOCK(2) SAME", "SAME does not follow"),
    ],
)
def test_bad_initial_values_are_refused_with_their_line(text, message):
    with pytest.raises(InputError, match=rf"model\.mod:2: .*{message}"):
        _ = model_of(text).initial
