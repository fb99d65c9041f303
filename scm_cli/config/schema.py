"""What the config of a search may say. The reference in the docs is made from the descriptions here."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scm_cli.config.values import (
    TEXT,
    Also,
    AnyCase,
    Count,
    Lines,
    Name,
    OneOrMore,
    OrOff,
    Positive,
    Probability,
    Scalar,
    Section,
    Words,
    about,
    none_for,
    short_for,
)
from scm_cli.relations import Tier


def _cluster_name(value: str) -> str:
    if not re.fullmatch(r"[\w*@][\w*@.,:+/-]*", value, re.ASCII):
        raise ValueError("a name of letters, digits and _ * @ . , : + / -")
    return value


ClusterName = Annotated[str, AfterValidator(_cluster_name)]
Method = Literal["scm", "scm+", "cossac", "guided"]
EngineName = Literal["builtin", "nonmem"]
ExecutorName = Literal["local", "slurm", "sge"]


class ByTier(Section):
    structural: Probability | None = None
    exploratory: Probability | None = None


def _by_tier(value: Any) -> Any:
    return value if isinstance(value, dict) else dict.fromkeys(ByTier.model_fields, value)


PerTier = Annotated[ByTier, BeforeValidator(_by_tier), Also({"type": "number", "minimum": 0, "maximum": 1})]


class Covariates(Section):
    continuous: OneOrMore[Name] = about("Columns of `$INPUT`, or variables that the code computes from the data", [])
    categorical: OneOrMore[Name] = about("As `continuous`, but with levels", [])
    ordinal: OneOrMore[Name] = about("As categorical, but a small level is pooled with its neighbour", [])
    reference: dict[Name, float] = about("Where an effect is 1, as in `{WT: 70, RACE: 1}`", {}, "Median; largest level")
    missing: float = about("The code for no value", -99)
    labels: dict[Name, Scalar] = about("For the report, as in `{WT: Body weight}`", {})
    levels: dict[Name, dict[float, Scalar]] = about("For the report, as in `{SEX: {0: male, 1: female}}`", {})
    units: dict[Name, Scalar] = about("For the report, as in `{WT: kg}`", {})


class Form(Section):
    name: str | None = about("A shipped form, a `.j2` file, or a name for `code`", None)
    code: str | None = about(
        "A [template](templates.md#your-own-forms)'s text. Its `THETA(n)` are its own, start at 0.001 and lie within "
        "±100000.",
        None,
    )
    lower: OneOrMore[Scalar] = about(
        "Bounds of its first coefficients, as numbers or in `reference`, `minimum`, `maximum`, `median` and `mean`", []
    )
    initial: OneOrMore[Scalar] = about("Initial values, in the same way as `lower`. One may end in `FIX`.", [])
    upper: OneOrMore[Scalar] = about("Upper bounds, in the same way as `lower`", [])
    included: bool = about(
        "The tier starts with it in the model. Unlike a mechanistic relation, it can be removed.", False
    )
    state: Annotated[int, Field(ge=2, le=99)] | None = about("Its number in `scmlog.txt`", None)


Forms = Annotated[OneOrMore[Annotated[Form, short_for("name"), TEXT]], Field(min_length=1)]


class ScopeEntry(Section):
    parameters: Annotated[OneOrMore[Name], Field(min_length=1)] = about("Variables of the model's code, such as `CL`")
    covariates: Annotated[OneOrMore[Name], Field(min_length=1)] = about("Names listed under `covariates`")
    form: Forms = about(
        "For continuous covariates: `exponential`, `linear`, `power`, `hockey-stick`, "
        "[your own](templates.md#your-own-forms), or a list of these to try",
        [Form()],
        "`exponential`",
    )
    categorical_form: Forms = about("As `form`, for categorical covariates", [Form()], "`categorical`")
    fixed: OneOrMore[float] = about(
        "Mechanistic only: the coefficient, or a list with one for each slope or each level but the reference", []
    )


class Scope(Section):
    mechanistic: OneOrMore[ScopeEntry] = about("Relations that go in untested", [])
    structural: OneOrMore[ScopeEntry] = about("Those that are searched first", [])
    exploratory: OneOrMore[ScopeEntry] = about("Those that are searched last", [])


class Engine(Section):
    name: AnyCase[EngineName] | None = about(
        "A named engine never falls back, and a resumed search keeps its own", None
    )
    command: str | None = about("NONMEM's script", None, "The newest `nmfe` on PATH")
    options: Words = about("For that script", [])
    parafile: str | None = about("NONMEM's [parafile](nonmem.md), for several cores a fit", None)
    classical: bool = about("The built-in estimator fits by FOCEI or Laplace where the model asks for EM", False)


class Executor(Section):
    name: AnyCase[ExecutorName] = about("Where the fits run", "local")
    jobs: Count | None = about("Fits that run at once", None, "One a core; on a cluster, no limit")
    timeout_minutes: OrOff[Positive] = about("For one fit. A fit that passes it is `undecided`.", None, "`off`")
    memory_mb: OrOff[Positive] = about("For one fit with its child processes", None, "`off`")
    cores: Count = about("For one fit, with NONMEM's `parafile`", 1)
    queue: ClusterName | None = about("SLURM's partition, or Grid Engine's queue", None, "The cluster's")
    account: ClusterName | None = about("To charge", None, "The cluster's")
    parallel_environment: ClusterName = about("From which Grid Engine takes the cores", "smp")
    setup: Lines = about(
        "Shell lines to run before the fits. With them, an `engine.command` that has no folder is looked for on the "
        "node.",
        [],
    )
    options: Words = about("Further arguments of `sbatch` or `qsub`", [])
    driver_options: Words = about("As `options`, for the driver alone under `--submit`, as in `--time=7-0`", [])
    template: str | None = about("Your own [job script](running.md#executors)", None)
    grace_seconds: Positive = about("For files to show on a shared disk", 15)
    outage_minutes: Positive = about("For a scheduler that does not answer", 60)


class Expect(Section):
    relations: OneOrMore[str] | None = about("All of the final model's but the mechanistic ones", None)
    ofv: float | None = about("The final OFV", None)
    tolerance: Positive = about("For the OFV", 0.1)


class Thresholds(Section):
    p_forward: PerTier = about(
        "To go in: a number, or one for each tier, as in `{structural: 0.05, exploratory: 0.01}`", ByTier(), "0.01"
    )
    p_backward: PerTier = about("To stay in: a number, or one for each tier", ByTier(), "0.001")
    p_stash: PerTier = about("SCM+ stashes a relation whose p-value is not below this", ByTier(), "`p_forward`")

    def thresholds(self, tier: Tier) -> tuple[float, float, float]:
        """p_forward, p_backward and p_stash for a tier that is searched."""
        forward, backward, stash = (getattr(each, tier) for each in (self.p_forward, self.p_backward, self.p_stash))
        forward = 0.01 if forward is None else forward
        return forward, 0.001 if backward is None else backward, forward if stash is None else stash


class Config(Thresholds):
    model: str = about("A control stream, or a [template](templates.md#model-templates) whose name ends in `.j2`")
    covariates: Covariates = about("The kind of each covariate")
    scope: Scope = about("The relations, in three tiers")
    method: AnyCase[Method] = about("[How to search](methods.md)", "scm+")
    direction: AnyCase[Literal["both", "forward", "backward"]] = about("The phases of the search", "both")
    criterion: AnyCase[Literal["p-value", "ofv"]] = about(
        "With `ofv`, the largest drop wins among those that pass", "p-value"
    )
    ofv_forward: dict[Count, Positive] = about(
        "For `criterion: ofv`: the drop that is needed, by degrees of freedom, as in `{1: 10, 2: 13}`",
        {},
        "Chi-square at the p-value",
    )
    ofv_backward: dict[Count, Positive] = about("As `ofv_forward`, to stay in", {})
    max_steps: OrOff[Count] = about("Forward steps in each tier", None, "`off`")
    progression: AnyCase[Literal["none", "next", "any"]] = about(
        "Whether a relation [changes form](searching.md#several-forms) once it is in", "none"
    )
    stash_steps: Annotated[OneOrMore[Count] | None, none_for("all")] = about(
        "The forward steps after which SCM+ stashes, as in `[1, 3]`", None, "`all`"
    )
    retest: bool = about("Whether SCM+ tests the stash again", True)
    p_screen_forward: Probability = about("[COSSAC](methods.md#cossac) tries an addition below this", 0.4)
    p_screen_backward: Probability = about("COSSAC tries a removal above this", 0.01)
    least_round: Count = about("The fewest fits in a round of the [guided search](methods.md#the-guided-search)", 1)
    refit_rejected: bool = about("Whether each rejected relation is fitted on the final model", False)
    ctype: OrOff[Annotated[int, Field(ge=0, le=4)]] = about(
        "CTYPE for the candidates of SCM+ and the guided search; `off` leaves yours alone", 4
    )
    maxeval_factor: OrOff[Positive] = about(
        "The candidates' MAXEVAL in those methods, over the base's evaluations", 3.1
    )
    maxeval: OrOff[Count] = about("A number of evaluations in the place of `maxeval_factor`", None, "`off`")
    niter: OrOff[Count] = about(
        "For the candidates' [EM steps](searching.md#saem-and-importance-sampling)", None, "`off`"
    )
    isample: OrOff[Count] = about("For the candidates' importance sampling steps", None, "`off`")
    logit: OneOrMore[Name] = about(
        "Parameters whose effects are [added, not multiplied](templates.md#where-the-code-goes)", []
    )
    level_order: AnyCase[Literal["code", "size"]] = about(
        "The order of a categorical effect's coefficients; `size` puts the most common level first", "code"
    )
    coding: AnyCase[Literal["one-hot", "joint"]] = about(
        "Each level but the reference is a relation of its own; or all are tested together, as PsN does", "one-hot"
    )
    min_level_size: OrOff[Count] = about("A level with fewer subjects is pooled", None, "`off`")
    max_correlation: OrOff[Annotated[float, Field(gt=0, le=1)]] = about(
        "Of two exploratory covariates on a parameter that correlate more, the first in the scope stays", None, "`off`"
    )
    engine: Annotated[Engine | None, short_for("name"), Also({"enum": ["builtin", "nonmem"]})] = about(
        "What fits the models: a name, or a mapping", None, "NONMEM if an `nmfe` script is on PATH, else `builtin`"
    )
    executor: Annotated[Executor, short_for("name"), Also({"enum": ["local", "slurm", "sge"]})] = about(
        "[Where they run](running.md): a name, or a mapping", Executor(), "`local`"
    )
    templates: str | None = about("A folder whose [templates](templates.md) take the place of the shipped ones", None)
    extra_files: OneOrMore[str] = about(
        "Files to copy to each fit's folder. Those that the control stream names are copied anyway.", []
    )
    out: str | None = about("The folder for the results", None, "`NAME-results`")
    seed: Scalar = about("For the values from which a bad fit starts again, for draws, and for samples", "0")
    expect: Expect | None = about("[What the result should be](running.md#in-ci)", None)
