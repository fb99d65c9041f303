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


def _cluster_name(value: str) -> str:
    if not re.fullmatch(r"[\w*@][\w*@.,:+/-]*", value, re.ASCII):
        raise ValueError("a name of letters, digits and _ * @ . , : + / -")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _off(value: Any) -> Any:
    return None if _lower(value) in ("off", "false", "no", "none") else value


def _all(value: Any) -> Any:
    return None if _lower(value) == "all" else value


OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]
OrOff = Annotated[Item | None, BeforeValidator(_off)]
AnyCase = Annotated[Item, BeforeValidator(_lower)]
Name = Annotated[str, AfterValidator(_name)]
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]
Lines = Annotated[list[str], BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value)]
ClusterName = Annotated[str, AfterValidator(_cluster_name)]
Positive = Annotated[float, Field(gt=0)]
Method = Literal["scm", "scm+", "cossac", "guided"]
EngineName = Literal["builtin", "nonmem"]
ExecutorName = Literal["local", "slurm", "sge"]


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


class Form(Section):
    name: str | None = None
    code: str | None = None
    lower: OneOrMore[str] = []
    initial: OneOrMore[str] = []
    upper: OneOrMore[str] = []
    included: bool = False
    state: Annotated[int, Field(ge=2, le=99)] | None = None


Forms = Annotated[OneOrMore[Annotated[Form, BeforeValidator(_named)]], Field(min_length=1)]


class ScopeEntry(Section):
    parameters: Annotated[OneOrMore[Name], Field(min_length=1)]
    covariates: Annotated[OneOrMore[Name], Field(min_length=1)]
    form: Forms = [Form()]
    categorical_form: Forms = [Form()]
    fixed: OneOrMore[float] = []


class Scope(Section):
    mechanistic: OneOrMore[ScopeEntry] = []
    structural: OneOrMore[ScopeEntry] = []
    exploratory: OneOrMore[ScopeEntry] = []


class Engine(Section):
    name: AnyCase[EngineName] | None = None
    command: str | None = None
    classical: bool = False
    options: Words = []
    parafile: str | None = None


class Executor(Section):
    name: AnyCase[ExecutorName] = "local"
    jobs: Count | None = None
    timeout_minutes: OrOff[Positive] = None
    memory_mb: OrOff[Positive] = None
    cores: Count = 1
    queue: ClusterName | None = None
    account: ClusterName | None = None
    parallel_environment: ClusterName = "smp"
    setup: Lines = []
    options: Words = []
    driver_options: Words = []
    template: str | None = None
    grace_seconds: Positive = 15
    outage_minutes: Positive = 60


class Expect(Section):
    relations: OneOrMore[str] | None = None
    ofv: float | None = None
    tolerance: Positive = 0.1


class Config(Section):
    model: str
    covariates: Covariates
    scope: Scope
    method: AnyCase[Method] = "scm+"
    direction: AnyCase[Literal["both", "forward", "backward"]] = "both"
    p_forward: PerTier = ByTier()
    p_backward: PerTier = ByTier()
    p_stash: PerTier = ByTier()
    criterion: AnyCase[Literal["p-value", "ofv"]] = "p-value"
    ofv_forward: dict[Count, Positive] = {}
    ofv_backward: dict[Count, Positive] = {}
    max_steps: OrOff[Count] = None
    progression: AnyCase[Literal["none", "next", "any"]] = "none"
    stash_steps: Annotated[OneOrMore[Count] | None, BeforeValidator(_all)] = None
    retest: bool = True
    p_screen_forward: Probability = 0.4
    p_screen_backward: Probability = 0.01
    least_round: Count = 1
    refit_rejected: bool = False
    ctype: OrOff[Annotated[int, Field(ge=0, le=4)]] = 4
    maxeval_factor: OrOff[Positive] = 3.1
    maxeval: OrOff[Count] = None
    niter: OrOff[Count] = None
    isample: OrOff[Count] = None
    logit: OneOrMore[Name] = []
    level_order: AnyCase[Literal["code", "size"]] = "code"
    coding: AnyCase[Literal["one-hot", "joint"]] = "one-hot"
    min_level_size: OrOff[Count] = None
    max_correlation: OrOff[Annotated[float, Field(gt=0, le=1)]] = None
    engine: Annotated[Engine | None, BeforeValidator(_named)] = None
    executor: Annotated[Executor, BeforeValidator(_named)] = Executor()
    templates: str | None = None
    extra_files: OneOrMore[str] = []
    out: str | None = None
    seed: str = "0"
    expect: Expect | None = None

    def thresholds(self, tier: Tier) -> tuple[float, float, float]:
        """p_forward, p_backward and p_stash for a tier that is searched."""
        forward, backward, stash = (getattr(each, tier) for each in (self.p_forward, self.p_backward, self.p_stash))
        forward = 0.01 if forward is None else forward
        return forward, 0.001 if backward is None else backward, forward if stash is None else stash
