"""What the configs of an exposure-response analysis and of its study may say."""

from typing import Annotated, Literal

from pydantic import Field

from scm_cli.config.schema import Thresholds
from scm_cli.config.values import (
    TEXT,
    AnyCase,
    Count,
    Formulas,
    Name,
    OneOrMore,
    Positive,
    Scalar,
    Section,
    about,
    short_for,
)


class Event(Section):
    column: Scalar = about("Says how each patient's time ended")
    value: OneOrMore[Scalar] = about("What it has for an event. It is never guessed.", [])
    censored: OneOrMore[Scalar] = about("What it has otherwise. Needed if that is more than one word.", [])


class Regimen(Section):
    dose: Scalar = about("A number, or a formula in the table's columns, such as `3.6*WT`")
    interval: Positive = about("In the PK model's unit of time")
    doses: Annotated[Count, Field(le=10_000)] = about("How many. Exposure is that of the last interval.", 1)
    duration: Annotated[float, Field(ge=0)] | None = about("Of an infusion", None, "As the patient's first dose")


class Exposure(Section):
    column: Scalar | None = about("A column, or a formula. Or else exposure is computed, from the next keys.", None)
    fit: str | None = about("A fitted PK model, with its data, `.ext` and `.phi`", None)
    id: Scalar = about("The table's column that has that model's ID", "ID")
    parameters: dict[Name, Scalar] = about(
        "In the place of a fit, each patient's own: `CL`, `V`; or `CL`, `V1`, `Q`, `V2`; or `CL`, `V1`, `Q2`, `V2`, "
        "`Q3`, `V3`; and `KA` for a depot. Each is a column or a formula.",
        {},
    )
    regimen: Regimen | None = about("The doses", None)
    metric: AnyCase[Literal["trough", "auc", "peak"]] = about("Of the last interval", "trough")
    form: AnyCase[Literal["quintiles", "quartiles", "tertiles", "linear", "log"]] = about("In the model", "quintiles")

    @property
    def groups(self) -> int:
        return {"quartiles": 4, "tertiles": 3}.get(self.form, 5)


class Trial(Section):
    data: str = about("A table with a row for each patient")
    time: Scalar = about("The column with the time to the event or to censoring")
    event: Annotated[Event, short_for("column"), TEXT] = about("Which times are events")
    exposure: Annotated[Exposure, short_for("column"), TEXT] = about("A column, or a mapping")
    adjust_for: Formulas = about("Columns, or formulas such as `log(BILI)`. They are always in the adjusted model.", [])
    categorical: OneOrMore[Scalar] = about("Columns of numbers that stand for categories. Words always do.", [])
    reference: dict[Scalar, Scalar] = about("Of a categorical column, as in `{ARM: placebo}`", {}, "The most common")
    control: Scalar | dict[Scalar, Scalar] | None = about(
        "The untreated, whose exposure is 0: a condition such as `DOSE == 0`, or `{ARM: placebo}`", None
    )
    subset: Scalar | dict[Scalar, Scalar] | None = about("The rows to analyse, in the same way", None, "All")
    missing: float = about("The number that stands for no value", -99)
    ties: AnyCase[Literal["efron", "breslow"]] = about("For events at the same time", "efron")
    templates: str | None = about("A folder whose [templates](templates.md) take the place of the shipped ones", None)
    out: str | None = about("The folder for the results", None, "`NAME-results`")


class Tiers(Section):
    mechanistic: Formulas = about("The same as `adjust_for`", [])
    structural: Formulas = about("Searched first", [])
    exploratory: Formulas = about("Searched last", [])


class ExposureFit(Trial, Thresholds):
    strata: OneOrMore[Scalar] = about("Columns whose levels each have their own baseline hazard", [])
    scope: Tiers = about("Covariates to select among, as lists `structural` and `exploratory`", Tiers(), "None")
    method: AnyCase[Literal["scm", "scm+"]] = about("Of the selection", "scm")


class Hill(Section):
    emax: float = -1
    ec50: Positive = 0.2
    hill: Positive = 2


class Baseline(Section):
    median: Positive
    shape: Positive = 1


class Nonlinear(Section):
    replace: Scalar
    by: Scalar


class ExposureStudy(Trial):
    dose_levels: Annotated[OneOrMore[Positive], Field(min_length=1, max_length=12)] = about(
        "Each is tried in trials of its own, as `LEVEL` in the regimen's dose"
    )
    source_level: Positive = about("The level that the treated patients in the table had")
    patients: Annotated[int, Field(ge=50, le=100_000)] = about("In each simulated trial", 5000)
    trials: Annotated[int, Field(ge=2, le=10_000)] = about("At each level, in each scenario", 100)
    effect: Hill = about("The true effect of exposure on the log hazard", Hill(), "`{emax: -1, ec50: 0.2, hill: 2}`")
    baseline: Baseline | None = about(
        "The Weibull survival of an average untreated patient, as `{median: 20, shape: 1.3}`",
        None,
        "Fitted to the table",
    )
    censoring: Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=2, max_length=2)] | None = about(
        "The ends of its uniform distribution", None, "The table's shortest and longest time"
    )
    nonlinear: Annotated[dict[Scalar, Nonlinear], Field(max_length=50)] = about(
        "Scenarios in which a covariate acts otherwise, as `squared: {replace: log(ECD), by: log(ECD)**2}`", {}
    )
    interactions: Annotated[dict[Scalar, Scalar], Field(max_length=50)] = about(
        "Scenarios in which Emax is multiplied by a formula, as `ECOG: 0.5**ECOG`", {}
    )
    seed: Scalar = about("For the patients and the trials", "0")
