"""A config with all that it names read and checked, before anything is fitted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scm_cli.config.load import LoadedConfig
from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.effects import FORMS, template_of
from scm_cli.covariates.gaps import FitData, prepare_data
from scm_cli.covariates.placement import find_slot, marker
from scm_cli.covariates.scope import MAX_RELATIONS, Options, Request, resolve_scope
from scm_cli.covariates.statistics import Covariate, Kind, describe
from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.relations import TIERS, Relation
from scm_cli.resources import Templates

_KINDS: tuple[Kind, ...] = ("continuous", "categorical", "ordinal")


@dataclass(frozen=True)
class Problem:
    loaded: LoadedConfig
    model: Model
    data: FitData
    covariates: dict[str, Covariate]
    renderer: Renderer
    notes: list[str]

    @property
    def scope(self) -> list[Relation]:
        return list(self.renderer.effects)


def prepare(loaded: LoadedConfig) -> Problem:
    config, document = loaded.config, loaded.document
    folders = [document.path.parent]
    if config.templates:
        folders.insert(0, loaded.path(config.templates))
        if not folders[0].is_dir():
            raise InputError(document.where("templates"), f"there is no folder {folders[0]}", "Check the path.")
    templates = Templates(*folders)
    model = _read_model(loaded, folders)
    _check_estimation(model, bool(config.engine and config.engine.classical))
    declared = _declared(loaded, model)
    requests, parameters = _requests(loaded, model, declared, templates)
    used = [name for name in declared if any(request.covariate == name for request in requests)]
    given = config.covariates
    data = prepare_data(model, used, given.missing)
    covariates = {
        name: describe(data.dataset, name, kind, given.missing, given.reference.get(name), config.min_level_size, where)
        for name, (kind, where) in declared.items()
        if name in used
    }
    varying = {request.parameter for request in requests if covariates[request.covariate].varies_within_subject}
    slots = {name: find_slot(model, name, name in varying, where) for name, where in parameters.items()}
    options = Options(config.coding == "joint", config.max_correlation, given.missing)
    scope = resolve_scope(model, requests, covariates, options, templates)
    if not scope.effects:
        raise InputError(document.where("scope"), "the scope has no relations", *scope.notes, "Add some.")
    return Problem(loaded, model, data, covariates, Renderer(model, scope.effects, slots), data.notes + scope.notes)


def _read_model(loaded: LoadedConfig, folders: list[Path]) -> Model:
    path, where = loaded.path(loaded.config.model), loaded.document.where("model")
    if path.suffix == ".j2" and path.is_file():
        text = Templates(path.parent, *folders).render(path.name, effects=marker)
        return Model(ControlStream(text, path.with_name(f"{path.name} (as rendered)")))
    return Model(ControlStream.read(path, where))


def _check_estimation(model: Model, classical: bool) -> None:
    last = model.estimations[-1]
    if last.method in ("SAEM", "BAYES", "NUTS") and not classical:
        found = f"the objective of METHOD={last.method} cannot be used in a likelihood-ratio test"
        raise InputError(
            last.where("METHOD"),
            found,
            "Add a last step, $ESTIMATION METHOD=IMP EONLY=1, or write engine: {name: builtin, classical: true}.",
        )
    if all(step.is_classical and step.integer("MAXEVALS", 1) == 0 for step in model.estimations):
        raise InputError(last.where("MAXEVALS"), "with MAXEVAL=0 nothing is estimated", "Write MAXEVAL=9999.")


def _declared(loaded: LoadedConfig, model: Model) -> dict[str, tuple[Kind, str]]:
    """Each covariate's kind, and the place that says so."""
    given, document = loaded.config.covariates, loaded.document
    declared: dict[str, tuple[Kind, str]] = {}
    for kind in _KINDS:
        for index, name in enumerate(getattr(given, kind)):
            where = document.where("covariates", kind, index)
            _check_column(model, name, where)
            if declared.setdefault(name, (kind, where))[0] != kind:
                raise InputError(where, f"{name} is listed as {declared[name][0]} and as {kind}", "Keep one.")
    for section in ("reference", "labels", "units"):
        for name in getattr(given, section):
            if name not in declared:
                where = document.where("covariates", section, name, key=True)
                raise InputError(
                    where, f"{name} is not one of the covariates", did_you_mean(name, declared) or "List it."
                )
    return declared


def _check_column(model: Model, name: str, where: str) -> None:
    labels, file = model.data.labels, model.control.path.name
    if name in labels:
        return
    if model.data.position(name) is not None:
        raise InputError(where, f"covariate {name} is dropped in {file}", f"Write {name} for {name}=DROP in $INPUT.")
    raise InputError(
        where,
        f"covariate {name} is not a column of {file}",
        f"$INPUT has: {' '.join(labels)}",
        did_you_mean(name, labels),
    )


def _requests(
    loaded: LoadedConfig, model: Model, declared: dict[str, tuple[Kind, str]], templates: Templates
) -> tuple[list[Request], dict[str, str]]:
    """The requests in the scope's order, and the place where each parameter is first named."""
    requests: list[Request] = []
    parameters: dict[str, str] = {}
    document = loaded.document
    for tier in TIERS:
        for index, entry in enumerate(getattr(loaded.config.scope, tier)):
            at = ("scope", tier, index)
            forms = tuple(_forms(entry.form, templates, document.where(*at, "form")))
            for number, name in enumerate(entry.covariates):
                if name not in declared:
                    where = document.where(*at, "covariates", number)
                    _check_column(model, name, where)
                    advice = "List it under covariates as continuous, categorical or ordinal."
                    raise InputError(where, f"the kind of {name} is not given", advice)
            if len(requests) + len(entry.parameters) * len(entry.covariates) > MAX_RELATIONS:
                raise InputError(
                    document.where(*at), f"the scope has more than {MAX_RELATIONS} relations", "Narrow it."
                )
            for number, parameter in enumerate(entry.parameters):
                parameters.setdefault(parameter, document.where(*at, "parameters", number))
                fixed, where = tuple(entry.fixed), document.where(*at)
                requests += [Request(tier, parameter, name, forms, fixed, where) for name in entry.covariates]
    return requests, parameters


def _forms(written: list[str], templates: Templates, where: str) -> Iterator[str]:
    for text in written:
        form = text.lower() if text.lower() in FORMS else text
        if not (re.fullmatch(r"\w[\w ./-]*", form) and templates.find(template_of(form))):
            advice = f"The forms are {', '.join(FORMS)}, or the path of your own .j2 file."
            raise InputError(where, f"there is no form {form}", did_you_mean(form, FORMS) or advice)
        yield form
