"""The real patients after whom virtual ones are modelled: a row a patient, and a kind for each column."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scm_cli.errors import InputError
from scm_cli.spreadsheet import Sheet, holds_words

MAX_COLUMNS, MAX_LEVELS, LEAST_PATIENTS = 200, 50, 10
_FEW_VALUES = 10
"""A column of numbers with no more than these is taken for categorical."""
_IDENTIFIER = re.compile(r"[#@]?(n?m?id|seqn|u?subj(ect)?[ ._]?(id|no)?|pat(ient)?[ ._]?(id|no)?|mrn)", re.I)

Names = Mapping[str, object]
"""Columns, each with the place where the user named it."""


@dataclass(frozen=True, eq=False)
class Template:
    table: pd.DataFrame
    categorical: frozenset[str]
    notes: list[str]


def read_template(sheet: Sheet, columns: Names, categorical: Names, continuous: Names) -> Template:
    """Without `columns`, all are taken but identifiers and those that change within a patient."""
    chosen, as_levels, as_numbers = (
        [sheet.column(name, where) for name, where in names.items()] for names in (columns, categorical, continuous)
    )
    notes, patient = [], identifier_of(sheet)
    repeated = patient is not None and sheet.cells[patient].dropna().duplicated().any()
    table = {}
    for name in chosen or list(sheet.cells.columns):
        if not chosen and name not in (*as_levels, *as_numbers) and (reason := _reason_to_omit(sheet, name, patient)):
            notes.append(f"{name} is left out, as it {reason}")
            continue
        table[name] = sheet.values(name, True if name in as_levels else False if name in as_numbers else None)
    frame = pd.DataFrame(table)
    if repeated:
        frame = frame.groupby(sheet.cells[patient].to_numpy(), sort=False).first()
        notes.append(f"each {patient} has several rows; the first value of each column is used")
    frame = frame.dropna(how="all").reset_index(drop=True)
    return checked(with_kinds(frame, as_levels, as_numbers, notes), sheet.path)


def identifier_of(sheet: Sheet) -> str | None:
    return next((name for name in sheet.cells.columns if _IDENTIFIER.fullmatch(name)), None)


def with_kinds(
    table: pd.DataFrame, categorical: Collection[str], continuous: Collection[str], notes: list[str]
) -> Template:
    few = {name for name in table.columns if holds_words(table[name]) or table[name].nunique() <= _FEW_VALUES}
    return Template(table, frozenset({*few, *categorical} - {*continuous}), notes)


def checked(template: Template, where: object) -> Template:
    table = template.table
    if len(table) < LEAST_PATIENTS or not 0 < table.shape[1] <= MAX_COLUMNS:
        found = f"the template has {len(table)} patients and {table.shape[1]} columns"
        raise InputError(where, found, f"It needs {LEAST_PATIENTS} patients or more, and 1 to {MAX_COLUMNS} columns.")
    for name in table:
        if (count := table[name].count()) < LEAST_PATIENTS // 2:
            raise InputError(where, f"{name} has a value for only {count} patients", "Leave it out.")
        if name in template.categorical and (levels := table[name].nunique()) > MAX_LEVELS:
            found = f"{name} has {levels} categories; the limit is {MAX_LEVELS}"
            raise InputError(where, found, "Pool them, or leave it out.")
    return template


def _reason_to_omit(sheet: Sheet, name: str, patient: object) -> str | None:
    cells = sheet.cells[name].dropna()
    if cells.empty:
        return "is empty"
    if patient is not None and (cells.groupby(sheet.cells[patient]).nunique() > 1).any():
        return "changes within a patient"
    if _IDENTIFIER.fullmatch(name):
        return "identifies patients"
    if sheet.is_text(name):
        patients = len(cells) if patient is None else sheet.cells[patient].nunique()
        return "could identify patients" if cells.nunique() > min(MAX_LEVELS, patients / 2) else None
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    return "numbers the rows" if (np.diff(numbers) == 1).mean() > 0.9 else None
