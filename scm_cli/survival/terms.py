"""Covariates and exposure as the columns of a Cox model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.errors import InputError
from scm_cli.spreadsheet import level_name
from scm_cli.survival.cox import CoxError, CoxFit, Survival

MAX_LEVELS = 30
CONTROL = "Control"


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    labels: list[str]
    """Of its coefficients."""
    rows: Floats
    """[coefficient, patient]"""
    reference: str | None = None
    """The level that the others are compared with; None for a number."""


def design_of(terms: Sequence[Term], patients: int) -> Floats:
    return np.vstack([np.empty((0, patients)), *(term.rows for term in terms)])


def places_of(terms: Sequence[Term]) -> list[list[int]]:
    ends = np.cumsum([len(term.labels) for term in terms]).tolist()
    return [list(range(end - len(term.labels), end)) for term, end in zip(terms, ends, strict=True)]


def numeric_term(name: str, values: Floats) -> Term:
    return Term(name, [name], values[None, :])


def categorical_term(name: str, values: "pd.Series[Any]", levels: Sequence[object]) -> Term:
    """The first level is the reference."""
    rows = np.array([values.to_numpy() == level for level in levels[1:]], dtype=float).reshape(
        len(levels) - 1, len(values)
    )
    return Term(name, [f"{name}={level_name(level)}" for level in levels[1:]], rows, level_name(levels[0]))


def levels_of(name: str, values: "pd.Series[Any]", reference: str | None, where: object) -> list[object]:
    """The reference first, which by default is the most common."""
    counts = values.value_counts().sort_index()
    if not 1 < len(counts) <= MAX_LEVELS:
        found = f"{name} has {len(counts)} categories among the patients who are analysed"
        raise InputError(where, found, f"It needs 2 to {MAX_LEVELS}. Pool them, or leave it out.")
    names = {level_name(level).lower(): level for level in counts.index}
    if reference is not None and reference.lower() not in names:
        raise InputError(
            where, f"{reference} is not a level of {name}", f"It has: {', '.join(map(level_name, counts.index))}"
        )
    first = counts.idxmax() if reference is None else names[reference.lower()]
    return [first, *counts.index.drop([first])]


def quantile_groups(exposure: Floats, count: int) -> Ints:
    """From 0. A value on a boundary is in the lower group, and tied boundaries give fewer groups."""
    edges = np.quantile(exposure, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, exposure), return_inverse=True)[1]


def exposure_groups(exposure: Floats, control: Bools, count: int) -> tuple["pd.Series[str]", list[str]]:
    """Each patient's, and their order. The quantiles are those of the treated."""
    groups, numbers = np.full(len(exposure), CONTROL, dtype=object), quantile_groups(exposure[~control], count)
    groups[~control] = [f"Q{number + 1}" for number in numbers]
    return pd.Series(groups), [CONTROL] * bool(control.any()) + [f"Q{each + 1}" for each in range(numbers.max() + 1)]


def exposure_term(name: str, exposure: Floats, control: Bools, form: str, groups: int) -> Term:
    """A control has no logarithm, so there the treated at their median exposure are set against the controls."""
    if form == "linear":
        return numeric_term(name, exposure)
    if form != "log":
        return categorical_term(name, *exposure_groups(exposure, control, groups))
    logs = np.log(np.where(control, 1, exposure))
    if not control.any():
        return Term(name, [f"log({name})"], logs[None, :])
    return Term(
        name, ["treated", f"log({name})"], np.array([~control, np.where(control, 0, logs - np.median(logs[~control]))])
    )


def fit_terms(survival: Survival, terms: Sequence[Term], where: object) -> CoxFit:
    try:
        return survival.fit(design_of(terms, len(survival.time)))
    except CoxError as error:
        labels = [label for term in terms for label in term.labels]
        names = ", ".join(labels[place] for place in error.places)
        found, advice = {
            "no events": ("none of the patients who are analysed has an event", "Check event, and the missing values."),
            "collinear": (
                f"{names} are collinear: each follows from the others"
                if len(error.places) > 1
                else f"{names} is constant, or follows from the strata",
                "Leave it out." if len(error.places) == 1 else "Leave one of them out.",
            ),
            "separated": (
                f"the hazard ratio of {names} is 0 or infinite (separation), as when a group has no events",
                "Check its spelling, pool that group with another, use fewer exposure groups, or leave it out.",
            ),
        }[error.trouble]
        raise InputError(where, found, advice) from None
