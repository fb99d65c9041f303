"""The report's numbers, against the fits that they come from."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from scm_cli import InputError, Observer, load_results, run
from scm_cli.nonmem.results import read_individuals, read_run
from scm_cli.pages.axes import Axis
from scm_cli.report.search.page import write_report
from scm_cli.workflow.fit import fit_file
from tests.runs.test_nonmem_engine import search
from tests.support import BASE_MODEL, CONFIG, edit, read_table, trial_data, write_trial

LABELS = "  labels: {WT: '=1+1 <script>alert(1)</script>'}\n  levels: {SEX: {0: male, 1: female}}\nscope:"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    model = BASE_MODEL.replace("TIME IPRED", "TIME IPRED CWRES")
    return run(write_trial(tmp_path_factory.mktemp("report"), model, CONFIG.replace("scope:", LABELS)) / "search.yaml")


def plotted(path):
    """Each row's ratio and interval, read off the figure by its ticks."""
    parts = list(ElementTree.parse(path).getroot())
    ticks = [(float(each.get("x")), np.log(float(each.text))) for each in parts if each.get("class") == "tick"]
    scale = np.polyfit(*zip(*ticks, strict=True), 1)
    points = [float(each.get("cx")) for each in parts if each.tag.endswith("circle")]
    ends = [[float(each.get(end)) for end in ("x1", "x2")] for each in parts if each.get("class") == "interval"]
    band = next([float(each.get("x")), float(each.get("width"))] for each in parts if each.get("class") == "band")
    assert np.exp(np.polyval(scale, np.cumsum(band))) == pytest.approx([0.8, 1.25], rel=1e-3)
    return np.exp(np.polyval(scale, np.column_stack([points, ends])))


def test_the_forest_plot_shows_the_final_fits_estimates_and_errors(results):
    fit, weights = read_run(results.folder / "final/model.lst"), trial_data().groupby("ID").WT.first()
    logs = np.log(weights.quantile([0.05, 0.95]).map(lambda value: float(f"{value:.3g}")) / weights.median())
    sides = 1.96 * np.array([0, -1, 1])
    cl, v, sex = (
        fit.estimates[f"THETA{number}"] + sides * fit.standard_errors[f"THETA{number}"] for number in (3, 4, 5)
    )
    female = (1 + sex[0]) * np.exp((sex - sex[0]) / (1 + sex[0]))
    expected = np.vstack([np.exp(np.outer(logs, cl)), female, np.exp(np.outer(logs, v))])
    expected[:, 1:].sort()
    # A tenth of a pixel is 0.0003.
    assert plotted(results.folder / "report/effects.svg") == pytest.approx(expected, rel=1e-3)
    text = (results.folder / "report.html").read_text()
    assert f"CL is {-sex[0]:.0%} lower when SEX is female rather than male." in text
    assert f"(WT/{weights.median():g})^{cl[0]:.3g}" in text and f"[{1 + sex[0]:.3g} if SEX = 1]" in text


def test_a_rejected_relations_interval_is_near_that_of_a_covariance_step(results, tmp_path):
    rejected = results.effects[~results.effects.selected & (results.effects["at"] == "level")]
    assert set(rejected.interval) == {"likelihood ratio", "curvature"}
    shutil.copytree(results.folder / "data", tmp_path / "data")
    for row in rejected.itertuples():
        own = results.steps.query("parameter == @row.parameter and covariate == @row.covariate and level == @row.level")
        folder = own.query("step == @row.step").folder.item()
        model = shutil.copytree(results.folder / folder, tmp_path / folder) / "model.mod"
        model.write_text(model.read_text() + "$COVARIANCE MATRIX=R\n")
        number = [
            line.endswith(f"{row.parameter}_{row.covariate}_{row.level:g}")
            for line in re.findall(r"\$THETA.*", model.read_text())
        ].index(True) + 1
        fit = read_run(fit_file(model)[0])
        value, error = 1 + fit.estimates[f"THETA{number}"], fit.standard_errors[f"THETA{number}"]
        assert row.ratio == pytest.approx(value, abs=2e-3)
        # The three ways agree only as far as the OFV is quadratic.
        assert np.log(row.upper / row.ratio) / 1.96 == pytest.approx(error / value, rel=0.05)


def test_the_bases_errors_are_those_of_a_covariance_step_on_it(results, tmp_path):
    fit = read_run(fit_file(results.folder.parent / "base.mod", tmp_path)[0])
    table = results.parameters.set_index("parameter").dropna(subset="base")
    # The two fits stop at slightly different places, and the search's estimates are rounded.
    assert table.base_se.to_dict() == pytest.approx({name: fit.standard_errors[name] for name in table.index}, rel=5e-3)


