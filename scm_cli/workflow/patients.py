"""The table of an exposure-response config, read and checked: outcomes, exposure and covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.arrays import Bools, Floats
from scm_cli.config.document import Document, Location
from scm_cli.config.exposure import Trial
from scm_cli.config.load import beside, template_folders
from scm_cli.errors import InputError
from scm_cli.simulation.template import identifier_of
from scm_cli.spreadsheet import Sheet, level_name
from scm_cli.survival.formulas import Formula
from scm_cli.survival.terms import Term, categorical_term, levels_of, numeric_term

LEVEL = "LEVEL"
_MOST_EVENT_CODES = 6


@dataclass(frozen=True, eq=False)
class Variable:
    """A covariate as the config names it."""

    name: str
    where: str
    formula: Formula | None
    """None for a categorical column."""

    @property
    def columns(self) -> list[str]:
        return self.formula.columns if self.formula else [self.name]


class Patients:
    """`table` has the columns that have been asked for, by the lines of the file."""

    def __init__(self, config: Trial, document: Document) -> None:
        self.config, self.document = config, document
        self.sheet = sheet = Sheet(beside(document, config.data), document.where("data"), config.missing)
        self.templates = template_folders(document, config.templates)
        self.table = pd.DataFrame(index=sheet.cells.index)
        self.notes: list[str] = []
        self._categorical = {sheet.column(name, document.where("categorical")) for name in config.categorical}
        self._references = {
            sheet.column(name, document.where("reference", name, key=True)): level
            for name, level in config.reference.items()
        }
        if config.subset is not None:
            self.table = self.table[self._holds(config.subset, "subset")]
            sheet.cells = sheet.cells.loc[self.table.index]
        if (name := identifier_of(sheet)) and (again := sheet.cells[name].dropna().duplicated()).any():
            found = f"this {name} has an earlier row too"
            raise InputError(
                f"{sheet.path}:{again.idxmax()}", found, "Give each patient one row, or choose rows with subset."
            )
        self.control = (
            np.zeros(len(self.table), bool) if config.control is None else self._holds(config.control, "control")
        )
        if self.control.all():
            raise InputError(document.where("control"), "all patients are controls", "Check the condition.")
        self.time, self.event = self._times(), self._events()

    def formula(self, text: str, *at: str | int, extra: Sequence[str] = ()) -> Formula:
        """Its columns are read, as numbers."""
        formula = Formula(text, [*self.sheet.cells.columns, *extra], self.document.where(*at))
        for name in (name for name in formula.columns if name not in extra):
            self.table[name] = self.sheet.numbers(name)
        return formula

    def variable(self, text: str, *at: str | int) -> Variable:
        name, where = self.sheet.find(text), self.document.where(*at)
        if name and (name in self._categorical or name in self._references or self.sheet.is_text(name)):
            self.table[name] = self.sheet.values(name, categorical=True)
            return Variable(name, where, None)
        return Variable(name or text, where, self.formula(text, *at))

    def variables(self, lists: Mapping[Location, Sequence[str]], exposure: str) -> list[list[Variable]]:
        found = [[self.variable(text, *at, index) for index, text in enumerate(texts)] for at, texts in lists.items()]
        seen = {exposure, *map(self.sheet.find, (self.config.time, self.config.event.column))}
        for variable in (each for own in found for each in own):
            if variable.name in seen:
                raise InputError(
                    variable.where,
                    f"{variable.name} is already the outcome, the exposure or a covariate",
                    "Take it out.",
                )
            seen.add(variable.name)
        return found

    def strata(self, names: Sequence[str]) -> list[str]:
        found = [self.sheet.column(name, self.document.where("strata", index)) for index, name in enumerate(names)]
        for name in (name for name in found if name not in self.table):
            self.table[name] = self.sheet.values(name, categorical=True)
        return found

    def term(self, variable: Variable, table: pd.DataFrame, source: pd.DataFrame) -> Term:
        """The `source` decides the levels, medians and means."""
        if variable.formula:
            return numeric_term(variable.name, variable.formula.values(table, source))
        levels = levels_of(variable.name, source[variable.name], self._references.get(variable.name), variable.where)
        return categorical_term(variable.name, table[variable.name], levels)

    def complete(self, exposure: Floats, columns: Sequence[str]) -> tuple[Bools, dict[str, int]]:
        """The rows that every model can use, and how many lack each thing."""
        gaps = {
            self.config.time: np.isnan(self.time),
            self.config.event.column: np.isnan(self.event),
            "exposure": np.isnan(exposure),
        }
        gaps |= {name: self.table[name].isna().to_numpy() for name in columns}
        kept, counts = (
            ~np.any(list(gaps.values()), axis=0),
            {name: int(own.sum()) for name, own in gaps.items() if own.any()},
        )
        if (kept & ~self.control).sum() < 2:
            lacking = ", ".join(f"{count} lack {name}" for name, count in counts.items())
            raise InputError(
                self.sheet.path, "fewer than two treated patients have all values", lacking, "Check the table."
            )
        return kept, counts

    def _holds(self, condition: str | Mapping[str, str], key: str) -> Bools:
        if isinstance(condition, str):
            values = self.formula(condition, key).values(self.table)
        else:
            names = {
                self.sheet.column(name, self.document.where(key, name, key=True)): value
                for name, value in condition.items()
            }
            values = np.prod(
                [self._among(name, [value], self.document.where(key)) for name, value in names.items()]
                or [np.zeros(1)],
                axis=0,
            )
        if np.isnan(values).any():
            line = self.table.index[np.isnan(values)][0]
            raise InputError(f"{self.sheet.path}:{line}", f"a value that {key} needs is missing", "Fill it in.")
        if not values.any():
            raise InputError(self.document.where(key), f"{key} holds for no row", "Check the condition.")
        return np.asarray(values != 0)

    def _spelt(self, name: str) -> "pd.Series[Any]":
        return self.sheet.values(name, categorical=True).map(lambda each: level_name(each).lower(), na_action="ignore")

    def _among(self, name: str, values: Sequence[str], where: object) -> Floats:
        """1, 0, or NaN where the column has no value."""
        cells = self._spelt(name)
        wanted = {level_name(float(each)) if each.replace(".", "", 1).isdecimal() else each.lower() for each in values}
        if not cells.isin(wanted).any():
            raise InputError(where, f"{name} is never {' or '.join(values)}", _counts(cells), "Check the value.")
        return np.where(cells.isna(), np.nan, cells.isin(wanted))

    def _times(self) -> Floats:
        name = self.sheet.column(self.config.time, self.document.where("time"))
        if (negative := (time := self.sheet.numbers(name)) < 0).any():
            line = self.table.index[negative][0]
            raise InputError(
                f"{self.sheet.path}:{line}", f"{name} is negative", "Correct it, or name that code under missing."
            )
        return time

    def _events(self) -> Floats:
        given, where = self.config.event, self.document.where("event")
        name = self.sheet.column(given.column, where)
        cells = self._spelt(name)
        if not given.value:
            advice = f"Write event: {{column: {name}, value: ...}}. In some tables 1 is an event, and in others not."
            raise InputError(where, f"which value of {name} is an event is not given", _counts(cells), advice)
        try:
            event = self._among(name, given.value, where)
        except InputError as error:
            raise InputError(where, f"there are no events: {error.found}", _counts(cells), "Check the value.") from None
        unknown = event == 0
        if given.censored:
            unknown &= self._among(name, given.censored, where) == 0
        others = sorted(cells[unknown].unique())
        are_codes = len(others) < _MOST_EVENT_CODES and all(len(each) == 1 and each.isdecimal() for each in others)
        if others and (given.censored or (len(others) > 1 and not are_codes)):
            found = f"it is not clear whether {', '.join(others[:8])} in {name} are events"
            raise InputError(where, found, _counts(cells), "List each of them under value or under censored.")
        if len(others) > 1:
            self.notes.append(f"{' and '.join(others)} in {name} all count as censored")
        return event


def _counts(cells: "pd.Series[Any]") -> str:
    return "It has: " + ", ".join(f"{value} ({count})" for value, count in list(cells.value_counts().items())[:10])
