import pytest

from scm_cli.config.load import load_config
from scm_cli.errors import InputError
from tests.support import CONFIG, edit, problem_in


def test_yamls_traps_and_short_forms(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes(
        b"\xef\xbb\xbfmodel: a.mod # caf\xe9\r\nmethod: SCM\r\np_forward: {structural: 5e-2}\r\np_backward: 1e-4\r\n"
        b"ctype: off\r\ncovariates: {continuous: wt, categorical: [NO, ON]}\r\n"
        b"scope:\r\n  exploratory: {parameters: 'CL, V', covariates: WT}\r\n"
    )
    config = load_config(path).config
    assert (config.method, config.ctype) == ("scm", None)
    assert (config.covariates.continuous, config.covariates.categorical) == (["WT"], ["NO", "ON"])
    assert config.scope.exploratory[0].parameters == ["CL", "V"]
    assert [config.thresholds(tier) for tier in ("structural", "exploratory")] == [
        (0.05, 1e-4, 0.05),
        (0.01, 1e-4, 0.01),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[WT, AGE]", "[WGT, AGE]", r"4:16: covariate WGT is not a column of base.mod\n.*\n  Did you mean WT\?"),
        ("[AGE, SEX, RACE]", "[AGE, SEX, RAC]", r"9:52: .*\n.*\n  Did you mean RACE\?"),
        ("[SEX, RACE]\ns", "SEX\ns", r"9:52: the kind of RACE is not given"),
        ("[SEX, RACE]\ns", "[SEX, RACE, WT]\ns", r"5:28: WT is listed as continuous and as categorical"),
        ("[CL, V], covariates: WT", "[CLL], covariates: WT", r"8:21: parameter CLL .*\n.*\n  Did you mean CL\?"),
        ("form: power", "form: powr", r"8:51: there is no form powr\n  Did you mean power\?"),
        ("form: power", "from: power", r"8:45: unknown key from\n  Did you mean form\?"),
        ("form: power", "fixed: 1", r"8:7: a fixed coefficient cannot be tested"),
        ("engine: builtin", "p_foward: 0.05", r"2:1: unknown key p_foward\n  Did you mean p_forward\?"),
        ("engine: builtin", "p_forward: 5", r"2:12: p_forward is '5'\n  Expected less than or equal to 1"),
        ("engine: builtin", "p_forward: 0,05", r"2:12: .*\n  Expected a number \(with a decimal point"),
        ("engine: builtin", "engine: bultin", r"2:9: engine is 'bultin'\n.*\n  Did you mean builtin\?"),
        ("engine: builtin", "model: other.mod", r"2:1: model is given twice"),
        ("engine: builtin", "\tmethod: scm", r"2:1: .*\n  Indent with spaces"),
        ("model: base.mod\n", "", r"1:1: model is missing"),
        ("model: base.mod", "model: bse.mod", r"1:8: cannot read the control stream"),
        ("[WT, AGE]", "[WT AGE]", r"4:16: .*\n.*commas"),
        ("[WT, AGE]", "[WT, AGE", r"5:\d+: this is not valid YAML"),
        ("engine: builtin", "x: " + "[" * 5000, r"2:\d+: nested more than 30 deep"),
        ("engine: builtin", "x: &a [*a]", r"2:\d+: with its aliases written out"),
    ],
)
def test_an_error_gives_the_place_what_was_found_and_what_to_do(trial, old, new, message):
    edit(trial / "search.yaml", old, new)
    with pytest.raises(InputError, match=rf"search\.yaml:{message}"):
        problem_in(trial)


def test_aliases_cannot_multiply_without_limit(trial):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    (trial / "search.yaml").write_text(bomb + CONFIG)
    with pytest.raises(InputError, match="aliases"):
        problem_in(trial)
