"""What `scmplus er study` writes and shows: the measures and figures of Poon and Lu (2022)."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli import __version__
from scm_cli.arrays import Floats
from scm_cli.config.exposure import ExposureStudy
from scm_cli.errors import ScmError
from scm_cli.files import write_text
from scm_cli.pages.axes import Axis, Panel, grid
from scm_cli.pages.charts import Row, forest, pages_of
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, as_sentence, figures, write_page
from scm_cli.pages.svg import BLUE, GREEN, INK, ORANGE, Drawing
from scm_cli.report.layout import table
from scm_cli.report.population import resemblance
from scm_cli.runs.folder import FORMAT_VERSION, REPORT, RESULTS
from scm_cli.search.significance import Z_95
from scm_cli.simulation.template import Template
from scm_cli.survival.analysis import group_slope
from scm_cli.survival.trials import Truth

BASE, UNADJUSTED, ADJUSTED = "base case", "unadjusted", "adjusted"
_KEYS = ["family", "scenario", "analysis", "level"]
_BARS = "Points are medians, and bars run from the 5th to the 95th percentile of the trials."


@dataclass(frozen=True, eq=False)
class Outcome:
    family: str
    scenario: str
    analysis: str
    level: float
    truth: Floats
    ratios: Floats
    """[trial, group]"""

    @property
    def key(self) -> list[object]:
        return [self.family, self.scenario, self.analysis, self.level]

    @cached_property
    def fitted(self) -> Floats:
        return self.ratios[~np.isnan(self.ratios[:, 0])]


@dataclass(frozen=True, eq=False)
class Recovery:
    config: ExposureStudy
    outcomes: Sequence[Outcome]
    template: Template
    virtual: pd.DataFrame
    exposures: Mapping[float, Floats]
    truth: Truth
    labels: Sequence[str]
    notes: Sequence[str]
    out: Path

    @cached_property
    def hazard_ratios(self) -> pd.DataFrame:
        rows = [
            [*each.key, f"Q{group + 1}", true, *np.percentile(each.fitted[:, group], [50, 5, 95])]
            for each in self._usable
            for group, true in enumerate(each.truth)
        ]
        return pd.DataFrame(rows, columns=[*_KEYS, "group", "truth", "median", "p5", "p95"])

    @cached_property
    def measures(self) -> pd.DataFrame:
        """The RMSE is equation 5's, averaged over the groups above the first."""
        rows = [
            [
                *each.key,
                len(each.fitted),
                np.sqrt(((each.fitted - each.truth)[:, 1:] ** 2).mean(axis=0)).mean(),
                float(group_slope(each.truth)),
                *np.percentile(group_slope(each.fitted), [50, 5, 95]),
            ]
            for each in self._usable
        ]
        return pd.DataFrame(rows, columns=[*_KEYS, "trials", "rmse", "true_slope", "slope", "slope_p5", "slope_p95"])

    @property
    def _usable(self) -> Sequence[Outcome]:
        for each in (each for each in self.outcomes if not len(each.fitted)):
            found = f"no trial of {each.scenario} at the level {each.level:g} could be analysed {each.analysis}"
            raise ScmError("", found, "Simulate more patients or a longer follow-up, or pool rare categories.")
        return self.outcomes

    @property
    def warnings(self) -> list[str]:
        failed = sum(len(each.ratios) - len(each.fitted) for each in self.outcomes)
        return [*self.notes, *[f"{failed} analyses had no finite estimate, and are left out"] * bool(failed)]

    def write(self, template_folders: Sequence[Path]) -> None:
        summary = {"format_version": FORMAT_VERSION, "scmplus_version": __version__}
        tables = {name: getattr(self, name).to_dict("records") for name in ("measures", "hazard_ratios")}
        results = summary | {"settings": self.config.model_dump(mode="json"), "warnings": self.warnings} | tables
        write_text(self.out / RESULTS, json.dumps(results, indent=2) + "\n")
        sections = {
            "": self._overview(),
            "The base case": self._base_case(),
            "A covariate left out": self._family(self.measures["analysis"].str.startswith("without "), "left-out"),
            "Nonlinear covariates": self._family(self._adjusted_in("nonlinear"), "nonlinear"),
            "Interactions": self._family(self._adjusted_in("interaction"), "interactions"),
            "The source trial": self._source(),
            "Virtual patients": resemblance(self.template, self.virtual),
        }
        title = f"Can the exposure-response in {Path(self.config.data).name} be believed?"
        write_page(self.out / REPORT, title, sections, template_folders)

    def _adjusted_in(self, family: str) -> "pd.Series[bool]":
        return (self.measures["family"] == family) & (self.measures["analysis"] == ADJUSTED)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The median slope less the true one, with a column for each level."""
        shown = self.measures[(self.measures["family"] == "base") | (self.measures["analysis"] == ADJUSTED)]
        names = shown["analysis"].where(shown["family"] == "base", shown["family"] + ": " + shown["scenario"])
        long = pd.DataFrame({"name": names, "level": shown["level"], "error": shown["slope"] - shown["true_slope"]})
        return long.pivot_table("error", "name", "level", sort=False)

    def text(self) -> str:
        true = self.measures[self._adjusted_in("base")]["true_slope"]
        rows = [["The true slope", *(f"{each:.3f}" for each in true)]]
        rows += [[str(name)[:30], *(f"{each:+.3f}" for each in row)] for name, row in self.errors.iterrows()]
        header = ["Dose level", *(f"{level:g}" for level in self.exposures)]
        heading = "The median slope less the true one; below 0, exposure looks better than it is"
        return f"{heading}\n{table(header, rows, '<' + '>' * len(self.exposures))}"

    def _overview(self) -> Iterator[Block]:
        config, effect = self.config, self.config.effect
        facts = {"Trials": f"{config.trials} at each level, of {config.patients} patients"}
        yield Facts(
            facts | {"True effect": f"Emax {effect.emax:g}, EC50 {effect.ec50:g}, Hill exponent {effect.hill:g}"}
        )
        if self.warnings:
            yield Items([as_sentence(each) for each in self.warnings], "attention")
        yield Text(
            "Each trial has one dose level. Its slope is the change in hazard ratio from one exposure group to the "
            "next. The table has the median slope less the true one: below 0, the analysis makes more exposure "
            "look better than it is. The true effect is an assumption, and says nothing of the real drug."
        )
        true = self.measures[self._adjusted_in("base")].set_index("level")["true_slope"]
        found = pd.concat([true.to_frame("The true slope in the base case").T, self.errors]).round(3) + 0.0
        found = found.rename(columns="{:g}".format).rename_axis("Analysis or scenario").reset_index()
        yield Table(
            "slope-errors",
            found,
            "By dose level.",
            {name: name if not place else f"{name}:+.3f" for place, name in enumerate(found.columns)},
        )

    def _base_case(self) -> Iterator[Block]:
        for suffix, form in (("", "in groups"), (", linear", "as a straight line"), (", log", "as its logarithm")):
            drawing = self._ratios("base", BASE, UNADJUSTED + suffix, ADJUSTED + suffix)
            yield Figure(f"base-case{suffix.replace(', ', '-')}", drawing, f"Exposure {form}. {_BARS}")
        yield Table("measures", self.measures, "RMSE and slope, in all scenarios", folded=True, most_rows=24)
        yield Table("hazard-ratios", self.hazard_ratios, "Hazard ratios, in all scenarios", folded=True, most_rows=30)

    def _ratios(self, family: str, scenario: str, first: str, second: str) -> Drawing:
        own = self.hazard_ratios.query("family == @family and scenario == @scenario and analysis in (@first, @second)")
        drawing, cells = grid(len(self.exposures), 3, 190, {first: ORANGE, second: GREEN, "truth": BLUE})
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

    def _family(self, chosen: "pd.Series[bool]", name: str) -> Iterator[Block]:
        if (rows := self.measures[chosen]).empty:
            return
        by = "analysis" if name == "left-out" else "scenario"
        base = self.measures[self._adjusted_in("base")].set_index("level")
        shift = rows["slope"] - rows["true_slope"] - rows["level"].map(base["slope"] - base["true_slope"])
        worst = rows[rows[by] == shift.abs().groupby(rows[by]).mean().idxmax()].iloc[0]
        drawing = self._ratios(worst["family"], worst["scenario"], UNADJUSTED, worst["analysis"])
        yield Figure(name, drawing, f"The one that moves the slope most: {worst[by]}. {_BARS}")
        parts = [(str(title), own) for title, own in rows.groupby(by, sort=False)]
        yield from figures(f"{name}-rmse", self._by_level(parts, rows, slopes=False), "RMSE of the hazard ratios.")
        yield from figures(f"{name}-slope", self._by_level(parts, rows, slopes=True), f"The slope. {_BARS}")

    def _by_level(self, parts: list[tuple[str, pd.DataFrame]], rows: pd.DataFrame, slopes: bool) -> Iterator[Drawing]:
        benchmark = self.measures[self._adjusted_in("base")]["rmse"]
        x, places = Axis.of_names([f"{level:g}" for level in self.exposures]), np.arange(len(self.exposures))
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

    def _source(self) -> Iterator[Block]:
        truth, errors = self.truth, np.sqrt(np.diag(self.truth.covariance))
        spreads = truth.covariates.std(axis=1)
        rows = [
            Row("", label, *np.exp(spread * (value + Z_95 * error * np.array([0, -1, 1]))).tolist())
            for label, value, error, spread in zip(self.labels, truth.coefficients, errors, spreads, strict=True)
        ]
        title = "Hazard ratio for one standard deviation, with 95% confidence interval"
        yield from figures(
            "source", forest(rows, title), "The covariates' effects, which each simulated trial draws anew."
        )
        yield Table(
            "source",
            pd.DataFrame({"covariate": self.labels, "coefficient": truth.coefficients, "se": errors}),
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
            for level, own in self.exposures.items()
        ]
        columns = ["Dose level", "5th percentile", "Median", "95th percentile", "Above EC50 (%)"]
        yield Table("exposure", pd.DataFrame(spread, columns=columns), "The virtual patients' exposure.")
