"""PsN's configs and command lines."""

import re
import shutil

import numpy as np
import pytest

from scm_cli.config.load import load_config
from scm_cli.config.psn.options import read_flags
from scm_cli.errors import InputError
from scm_cli.workflow.convert import convert
from scm_cli.workflow.problem import prepare
from tests.covariates.probes import values, with_coefficients
from tests.support import REFERENCE, SCM_CONFIG, edit, model_of, needs_reference, trial_data


def scm(folder, more="", flags=None):
    (folder / "run.scm").write_text(SCM_CONFIG + more)
    return load_config(folder / "run.scm", flags and read_flags(flags.split()))


def forms(problem, pair="WT on CL"):
    return [(each.form, each.state, each.df) for each in problem.scope if str(each) == pair]


def test_psns_defaults(trial):
    loaded = scm(trial)
    config, problem = loaded.config, prepare(loaded)
    assert (config.method, config.progression, config.thresholds("exploratory")[:2]) == ("scm", "next", (0.05, 0.05))
    assert forms(problem) == [("linear", 2, 1), ("hockey-stick", 3, 2)]
    assert forms(problem, "RACE on CL") == [("categorical", 2, 2)] and loaded.notes == []
    assert scm(trial, flags="-p_forward=0.01").config.thresholds("exploratory")[:2] == (0.01, 0.01)


def test_flags_are_read_as_psn_reads_them_and_override_the_file(trial):
    config = scm(trial, flags="-search_dir forward --thr=3 -no-ctype4 -fast -maxevals=2.5 -force_bin").config
    assert (config.direction, config.executor.jobs, config.ctype, config.coding) == ("forward", 3, None, "one-hot")
    assert (config.stash_steps, config.retest, config.maxeval_factor) == (None, False, 2.5)
    config = scm(trial, flags="-scope_reduction_steps=1,3 -maxevals=900 -noretest").config
    assert (config.stash_steps, config.maxeval, config.retest) == ([1, 3], 900, False)


def test_an_option_that_is_not_honoured_is_named(trial):
    notes = scm(trial, "[inits]\nV:AGE-9=1", "-linearize -retries=3 -picky=0 -no-tweak_inits -lsf_queue=x").notes
    assert [re.search(r"\w+=\w+|\[inits\]", note)[0] for note in notes] == [
        *["linearize=1", "retries=3", "tweak_inits=0", "lsf_queue=x", "[inits]"]
    ]


def test_code_is_put_in_by_whole_names_with_its_commas_bounds_and_wildcards(trial):
    edit(trial / "base.mod", "AGE", "COVID")
    trial_data().rename(columns={"AGE": "COVID"}).to_csv(trial / "trial.csv", index=False)
    scm(
        trial,
        """[valid_states]
        continuous = 1, 2, 6 ; ours
        [code]
        CL:WT-2=power
        V:*-2=none
        *:*-6=KNEE=MAX(THETA(2),minimum) ; the knee \\
        PARCOV=1+THETA(1)*(COV-median)/KNEE+0*COVID
        [inits]
        CL:WT-2 = 0.75 FIX
        *:*-6=.01,maximum/2
        [lower_bounds]
        *:WT-6=-1,minimum""",
    )
    edit(trial / "run.scm", "AGE", "COVID")
    problem, weights = prepare(load_config(trial / "run.scm")), trial_data().WT
    assert forms(problem) == [("power", 2, 0), ("state-6", 6, 2)] and forms(problem, "WT on V") == [("state-6", 6, 2)]
    slope, knee = problem.renderer.effects[problem.scope[1]].thetas
    assert (slope.lower, slope.initial, knee.lower) == (-1, 0.01, weights.min())
    assert knee.initial == pytest.approx(weights.max() / 2, rel=1e-3)
    found = values(trial, with_coefficients(problem, problem.scope[1], (0.5, 100)), "CL")
    np.testing.assert_allclose(found, 4 + 2 * (weights - weights.median()) / 100)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("search_direction=both", "search_direction=bth", r"run\.scm:2: direction is 'bth'(?s:.*)Did you mean both"),
        ("search_direction=both", "", "search_direction is missing"),
        ("both", "backward", "nothing to remove"),
        ("both", "both\npvalue=0.01", r"run\.scm:3: unknown option pvalue\n  Did you mean p_value"),
        ("both", "both\np_value=0,01", r"run\.scm:3: p_forward is '0,01'"),
        ("both", "both\np_value=0.1\np_value=0.2", r"run\.scm:4: p_value is given twice"),
        ("both", "both\none_model_per_covariate=1", "is not supported"),
        ("V=WT", "V=WT\np_forward=0.01", r"run\.scm:8: the option p_forward is inside"),
        ("V=WT", "V=WGT", r"run\.scm:7: WGT is not one of the covariates\n  Did you mean WT"),
        ("V=WT", "VV=WT", r"run\.scm:7: parameter VV is not defined"),
        ("V=WT", "[valid_state]", "Did you mean valid_states"),
        ("V=WT", "[valid_states]\ncontinuous=2,5", "starting with 1"),
        ("V=WT", "[valid_states]\ncategorical=1,5", "SEX is categorical"),
        ("V=WT", "[valid_states]\ncontinuous=1,7", "has no code"),
        ("V=WT", "[included_relations]\nCL=WT-5", "not in a valid state"),
        ("V=WT", "[code]\nCL:WT-2=PARCOV=1+THETA(1)*WGT", r"run\.scm:8: this form reads WGT"),
        ("V=WT", "[code]\nCL:WT-2=S1=THETA(1)\\\nPARCOV=S1", "sets S1, which is the model's own"),
        ("V=WT", "[code]\nCL:WT-2=PARCOV={{ 1 }}", "cannot read the code"),
        ("V=WT", "[code]\nCL:WT-1=PARCOV=WT/70", "into the model"),
        ("V=WT", "[inits]\nCL:WT-2=medain", r"run\.scm:8: cannot work out medain"),
        ("V=WT", "[inits]\nCL:WT-2=5", "is not between"),
    ],
)
def test_an_error_points_to_its_line_in_the_scm_file(trial, old, new, message):
    scm(trial)
    edit(trial / "run.scm", old, new)
    with pytest.raises(InputError, match=message):
        prepare(load_config(trial / "run.scm"))


