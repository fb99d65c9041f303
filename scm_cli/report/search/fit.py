"""The report on the base model against the final one."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.nonmem.labels import eta_owners
from scm_cli.pages.axes import Axis, Cell, Panel, grid, trend
from scm_cli.pages.charts import Row, bars, pages_of
from scm_cli.pages.page import Block, Figure, Table, Text, figures
from scm_cli.pages.svg import BLUE, INK, ORANGE, Drawing
from scm_cli.report.search.entries import Entry
from scm_cli.report.search.findings import Results
from scm_cli.report.search.wording import titled

_MOST_ETAS, _MOST_COVARIATES, _MOST_ENDPOINTS = 8, 14, 4
_HIGH_SHRINKAGE = 30


def base_against_final(results: Results) -> Iterator[Block]:
    """With no relation the two are one model, which is shown once."""
    last, differ = "Final" if results.finished else "Now", bool(results.summary["final_relations"])
    legend = {"Base": ORANGE, last: BLUE}
    yield _parameters(results, last, differ)
    if differ:
        yield from _variability(results.parameters, legend)
    yield from _etas_against_covariates(results, legend if differ else {})
    yield from _goodness_of_fit(results, differ)


def _parameters(results: Results, last: str, with_base: bool) -> Table:
    table, caption = results.parameters, "OMEGA and SIGMA are variances."
    shown = {"Parameter": "parameter", "Label": "label", "Base": "base", "SE, base": "base_se:.3g", last: "final"}
    shown |= {"SE": "se:.3g", "RSE (%)": "rse_percent:.0f", "Shrinkage, base (%)": "base_shrinkage:.0f"}
    shown |= {f"Shrinkage, {last.lower()} (%)": "final_shrinkage:.0f"}
    if table["se"].isna().all():
        caption += " No covariance step gave the SEs of the last model."
    if results.summary["base_standard_errors"] and results.summary["engine"] != "builtin":
        caption += " The base's SEs are the built-in estimator's, at NONMEM's estimates."
    shown = {heading: column for heading, column in shown.items() if with_base or not column.startswith("base")}
    return Table("parameters", table, caption, shown)


def _variability(table: pd.DataFrame, legend: dict[str, str]) -> Iterator[Block]:
    rows = []
    for each in table[table["parameter"].str.fullmatch(r"OMEGA\((\d+),\1\)")].dropna(subset="base").to_dict("records"):
        change = f", variance {each['final'] / each['base'] - 1:+.0%}" if each["base"] else ""
        for (label, colour), key, more in zip(legend.items(), ("base", "final"), ("", change), strict=True):
            spread, name = math.sqrt(each[key]), each["label"] or each["parameter"]
            rows.append(Row(name, label, spread, 0, note=f"{spread:.3f}{more}", colour=colour))
    if rows:
        yield from figures("variability", bars(rows, "Standard deviation of the ETA"), "Unexplained variability.")


def _etas_against_covariates(results: Results, legend: dict[str, str]) -> Iterator[Block]:
    base, final = results.fits
    if base.etas is None or final.etas is None:
        return
    before, after = base.etas, final.etas
    names = {index: name for index, name in enumerate(eta_owners(results.model)) if after[:, index].any()}
    searched = {each["parameter"] for each in results.summary["scope"]}
    etas = sorted(sorted(names, key=lambda index: names[index] not in searched)[:_MOST_ETAS])
    covariates = most_telling(results, _MOST_COVARIATES)
    columns = len(etas) if len(etas) > 2 else 4 // len(etas) * len(etas)
    scales = {
        index: Axis.around(*np.percentile([before[:, index], after[:, index]], [0.5, 99.5], axis=1), ticks=4)
        for index in etas
    }

    def drawings() -> Iterator[Drawing]:
        for part in pages_of(covariates, 7 * columns // len(etas)):
            drawing, cells = grid(len(part) * len(etas), columns, 140, legend)
            for covariate in part:
                for index in etas:
                    label = f"ETA {names[index] or index + 1}"
                    values = results.subjects[covariate["name"]].to_numpy(float)
                    own = {ORANGE: before[:, index], BLUE: after[:, index]} if legend else {BLUE: after[:, index]}
                    _eta_panel(next(cells), covariate, values, own, scales[index], label)
            yield drawing

    caption = (
        "ETAs against covariates. Points are the central 99% of subjects, lines are medians, and bars are quartiles."
    )
    caption += " An effect that the model has taken up shows in orange and not in blue." * bool(legend)
    if shrunk := [names[index] or f"ETA {index + 1}" for index in etas if final.shrinkage(index) > _HIGH_SHRINKAGE]:
        caption += f" Shrinkage is above {_HIGH_SHRINKAGE}% for {', '.join(shrunk)}, which can hide or fake a trend."
    yield from figures("etas", drawings(), caption)


def most_telling(results: Results, count: int) -> list[Entry]:
    """The model's covariates, and then those that came nearest to going in."""
    strength = {each["name"]: 0.0 for each in results.summary["covariates"]}
    for candidate in (each for step in results.summary["steps"] for each in step["candidates"]):
        strength[candidate["covariate"]] = max(strength[candidate["covariate"]], candidate.get("gain") or 0)
    strength |= {each["covariate"]: math.inf for each in results.summary["final_relations"]}
    known = [each for each in results.summary["covariates"] if each["minimum"] < each["maximum"]]
    return sorted(known, key=lambda each: -strength[each["name"]])[:count]


