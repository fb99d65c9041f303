"""What an effect's code comes to at each record, as a term of the logarithm or logit of its parameter."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.covariates.effects import Effect, literal
from scm_cli.nonmem import syntax
from scm_cli.nonmem.code import read_snippet
from scm_cli.nonmem.evaluation import run_on_data

_STEP = 1e-3
"""Of a coefficient's initial value."""


def term_of(
    lines: Sequence[str], factor: str, additive: bool, coefficients: Sequence[float], columns: Mapping[str, Floats]
) -> Floats | None:
    """The THETAs in the lines count from 1. None if the code needs more than the columns, or fails on some row."""
    try:
        filled = [re.sub(r"THETA\((\d+)\)", lambda at: literal(coefficients[int(at[1]) - 1]), line) for line in lines]
        code = read_snippet(filled, Path())
        values = run_on_data(code, columns, set(syntax.assigned(code)))[factor]
    except (KeyError, IndexError):
        return None
    with np.errstate(all="ignore"):
        values = values if additive else np.log(values)
    return values if np.isfinite(values).all() else None


def slopes_of(term: Callable[[list[float]], Floats | None], at: Sequence[float], steps: Floats) -> Floats | None:
    """[row, coefficient]"""
    terms = [term((row + at).tolist()) for row in (0 * steps, *np.diag(steps))]
    ends = [each for each in terms if each is not None]
    return (np.column_stack(ends[1:]) - ends[0][:, None]) / steps if len(ends) == len(terms) else None


class Features:
    def __init__(self, columns: Mapping[str, Floats]) -> None:
        self._columns = columns
        self._slopes: dict[object, Floats | None] = {}

    def term(self, effect: Effect, coefficients: Sequence[float]) -> Floats | None:
        return term_of(effect.definition(1), effect.factor, effect.additive, coefficients, self._columns)

    def slopes(self, effect: Effect) -> Floats | None:
        """[record, coefficient], at no effect. None unless all coefficients are estimated, and 0 means no effect."""
        key = tuple(line.replace(effect.factor, "") for line in effect.lines), effect.additive, effect.thetas
        if key not in self._slopes:
            zeros = [0.0] * len(effect.thetas)
            regular = all(theta.lower < 0 < theta.upper and not theta.fixed for theta in effect.thetas)
            is_null = regular and (term := self.term(effect, zeros)) is not None and not term.any()
            self._slopes[key] = self.slopes_at(effect, zeros) if is_null else None
        return self._slopes[key]

    def slopes_at(self, effect: Effect, coefficients: Sequence[float]) -> Floats | None:
        steps = np.array([_STEP * theta.initial for theta in effect.thetas])
        return slopes_of(partial(self.term, effect), coefficients, steps)
