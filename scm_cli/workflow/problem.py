"""A config with all that it names read and checked, before anything is fitted."""

import re
from dataclasses import dataclass
from pathlib import Path

from scm_cli.arrays import Floats
from scm_cli.config.load import LoadedConfig
from scm_cli.covariates.candidate import Renderer
from scm_cli.covariates.computed import undropped, with_computed
from scm_cli.covariates.gaps import FitData, prepare_data
from scm_cli.covariates.placement import marker
from scm_cli.covariates.scope import Options, resolve_scope
from scm_cli.covariates.statistics import Covariate, describe
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.companions import files_read
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.relations import Relation, Relations
from scm_cli.resources import Templates
from scm_cli.workflow.requests import covariates_in_scope, read_requests


@dataclass(frozen=True)
class Problem:
    loaded: LoadedConfig
    model: Model
    data: FitData
    covariates: dict[str, Covariate]
    renderer: Renderer
    included: Relations
    extra_files: list[Path]
    notes: list[str]

    @property
    def scope(self) -> list[Relation]:
        return list(self.renderer.effects)

    @property
    def computed(self) -> dict[str, Floats]:
        """The covariates that the model's code computes, on each record of `data`, which a bootstrap replaces."""
        model, dataset, missing = self.model, self.data.dataset, self.loaded.config.covariates.missing
        names = self.covariates.keys() & syntax.assigned(model.statements)
        return {name: with_computed(model, dataset, name, missing, "").columns[name] for name in names}

    @property
    def inputs(self) -> list[Path]:
        named = [self.loaded.document.path, self.loaded.path(self.loaded.config.model), self.model.data.path]
        return [*named, *files_read(self.model.control), *self.extra_files]


def prepare(loaded: LoadedConfig, data_text: str | None = None) -> Problem:
    config, document = loaded.config, loaded.document
    extra_files = [loaded.path(name) for name in config.extra_files]
    for index, path in enumerate(extra_files):
        if not path.is_file():
            raise InputError(document.where("extra_files", index), f"there is no file {path}", "Check the path.")
    templates = Templates(*loaded.template_folders)
    model = read_model(loaded)
    _check_estimation(model, bool(config.engine and config.engine.classical))
    declared = covariates_in_scope(loaded, model)
    model, restored = undropped(model, declared)
    notes = [*loaded.notes, *(f"{name} is no longer dropped in $INPUT" for name in restored)]
    given, variables = config.covariates, syntax.assigned(model.statements)
    data = prepare_data(model, [name for name in declared if name not in variables], given.missing, data_text)
    covariates = {}
    for name, (kind, where) in declared.items():
        dataset = with_computed(model, data.dataset, name, given.missing, where) if name in variables else data.dataset
        covariates[name] = describe(
            dataset, name, kind, given.missing, given.reference.get(name), config.min_level_size, where
        )
    once = any(re.search(r"\bCALLFL\s*=\s*1\b", record.content, re.I) for record in model.control.find("PK"))
    for name in (name for name, each in covariates.items() if once and each.varies_within_subject):
        notes.append(f"{name} varies in time, but with CALLFL=1 $PK sees only each subject's first record")
    requests = list(read_requests(loaded, model, covariates, templates))
    options = Options(
        joint=config.coding == "joint",
        levels_by_size=config.level_order == "size",
        progressive=config.progression != "none",
        max_correlation=config.max_correlation,
        missing=given.missing,
    )
    scope = resolve_scope(model, requests, covariates, options, templates)
    if not scope.effects:
        raise InputError(document.where("scope"), "the scope has no relations", *scope.notes, "Add some.")
    renderer = Renderer(model, scope.effects)
    notes += data.notes + scope.notes
    return Problem(loaded, model, data, covariates, renderer, frozenset(scope.included), extra_files, notes)


def read_model(loaded: LoadedConfig) -> Model:
    path, where = loaded.path(loaded.config.model), loaded.document.where("model")
    if path.suffix == ".j2" and path.is_file():
        text = Templates(path.parent, *loaded.template_folders).render(path.name, effects=marker)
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
