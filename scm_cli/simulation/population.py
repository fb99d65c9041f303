"""Virtual patients by conditional distribution modelling: chained equations on rows in which all is missing.

Smania and Jonsson (2021), CPT Pharmacometrics Syst Pharmacol 10:330, as Svensson and Jonsson (2022) describe it.
A new patient's gaps form a monotone pattern, for which one pass through the columns has already converged.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.errors import InputError
from scm_cli.simulation.equations import DONORS, draw_levels, match_means
from scm_cli.simulation.template import Template

_FIRST_CYCLES, _LATER_CYCLES = 5, 1
"""Through the template's own gaps."""
_MAX_DRAWS = 10
"""Of the equations' parameters, for one population."""
_MAX_REDRAWS = 30


class _Column:
    """Values are handled as their places among the column's distinct values; a gap is -1."""

    def __init__(self, values: "pd.Series[Any]", categorical: bool) -> None:
        self.categorical = categorical
        self.codes, self.distinct = pd.factorize(values, sort=True)
        self.present: Bools = self.codes >= 0
        shares = np.bincount(self.codes[self.present]) / self.present.sum()
        if categorical:
            features = np.delete(np.eye(len(shares)), np.argmax(shares), axis=1)
        else:
            # Normal scores carry the bulk of a skewed column, and the values themselves its tail.
            features = np.column_stack([ndtri(shares.cumsum() - shares / 2), self.distinct])
        features = features - shares @ features
        self.features = features / np.sqrt(shares @ features**2).clip(1e-300)

    def draw(
        self, known: Floats, weights: Floats, wanted: Floats, random: np.random.Generator, donors: int = DONORS
    ) -> Ints:
        known, weights, codes = known[self.present], weights[self.present], self.codes[self.present]
        if self.categorical:
            return draw_levels(known, codes, weights, wanted, random)
        return codes[match_means(known, self.features[codes].mean(axis=1), weights, wanted, random, donors)]


def virtual_patients(
    template: Template, size: int, random: np.random.Generator, keep: Sequence[str] = ()
) -> pd.DataFrame:
    """The `keep` columns are the template's own, row after row and round again, and the rest are drawn given them."""
    table = template.table
    names = [*keep, *sorted(table.columns.difference(list(keep), sort=False), key=lambda name: -table[name].count())]
    columns = [_Column(table[name], name in template.categorical) for name in names]
    rows = np.arange(size) % len(table)
    if rest := size % len(table):
        rows[-rest:] = np.random.default_rng(0).choice(len(table), rest, replace=False)
    real, private, blocks = _first_guess(columns, random), _private_rows(columns), list[Ints]()
    for block in np.array_split(rows, min(-(-size // len(table)), _MAX_DRAWS)):
        # A draw of all parameters, by the Bayesian bootstrap, which unlike a normal draw holds for rare levels too.
        weights = random.dirichlet(np.ones(len(table))) * len(table)
        for _ in range(_LATER_CYCLES if blocks else _FIRST_CYCLES):
            _fill_gaps(columns, real, weights, random)
        blocks.append(_new_rows(columns, real, weights, real[block, : len(keep)], private, random))
    codes = np.vstack(blocks)
    drawn = {name: column.distinct[own] for name, column, own in zip(names, columns, codes.T, strict=True)}
    return pd.DataFrame(drawn)[list(table.columns)]


def _new_rows(
    columns: list[_Column], real: Ints, weights: Floats, kept: Ints, private: set[bytes], random: np.random.Generator
) -> Ints:
    """One that is among the `private` rows is drawn again, from more donors."""
    codes, pending = np.pad(kept, [(0, 0), (0, len(columns) - kept.shape[1])]), np.arange(len(kept))
    for attempt in range(_MAX_REDRAWS):
        for place in range(kept.shape[1], len(columns)):
            known, wanted = (_predictors(columns, each, range(place)) for each in (real, codes[pending]))
            codes[pending, place] = columns[place].draw(known, weights, wanted, random, DONORS + 2 * attempt)
        pending = pending[[row.tobytes() in private for row in codes[pending]]]
        if not len(pending):
            return codes
    raise InputError("", "with these columns kept, the new rows are copies of real ones", "Keep fewer columns.")


def _first_guess(columns: list[_Column], random: np.random.Generator) -> Ints:
    guesses = [random.choice(column.codes[column.present], len(column.codes)) for column in columns]
    codes = np.column_stack([column.codes for column in columns])
    return np.where(codes < 0, np.column_stack(guesses), codes)


def _fill_gaps(columns: list[_Column], real: Ints, weights: Floats, random: np.random.Generator) -> None:
    """The template's own, each column in turn given all the others."""
    for place, column in enumerate(columns):
        if not column.present.all():
            known = _predictors(columns, real, [each for each in range(len(columns)) if each != place])
            real[~column.present, place] = column.draw(known, weights, known[~column.present], random)


def _predictors(columns: list[_Column], codes: Ints, places: Sequence[int]) -> Floats:
    return np.hstack([np.ones((len(codes), 1)), *(columns[place].features[codes[:, place]] for place in places)])


def _private_rows(columns: list[_Column]) -> set[bytes]:
    """Rows that are one patient's alone. Where most patients share theirs, as with age and sex, a row names nobody."""
    rows, counts = np.unique(np.column_stack([column.codes for column in columns]), axis=0, return_counts=True)
    telling = 2 * (counts == 1).sum() > counts.sum() and sum(not column.categorical for column in columns) > 1
    return {row.tobytes() for row in rows} if telling else set()
