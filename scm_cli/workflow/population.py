"""Virtual patients from a table of real ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli.config.document import Document
from scm_cli.config.load import beside
from scm_cli.config.study import Population
from scm_cli.errors import InputError
from scm_cli.pages.page import Block, Facts, Items, Text, as_sentence, check_replaceable, write_page
from scm_cli.report.population import resemblance
from scm_cli.runs.jobs import checksum
from scm_cli.simulation.population import virtual_patients
from scm_cli.simulation.template import Names, Template, read_template
from scm_cli.spreadsheet import Sheet, holds_words, write_csv

_LISTS = ("columns", "keep", "categorical", "continuous")


def template_of(given: Population, document: Document, key: str, missing: float) -> tuple[Template, list[str]]:
    """With the columns that are to be kept."""
    sheet = Sheet(beside(document, given.template), document.where(key, "template"), missing)
    lists = {
        kind: {name: document.where(key, kind, index) for index, name in enumerate(getattr(given, kind))}
        for kind in _LISTS
    }
    return _template(sheet, lists)


def _template(sheet: Sheet, lists: Mapping[str, Names]) -> tuple[Template, list[str]]:
    columns, keep, categorical, continuous = (lists[kind] for kind in _LISTS)
    template = read_template(sheet, columns and {**keep, **columns}, categorical, continuous)
    kept = {sheet.column(name, where): where for name, where in keep.items()}
    for name in (name for name in kept if name not in template.table):
        raise InputError(kept[name], f"{name} is not among the columns that are taken", *template.notes)
    return template, list(kept)


def make_population(
    table: Path, size: int, seed: int, out: Path, missing: float, **names: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Writes the patients and a page beside them; gives them, with notes. `names` has the lists of `Population`."""
    page = out.with_suffix(".html")
    if out.suffix.lower() != ".csv":
        raise InputError(out, "the patients are written as CSV", "Give a name that ends in .csv.")
    sheet = Sheet(table, missing=missing)
    if out.exists() and not (page.is_file() and checksum(out.read_bytes()) in page.read_text("utf-8", "replace")):
        raise InputError(out, "this file exists, and is not as scmplus wrote it", "Move it, or choose another name.")
    check_replaceable(page)
    template, keep = _template(sheet, {kind: dict.fromkeys(names.get(kind, ()), f"--{kind}") for kind in _LISTS})
    patients = virtual_patients(template, size, np.random.default_rng(seed), keep)
    out.parent.mkdir(parents=True, exist_ok=True)
    whole = [
        name
        for name, values in patients.items()
        if not holds_words(values) and values.abs().lt(2**53).all() and values.mod(1).eq(0).all()
    ]
    write_csv(out, patients := patients.astype(dict.fromkeys(whole, "int64")))
    facts = {"Template": f"{table.name}, {len(template.table)} patients", "Virtual": f"{out.name}, {size} patients"}
    overview: list[Block] = [
        Facts(facts | {"Seed": str(seed), "Kept as they are": ", ".join(keep) or "No columns"}),
        Items([as_sentence(note) for note in template.notes]),
        Text(f"SHA-256 of {out.name}: {checksum(out.read_bytes())}", "remark"),
    ]
    write_page(page, "Virtual patients", {"": overview, "Against the template": resemblance(template, patients)})
    return patients, template.notes
