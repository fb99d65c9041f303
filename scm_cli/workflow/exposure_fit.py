"""The exposure-response analysis of a trial, from its config to its results."""

from pathlib import Path

import numpy as np

from scm_cli.config.document import Document
from scm_cli.config.exposure import ExposureFit
from scm_cli.config.load import results_folder, validated
from scm_cli.errors import InputError
from scm_cli.relations import TIERS
from scm_cli.report.exposure.fit import TrialAnalysis
from scm_cli.runs import folder as run_folder
from scm_cli.search.steps import Criterion
from scm_cli.search.stepwise import Rules
from scm_cli.survival.analysis import CoxModel, select_terms
from scm_cli.survival.cox import Survival
from scm_cli.survival.terms import exposure_groups, exposure_term
from scm_cli.workflow.exposures import Exposures
from scm_cli.workflow.patients import Patients

_KIND = "Cox analysis"
_EVENTS_A_COEFFICIENT = 10


def analyse_trial(path: Path, out: Path | None = None) -> TrialAnalysis:
    document = Document(path)
    config = validated(document, ExposureFit)
    out = out or results_folder(document, config.out)
    run_folder.engine_of(out, _KIND)
    patients, where = Patients(config, document), document.where("exposure")
    exposures = Exposures(patients)
    always, *tiers = patients.variables(
        {("adjust_for",): config.adjust_for, **{("scope", tier): getattr(config.scope, tier) for tier in TIERS}}
    )
    strata = [patients.sheet.column(name, document.where("strata", index)) for index, name in enumerate(config.strata)]
    for name in (name for name in strata if name not in patients.table):
        patients.table[name] = patients.sheet.values(name, categorical=True)
    exposure = exposures.observed()
    needed = [name for own in (always, *tiers) for each in own for name in each.columns]
    kept, lacking = patients.complete(exposure, [*needed, *strata])
    table, exposure, control = patients.table[kept], exposure[kept], patients.control[kept]
    if config.exposure.form == "log" and (count := int((exposure[~control] <= 0).sum())):
        raise InputError(
            where,
            f"{count} exposures are not above 0, and have no logarithm",
            "Name the untreated under control, or use another form.",
        )
    groups, order = exposure_groups(exposure, control, config.exposure.groups)
    if np.ptp(exposure) == 0 or (len(order) < 2 and config.exposure.form not in ("linear", "log")):
        raise InputError(where, "exposure has too few different values for this form", "Check it, or use form: linear.")
    layers = np.array(table.groupby(strata).ngroup(), dtype=np.int64) if strata else None
    survival = Survival(patients.time[kept], patients.event[kept] == 1, layers, config.ties)
    own = exposure_term(exposures.name, exposure, control, config.exposure.form, config.exposure.groups)
    fixed, *searched = (
        [patients.term(each, table, table) for each in listed] for listed in (always + tiers[0], *tiers[1:])
    )
    for variable in (each for listed in (always, *tiers) for each in listed if each.name == own.name):
        raise InputError(variable.where, f"{own.name} is the exposure", "Take it out here.")
    unadjusted, start = (CoxModel(survival, terms, patients.sheet.path) for terms in ([own], [own, *fixed]))
    base_ofv, rules = -2 * start.fit.log_likelihood, {}
    for tier in TIERS[1:]:
        forward, backward, stash = map(Criterion, config.thresholds(tier))
        rules[tier] = Rules(forward, backward, stash if config.method == "scm+" else None)
    adjusted, selection = select_terms(start, dict(zip(TIERS[1:], searched, strict=True)), rules)
    notes = list(patients.notes)
    if dropped := int((~kept).sum()):
        notes.append(
            f"{dropped} of {len(kept)} rows are left out of all models: "
            + ", ".join(f"{count} lack {name}" for name, count in lacking.items())
        )
    if len(order) - control.any() < config.exposure.groups and config.exposure.form not in ("linear", "log"):
        notes.append(f"many exposures are equal, so there are only {len(order)} groups")
    if not control.any() and (zeros := int((exposure == 0).sum())):
        notes.append(f"{zeros} patients have no exposure; if they are untreated, name them under control")
    if survival.event.sum() < _EVENTS_A_COEFFICIENT * len(adjusted.fit.coefficients):
        notes.append(f"{survival.event.sum()} events are few for {len(adjusted.fit.coefficients)} coefficients")
    members = {name: (groups == name).to_numpy() for name in order}
    covariates = [*fixed, *(term for listed in searched for term in listed)]
    analysis = TrialAnalysis(
        config,
        unadjusted,
        adjusted,
        selection.steps,
        base_ofv,
        exposure,
        members,
        covariates,
        dropped,
        lacking,
        notes,
        out,
    )
    with run_folder.claimed(out, _KIND):
        analysis.write(patients.templates)
    return analysis
