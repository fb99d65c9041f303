"""The report's first screen, its forest plots, and its close calls."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from scm_cli.pages.charts import Row, forest
from scm_cli.pages.page import Block, Facts, Items, Table, Text, as_sentence, figures
from scm_cli.pages.svg import BLUE, GREY
from scm_cli.report.search.close_calls import NEAR
from scm_cli.report.search.entries import effect_of, key_of, name_of
from scm_cli.report.search.findings import Results
from scm_cli.report.search.wording import METHODS, equations, listed, sentence, titled, valued

BAND = (0.8, 1.25)
_MOST_WARNINGS, _MOST_REJECTED = 6, 184
_SOURCES = {
    "covariance step": "the covariance step",
    "likelihood ratio": "the change in OFV",
    "curvature": "the OFV's curvature as the built-in estimator measures it",
}


def summary(results: Results) -> Iterator[Block]:
    found = results.summary
    engine = "Built-in (not NONMEM)" if found["engine"] == "builtin" else f"NONMEM {found['engine_version'] or ''}"
    yield Facts(
        {
            "Data": f"{found['model']['subjects']} subjects, {found['model']['observations']} observations",
            "Method": METHODS[found["method"]],
            "Engine": engine,
            "Cost": f"{found['models_run']} models, {found['function_evaluations']} evaluations",
            "OFV, from the base": f"{results.base_ofv:.1f} → {results.final_ofv:.1f}",
        }
    )
    if concerns := list(_concerns(results)):
        more = len(concerns) - _MOST_WARNINGS
        yield Text("Needs attention", "heading")
        yield Items([*concerns[:_MOST_WARNINGS], *[f"{more} more are under Warnings."] * (more > 0)], "attention")
    yield Text("The final model" if results.finished else "The model so far", "heading")
    if not found["final_relations"]:
        yield Text(f"No relation {'was' if results.finished else 'has been'} selected: the model is the base model.")
        return
    scope, covariates = {key_of(each): each for each in found["scope"]}, _covariates(results)
    points, rows = results.effects[results.effects["selected"]], []
    for each in found["final_relations"]:
        own = points[[name_of(_entry(row)) == name_of(each) for row in points.to_dict("records")]]
        words = sentence(scope[key_of(each)]["acts_on"], covariates[each["covariate"]], own)
        basis = "assumed" if each["fixed"] else "estimated, not tested" if each["tier"] == "mechanistic" else "tested"
        rows.append([each["tier"].capitalize(), name_of(each), words, basis])
    table = pd.DataFrame(rows, columns=["Tier", "Relation", "Effect", "Basis"])
    yield Table(
        "final-model", table.sort_values("Tier", key=lambda tiers: tiers.str[0].map("MSE".index), kind="stable")
    )
    yield Items(list(equations(found)), "equations")
    yield Text(
        "Continuous covariates are at their 5th and 95th percentiles. A subscript 0 marks the base model's "
        "parameter, and a bracket has no effect where its condition does not hold.",
        "remark",
    )


def _concerns(results: Results) -> Iterator[str]:
    found = results.summary
    if not results.finished:
        yield f"This search is unfinished. The page shows it after {len(found['steps'])} steps, and all may yet change."
    yield from (f"Not as the config expects: {each}." for each in found.get("unexpected", ()))
    yield from (as_sentence(each) for each in results.warnings if each not in found["notes"])
    if len(calls := results.close_calls) > 2:
        names = list(calls["relation"].unique())
        yield f"There are close calls on {listed(names if len(names) < 7 else [*names[:5], 'others'])}; see below."
    else:
        yield from (f"Close call on {each.relation}. {each.finding}." for each in calls.itertuples())


def warnings(results: Results) -> Iterator[Block]:
    if len(concerns := list(_concerns(results))) > _MOST_WARNINGS:
        yield Items(concerns)


def effects(results: Results) -> Iterator[Block]:
    table = results.effects
    selected, rejected = table[table["selected"]], table[~table["selected"]]
    title = "Ratio to the reference patient, with 95% confidence interval"
    statuses = {each["status"] for step in results.summary["steps"] for each in step["candidates"]}
    if "worse-than-parent" in statuses and table["interval"].isin(["likelihood ratio", "curvature"]).any():
        doubt = "Some fits ended in other minima than their parents. Intervals that rest on the OFV may be too narrow."
        yield Items([doubt], "attention")
    if len(selected):
        caption = f"Relations in the model, each with the other covariates at their reference. {_legend(selected)}"
        yield from figures("effects", forest(_rows(results, selected), title, BAND), caption)
    if len(rejected):
        yield Text("Rejected relations", "heading")
        inside = (rejected["lower"] >= BAND[0]) & (rejected["upper"] <= BAND[1])
        small = inside.groupby([name_of(_entry(row)) for row in rejected.to_dict("records")]).all()
        yield Text(_verdict(int(small.sum()), len(small)))
        widest = (rejected["upper"] / rejected["lower"]).fillna(math.inf) * rejected["ratio"].map(
            lambda r: max(r, 1 / r)
        )
        shown = rejected.loc[widest.nlargest(_MOST_REJECTED).index.sort_values()]
        caption = (
            "Each as it was last fitted, in the step that is named, and so not adjusted for relations that came in "
            f"later. Grey ones lie within the band. {_legend(rejected)}"
        )
        caption += f" These are the {len(shown)} of {len(rejected)} that reach furthest." * (len(shown) < len(rejected))
        yield from figures("rejected-effects", forest(_rows(results, shown), title, BAND), caption)
    drawn = {effect_of(_entry(row)) for row in table.to_dict("records")}
    if lacking := len(set(map(effect_of, results.summary["scope"])) - drawn):
        advice = " refit_rejected: true fits those that the search passed over." * (
            results.summary["method"] in ("guided", "cossac")
        )
        yield Text(f"Relations with no sound fit to show: {lacking}.{advice}", "remark")
    if len(table):
        yield Table("effects", table, "The numbers in these plots", folded=True)


def _verdict(within: int, fitted: int) -> str:
    caution = "the data cannot rule out a larger effect: rejection does not show that there is none."
    if within == fitted:
        return "For each one that was fitted, the intervals lie within the band."
    if not within:
        return f"None lies wholly within the band, so {caution}"
    return f"For {within} of the {fitted} that were fitted, the intervals lie within the band. For the others {caution}"


def _legend(table: pd.DataFrame) -> str:
    sources = [text for source, text in _SOURCES.items() if (table["interval"] == source).any()]
    text = f"The band is {BAND[0]} to {BAND[1]}." + f" Intervals are from {listed(sources)}." * bool(sources)
    return text + " An open circle has no interval." * bool(table["lower"].isna().any())


def _rows(results: Results, table: pd.DataFrame) -> list[Row]:
    covariates, rows = _covariates(results), []
    order = {name: rank for rank, name in enumerate(table["parameter"].unique())}
    for each in sorted(table.to_dict("records"), key=lambda each: order[each["parameter"]]):
        covariate = covariates[each["covariate"]]
        label = f"{titled(covariate)}: {valued(covariate, each['value'])} vs {valued(covariate, each['reference'])}"
        note = "fixed" if each["interval"] == "fixed" else "" if each["selected"] else f"· step {each['step']}"
        within = not each["selected"] and BAND[0] <= each["lower"] <= each["upper"] <= BAND[1]
        group = each["parameter"] + " (odds)" * (each["scale"] == "odds")
        rows.append(Row(group, label, each["ratio"], each["lower"], each["upper"], note, GREY if within else BLUE))
    return rows


def close_calls(results: Results) -> Iterator[Block]:
    if results.close_calls.empty:
        yield Text("There are none.")
    else:
        shown = {"Relation": "relation", "Step": "step", "Kind": "kind", "Finding": "finding"}
        yield Table("close-calls", results.close_calls, shown=shown)
    yield Text(
        f"Near means within {NEAR:g} in OFV. A stand-in is a correlated covariate that would have been significant in "
        "the place of the one that was chosen. Subjects are taken out of the OFV without refitting. "
        "scmplus bootstrap shows how stable the whole selection is.",
        "remark",
    )


def _covariates(results: Results) -> dict[str, Any]:
    return {each["name"]: each for each in results.summary["covariates"]}


def _entry(row: Any) -> dict[str, Any]:
    """A table has NaN where JSON has null."""
    return {**row, "level": None if pd.isna(row["level"]) else row["level"]}
