"""The files that `scmplus er fit` writes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scm_cli.files import write_text
from scm_cli.pages.charts import Row, forest, heat
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, as_sentence, cell_text, figures, write_page
from scm_cli.pages.svg import BLUE, GREY, ORANGE
from scm_cli.report.exposure.curves import curve_table, curves
from scm_cli.report.exposure.fit import TrialAnalysis
from scm_cli.report.search.path import path
from scm_cli.runs.folder import REPORT, RESULTS
from scm_cli.search.significance import Z_95
from scm_cli.survival.analysis import balance
from scm_cli.survival.terms import CONTROL, Term

_SCALE = "Hazard ratio, with 95% confidence interval"


def write_analysis(analysis: TrialAnalysis, template_folders: Sequence[Path]) -> None:
    write_text(analysis.out / RESULTS, json.dumps(analysis.summary, indent=2) + "\n")
    selection = {"steps": analysis.summary["steps"], "base_ofv": analysis.base_ofv, "final_relations": []}
    sections = {
        "": _overview(analysis),
        "Survival by exposure": _curves(analysis),
        "Confounding": _confounding(analysis),
        "The adjusted model": _model(analysis),
        "Covariate selection": path(selection),
    }
    write_page(
        analysis.out / REPORT, f"Exposure and response in {Path(analysis.config.data).name}", sections, template_folders
    )


def _row(
    analysis: TrialAnalysis, label: str, coefficient: Mapping[Any, Any], term: Term, colour: str
) -> tuple[Row, str]:
    """With what it compares. A number's ratio is for a step that a reader can picture."""
    values, step, contrast = term.rows[term.labels.index(coefficient["name"])], 1.0, f"vs {term.reference}"
    if term.reference is None:
        low, high = np.percentile(
            values[values != 0] if term is analysis.adjusted.terms[0] and CONTROL in analysis.members else values,
            [5, 95],
        )
        low, high = (values.min(), values.max()) if low == high or len(np.unique(values)) == 2 else (low, high)
        step, contrast = high - low, f"{high:.3g} vs {low:.3g}"
    ratio, lower, upper = np.exp(
        np.clip(step * (coefficient["coefficient"] + Z_95 * coefficient["se"] * np.array([0, -1, 1])), -99, 99)
    )
    return Row("", label, ratio, lower, upper, colour=colour), f"{coefficient['name']} {contrast}"


def _slope_meaning(analysis: TrialAnalysis) -> str:
    if analysis.adjusted.terms[0].reference is None:
        return f"the logarithm of the hazard ratio for one unit of {analysis.adjusted.terms[0].labels[-1]}"
    return f"the change in hazard ratio from one group{' of the treated' * (CONTROL in analysis.members)} to the next"


def _overview(analysis: TrialAnalysis) -> Iterator[Block]:
    exposure, adjusted = analysis.adjusted.terms[0], [term.name for term in analysis.adjusted.terms[1:]]
    facts = {"Patients": str(analysis.summary["patients"]), "Events": str(analysis.summary["events"])}
    facts |= {
        "Exposure": f"{exposure.name}, {analysis.config.exposure.form}",
        "Ties": analysis.config.ties.capitalize(),
    }
    yield Facts(facts | ({"Strata": ", ".join(analysis.config.strata)} if analysis.config.strata else {}))
    if analysis.warnings:
        yield Items([as_sentence(each) for each in analysis.warnings], "attention")
    before, after = (f"{cell_text(each.slope)} (p {cell_text(each.slope_p, 'p')})" for each in analysis.models.values())
    if analysis.adjusted.slope is not None:
        adjustment = f", and {after} when adjusted for {', '.join(adjusted)}" * bool(adjusted)
        yield Text(f"The slope, which is {_slope_meaning(analysis)}, is {before} on its own{adjustment}.")
    yield Text(
        "Where all had one dose, sicker patients may have both less exposure and worse outcomes, and adjustment "
        "removes only the confounders that were measured. scmplus er study shows how much that can matter.",
        "remark",
    )
    rows = []
    for place in range(len(exposure.labels)):
        for (name, model), colour in zip(analysis.models.items(), (ORANGE, BLUE), strict=True):
            row, contrast = _row(analysis, name, model.coefficients.iloc[place].to_dict(), exposure, colour)
            rows.append(replace(row, group=contrast))
    yield from figures("exposure", forest(rows, _SCALE), "The effect of exposure.")


def _curves(analysis: TrialAnalysis) -> Iterator[Block]:
    survival = analysis.adjusted.survival
    caption = "Kaplan-Meier curves, unadjusted. Q1 has the lowest exposure; ticks mark censoring."
    yield Figure("kaplan-meier", curves(survival, analysis.members, analysis.config.time), caption)
    shown = {"Group": "group", "Patients": "patients", "Events": "events", "Lowest exposure": "lowest"}
    yield Table("groups", analysis.groups, shown=shown | {"Median": "median", "Highest": "highest"})
    yield Table(
        "kaplan-meier", curve_table(survival, analysis.members), "The curves' numbers", folded=True, most_rows=20
    )


def _confounding(analysis: TrialAnalysis) -> Iterator[Block]:
    if len(analysis.adjusted.terms) > 1:
        rows, contrast = [], ""
        for each in analysis.left_out.to_dict("records"):
            colour = {"adjusted": BLUE, "unadjusted": ORANGE}.get(each["model"], GREY)
            row, contrast = _row(analysis, each["model"], each, analysis.adjusted.terms[0], colour)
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
        yield Table("left-out", analysis.left_out, "The ratios are for one unit, or for the highest group.", shown)
    if analysis.covariates:
        found = balance(analysis.covariates, analysis.members)
        spread = found.set_index("covariate")[[f"{name}_in_sd" for name in analysis.members]].set_axis(
            list(analysis.members), axis=1
        )
        yield Figure(
            "balance", heat(spread[:50]), "How far each group's mean is from that of all, in standard deviations."
        )
        shown = {
            "Covariate": "covariate",
            **{name: f"{name}:.3g" for name in analysis.members},
            "Range (SD)": "range_in_sd:.2f",
        }
        yield Table("balance", found, "Means, and for a level its share.", shown)


def _model(analysis: TrialAnalysis) -> Iterator[Block]:
    terms, rows = {term.name: term for term in analysis.adjusted.terms}, []
    for each in analysis.adjusted.coefficients.to_dict("records"):
        row, contrast = _row(analysis, "", each, terms[each["term"]], BLUE)
        rows.append(replace(row, label=contrast))
    yield from figures("adjusted", forest(rows, _SCALE), "A number's 95th percentile is set against its 5th.")
    shown = {"Coefficient": "name", "Estimate": "coefficient", "SE": "se:.3g", "Hazard ratio": "hazard_ratio:.3g"}
    shown |= {"Lower": "lower:.3g", "Upper": "upper:.3g", "Wald p": "p_value:p"}
    yield Table("adjusted", analysis.adjusted.coefficients, "For one unit, or against the reference level.", shown)
    yield Table("unadjusted", analysis.unadjusted.coefficients, "The unadjusted model", shown, folded=True)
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
    caption += " After a selection, p-values and intervals are too small." * bool(analysis.steps)
    yield Table("tests", analysis.adjusted.tests, caption, shown)
