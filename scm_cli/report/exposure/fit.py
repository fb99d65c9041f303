"""What `scmplus er fit` writes and shows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scm_cli import __version__
from scm_cli.arrays import Bools, Floats
from scm_cli.config.exposure import ExposureFit
from scm_cli.files import write_text
from scm_cli.pages.charts import Row, forest, heat
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, as_sentence, cell_text, figures, write_page
from scm_cli.pages.svg import BLUE, GREY, ORANGE
from scm_cli.report.decisions import step_fields
from scm_cli.report.exposure.curves import curve_table, curves
from scm_cli.report.layout import table
from scm_cli.report.search.path import path
from scm_cli.runs.folder import FORMAT_VERSION, REPORT, RESULTS
from scm_cli.search.significance import Z_95
from scm_cli.search.steps import Step
from scm_cli.survival.analysis import CoxModel, balance
from scm_cli.survival.terms import CONTROL, Term

_SCALE = "Hazard ratio, with 95% confidence interval"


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
    def _models(self) -> dict[str, CoxModel]:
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
            **{name: _described(model) for name, model in self._models.items()},
            "groups": _records(self.groups),
            "leave_one_out": _records(self.left_out),
            "steps": list(map(step_fields, self.steps)),
            "warnings": self.warnings,
        }

    def write(self, template_folders: Sequence[Path]) -> None:
        write_text(self.out / RESULTS, json.dumps(self.summary, indent=2) + "\n")
        selection = {"steps": self.summary["steps"], "base_ofv": self.base_ofv, "final_relations": []}
        sections = {
            "": self._overview(),
            "Survival by exposure": self._curves(),
            "Confounding": self._confounding(),
            "The adjusted model": self._model(),
            "Covariate selection": path(selection),
        }
        write_page(
            self.out / REPORT, f"Exposure and response in {Path(self.config.data).name}", sections, template_folders
        )

    def text(self) -> str:
        count = len(self.unadjusted.fit.coefficients)
        before, after = (model.coefficients.to_dict("records") for model in self._models.values())
        rows = [
            [each["name"][:24], _interval(before[index]) if index < count else "", _interval(each)]
            for index, each in enumerate(after)
        ]
        tests = [cell_text(model.slope_p, "p") for model in self._models.values()]
        rows += [["Slope", *(cell_text(model.slope) for model in self._models.values())], ["p for the slope", *tests]]
        heading = f"{self.summary['patients']} patients, {self.summary['events']} events; hazard ratios (95% CI)"
        return f"{heading}\n{table(['', 'Unadjusted', 'Adjusted'], rows, '<>>')}"

    def _row(self, label: str, coefficient: Mapping[Any, Any], term: Term, colour: str) -> tuple[Row, str]:
        """With what it compares. A number's ratio is for a step that a reader can picture."""
        values, step, contrast = term.rows[term.labels.index(coefficient["name"])], 1.0, f"vs {term.reference}"
        if term.reference is None:
            low, high = np.percentile(
                values[values != 0] if term is self.adjusted.terms[0] and CONTROL in self.members else values, [5, 95]
            )
            low, high = (values.min(), values.max()) if low == high or len(np.unique(values)) == 2 else (low, high)
            step, contrast = high - low, f"{high:.3g} vs {low:.3g}"
        ratio, lower, upper = np.exp(
            np.clip(step * (coefficient["coefficient"] + Z_95 * coefficient["se"] * np.array([0, -1, 1])), -99, 99)
        )
        return Row("", label, ratio, lower, upper, colour=colour), f"{coefficient['name']} {contrast}"

    @property
    def _slope_meaning(self) -> str:
        if self.adjusted.terms[0].reference is None:
            return f"the logarithm of the hazard ratio for one unit of {self.adjusted.terms[0].labels[-1]}"
        return f"the change in hazard ratio from one group{' of the treated' * (CONTROL in self.members)} to the next"

    def _overview(self) -> Iterator[Block]:
        exposure, adjusted = self.adjusted.terms[0], [term.name for term in self.adjusted.terms[1:]]
        facts = {"Patients": str(self.summary["patients"]), "Events": str(self.summary["events"])}
        facts |= {"Exposure": f"{exposure.name}, {self.config.exposure.form}", "Ties": self.config.ties.capitalize()}
        yield Facts(facts | ({"Strata": ", ".join(self.config.strata)} if self.config.strata else {}))
        if self.warnings:
            yield Items([as_sentence(each) for each in self.warnings], "attention")
        before, after = (
            f"{cell_text(each.slope)} (p {cell_text(each.slope_p, 'p')})" for each in self._models.values()
        )
        if self.adjusted.slope is not None:
            adjustment = f", and {after} when adjusted for {', '.join(adjusted)}" * bool(adjusted)
            yield Text(f"The slope, which is {self._slope_meaning}, is {before} on its own{adjustment}.")
        yield Text(
            "Where all had one dose, sicker patients may have both less exposure and worse outcomes, and adjustment "
            "removes only the confounders that were measured. scmplus er study shows how much that can matter.",
            "remark",
        )
        rows = []
        for place in range(len(exposure.labels)):
            for (name, model), colour in zip(self._models.items(), (ORANGE, BLUE), strict=True):
                row, contrast = self._row(name, model.coefficients.iloc[place].to_dict(), exposure, colour)
                rows.append(replace(row, group=contrast))
        yield from figures("exposure", forest(rows, _SCALE), "The effect of exposure.")

    def _curves(self) -> Iterator[Block]:
        survival = self.adjusted.survival
        caption = "Kaplan-Meier curves, unadjusted. Q1 has the lowest exposure; ticks mark censoring."
        yield Figure("kaplan-meier", curves(survival, self.members, self.config.time), caption)
        shown = {"Group": "group", "Patients": "patients", "Events": "events", "Lowest exposure": "lowest"}
        yield Table("groups", self.groups, shown=shown | {"Median": "median", "Highest": "highest"})
        yield Table(
            "kaplan-meier", curve_table(survival, self.members), "The curves' numbers", folded=True, most_rows=20
        )

    def _confounding(self) -> Iterator[Block]:
        if len(self.adjusted.terms) > 1:
            rows, contrast = [], ""
            for each in self.left_out.to_dict("records"):
                colour = {"adjusted": BLUE, "unadjusted": ORANGE}.get(each["model"], GREY)
                row, contrast = self._row(each["model"], each, self.adjusted.terms[0], colour)
                rows.append(row)
            yield from figures("left-out", forest(rows, _SCALE), f"{contrast}, as each covariate is left out.")
            shown = {
                "Model": "model",
                "Hazard ratio": "hazard_ratio:.3g",
                "Lower": "lower:.3g",
                "Upper": "upper:.3g",
                "Slope": "slope:.3g",
                "Its p": "slope_p:p",
            }
            yield Table("left-out", self.left_out, "The ratios are for one unit, or for the highest group.", shown)
        if self.covariates:
            found = balance(self.covariates, self.members)
            spread = found.set_index("covariate")[[f"{name}_in_sd" for name in self.members]].set_axis(
                list(self.members), axis=1
            )
            yield Figure(
                "balance", heat(spread[:50]), "How far each group's mean is from that of all, in standard deviations."
            )
            shown = {
                "Covariate": "covariate",
                **{name: f"{name}:.3g" for name in self.members},
                "Range (SD)": "range_in_sd:.2f",
            }
            yield Table("balance", found, "Means, and for a level its share.", shown)

    def _model(self) -> Iterator[Block]:
        terms, rows = {term.name: term for term in self.adjusted.terms}, []
        for each in self.adjusted.coefficients.to_dict("records"):
            row, contrast = self._row("", each, terms[each["term"]], BLUE)
            rows.append(replace(row, label=contrast))
        yield from figures("adjusted", forest(rows, _SCALE), "A number's 95th percentile is set against its 5th.")
        shown = {"Coefficient": "name", "Estimate": "coefficient", "SE": "se:.3g", "Hazard ratio": "hazard_ratio:.3g"}
        shown |= {"Lower": "lower:.3g", "Upper": "upper:.3g", "Wald p": "p_value:p"}
        yield Table("adjusted", self.adjusted.coefficients, "For one unit, or against the reference level.", shown)
        yield Table("unadjusted", self.unadjusted.coefficients, "The unadjusted model", shown, folded=True)
        shown = {
            "Term": "term",
            "df": "df",
            "Wald": "wald:.2f",
            "p": "wald_p:p",
            "Likelihood ratio": "likelihood_ratio:.2f",
        }
        shown |= {
            "p ": "likelihood_ratio_p:p",
            "Proportional hazards": "proportional_hazards:.2f",
            "p  ": "proportional_hazards_p:p",
        }
        caption = "Each term given the others. A small last p says that its effect changes over time."
        caption += " After a selection, p-values and intervals are too small." * bool(self.steps)
        yield Table("tests", self.adjusted.tests, caption, shown)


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
