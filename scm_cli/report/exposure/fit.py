"""The results of one trial's exposure-response analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scm_cli import __version__
from scm_cli.arrays import Bools, Floats
from scm_cli.config.exposure import ExposureFit
from scm_cli.pages.page import cell_text
from scm_cli.report.decisions import step_fields
from scm_cli.report.layout import table
from scm_cli.runs.folder import FORMAT_VERSION
from scm_cli.search.steps import Step
from scm_cli.survival.analysis import CoxModel
from scm_cli.survival.terms import Term


@dataclass(frozen=True, eq=False)
class TrialAnalysis:
    config: ExposureFit
    unadjusted: CoxModel
    adjusted: CoxModel
    steps: Sequence[Step]
    base_ofv: float
    exposure: Floats
    members: Mapping[str, Bools]
    """Of each exposure group."""
    covariates: Sequence[Term]
    """Those that were not selected too."""
    dropped: int
    lacking: Mapping[str, int]
    notes: list[str]
    out: Path

    @property
    def models(self) -> dict[str, CoxModel]:
        return {"unadjusted": self.unadjusted, "adjusted": self.adjusted}

    @cached_property
    def warnings(self) -> list[str]:
        tests = self.adjusted.tests[:-1]
        doubts = [
            f"the hazards may not be proportional for {each['term']} (p {each['proportional_hazards_p']:.2g})"
            for each in tests[tests["proportional_hazards_p"] < 0.05].to_dict("records")
        ]
        failed = {
            trial.relation.covariate: trial.outcome.status
            for step in self.steps
            for trial in step.trials
            if not trial.outcome.sound
        }
        return [*self.notes, *doubts, *(f"{name} could not be tested: it is {why}" for name, why in failed.items())]

    @cached_property
    def groups(self) -> pd.DataFrame:
        event = self.adjusted.survival.event
        rows = [
            [name, int(own.sum()), int(event[own].sum()), *np.percentile(self.exposure[own], [0, 50, 100])]
            for name, own in self.members.items()
        ]
        return pd.DataFrame(rows, columns=["group", "patients", "events", "lowest", "median", "highest"])

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The exposure's last coefficient, which is the highest group's, as each covariate goes."""
        others = list(self.adjusted.without.items())[1:]
        models = {
            "adjusted": self.adjusted,
            **{f"without {name}": model for name, model in others},
            "unadjusted": self.unadjusted,
        }
        place = len(self.unadjusted.fit.coefficients) - 1
        rows = [
            {"model": name, **model.coefficients.iloc[place], "slope": model.slope, "slope_p": model.slope_p}
            for name, model in models.items()
        ]
        return pd.DataFrame(rows).drop(columns="term").astype({"slope": float, "slope_p": float})

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "scmplus_version": __version__,
            "settings": self.config.model_dump(mode="json"),
            "patients": len(self.exposure),
            "events": int(self.adjusted.survival.event.sum()),
            "rows_dropped": self.dropped,
            "missing": dict(self.lacking),
            **{name: _described(model) for name, model in self.models.items()},
            "groups": _records(self.groups),
            "leave_one_out": _records(self.left_out),
            "steps": list(map(step_fields, self.steps)),
            "warnings": self.warnings,
        }

    def text(self) -> str:
        count = len(self.unadjusted.fit.coefficients)
        before, after = (model.coefficients.to_dict("records") for model in self.models.values())
        rows = [
            [each["name"][:24], _interval(before[index]) if index < count else "", _interval(each)]
            for index, each in enumerate(after)
        ]
        tests = [cell_text(model.slope_p, "p") for model in self.models.values()]
        rows += [["Slope", *(cell_text(model.slope) for model in self.models.values())], ["p for the slope", *tests]]
        heading = f"{self.summary['patients']} patients, {self.summary['events']} events; hazard ratios (95% CI)"
        return f"{heading}\n{table(['', 'Unadjusted', 'Adjusted'], rows, '<>>')}"


def _interval(coefficient: Mapping[Any, Any]) -> str:
    return "{hazard_ratio:.3g} ({lower:.3g} to {upper:.3g})".format_map(coefficient)


def _records(found: pd.DataFrame) -> list[dict[Any, Any]]:
    return found.astype(object).where(found.notna(), None).to_dict("records")


def _described(model: CoxModel) -> dict[str, Any]:
    by_name, fit = model.coefficients.set_index("name"), model.fit
    return {
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "coefficients": by_name["coefficient"].to_dict(),
        "standard_errors": by_name["se"].to_dict(),
        "hazard_ratios": by_name[["hazard_ratio", "lower", "upper", "p_value"]].to_dict("index"),
        "slope": model.slope,
        "slope_p": model.slope_p,
        "score_test": fit.score_test,
        "wald_test": float(model.tests["wald"].iloc[-1]),
        "tests": _records(model.tests),
    }
