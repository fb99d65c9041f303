"""How search methods compare over simulated trials, by the measures of Svensson and Jonsson (2022)."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from scm_cli.pages.svg import AMBER, BLUE, ORANGE
from scm_cli.report.layout import table
from scm_cli.report.search.entries import Entry, effect_of

KINDS = {"true": BLUE, "related": AMBER, "unrelated": ORANGE}
COSTS = {"models": "models_run", "evaluations": "function_evaluations"}


class Comparison:
    """A data set on which some method gave no OFV is left out for all of them."""

    def __init__(
        self, data_sets: Sequence[Entry], truth: Collection[tuple[str, str]], related: float, engine: str, out: Path
    ) -> None:
        self.truth, self.related, self.engine, self.out = truth, related, engine, out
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
        true = [covariate for parameter, covariate in self.truth if parameter == relation["parameter"]]
        nearest = max((data_set["correlations"][relation["covariate"]][name] for name in true), default=0)
        return "true" if relation["covariate"] in true else "related" if nearest >= self.related else "unrelated"

    @cached_property
    def searches(self) -> pd.DataFrame:
        """A row for each data set and method. Savings are against the first method, in per cent."""
        rows, groups = [], dict(list(self.selections.groupby(["data_set", "method"])))
        for number, data_set in self.data_sets.items():
            first = data_set["searches"][self.methods[0]]
            for name, search in data_set["searches"].items():
                row: dict[str, Any] = {"data_set": number, "method": name, "final_ofv": search["final_ofv"]}
                for cost, key in COSTS.items():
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
        measures = {f"{cost}{suffix}": how for cost in COSTS for suffix, how in (("", "mean"), ("_saved", "median"))}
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
        kinds = dict.fromkeys(sorted(self.truth), "true") | pairs["kind"].agg(lambda own: own.mode()[0]).to_dict()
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
        return sum(each["coefficients"][covariate] for each in sets for _, covariate in self.truth) / len(sets)

    def text(self) -> str:
        means = self.searches.groupby("method", sort=False).mean().to_dict("index")
        rows = [
            [each["method"][:20], f"{each['models']:.0f}", *(f"{each[f'{cost}_saved']:.0f}%" for cost in COSTS)]
            + [f"{means[each['method']][f'{kind}_coefficients']:.2f}" for kind in KINDS]
            for each in self.efficiency.to_dict("records")
        ]
        heading = f"{len(self.data_sets)} data sets, with {self.true_coefficients:.3g} true coefficients to find"
        header = ["Method", "Models", "Saved", "Evals saved", "True", "Related", "Unrelated"]
        return "\n".join([heading, table(header, rows, "<>>>>>>"), *self.failures])
