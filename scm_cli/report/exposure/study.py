"""How well Cox models recover a known exposure-response, by the measures of Poon and Lu (2022)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.config.exposure import ExposureStudy
from scm_cli.errors import ScmError
from scm_cli.report.layout import table
from scm_cli.simulation.template import Template
from scm_cli.survival.analysis import group_slope
from scm_cli.survival.trials import Truth

BASE, UNADJUSTED, ADJUSTED = "base case", "unadjusted", "adjusted"
_KEYS = ["family", "scenario", "analysis", "level"]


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

    def adjusted_in(self, family: str) -> "pd.Series[bool]":
        return (self.measures["family"] == family) & (self.measures["analysis"] == ADJUSTED)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The median slope less the true one, with a column for each level."""
        shown = self.measures[(self.measures["family"] == "base") | (self.measures["analysis"] == ADJUSTED)]
        names = shown["analysis"].where(shown["family"] == "base", shown["family"] + ": " + shown["scenario"])
        long = pd.DataFrame({"name": names, "level": shown["level"], "error": shown["slope"] - shown["true_slope"]})
        return long.pivot_table("error", "name", "level", sort=False)

    def text(self) -> str:
        true = self.measures[self.adjusted_in("base")]["true_slope"]
        rows = [["The true slope", *(f"{each:.3f}" for each in true)]]
        rows += [[str(name)[:30], *(f"{each:+.3f}" for each in row)] for name, row in self.errors.iterrows()]
        header = ["Dose level", *(f"{level:g}" for level in self.exposures)]
        heading = "The median slope less the true one; below 0, exposure looks better than it is"
        return f"{heading}\n{table(header, rows, '<' + '>' * len(self.exposures))}"
