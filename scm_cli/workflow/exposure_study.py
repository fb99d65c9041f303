"""Whether a trial's exposure-response analysis can be believed: Poon and Lu's (2022) simulations, on its own data."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.config.document import Document
from scm_cli.config.exposure import ExposureStudy
from scm_cli.config.load import results_folder, validated
from scm_cli.errors import InputError, did_you_mean
from scm_cli.report.exposure.study import ADJUSTED, BASE, UNADJUSTED, Outcome, Recovery
from scm_cli.report.exposure.study_page import write_recovery
from scm_cli.runs import folder as run_folder
from scm_cli.simulation.population import virtual_patients
from scm_cli.simulation.template import Template, checked, with_kinds
from scm_cli.survival.cox import Survival
from scm_cli.survival.terms import Term, design_of, fit_terms, numeric_term, quantile_groups
from scm_cli.survival.trials import Analysis, Truth, Weibull, hazard_ratios
from scm_cli.workflow.exposures import Exposures
from scm_cli.workflow.patients import Patients, Variable

_KIND = "Cox study"


@dataclass(frozen=True, eq=False)
class _Source:
    """The real trial's complete rows, and the virtual patients."""

    config: ExposureStudy
    patients: Patients
    table: pd.DataFrame
    survival: Survival
    exposure: Term
    template: Template
    virtual: pd.DataFrame

    def design(self, variables: Sequence[Variable]) -> Floats:
        return design_of([self.patients.term(each, self.virtual, self.table) for each in variables], len(self.virtual))

    def truth(self, variables: Sequence[Variable], where: object) -> Truth:
        """Step 2. The covariates' coefficients are those of a model with a straight line in exposure (equation 1)."""
        config, survival = self.config, self.survival
        terms = [self.patients.term(each, self.table, self.table) for each in variables]
        fit, real = fit_terms(survival, [self.exposure, *terms], where), design_of(terms, len(self.table))
        centre = real.mean(axis=1, keepdims=True)
        offset = fit.coefficients @ np.vstack([self.exposure.rows, real - centre])
        baseline = Weibull.fitted(survival.time, survival.event, offset)
        if given := config.baseline:
            baseline = Weibull(given.median / math.log(2) ** (1 / given.shape), given.shape)
        low, high = sorted(config.censoring or (survival.time.min(), survival.time.max()))
        emax, effect = np.full(len(self.virtual), config.effect.emax), config.effect
        covariates = self.design(variables) - centre
        return Truth(
            covariates,
            fit.coefficients[1:],
            fit.covariance[1:, 1:],
            baseline,
            emax,
            effect.ec50,
            effect.hill,
            (low, high),
        )


def study_analysis(
    path: Path, out: Path | None = None, progress: Callable[[int, int], None] = lambda *_: None
) -> Recovery:
    document = Document(path)
    config = validated(document, ExposureStudy)
    out = out or results_folder(document, config.out)
    run_folder.engine_of(out, _KIND)
    patients = Patients(config, document)
    exposures = Exposures(patients, has_levels=True)
    [variables] = patients.variables({("adjust_for",): config.adjust_for}, exposures.name)
    if not variables:
        raise InputError(document.where("adjust_for"), "there are no covariates to confound", "List them here.")
    nonlinear = {name: _replaced(patients, variables, name, config) for name in config.nonlinear}
    interactions = {name: patients.formula(text, "interactions", name) for name, text in config.interactions.items()}
    needed = [name for own in (variables, *nonlinear.values()) for each in own for name in each.columns]
    needed += [name for formula in interactions.values() for name in formula.columns]
    source = _source(config, patients, exposures, list(dict.fromkeys(needed)), variables)
    levels = {level: _exposure_at(level, source, exposures) for level in sorted(set(config.dose_levels))}

    base = source.truth(variables, patients.sheet.path)
    truths = {("base", BASE): base}
    for name, own in nonlinear.items():
        truths["nonlinear", name] = source.truth(own, document.where("nonlinear", name))
    for name, formula in interactions.items():
        truths["interaction", name] = replace(base, emax=base.emax * formula.values(source.virtual, source.table))
    outcomes = _simulate(config, truths, levels, dict(_analyses(source, variables)), progress)

    labels = [label for each in variables for label in patients.term(each, source.table, source.table).labels]
    gaps = len(patients.table) - len(source.table)
    notes = [*patients.notes, *[f"{gaps} rows with gaps are left out of the source trial's fit"] * bool(gaps)]
    recovery = Recovery(config, outcomes, source.template, source.virtual, levels, base, labels, notes, out)
    with run_folder.claimed(out, _KIND):
        write_recovery(recovery, patients.templates)
    return recovery


