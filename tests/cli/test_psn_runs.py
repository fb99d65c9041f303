"""Whole searches from PsN's configs, and the logs that they leave."""

import json
import re

import pandas as pd
import pytest

from tests.support import REFERENCE, SCM_CONFIG, needs_reference, scmplus, write_trial


def results_of(*arguments, out):
    process = scmplus(*arguments, "--engine", "builtin", "--out", out)
    assert process.returncode == 0, process.stderr
    return json.loads((out / "results.json").read_text())


def chosen(log):
    return re.findall(r"step: (\w+-\w+-\d)", log.read_text())


@needs_reference
@pytest.mark.parametrize(
    ("case", "config", "model", "ofv"),
    [
        ("pheno-both", "localminbothscm.scm", "pheno_with_cov.mod", 590.06016),
        ("example2-both", "scm_config2.scm", "example2scm.mod", -10195.27729),
    ],
)
def test_real_searches_take_psns_path_to_its_ofv(tmp_path, case, config, model, ofv):
    source = REFERENCE / "nonmem" / "scm" / case
    results = results_of(source / config, f"-model={source / model}", "-method=scm", out=tmp_path)
    assert chosen(tmp_path / "scmlog.txt") == chosen(source / "scmlog.txt")
    assert [results["final_ofv"], results["final_fit"]["ofv"]] == pytest.approx([ofv, ofv], abs=0.01)
    ours, theirs = (
        pd.read_csv(path) for path in (tmp_path / "raw_results.csv", next(source.parent.glob("*/raw_*.csv")))
    )
    assert list(ours.columns[:23]) == list(theirs.columns[:23])


@pytest.fixture(scope="module", params=["-gof=p_value", "-gof=ofv", "-force_binarize"])
def finished(request, tmp_path_factory):
    folder = write_trial(tmp_path_factory.mktemp("psn") / "Model development (v2)")
    (folder / "run.scm").write_text(SCM_CONFIG + "[included_relations]\nCL=AGE\n")
    return folder / "out", results_of(folder / "run.scm", request.param, "-p_backward=0.001", out=folder / "out")


def test_an_included_relation_can_go_and_the_log_and_table_agree_with_the_results(finished):
    out, results = finished
    assert {(each["parameter"], each["covariate"]) for each in results["final_relations"]} == {
        ("CL", "WT"),
        ("CL", "SEX"),
        ("V", "WT"),
    }
    assert "CL-AGE-1" in chosen(out / "scmlog.txt")
    assert re.search(r"final step:\nCL +SEX(_1)?-2 +WT-2 +\nV +WT-2", (out / "short_scmlog.txt").read_text())
    table = pd.read_csv(out / "raw_results.csv")[1:]
    assert table.ofv.tolist() == pytest.approx(
        [each["ofv"] for step in results["steps"] for each in step["candidates"]], abs=0.1
    )
    assert table[table.relation == "VWT-2"]["VWT-2-1"].notna().all() and table.CL.notna().all()


@pytest.mark.filterwarnings("ignore")
def test_pharmpy_reads_the_log(finished):
    reader = pytest.importorskip("pharmpy.tools.scm.results")
    out, results = finished
    pairs = {first + second: (first, second) for first in ("CL", "V") for second in ("WT", "AGE", "SEX", "RACE")}
    table = reader.psn_scm_parse_logfile(out / "scmlog.txt", {"directory": str(out), "included_relations": None}, pairs)
    for number, step in enumerate(results["steps"], 1):
        rows, sign = table.loc[number], -1 if step["direction"] == "forward" else 1
        assert sorted(rows.ofv_drop) == pytest.approx(
            sorted(sign * each["delta_ofv"] for each in step["candidates"]), abs=1e-5
        )
        assert rows.selected.sum() == bool(step["selected"])
        assert rows.stashed.sum() == sum(each["decision"] == "stashed" for each in step["candidates"])
        assert rows.extended_significant.sum() == sum(
            each["decision"] in ("added", "significant") for each in step["candidates"]
        )
    assert table.readded.any()