def test_parameters_shrinkage_and_predictions_are_the_final_runs_own(results):
    final = results.folder / "final"
    table, fit = (
        pd.read_csv(results.folder / "report/parameters.csv").set_index("parameter"),
        read_run(final / "model.lst"),
    )
    assert table.se.to_dict() == pytest.approx({name: fit.standard_errors[name] for name in table.index})
    listed = re.search(r"ETASHRINKSD\(%\)(.*)", (final / "model.lst").read_text())[1].split()
    assert table.final_shrinkage.dropna().tolist() == pytest.approx(list(map(float, listed)), abs=0.01)
    assert table.label.tolist()[:3] + table.label.tolist()[5:7] == ["CL", "V", "WT on CL", "CL", "V"]
    tabled, ours = read_table(final / "sdtab").query("TIME > 0"), results.predictions.query("model == 'final'")
    for name in ("PRED", "IPRED", "CWRES"):
        assert ours[name].to_numpy() == pytest.approx(tabled[name].to_numpy(), abs=0.02)


def test_the_page_stands_alone_and_users_text_stays_text(results):
    text = (results.folder / "report.html").read_text()
    assert "<script" not in text and "&lt;script&gt;" in text and not re.search(r"(src|href)=\"[^#]|url\(", text)
    assert "WT,'=1+1" in (results.folder / "report/covariates.csv").read_text()
    figures = list(results.folder.glob("report/*.svg"))
    assert len(figures) == text.count("<svg") > 8 and all(len(ElementTree.parse(each).getroot()) for each in figures)
    assert "added at p &lt; 0.01 and retained in backward elimination at p &lt; 0.001" in text


def test_a_moved_folder_gives_the_same_page_and_takes_a_users_template(results, tmp_path):
    moved = load_results(shutil.copytree(results.folder, tmp_path / "moved"))
    assert write_report(moved).read_text() == (results.folder / "report.html").read_text()
    assert moved.relations.covariate.tolist() == ["WT", "WT", "SEX"] and moved.finished
    (tmp_path / "report").mkdir()
    (tmp_path / "report/style.css").write_text("h1 { color: teal }")
    assert "teal" in write_report(moved, [tmp_path]).read_text()
    (moved.folder / "report.html").write_text("my own notes")
    with pytest.raises(InputError, match="not a page that scmplus wrote"):
        write_report(moved)


def test_an_unfinished_search_is_reported_as_far_as_it_got(results, tmp_path):
    class Stop(Observer):
        def step_taken(self, step):
            raise KeyboardInterrupt

    folder = shutil.copytree(results.folder.parent, tmp_path / "copy")
    with pytest.raises(KeyboardInterrupt):
        run(folder / "search.yaml", observer=Stop())
    partial = load_results(folder / "search-results")
    assert not partial.finished and len(partial.relations) == 1
    assert partial.steps.ofv.tolist() == results.steps.query("step == 1").ofv.tolist()
    assert "This search is unfinished" in write_report(partial).read_text()
    with pytest.raises(InputError, match="not the folder of a search"):
        load_results(folder)


def test_a_stand_in_and_a_selection_that_one_subject_drives_are_close_calls(tmp_path):
    data = trial_data()
    data["AGE"] = data.WT + data.ID % 3
    data["RACE"] = np.where(data.ID == 7, 2, 1)
    data.loc[data.ID == 7, "DV"] *= 4
    config = CONFIG.replace("[CL, V]", "V").replace("[AGE, SEX, RACE]}", "[AGE, RACE]}")
    found = run(write_trial(tmp_path, config=config, data=data) / "search.yaml")
    calls = found.close_calls.set_index("kind")
    assert "correlate (|r| = 1.00)" in calls.finding["stand-in"] and calls.relation["one subject"] == "RACE=2 on V"
    step = found.summary["steps"][calls.step["one subject"] - 1]
    test = next(each for each in step["candidates"] if each["covariate"] == "RACE")
    full, reduced = (
        read_individuals(found.folder / each / "model.phi").ofv for each in (step["parent_folder"], test["folder"])
    )
    assert f"Without ID 7 it gains {np.delete(reduced - full, 6).sum():.1f} of" in calls.finding["one subject"]


def test_failed_fits_and_an_empty_final_model_are_said_so(trial):
    search(trial, CL_WT=[{}])
    text = (trial / "out/report.html").read_text()
    assert "No relation was selected" in text and "no sound fit for WT on CL (no-output)" in text and "! failed" in text
    edit(trial / "search.yaml", "retest: false", "retest: false\nmethod: best")
    with pytest.raises(InputError, match="method is 'best'"):
        run(trial / "search.yaml")


@pytest.mark.parametrize("seed", range(20))
def test_an_axis_holds_its_values_and_has_a_few_ticks(seed):
    random = np.random.default_rng(seed)
    values = 10.0 ** random.uniform(-6, 6) * (1 + 10.0 ** random.uniform(-3, 3) * random.random(5))
    for axis in (Axis.around(values), Axis.around(-values, [np.nan]), Axis.around(values, log=True)):
        assert 2 <= len(set(axis.ticks.values())) <= 7
        assert all(float(label) == pytest.approx(value) for value, label in axis.ticks.items())
        assert 0 < axis.share(values * np.sign(axis.high + axis.low)).min() < 0.1
