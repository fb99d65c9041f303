"""What the data say of a covariate. Every subject counts once, however many records it has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from scm_cli.errors import InputError
from scm_cli.nonmem.dataset import Dataset

Kind = Literal["continuous", "categorical", "ordinal"]
MAX_LEVELS = 100


@dataclass(frozen=True)
class Level:
    code: float
    codes: tuple[float, ...]
    """Its own code, and those of the levels that were pooled into it."""
    subjects: int


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    kind: Kind
    reference: float
    """The value, or the level, at which an effect is 1."""
    minimum: float
    maximum: float
    median: float
    mean: float
    levels: tuple[Level, ...]
    subjects_missing: int
    """Those with a missing value on any record."""
    varies_within_subject: bool
    features: pd.DataFrame
    """A row a subject, for correlations: its median, or if categorical its share of records at each level."""

    @property
    def is_constant(self) -> bool:
        return self.minimum == self.maximum or len(self.levels) == 1

    @property
    def by_subject(self) -> "pd.Series[float]":
        """The median; or the level with most of the subject's records."""
        return self.features.idxmax(axis=1).astype(float) if self.kind == "categorical" else self.features.iloc[:, 0]

    @property
    def other_levels(self) -> list[Level]:
        return [level for level in self.levels if level.code != self.reference]


def describe(
    dataset: Dataset,
    name: str,
    kind: Kind,
    missing: float,
    reference: float | None,
    min_level_size: int | None,
    where: str,
) -> Covariate:
    absent = dataset.nulls[name] | (dataset.columns[name] == missing)
    values = pd.Series(dataset.columns[name][~absent], index=dataset.subject[~absent])
    if values.empty:
        raise InputError(where, f"{name} is missing on every record", "Check the order of $INPUT, or take it out.")
    by_subject = values.groupby(level=0)
    median = float(f"{by_subject.median().median():.6g}")
    levels: tuple[Level, ...] = ()
    if kind == "continuous":
        reference = median if reference is None else reference
    else:
        if (count := values.nunique()) > MAX_LEVELS:
            raise InputError(where, f"{name} has {count} levels; the limit is {MAX_LEVELS}", "List it as continuous.")
        levels = _pool(values, kind == "ordinal", min_level_size or 0)
        pooled = {code: level.code for level in levels for code in level.codes}
        if reference is not None and reference not in pooled:
            codes = ", ".join(f"{code:.14g}" for code in sorted(pooled))
            raise InputError(
                where, f"the reference {reference:.14g} is not a level of {name}", f"Its levels are {codes}."
            )
        reference = _most_common(levels).code if reference is None else pooled[reference]
    coded = values.map(pooled) if levels else values
    if kind == "categorical":
        features = pd.get_dummies(coded, dtype=float).groupby(level=0).mean()
    else:
        features = coded.groupby(level=0).median().to_frame()
    return Covariate(
        name=name,
        kind=kind,
        reference=reference,
        minimum=float(values.min()),
        maximum=float(values.max()),
        median=median,
        mean=float(by_subject.mean().mean()),
        levels=levels,
        subjects_missing=len(np.unique(dataset.subject[absent])),
        varies_within_subject=bool((by_subject.nunique() > 1).any()),
        features=features,
    )


def correlations(features: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Pearson's |r| between each two, over the subjects who have both; the largest, where there are levels."""
    table = pd.concat(features, axis=1).corr().abs()
    return table.groupby(level=0).max().T.groupby(level=0).max().fillna(0)


def _most_common(levels: tuple[Level, ...] | list[Level]) -> Level:
    return min(levels, key=lambda level: (-level.subjects, level.code))


def _pool(values: "pd.Series[float]", ordered: bool, min_size: int) -> tuple[Level, ...]:
    """Smallest first, a level joins the most common one, or if ordered the nearest. Ties go to the lowest code."""
    members = {float(code): set(group.index) for code, group in values.groupby(values)}
    levels = [Level(code, (code,), len(subjects)) for code, subjects in members.items()]
    while (
        len(levels) > 1 and (small := min(levels, key=lambda level: (level.subjects, -level.code))).subjects < min_size
    ):
        levels.remove(small)
        distance = {level: min(abs(a - b) for a in level.codes for b in small.codes) for level in levels}
        host = min(levels, key=lambda level: (distance[level], level.code)) if ordered else _most_common(levels)
        codes = tuple(sorted(host.codes + small.codes))
        levels[levels.index(host)] = Level(host.code, codes, len(set().union(*(members[code] for code in codes))))
    return tuple(levels)