def test_a_converted_config_is_the_same_search_and_replaces_no_file(trial):
    loaded = scm(trial, "[included_relations]\nCL=SEX\n[code]\nV:WT-3=PARCOV=1\\\nIF (COV.GT.mean) PARCOV=THETA(1)")
    (trial / "new").mkdir()
    convert(trial / "run.scm", trial / "new" / "run.yaml", {})
    converted = load_config(trial / "new" / "run.yaml")
    assert converted.config == loaded.config.model_copy(update={"model": "../base.mod"})
    with pytest.raises(InputError, match="exists"):
        convert(trial / "run.scm", trial / "search.yaml", {})


@needs_reference
@pytest.mark.parametrize("path", sorted(REFERENCE.glob("nonmem/scm/configs/*.scm")), ids=lambda path: path.stem)
def test_psns_own_configs_are_read_and_give_code(tmp_path, path):
    """Most of their models are not at hand, so one model has all that they name."""
    source = REFERENCE / "nonmem" / "scm" / "pheno-both"
    shutil.copyfile(source / "pheno_ch.csv", tmp_path / "pheno_ch.csv")
    code = (
        "AGE=CV1\nSEX=CVD1\nRACE=CVD2\nXA=CVD3\nXB=CVD3\nTVBIO=1\nBIO=TVBIO\nTVLG1=1\nLG1=TVLG1\nF1=1/(1+EXP(BIO+LG1))"
    )
    (tmp_path / "all.mod").write_text((source / "pheno_with_cov.mod").read_text().replace("$PK", f"$PK\n{code}"))
    convert(path, tmp_path / "run.yaml", read_flags([f"-model={tmp_path / 'all.mod'}"]))
    problem = prepare(load_config(tmp_path / "run.yaml"))
    for relation in problem.scope:
        candidate = model_of(problem.renderer.render(frozenset([relation]), None, "d.csv", "model", {}))
        assert len(candidate.thetas) == 3 + relation.df and relation.covariate in candidate.names_read


@needs_reference
@pytest.mark.parametrize("case", ["states", "missing", "logit", "included"])
def test_candidates_have_the_effects_of_psns(tmp_path, case):
    source = REFERENCE / "psn-generated" / case
    problem, compared = prepare(load_config(source / "config.scm")), set()
    (tmp_path / "trial.csv").write_text(problem.data.text)
    for relation in problem.scope:
        path = source / "m1" / f"{relation.parameter}{relation.covariate}{relation.state}.mod"
        if not path.is_file():
            continue
        compared.add(path)
        if relation.parameter == "LGT" and relation.state > 3:
            continue  # PsN adds a factor to the logit, which is 1 where there is no effect.
        relations = frozenset({each.effect: each for each in [*problem.included, relation]}.values())
        ours = problem.renderer.render(relations, None, "trial.csv", "model", {})
        theirs = re.sub(r"\S*pheno\.csv", "trial.csv", path.read_text())
        assert len(model_of(theirs).thetas) == len(model_of(ours).thetas)
        found = [
            values(tmp_path, with_numbers(text, len(problem.model.thetas)), relation.parameter)
            for text in (ours, theirs)
        ]
        np.testing.assert_allclose(*found, rtol=1e-12, err_msg=path.name)
    assert compared == set((source / "m1").iterdir())


def with_numbers(text, own):
    """Each new THETA becomes a number, which is another for the second of its relation, as its label ends in 2."""
    labels = [text[theta.span[1] :].partition("\n")[0].strip() for theta in model_of(text).thetas]
    numbers = {
        str(number): "0.02" if label.endswith("2") else "0.05" for number, label in enumerate(labels[own:], own + 1)
    }
    return re.sub(r"THETA\((\d+)\)", lambda match: numbers.get(match[1], match[0]), text)
