"""The exposure-response analysis of a trial, from its config to its results."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.config.document import Document, Location
from scm_cli.config.exposure import ExposureFit
from scm_cli.config.load import results_folder, validated
from scm_cli.errors import InputError
from scm_cli.relations import TIERS, Tier
from scm_cli.report.exposure.fit import TrialAnalysis
from scm_cli.report.exposure.fit_page import write_analysis
from scm_cli.runs import folder as run_folder
from scm_cli.search.steps import Criterion
from scm_cli.search.stepwise import Rules
from scm_cli.survival.analysis import CoxModel, select_terms
from scm_cli.survival.cox import Survival
from scm_cli.survival.terms import Term, exposure_groups, exposure_term
from scm_cli.workflow.exposures import Exposures
from scm_cli.workflow.patients import Patients

_KIND = "Cox analysis"
_EVENTS_A_COEFFICIENT = 10


def analyse_trial(path: Path, out: Path | None = None) -> TrialAnalysis:
    document = Document(path)
    config = validated(document, ExposureFit)
    out = out or results_folder(document, config.out)
    run_folder.engine_of(out, _KIND)
    patients = Patients(config, document)
    exposures = Exposures(patients)
    lists: dict[Location, list[str]] = {("adjust_for",): config.adjust_for}
    lists |= {("scope", tier): getattr(config.scope, tier) for tier in TIERS}
    always, mechanistic, *searched = patients.variables(lists, exposures.name)
    variables, strata = [always + mechanistic, *searched], patients.strata(config.strata)

    exposure = exposures.observed()
    kept, lacking = patients.complete(
        exposure, [*(name for own in variables for each in own for name in each.columns), *strata]
    )
    table, exposure, control = patients.table[kept], exposure[kept], patients.control[kept]
    layers = np.array(table.groupby(strata).ngroup(), dtype=np.int64) if strata else None
    survival = Survival(patients.time[kept], patients.event[kept] == 1, layers, config.ties)
    groups, order = exposure_groups(exposure, control, config.exposure.groups)
    own = _exposure_term(exposures.name, exposure, control, config, document.where("exposure"))
    fixed, structural, exploratory = ([patients.term(each, table, table) for each in own] for own in variables)

    unadjusted, start = (CoxModel(survival, terms, patients.sheet.path) for terms in ([own], [own, *fixed]))
    base_ofv = -2 * start.fit.log_likelihood
    adjusted, selection = select_terms(start, {"structural": structural, "exploratory": exploratory}, _rules(config))
    analysis = TrialAnalysis(
        config=config,
        unadjusted=unadjusted,
        adjusted=adjusted,
        steps=selection.steps,
        base_ofv=base_ofv,
        exposure=exposure,
        members={name: (groups == name).to_numpy() for name in order},
        covariates=[*fixed, *structural, *exploratory],
        dropped=int((~kept).sum()),
        lacking=lacking,
        notes=[*patients.notes, *_notes(adjusted, exposure, control, kept, lacking, config)],
        out=out,
    )
    with run_folder.claimed(out, _KIND):
        write_analysis(analysis, patients.templates)
    return analysis


def _exposure_term(name: str, exposure: Floats, control: Bools, config: ExposureFit, where: str) -> Term:
    if config.exposure.form == "log" and (count := int((exposure[~control] <= 0).sum())):
        advice = "Name the untreated under control, or use another form."
        raise InputError(where, f"{count} exposures are not above 0, and have no logarithm", advice)
    term = exposure_term(name, exposure, control, config.exposure.form, config.exposure.groups)
    if np.ptp(exposure) == 0 or not term.labels:
        raise InputError(where, "exposure has too few different values for this form", "Check it, or use form: linear.")
    return term


def _rules(config: ExposureFit) -> dict[Tier, Rules]:
    rules = {}
    for tier in TIERS[1:]:
        forward, backward, stash = map(Criterion, config.thresholds(tier))
        rules[tier] = Rules(forward, backward, stash if config.method == "scm+" else None)
    return rules


def _notes(
    model: CoxModel, exposure: Floats, control: Bools, kept: Bools, lacking: Mapping[str, int], config: ExposureFit
) -> Iterator[str]:
    if lacking:
        causes = ", ".join(f"{count} lack {name}" for name, count in lacking.items())
        yield f"{(~kept).sum()} of {len(kept)} rows are left out of all models: {causes}"
    groups = len(model.terms[0].labels) + 1 - control.any()
    if model.terms[0].reference and groups < config.exposure.groups:
        yield f"many exposures are equal, so there are only {groups} groups of them"
    if not control.any() and (zeros := (exposure == 0).sum()):
        yield f"{zeros} patients have no exposure; if they are untreated, name them under control"
    if (events := model.survival.event.sum()) < _EVENTS_A_COEFFICIENT * len(model.fit.coefficients):
        yield f"{events} events are few for {len(model.fit.coefficients)} coefficients"
