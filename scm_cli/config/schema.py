"""What a config may say."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from scm_cli.relations import Tier

Item = TypeVar("Item")


def _listed(value: Any) -> Any:
    """One item will do for a list, and so will items with commas between them and no brackets."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list) else [] if value is None else [value]


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value):
        raise ValueError("a name of letters, digits and _ (names in a list have commas between them)")
    return value.upper()


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _off(value: Any) -> Any:
    return None if _lower(value) in ("off", "false", "no", "none") else value


OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]
OrOff = Annotated[Item | None, BeforeValidator(_off)]
AnyCase = Annotated[Item, BeforeValidator(_lower)]
Name = Annotated[str, AfterValidator(_name)]
Probability = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Method = Literal["scm", "scm+"]
EngineName = Literal["builtin", "nonmem"]
ExecutorName = Literal["local"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ByTier(Section):
    structural: Probability | None = None
    exploratory: Probability | None = None


def _by_tier(value: Any) -> Any:
    return value if isinstance(value, dict) else dict.fromkeys(ByTier.model_fields, value)


PerTier = Annotated[ByTier, BeforeValidator(_by_tier)]


class Covariates(Section):
    continuous: OneOrMore[Name] = []
    categorical: OneOrMore[Name] = []
    ordinal: OneOrMore[Name] = []
    reference: dict[Name, float] = {}
    missing: float = -99
    labels: dict[Name, str] = {}
    units: dict[Name, str] = {}


class ScopeEntry(Section):
    parameters: Annotated[OneOrMore[Name], Field(min_length=1)]
    covariates: Annotated[OneOrMore[Name], Field(min_length=1)]
    form: Annotated[OneOrMore[str], Field(min_length=1)] = ["exponential"]
    fixed: OneOrMore[float] = []


class Scope(Section):
    mechanistic: OneOrMore[ScopeEntry] = []
    structural: OneOrMore[ScopeEntry] = []
    exploratory: OneOrMore[ScopeEntry] = []


class Engine(Section):
    name: AnyCase[EngineName]
    command: str | None = None
    classical: bool = False
    options: Annotated[
        list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)
    ] = []


class Executor(Section):
    name: AnyCase[ExecutorName] = "local"
    jobs: Annotated[int, Field(ge=1)] | None = None
    timeout_minutes: OrOff[Positive] = None
    memory_mb: OrOff[Positive] = None


class Config(Section):
    model: str
    covariates: Covariates
    scope: Scope
    method: AnyCase[Method] = "scm+"
    direction: AnyCase[Literal["both", "forward", "backward"]] = "both"
    p_forward: PerTier = ByTier()
    p_backward: PerTier = ByTier()
    p_stash: PerTier = ByTier()
    retest: bool = True
    ctype: OrOff[Annotated[int, Field(ge=0, le=4)]] = 4
    maxeval_factor: OrOff[Positive] = 3.1
    coding: AnyCase[Literal["one-hot", "joint"]] = "one-hot"
    min_level_size: OrOff[Annotated[int, Field(ge=1)]] = None
    max_correlation: OrOff[Probability] = None
    engine: Annotated[Engine | None, BeforeValidator(_named)] = None
    executor: Annotated[Executor, BeforeValidator(_named)] = Executor()
    templates: str | None = None

    def thresholds(self, tier: Tier) -> tuple[float, float, float]:
        """p_forward, p_backward and p_stash for a tier that is searched."""
        forward = getattr(self.p_forward, tier) or 0.01
        return forward, getattr(self.p_backward, tier) or 0.001, getattr(self.p_stash, tier) or forward