def _eta_panel(cell: Cell, covariate: Entry, values: Floats, etas: dict[str, Floats], scale: Axis, label: str) -> None:
    """The `etas` are by colour."""
    levels = [each["level"] for each in covariate["levels"]]
    x = Axis.of_names([f"{level:.6g}" for level in levels]) if levels else Axis.around(values, ticks=4)
    panel = Panel(cell, x, scale, titled(covariate), label)
    panel.level(0)
    if not levels:
        inside = (scale.low <= etas[BLUE]) & (etas[BLUE] <= scale.high)
        panel.cloud(values[inside], etas[BLUE][inside])
    for (colour, own), shift in zip(etas.items(), (-0.12, 0.12) if ORANGE in etas else (0,), strict=True):
        if not levels:
            panel.line(*trend(values, own), colour)
        for place, level in enumerate(levels):
            if (values == level).any():
                low, middle, high = np.percentile(own[values == level], [25, 50, 75])
                panel.marks([place + shift], [middle], colour, ([low], [high]))


def _goodness_of_fit(results: Results, with_base: bool) -> Iterator[Block]:
    table = results.predictions
    if table.empty:
        if results.finished:
            yield Text(
                "There are no predictions to plot. A $TABLE with PRED, IPRED and CWRES would give them.", "remark"
            )
        return
    table = table if with_base else table[table["model"] == "final"]
    by = next((name for name in ("DVID", "FLAG", "TYPE", "CMT") if name in table and table[name].nunique() > 1), None)
    groups = list(table.groupby(by)) if by and table[by].nunique() <= _MOST_ENDPOINTS else [("", table)]
    for number, (_, group) in enumerate(groups, 1):
        endpoint = f", {by} {group[by].iloc[0]:g}" if by and len(groups) > 1 else ""
        caption = f"Goodness of fit{endpoint}. Black lines are medians."
        yield Figure(f"goodness-of-fit{f'-{number}' * (number > 1)}", _fit_panels(group), caption)


def _fit_panels(table: pd.DataFrame) -> Drawing:
    pairs = [("PRED", "DV"), ("IPRED", "DV"), ("PRED", "CWRES"), ("TIME", "CWRES")]
    pairs = [pair for pair in pairs if all(name in table and table[name].notna().any() for name in pair)]
    both = table[["DV", "PRED", "IPRED"]].to_numpy(float)
    # Concentrations that span decades need logarithmic axes, unless more than a few are not positive.
    log = bool((both <= 0).mean() < 0.03 and np.nanpercentile(both, 97) > 30 * np.nanpercentile(both[both > 0], 5))
    scales = {name: Axis.around(table[name], ticks=4) for name in ("TIME", "CWRES") if name in table}
    scales |= dict.fromkeys(["DV", "PRED", "IPRED"], Axis.around(both, log=log, ticks=4))
    drawing, cells = grid(len(pairs) * table["model"].nunique(), len(pairs), 215)
    for model, own in table.groupby("model"):
        for x, y in pairs:
            panel = Panel(next(cells), scales[x], scales[y], x, y, str(model).capitalize())
            shown = own[(own[[name for name in (x, y) if scales[name].log]] > 0).all(axis=1)]
            xs, ys = shown[x].to_numpy(float), shown[y].to_numpy(float)
            panel.cloud(xs, ys, ORANGE if model == "base" else BLUE)
            if y == "DV":
                ends = [scales[y].low, scales[y].high]
                panel.line(ends, ends, INK, dashed=True, width=1.0)
            else:
                panel.level(0)
            panel.line(*trend(xs, ys, 10), INK, width=1.4)
    return drawing
