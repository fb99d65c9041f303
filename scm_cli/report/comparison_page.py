"""The files that a study of search methods writes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scm_cli.files import write_text
from scm_cli.pages.axes import Axis, Panel, grid
from scm_cli.pages.charts import pages_of, tiles
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, figures, write_page
from scm_cli.pages.svg import BLUE, INK, Drawing, tint
from scm_cli.report.comparison import COSTS, KINDS, Comparison
from scm_cli.runs.folder import FORMAT_VERSION, REPORT


def write_comparison(comparison: Comparison, template_folders: Sequence[Path]) -> None:
    tables = {name: getattr(comparison, name).to_dict("records") for name in ("efficiency", "relevance", "inclusion")}
    summary = {"format_version": FORMAT_VERSION, "engine": comparison.engine, "data_sets": len(comparison.data_sets)}
    summary |= {"true_relations": len(comparison.truth), "true_coefficients": comparison.true_coefficients}
    write_text(
        comparison.out / "study.json", json.dumps(summary | tables | {"failures": comparison.failures}, indent=2) + "\n"
    )
    sections = {"": _overview(comparison), "Efficiency": _savings(comparison), "Relevance": _relevance(comparison)}
    write_page(comparison.out / REPORT, "Search methods on simulated trials", sections, template_folders)


def _overview(comparison: Comparison) -> Iterator[Block]:
    facts = {
        "Data sets": str(len(comparison.data_sets)),
        "Engine": comparison.engine,
        "True relations": str(len(comparison.truth)),
    }
    yield Facts(facts | {"True coefficients, after pooling": f"{comparison.true_coefficients:.3g}"})
    if comparison.failures:
        yield Items(comparison.failures, "attention")


def _savings(comparison: Comparison) -> Iterator[Block]:
    shown = {"Method": "method", "Models": "models:.1f", "Saved (%)": "models_saved:.0f"}
    shown |= {"Evaluations": "evaluations:.0f", "Evaluations saved (%)": "evaluations_saved:.0f"}
    shown |= {f"Same final model as {comparison.methods[0]}": "same_final_model"}
    yield Table(
        "efficiency", comparison.efficiency, f"Mean costs, and median savings against {comparison.methods[0]}.", shown
    )
    if others := comparison.methods[1:]:
        drawing, cells = grid(2 * len(others), 2, 150)
        rest = comparison.searches[comparison.searches["method"].isin(others)]
        axis = Axis.around(rest[[f"{cost}_saved" for cost in COSTS]], [0, 100])
        for name in others:
            for cost in reversed(COSTS):
                saved = rest.loc[rest["method"] == name, f"{cost}_saved"]
                counts, edges = np.histogram(saved, np.linspace(axis.low, axis.high, 56))
                height = Axis.around(counts, [0], ticks=3, tight=True)
                panel = Panel(next(cells), axis, height, f"{cost.capitalize()} saved (%)", "Data sets", name)
                panel.bars(edges[:-1], edges[1:], counts, BLUE)
                panel.line([saved.median()] * 2, [0, height.high], INK)
        yield Figure("savings", drawing, f"Savings against {comparison.methods[0]}. The line is the median.")
    yield Table(
        "searches", comparison.searches, "Each search", shown | {"Data set": "data_set"}, folded=True, most_rows=50
    )


def _relevance(comparison: Comparison) -> Iterator[Block]:
    yield Text(
        "A relation is true if the simulation model has it. It is related if, in that data set, its covariate "
        f"correlates by {comparison.related:g} or more with a true one of the same parameter. The levels of a "
        "categorical covariate are several coefficients but one relation. Mechanistic relations count as selected."
    )
    shown = {"Kind": "kind", "Method": "method", "Coefficients": "coefficients_mean:.2f"}
    shown |= {"Fewest": "coefficients_min:.0f", "Most": "coefficients_max:.0f", "Relations": "relations_mean:.2f"}
    shown |= {"Fewest ": "relations_min:.0f", "Most ": "relations_max:.0f"}
    yield Table("relevance", comparison.relevance, "What the final models have, as the mean and the range.", shown)
    if len(comparison.inclusion):
        caption = "In how many per cent of the data sets each relation was selected."
        yield from figures("inclusion", _frequencies(comparison), caption)
        yield Table("inclusion", comparison.inclusion, "The same as a table", folded=True)


def _frequencies(comparison: Comparison) -> Iterator[Drawing]:
    for part in pages_of(list(comparison.inclusion.groupby(["kind", "parameter", "covariate"], sort=False)), 50):
        cells = [
            [
                (f"{share:.0f}", tint(KINDS[str(key[0])], share / 100), share > 65) if share else None
                for share in own["percent"]
            ]
            for key, own in part
        ]
        yield tiles(cells, [f"{key[2]!s} on {key[1]!s} ({key[0]!s})" for key, _ in part], comparison.methods)
