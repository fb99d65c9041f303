import math

import numpy as np
import pandas as pd
import pytest

from scm_cli.errors import InputError
from scm_cli.nonmem.syntax import assigned, sources
from tests.support import model_of, tabulate

DATA = pd.DataFrame({"ID": [1, 1, 1, 2, 2], "X": [1.0, 2, 3, 4, 5], "DV": 0})


def run(tmp_path, code, items="Z", records=""):
    return tabulate(tmp_path, f"{records}\n$PRED\n{code}\nY = THETA(1)\n$THETA 2 3\n$OMEGA 1", DATA, items)


def test_precedence_and_functions_are_fortrans(tmp_path):
    cases = {
        "-X**2": lambda x: -(x**2),
        "2**X**0.5": lambda x: 2 ** (x**0.5),
        "X**-2*3": lambda x: x**-2 * 3,
        "1/2*x - 1.D0 - 1": lambda x: 0.5 * x - 2,
        "(-X)**3 + ETA(1)": lambda x: -(x**3),
        "(ETA(1) - X)**THETA(2)": lambda x: -(x**3),
        "MOD(-X, 2) + INT(-X/2)": lambda x: math.fmod(-x, 2) + int(-x / 2),
        "MAX(X, 2.5) + MIN(X, 4, 3) + ABS(2 - X)": lambda x: max(x, 2.5) + min(x, 3) + abs(2 - x),
        "GAMLN(X/3 + ETA(1))": lambda x: math.lgamma(x / 3),
        "PHI(X - 4 + ETA(1))": lambda x: math.erfc((4 - x) / 2**0.5) / 2,
        "TAN(X + ETA(1)) + ACOS(X/6 + ETA(1)) + DLOG10(X)": lambda x: math.tan(x) + math.acos(x / 6) + math.log10(x),
        "PLOG(X - 3) + PSQRT(X - 3)": lambda x: math.log(max(x - 3, 2.8e-103)) + max(x - 3, 0) ** 0.5,
    }
    code = "\n".join(f"Z{index} = {text}" for index, text in enumerate(cases))
    table = run(tmp_path, code, " ".join(f"Z{index}" for index in range(len(cases))))
    for (text, function), (_, values) in zip(cases.items(), table.items(), strict=True):
        np.testing.assert_allclose(values, [function(x) for x in DATA.X], rtol=1e-12, atol=1e-12, err_msg=text)


def test_branches_and_continuation_lines(tmp_path):
    code = """
    if (X.eq.1.or.X>4.and.ID/=1) then ; AND binds tighter
      Z = 10
    else if (.not. X.GE.3.) then
      Z = 20 + &
          1
    ELSE
      IF (4.EQ.X) Z = 40
      IF (X == 3) Z = 30
    END IF"""
    assert run(tmp_path, code).Z.tolist() == [10, 21, 30, 40, 10]


def test_an_ordinary_variable_keeps_its_last_value_and_a_random_one_becomes_zero(tmp_path):
    code = "IF (X.EQ.2) KEPT = 7\nIF (X.EQ.2) R = 7 + ETA(1)\nIF (NEWIND.NE.2) S = 0\nS = S + X*EXP(ETA(1))"
    table = run(tmp_path, code, "KEPT R S")
    assert table.KEPT[:3].tolist() == [0, 7, 7]
    assert table.R.tolist() == [0, 7, 0, 0, 0]
    assert table.S.tolist() == [1, 3, 6, 4, 9]


def test_replacements(tmp_path):
    records = "$ABBR REPLACE THETA(A,B)=THETA(1 TO 2)\n$ABBR REPLACE PI=3.5 REPLACE THETA(ID_K)=THETA(2,1)"
    table = run(tmp_path, "Z = THETA(B)*PI + THETA(A)\nW = THETA(ID_K)", "Z W", records)
    assert table.Z[0] == 12.5 and table.W.tolist() == [3, 3, 3, 2, 2]


def test_protect_guards_every_operation(tmp_path):
    assert np.isfinite(run(tmp_path, "Z = LOG(X - 3) + SQRT(X - 3) + 1/(X - 3)", records="$ABBR PROTECT").Z).all()


def test_statements_that_are_not_understood_are_still_read():
    code = model_of('$PK (ONCE PER IR)\n" FIRST\nA = WT\nDOWHILE (A.GT.1)\nB = A\nCALL X(1)\nENDDO\nC = 1').statements
    assert assigned(code) == ["A", "B", "C"]
    assert sources(code, "B") == {"A", "B", "WT"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A = (1 + 2", "expected \\)"),
        ("A = 1 2", "end of the line"),
        ("A + 1", "expected an assignment"),
        ("IF (A.GT.1) THEN", "no ENDIF"),
        ("ELSE", "no IF"),
        ("A = " + "(" * 200 + "1" + ")" * 200, "nested more than"),
        ("A = " + "1+" * 1000 + "1", "past the limit"),
    ],
)
def test_a_syntax_error_names_its_line(line, message):
    with pytest.raises(InputError, match=rf"model\.mod:4: .*{message}"):
        _ = model_of(f"$PK\nB = 1\n{line}").code
