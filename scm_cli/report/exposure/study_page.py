"""The files that `scmplus er study` writes, with the figures of Poon and Lu (2022)."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli import __version__
from scm_cli.files import write_text
from scm_cli.pages.axes import Axis, Panel, grid
from scm_cli.pages.charts import Row, forest, pages_of
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, as_sentence, figures, write_page
from scm_cli.pages.svg import BLUE, GREEN, INK, ORANGE, Drawing
from scm_cli.report.exposure.study import ADJUSTED, BASE, UNADJUSTED, Recovery
from scm_cli.report.population import resemblance
from scm_cli.runs.folder import FORMAT_VERSION, REPORT, RESULTS
from scm_cli.search.significance import Z_95

_BARS = "Points are medians, and bars run from the 5th to the 95th percentile of the trials."


def write_recovery(recovery: Recovery, template_folders: Sequence[Path]) -> None:
    summary = {"format_version": FORMAT_VERSION, "scmplus_version": __version__}
    tables = {name: getattr(recovery, name).to_dict("records") for name in ("measures", "hazard_ratios")}
    results = summary | {"settings": recovery.config.model_dump(mode="json"), "warnings": recovery.warnings} | tables
    write_text(recovery.out / RESULTS, json.dumps(results, indent=2) + "\n")
    sections = {
        "": _overview(recovery),
        "The base case": _base_case(recovery),
        "A covariate left out": _family(recovery, recovery.measures["analysis"].str.startswith("without "), "left-out"),
        "Nonlinear covariates": _family(recovery, recovery.adjusted_in("nonlinear"), "nonlinear"),
        "Interactions": _family(recovery, recovery.adjusted_in("interaction"), "interactions"),
        "The source trial": _source(recovery),
        "Virtual patients": resemblance(recovery.template, recovery.virtual),
    }
    title = f"Can the exposure-response in {Path(recovery.config.data).name} be believed?"
    write_page(recovery.out / REPORT, title, sections, template_folders)


def _overview(recovery: Recovery) -> Iterator[Block]:
    config, effect = recovery.config, recovery.config.effect
    facts = {"Trials": f"{config.trials} at each level, of {config.patients} patients"}
    yield Facts(facts | {"True effect": f"Emax {effect.emax:g}, EC50 {effect.ec50:g}, Hill exponent {effect.hill:g}"})
    if recovery.warnings:
        yield Items([as_sentence(each) for each in recovery.warnings], "attention")
    yield Text(
        "Each trial has one dose level. Its slope is the change in hazard ratio from one exposure group to the "
        "next. The table has the median slope less the true one: below 0, the analysis makes more exposure "
        "look better than it is. The true effect is an assumption, and says nothing of the real drug."
    )
    true = recovery.measures[recovery.adjusted_in("base")].set_index("level")["true_slope"]
    found = pd.concat([true.to_frame("The true slope in the base case").T, recovery.errors]).round(3) + 0.0
    found = found.rename(columns="{:g}".format).rename_axis("Analysis or scenario").reset_index()
    yield Table(
        "slope-errors",
        found,
        "By dose level.",
        {name: name if not place else f"{name}:+.3f" for place, name in enumerate(found.columns)},
    )


def _base_case(recovery: Recovery) -> Iterator[Block]:
    for suffix, form in (("", "in groups"), (", linear", "as a straight line"), (", log", "as its logarithm")):
        drawing = _ratios(recovery, "base", BASE, UNADJUSTED + suffix, ADJUSTED + suffix)
        yield Figure(f"base-case{suffix.replace(', ', '-')}", drawing, f"Exposure {form}. {_BARS}")
    yield Table("measures", recovery.measures, "RMSE and slope, in all scenarios", folded=True, most_rows=24)
    yield Table("hazard-ratios", recovery.hazard_ratios, "Hazard ratios, in all scenarios", folded=True, most_rows=30)


def _ratios(recovery: Recovery, family: str, scenario: str, first: str, second: str) -> Drawing:
    own = recovery.hazard_ratios.query("family == @family and scenario == @scenario and analysis in (@first, @second)")
    drawing, cells = grid(len(recovery.exposures), 3, 190, {first: ORANGE, second: GREEN, "truth": BLUE})
    names = list(own["group"].unique())
    y, places = Axis.around(own[["truth", "p5", "p95"]], [1], ticks=4), np.arange(len(names))
    for level, part in own.groupby("level"):
        panel = Panel(next(cells), Axis.of_names(names), y, "Exposure group", "Hazard ratio", f"Level {level!s}")
        panel.level(1)
        for analysis, colour, shift in ((first, ORANGE, -0.2), (second, GREEN, 0.0)):
            found = part[part["analysis"] == analysis]
            panel.marks(places + shift, found["median"], colour, (found["p5"], found["p95"]))
        panel.marks(places + 0.2, found["truth"], BLUE)
    return drawing


def _family(recovery: Recovery, chosen: "pd.Series[bool]", name: str) -> Iterator[Block]:
    if (rows := recovery.measures[chosen]).empty:
        return
    by = "analysis" if name == "left-out" else "scenario"
    base = recovery.measures[recovery.adjusted_in("base")].set_index("level")
    shift = rows["slope"] - rows["true_slope"] - rows["level"].map(base["slope"] - base["true_slope"])
    worst = rows[rows[by] == shift.abs().groupby(rows[by]).mean().idxmax()].iloc[0]
    drawing = _ratios(recovery, worst["family"], worst["scenario"], UNADJUSTED, worst["analysis"])
    yield Figure(name, drawing, f"The one that moves the slope most: {worst[by]}. {_BARS}")
    parts = [(str(title), own) for title, own in rows.groupby(by, sort=False)]
    yield from figures(f"{name}-rmse", _by_level(recovery, parts, rows, slopes=False), "RMSE of the hazard ratios.")
    yield from figures(f"{name}-slope", _by_level(recovery, parts, rows, slopes=True), f"The slope. {_BARS}")


def _by_level(
    recovery: Recovery, parts: list[tuple[str, pd.DataFrame]], rows: pd.DataFrame, slopes: bool
) -> Iterator[Drawing]:
    benchmark = recovery.measures[recovery.adjusted_in("base")]["rmse"]
    x, places = Axis.of_names([f"{level:g}" for level in recovery.exposures]), np.arange(len(recovery.exposures))
    values = [rows[["true_slope", "slope_p5", "slope_p95"]]] if slopes else [rows["rmse"], benchmark]
    y = Axis.around(*values, [0], ticks=4, tight=not slopes)
    for page in pages_of(parts, 24):
        drawing, cells = grid(
            len(page), 4, 165, {"this analysis": INK, "truth" if slopes else "base case, adjusted": ORANGE}
        )
        for title, own in page:
            panel = Panel(next(cells), x, y, "Dose level", "Slope" if slopes else "RMSE", title)
            if slopes:
                panel.level(0)
            panel.marks(places + 0.15, own["true_slope"] if slopes else benchmark, ORANGE)
            ends = (own["slope_p5"], own["slope_p95"]) if slopes else None
            panel.marks(places - 0.15, own["slope" if slopes else "rmse"], INK, ends)
        yield drawing


def _source(recovery: Recovery) -> Iterator[Block]:
    truth, errors = recovery.truth, np.sqrt(np.diag(recovery.truth.covariance))
    spreads = truth.covariates.std(axis=1)
    rows = [
        Row("", label, *np.exp(spread * (value + Z_95 * error * np.array([0, -1, 1]))).tolist())
        for label, value, error, spread in zip(recovery.labels, truth.coefficients, errors, spreads, strict=True)
    ]
    title = "Hazard ratio for one standard deviation, with 95% confidence interval"
    yield from figures("source", forest(rows, title), "The covariates' effects, which each simulated trial draws anew.")
    yield Table(
        "source",
        pd.DataFrame({"covariate": recovery.labels, "coefficient": truth.coefficients, "se": errors}),
        "As a table",
        folded=True,
    )
    median = truth.baseline.scale * math.log(2) ** (1 / truth.baseline.shape)
    yield Text(
        f"An average untreated patient has Weibull survival with the median {median:.3g} and the shape "
        f"{truth.baseline.shape:.3g}. Censoring is uniform from {truth.censoring[0]:g} to {truth.censoring[1]:g}."
    )
    spread = [
        [level, *np.percentile(own, [5, 50, 95]), 100 * (own > truth.ec50).mean()]
        for level, own in recovery.exposures.items()
    ]
    columns = ["Dose level", "5th percentile", "Median", "95th percentile", "Above EC50 (%)"]
    yield Table("exposure", pd.DataFrame(spread, columns=columns), "The virtual patients' exposure.")
