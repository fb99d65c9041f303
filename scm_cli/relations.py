"""A parameter-covariate relation, and what is known of a model that has a set of them."""

from dataclasses import dataclass
from typing import Literal

Tier = Literal["mechanistic", "structural", "exploratory"]
TIERS: tuple[Tier, ...] = ("mechanistic", "structural", "exploratory")
SAME_OFV = 0.1


@dataclass(frozen=True)
class Relation:
    parameter: str
    covariate: str
    level: float | None
    """The level that this relation sets apart under one-hot coding; else None."""
    form: str
    tier: Tier
    df: int
    """How many coefficients it estimates."""
    state: int = 2
    """PsN's number for the form."""

    @property
    def effect(self) -> tuple[str, str, float | None]:
        """What relations that differ only in form have in common. A model has at most one of them."""
        return self.parameter, self.covariate, self.level

    @property
    def term(self) -> str:
        return _term(self.covariate, self.level)

    def __str__(self) -> str:
        return relation_name(*self.effect)


Relations = frozenset[Relation]


def relation_name(parameter: str, covariate: str, level: float | None) -> str:
    return f"{_term(covariate, level)} on {parameter}"


def _term(covariate: str, level: float | None) -> str:
    return covariate if level is None else f"{covariate}={level:.14g}"


def identifier(covariate: str, level: float | None) -> str:
    """The covariate, with its level if it has one, in letters, digits and _."""
    suffix = "" if level is None else f"_{level:.14g}"
    return covariate + suffix.replace("-", "M").replace(".", "P").replace("+", "").upper()


@dataclass(frozen=True)
class Outcome:
    """A model's fit, as a search sees it."""

    ofv: float | None
    status: str
    sound: bool
    """Whether the OFV can be taken for the model's minimum. One that is not sound may still be an upper bound."""
