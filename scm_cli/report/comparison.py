"""How search methods compare over simulated trials, by the measures of Svensson and Jonsson (2022)."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.files import write_text
from scm_cli.pages.axes import Axis, Panel, grid
from scm_cli.pages.charts import pages_of, tiles
from scm_cli.pages.page import Block, Facts, Figure, Items, Table, Text, figures, write_page
from scm_cli.pages.svg import AMBER, BLUE, INK, ORANGE, Drawing, tint
from scm_cli.report.layout import table
from scm_cli.report.search.entries import Entry, effect_of
from scm_cli.runs.folder import FORMAT_VERSION, REPORT

KINDS = {"true": BLUE, "related": AMBER, "unrelated": ORANGE}
_COSTS = {"models": "models_run", "evaluations": "function_evaluations"}


class Comparison:
    """A data set on which some method gave no OFV is left out for all of them."""

    def __init__(
        self, data_sets: Sequence[Entry], truth: Collection[tuple[str, str]], related: float, engine: str, out: Path
    ) -> None:
        self._truth, self._related, self._engine, self.out = truth, related, engine, out
        self.methods = list(data_sets[0]["searches"])
        self.failures = [
            f"Data set {number} is left out, as {name} failed: {search['error']}"
            for number, each in enumerate(data_sets, 1)
            for name, search in each["searches"].items()
            if search["error"]
        ]
        self.data_sets = {
            number: each
            for number, each in enumerate(data_sets, 1)
            if not any(search["error"] for search in each["searches"].values())
        }

    @cached_property
    def selections(self) -> pd.DataFrame:
        """A row for each parameter and covariate in each final model."""
        rows = [
            [number, name, each["parameter"], each["covariate"], self._kind(each, data_set), len(each["estimates"])]
            for number, data_set in self.data_sets.items()
            for name, search in data_set["searches"].items()
            for each in search["final_relations"]
        ]
        keys = ["data_set", "method", "parameter", "covariate", "kind"]
        return pd.DataFrame(rows, columns=[*keys, "coefficients"]).groupby(keys, sort=False).sum().reset_index()

    def _kind(self, relation: Entry, data_set: Entry) -> str:
        true = [covariate for parameter, covariate in self._truth if parameter == relation["parameter"]]
        nearest = max((data_set["correlations"][relation["covariate"]][name] for name in true), default=0)
        return "true" if relation["covariate"] in true else "related" if nearest >= self._related else "unrelated"

    @cached_property
    def searches(self) -> pd.DataFrame:
        """A row for each data set and method. Savings are against the first method, in per cent."""
        rows, groups = [], dict(list(self.selections.groupby(["data_set", "method"])))
        for number, data_set in self.data_sets.items():
            first = data_set["searches"][self.methods[0]]
            for name, search in data_set["searches"].items():
                row: dict[str, Any] = {"data_set": number, "method": name, "final_ofv": search["final_ofv"]}
                for cost, key in _COSTS.items():
                    row |= {cost: search[key], f"{cost}_saved": 100 * (1 - search[key] / max(first[key], 1))}
                finals = [set(map(effect_of, each["final_relations"])) for each in (first, search)]
                chosen = groups.get((number, name), self.selections[:0])
                for kind in ("total", *KINDS):
                    own = chosen if kind == "total" else chosen[chosen["kind"] == kind]
                    row |= {f"{kind}_coefficients": own["coefficients"].sum(), f"{kind}_relations": len(own)}
                rows.append(row | {"same_final_model": finals[0] == finals[1]})
        return pd.DataFrame(rows)

    @cached_property
    def efficiency(self) -> pd.DataFrame:
        """Mean costs, and median savings."""
        measures = {f"{cost}{suffix}": how for cost in _COSTS for suffix, how in (("", "mean"), ("_saved", "median"))}
        found = self.searches.groupby("method", sort=False).agg(measures | {"same_final_model": "sum"})
        return found.reset_index()

    @cached_property
    def relevance(self) -> pd.DataFrame:
        rows = [
            {"kind": kind, "method": name}
            | {
                f"{unit}_{how}": own[f"{kind}_{unit}"].agg(how)
                for unit in ("coefficients", "relations")
                for how in ("mean", "min", "max")
            }
            for kind in ("total", *KINDS)
            for name, own in self.searches.groupby("method", sort=False)
        ]
        return pd.DataFrame(rows)

    @cached_property
    def inclusion(self) -> pd.DataFrame:
        """In per cent. A false relation is of the kind that it was in most of the data sets that selected it."""
        pairs = self.selections.groupby(["parameter", "covariate"])
        kinds = dict.fromkeys(sorted(self._truth), "true") | pairs["kind"].agg(lambda own: own.mode()[0]).to_dict()
        counts = self.selections.groupby(["parameter", "covariate", "method"]).size().to_dict()
        rows = [
            [kind, *pair, name, 100 * counts.get((*pair, name), 0) / len(self.data_sets)]  # type: ignore[misc]
            for pair, kind in sorted(kinds.items(), key=lambda item: (list(KINDS).index(item[1]), item[0]))
            for name in self.methods
        ]
        return pd.DataFrame(rows, columns=["kind", "parameter", "covariate", "method", "percent"])

    @property
    def true_coefficients(self) -> float:
        """How many there are to find, after pooling, in the mean."""
        sets = self.data_sets.values()
        return sum(each["coefficients"][covariate] for each in sets for _, covariate in self._truth) / len(sets)

    def write(self, template_folders: Sequence[Path]) -> None:
        tables = {name: getattr(self, name).to_dict("records") for name in ("efficiency", "relevance", "inclusion")}
        summary = {"format_version": FORMAT_VERSION, "engine": self._engine, "data_sets": len(self.data_sets)}
        summary |= {"true_relations": len(self._truth), "true_coefficients": self.true_coefficients}
        write_text(self.out / "study.json", json.dumps(summary | tables | {"failures": self.failures}, indent=2) + "\n")
        sections = {"": self._overview(), "Efficiency": self._savings(), "Relevance": self._relevance()}
        write_page(self.out / REPORT, "Search methods on simulated trials", sections, template_folders)

    def text(self) -> str:
        means = self.searches.groupby("method", sort=False).mean().to_dict("index")
        rows = [
            [each["method"][:20], f"{each['models']:.0f}", *(f"{each[f'{cost}_saved']:.0f}%" for cost in _COSTS)]
            + [f"{means[each['method']][f'{kind}_coefficients']:.2f}" for kind in KINDS]
            for each in self.efficiency.to_dict("records")
        ]
        heading = f"{len(self.data_sets)} data sets, with {self.true_coefficients:.3g} true coefficients to find"
        header = ["Method", "Models", "Saved", "Evals saved", "True", "Related", "Unrelated"]
        return "\n".join([heading, table(header, rows, "<>>>>>>"), *self.failures])

    def _overview(self) -> Iterator[Block]:
        facts = {"Data sets": str(len(self.data_sets)), "Engine": self._engine, "True relations": str(len(self._truth))}
        yield Facts(facts | {"True coefficients, after pooling": f"{self.true_coefficients:.3g}"})
        if self.failures:
            yield Items(self.failures, "attention")

    def _savings(self) -> Iterator[Block]:
        shown = {"Method": "method", "Models": "models:.1f", "Saved (%)": "models_saved:.0f"}
        shown |= {"Evaluations": "evaluations:.0f", "Evaluations saved (%)": "evaluations_saved:.0f"}
        shown |= {f"Same final model as {self.methods[0]}": "same_final_model"}
        yield Table("efficiency", self.efficiency, f"Mean costs, and median savings against {self.methods[0]}.", shown)
        if others := self.methods[1:]:
            drawing, cells = grid(2 * len(others), 2, 150)
            rest = self.searches[self.searches["method"].isin(others)]
            axis = Axis.around(rest[[f"{cost}_saved" for cost in _COSTS]], [0, 100])
            for name in others:
                for cost in reversed(_COSTS):
                    saved = rest.loc[rest["method"] == name, f"{cost}_saved"]
                    counts, edges = np.histogram(saved, np.linspace(axis.low, axis.high, 56))
                    height = Axis.around(counts, [0], ticks=3, tight=True)
                    panel = Panel(next(cells), axis, height, f"{cost.capitalize()} saved (%)", "Data sets", name)
                    panel.bars(edges[:-1], edges[1:], counts, BLUE)
                    panel.line([saved.median()] * 2, [0, height.high], INK)
            yield Figure("savings", drawing, f"Savings against {self.methods[0]}. The line is the median.")
        yield Table(
            "searches", self.searches, "Each search", shown | {"Data set": "data_set"}, folded=True, most_rows=50
        )

    def _relevance(self) -> Iterator[Block]:
        yield Text(
            "A relation is true if the simulation model has it. It is related if, in that data set, its covariate "
            f"correlates by {self._related:g} or more with a true one of the same parameter. The levels of a "
            "categorical covariate are several coefficients but one relation. Mechanistic relations count as selected."
        )
        shown = {"Kind": "kind", "Method": "method", "Coefficients": "coefficients_mean:.2f"}
        shown |= {"Fewest": "coefficients_min:.0f", "Most": "coefficients_max:.0f", "Relations": "relations_mean:.2f"}
        shown |= {"Fewest ": "relations_min:.0f", "Most ": "relations_max:.0f"}
        yield Table("relevance", self.relevance, "What the final models have, as the mean and the range.", shown)
        if len(self.inclusion):
            caption = "In how many per cent of the data sets each relation was selected."
            yield from figures("inclusion", self._frequencies(), caption)
            yield Table("inclusion", self.inclusion, "The same as a table", folded=True)

    def _frequencies(self) -> Iterator[Drawing]:
        for part in pages_of(list(self.inclusion.groupby(["kind", "parameter", "covariate"], sort=False)), 50):
            cells = [
                [
                    (f"{share:.0f}", tint(KINDS[str(key[0])], share / 100), share > 65) if share else None
                    for share in own["percent"]
                ]
                for key, own in part
            ]
            yield tiles(cells, [f"{key[2]!s} on {key[1]!s} ({key[0]!s})" for key, _ in part], self.methods)
