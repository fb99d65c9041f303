"""The form of an effect, and its coefficients' bounds and initial values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

from scm_cli.errors import InputError
from scm_cli.nonmem.evaluation import calculate
from scm_cli.nonmem.thetas import Theta

FORMS = ("exponential", "linear", "power", "hockey-stick")
CATEGORICAL = "categorical"
STATES = {CATEGORICAL: 2, "linear": 2, "hockey-stick": 3, "exponential": 4, "power": 5}
"""PsN's numbers for them."""
OPEN_THETA = Theta(-100_000, 0.001, 100_000, fixed=False)
"""For a `THETA(n)` in a user's code."""
_FIXED = re.compile(r"\s*\bFIX(ED)?\s*$", re.I)


@dataclass(frozen=True)
class Form:
    name: str
    state: int
    where: str
    code: str | None = None
    """A template's text, in the place of the file that the name stands for."""
    lower: Sequence[str] = ()
    initial: Sequence[str] = ()
    upper: Sequence[str] = ()
    """The user's values for the first coefficients, as formulas in the covariate's statistics."""
    included: bool = False
    """Whether the search starts with it in the model."""

    @property
    def template(self) -> str:
        return self.name if self.name.endswith(".j2") else f"effects/{self.name}.j2"

    @property
    def has_own_values(self) -> bool:
        return bool(self.lower or self.initial or self.upper)

    def adjusted(self, thetas: Sequence[Theta], statistics: Mapping[str, float], what: str) -> list[Theta]:
        """The template's coefficients with the user's values."""
        if (count := max(map(len, (self.lower, self.initial, self.upper)))) > len(thetas):
            found = f"{count} initial values or bounds are given, but {what} has {len(thetas)} coefficients"
            raise InputError(self.where, found, "Give one for each.")
        return [self._adjusted(index, theta, statistics, what) for index, theta in enumerate(thetas)]

    def _adjusted(self, index: int, theta: Theta, statistics: Mapping[str, float], what: str) -> Theta:
        def given(formulas: Sequence[str], default: float) -> float:
            value = calculate(_FIXED.sub("", formulas[index]), statistics) if index < len(formulas) else default
            if value is None or math.isnan(value):
                advice = f"Write a number, or a formula in {', '.join(statistics)}."
                raise InputError(self.where, f"cannot work out {formulas[index]} for {what}", advice)
            return value

        lower, initial, upper = map(
            given, (self.lower, self.initial, self.upper), (theta.lower, theta.initial, theta.upper)
        )
        if index < len(self.initial) and _FIXED.search(self.initial[index]) and math.isfinite(initial):
            return fixed_theta(initial)
        if index >= len(self.initial) and not lower < initial < upper:
            edge, inwards = (lower, 1) if initial <= lower else (upper, -1)
            initial = edge + inwards * min((upper - lower) / 2, abs(edge) / 10 or abs(theta.initial))
        try:
            # NONMEM cannot start from 0.
            return bounded_theta(lower, initial or theta.initial, upper)
        except ValueError:
            found = f"the initial value {initial:g} for {what} is not between {lower:g} and {upper:g}"
            raise InputError(self.where, found, "Give an initial value and bounds that agree.") from None


def fixed_theta(value: float) -> Theta:
    return replace(OPEN_THETA, initial=value, fixed=True)


def bounded_theta(lower: float, initial: float, upper: float) -> Theta:
    """Bounds are rounded inwards, as beyond them a factor may be negative."""
    roundings = ((lower, ROUND_CEILING), (initial, ROUND_HALF_EVEN), (upper, ROUND_FLOOR))
    lower, initial, upper = (float(Context(4, way).create_decimal(repr(float(value)))) for value, way in roundings)
    if not (lower < initial < upper and initial):
        raise ValueError(f"theta({lower}, {initial}, {upper}) needs an initial value inside its bounds, and not 0")
    return Theta(lower, initial, upper, fixed=False)
