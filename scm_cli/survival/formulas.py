"""A user's formula in a table's columns, read by the parser of abbreviated code."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem import syntax
from scm_cli.nonmem.code import read_snippet
from scm_cli.nonmem.evaluation import FUNCTIONS, evaluate

_SUMMARIES = {"MEDIAN": np.nanmedian, "MEAN": np.nanmean}
_SPELLINGS = {"^": "**", "!=": "/=", " AND ": " .AND. ", " OR ": " .OR. "}
_ADVICE = "A formula has columns, numbers, + - * / **, comparisons, and LOG, EXP, SQRT, ABS, MIN, MAX, MEDIAN and MEAN."


class Formula:
    def __init__(self, text: str, names: Iterable[str], where: object) -> None:
        """A column's name may have any characters, and be written in any case."""
        self.text, self.where = text, where
        known = {name.upper(): name for name in names}
        self._columns: dict[str, str] = {}

        def stand_in(match: re.Match[str]) -> str:
            self._columns[name := f"COLUMN_{list(known).index(match[0])}"] = known[match[0]]
            return name

        choices = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        code = re.sub(rf"(?<!\w)({choices})(?!\w|\s*\()", stand_in, " ".join(text.upper().split()))
        for written, meant in _SPELLINGS.items():
            code = code.replace(written, meant)
        try:
            statements = () if re.search("[;$&]", code) else read_snippet([f"X = {code}"], Path())
        except InputError:
            statements = ()
        if len(statements) != 1 or not isinstance(statements[0], syntax.Assignment):
            raise InputError(
                where, f"{text[:80]} is neither a column nor a formula", did_you_mean(text, known.values()), _ADVICE
            )
        self._tree = statements[0].value
        for name in sorted(syntax.names_in(self._tree) - {*self._columns, *FUNCTIONS, *_SUMMARIES}):
            hint = did_you_mean(name, known.values()) or _ADVICE
            raise InputError(
                where, f"{name} is not a column", f"There are: {', '.join(list(known.values())[:40])}", hint
            )

    @property
    def columns(self) -> list[str]:
        return list(self._columns.values())

    def values(self, table: pd.DataFrame, source: pd.DataFrame | None = None) -> Floats:
        """NaN where a column has no value. Medians and means are the `source`'s, by default the table's own."""
        summarised = self._summarised(self._tree, table if source is None else source)
        values, known = self._evaluated(summarised, table), table[self.columns].notna().all(axis=1).to_numpy()
        if (bad := known & ~np.isfinite(values)).any():
            row = table[self.columns][bad].iloc[0]
            at = ", ".join(f"{name} is {value:g}" for name, value in row.items())
            raise InputError(self.where, f"{self.text} has no value where {at}", "Change the formula, or those rows.")
        return np.where(known, values, np.nan)

    def _evaluated(self, tree: syntax.Expression, table: pd.DataFrame) -> Floats:
        columns: Mapping[str, Floats] = {own: table[name].to_numpy(float) for own, name in self._columns.items()}
        try:
            return np.broadcast_to(evaluate(tree, columns.__getitem__), len(table))
        except KeyError as error:
            raise InputError(self.where, f"cannot work out {error.args[0]} in {self.text}", _ADVICE) from None

    def _summarised(self, tree: syntax.Expression, source: pd.DataFrame) -> syntax.Expression:
        match tree:
            case syntax.Call(name, (argument,)) if name in _SUMMARIES:
                values = self._evaluated(self._summarised(argument, source), source)
                return syntax.Number(float(_SUMMARIES[name](values)) if np.isfinite(values).any() else np.nan)  # type: ignore[operator]
            case syntax.Call(name, operands) | syntax.Operation(name, operands):
                return type(tree)(name, tuple(self._summarised(each, source) for each in operands))
        return tree