def _source(
    config: ExposureStudy, patients: Patients, exposures: Exposures, needed: list[str], variables: list[Variable]
) -> _Source:
    """Step 1, on the treated patients who have PK parameters."""
    observed = exposures.observed(config.source_level)
    kept, _ = patients.complete(observed, needed)
    treated = patients.table.loc[~patients.control, list(dict.fromkeys([*needed, *exposures.columns]))]
    treated = treated.dropna(subset=[name for own in exposures.parameters.values() for name in own.columns], how="all")
    categorical = {each.name for each in variables if not each.formula}
    template = checked(with_kinds(treated.reset_index(drop=True), categorical, (), []), patients.sheet.path)
    virtual = virtual_patients(template, config.patients, np.random.default_rng(run_folder.seed_number(config.seed)))
    survival = Survival(patients.time[kept], patients.event[kept] == 1, None, config.ties)
    exposure = numeric_term(exposures.name, observed[kept])
    return _Source(config, patients, patients.table[kept], survival, exposure, template, virtual)


def _exposure_at(level: float, source: _Source, exposures: Exposures) -> Floats:
    values, groups = exposures.computed(source.virtual, level), source.config.exposure.groups
    if values.min() <= 0 or quantile_groups(values, groups).max() < groups - 1:
        where, advice = (
            source.patients.document.where("exposure"),
            "Check the units of the interval and the parameters.",
        )
        raise InputError(where, f"at the level {level:g}, many exposures are 0 or equal", advice)
    return values


def _simulate(
    config: ExposureStudy,
    truths: Mapping[tuple[str, str], Truth],
    levels: Mapping[float, Floats],
    analyses: Mapping[str, Analysis],
    progress: Callable[[int, int], None],
) -> list[Outcome]:
    """All scenarios share their random numbers, so their differences are not noise."""
    seed, outcomes = run_folder.seed_number(config.seed), []
    tasks = list(product(truths, enumerate(levels)))
    for done, ((family, name), (number, level)) in enumerate(tasks, 1):
        own = analyses if family == "base" else {key: analyses[key] for key in (UNADJUSTED, ADJUSTED)}
        seeds = [(seed, number, trial) for trial in range(config.trials)]
        true, found = hazard_ratios(truths[family, name], levels[level], own, config.exposure.groups, seeds)
        outcomes += [Outcome(family, name, analysis, level, true, ratios) for analysis, ratios in found.items()]
        progress(done, len(tasks))
    return outcomes


def _replaced(patients: Patients, variables: list[Variable], name: str, config: ExposureStudy) -> list[Variable]:
    def plain(text: str) -> str:
        return "".join(text.lower().split())

    scenario, names = config.nonlinear[name], [each.name for each in variables]
    if plain(scenario.replace) not in map(plain, names):
        where, advice = patients.document.where("nonlinear", name, "replace"), f"Write one of {', '.join(names)}."
        raise InputError(
            where, f"{scenario.replace} is not in adjust_for", did_you_mean(scenario.replace, names) or advice
        )
    new = patients.variable(scenario.by, "nonlinear", name, "by")
    return [new if plain(each.name) == plain(scenario.replace) else each for each in variables]


def _analyses(source: _Source, variables: list[Variable]) -> Iterator[tuple[str, Analysis]]:
    nothing, everything = source.design([]), source.design(variables)
    for form, suffix in (("groups", ""), ("linear", ", linear"), ("log", ", log")):
        yield UNADJUSTED + suffix, Analysis(form, nothing)
        yield ADJUSTED + suffix, Analysis(form, everything)
    for left_out in variables:
        yield (
            f"without {left_out.name}",
            Analysis("groups", source.design([each for each in variables if each is not left_out])),
        )
