"""The report on the covariates, and what a reviewer needs to check the search."""

import difflib
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
import pandas as pd

from scm_cli.files import read_text
from scm_cli.nonmem.control import MAX_MEGABYTES
from scm_cli.pages.axes import Axis, Panel, grid
from scm_cli.pages.charts import heat
from scm_cli.pages.page import Block, Figure, Items, Table, Text, as_sentence
from scm_cli.pages.svg import BLUE, Drawing
from scm_cli.report.search.entries import Entry
from scm_cli.report.search.findings import Results
from scm_cli.report.search.fit import most_telling
from scm_cli.report.search.wording import methods_paragraph, titled, valued
from scm_cli.runs.folder import FINAL
from scm_cli.runs.jobs import MODEL

_MOST_COVARIATES, _MOST_NOTES = 20, 60


def covariates(results: Results) -> Iterator[Block]:
    found = results.summary
    rows = [
        {
            "Covariate": each["name"],
            "Label": each["label"],
            "Kind": each["kind"] + ", varies in time" * each["varies_within_subject"],
            "Reference": valued(each, each["reference"]),
            "Median and range, or levels (subjects)": "; ".join(_level(each, level) for level in each["levels"])
            or f"{each['median']:.4g} ({each['minimum']:.4g} to {each['maximum']:.4g})",
            "Subjects missing": each["subjects_missing"],
        }
        for each in found["covariates"]
    ]
    yield Table("covariates", pd.DataFrame(rows), "A subject counts in each level that it takes.", most_rows=60)
    if notes := found["notes"]:
        yield Text("Pooled, filtered or missing", "heading")
        more = len(notes) - _MOST_NOTES
        yield Items(
            [as_sentence(each) for each in notes[:_MOST_NOTES]] + [f"{more} more are in results.json."] * (more > 0)
        )
    telling = {each["name"] for each in most_telling(results, _MOST_COVARIATES)}
    names = [each["name"] for each in found["covariates"] if each["name"] in telling]
    some = f" These are the {len(names)} that came nearest to going in." * (len(found["covariates"]) > _MOST_COVARIATES)
    caption = f"Subjects, each at its median or its most frequent level.{some}"
    yield Figure("distributions", _distributions(results, names), caption)
    if len(names) > 1:
        caption = "Absolute correlations between subjects; for a categorical covariate, that of its closest level."
        yield Figure("correlations", heat(results.correlations.loc[names, names]), caption)


def _level(covariate: Entry, level: Entry) -> str:
    meaning = f": {valued(covariate, level['level'])}" if any(level["names"]) or len(level["codes"]) > 1 else ""
    return f"{level['level']}{meaning} ({level['subjects']})"


def _distributions(results: Results, names: list[str]) -> Drawing:
    drawing, cells = grid(len(names), 4, 140)
    for covariate in (each for each in results.summary["covariates"] if each["name"] in names):
        values = results.subjects[covariate["name"]].dropna().to_numpy(float)
        if levels := [each["level"] for each in covariate["levels"]]:
            counts, lefts = np.array([(values == level).sum() for level in levels]), np.arange(len(levels)) - 0.35
            rights, axis = lefts + 0.7, Axis.of_names([f"{level:.6g}" for level in levels])
        else:
            counts, edges = np.histogram(values, min(max(len(values) // 8, 6), 20))
            lefts, rights, axis = edges[:-1], edges[1:], Axis.around(edges, ticks=4)
        label = titled(covariate) + (f", {covariate['unit']}" if covariate["unit"] else "")
        Panel(next(cells), axis, Axis.around(counts, [0], ticks=3, tight=True), label).bars(lefts, rights, counts, BLUE)
    return drawing


def methods(results: Results) -> Iterator[Block]:
    found = results.summary
    yield Text(methods_paragraph(found))
    folder = FINAL if results.finished else found["final_fit"]["folder"]
    texts = found["model"]["text"], read_text(results.folder / folder / MODEL, "the model", MAX_MEGABYTES)
    before, after = (text.splitlines() for text in texts)
    changes = difflib.unified_diff(before, after, found["model"]["name"], f"{folder}/{MODEL}", n=1, lineterm="")
    yield Text("Changes to the control stream", "heading")
    yield Text("\n".join(changes), "diff")
    if results.audit:
        yield Text("Audit trail", "heading")
        starts = [
            {"Started (UTC)": each["time"][:19].replace("T", " "), "User": each["user"], "Host": each["host"]}
            | {"Versions": ", ".join(" ".join(pair) for pair in each["versions"].items()), "Seed": each["seed"]}
            for each in results.audit
        ]
        yield Table("audit", pd.DataFrame(starts), "Each start of the search. audit.jsonl has all settings too.")
        inputs = [(PurePath(path).name, digest) for path, digest in results.audit[-1]["sha256"].items()]
        yield Table("inputs", pd.DataFrame(inputs, columns=["Input", "SHA-256"]), "At the last start.")
