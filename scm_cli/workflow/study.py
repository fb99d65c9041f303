"""A comparison of search methods on simulated trials."""

import json
import re
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.config.document import Document
from scm_cli.config.load import LoadedConfig, beside
from scm_cli.config.study import Study, load_study
from scm_cli.covariates.statistics import correlations
from scm_cli.errors import InputError, ScmError, did_you_mean
from scm_cli.files import write_text
from scm_cli.nonmem import syntax
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import read_data_text, read_dataset
from scm_cli.nonmem.model import Model
from scm_cli.report.comparison import Comparison
from scm_cli.report.comparison_page import write_comparison
from scm_cli.runs import folder as run_folder
from scm_cli.runs.jobs import read_json
from scm_cli.screening.material import ESTIMATOR
from scm_cli.simulation.design import Arm, records_of
from scm_cli.simulation.population import virtual_patients
from scm_cli.simulation.template import Template
from scm_cli.simulation.trial import data_text, observed, with_patients
from scm_cli.spreadsheet import holds_words
from scm_cli.workflow.engines import check_for_engine, choose_engine
from scm_cli.workflow.population import template_of
from scm_cli.workflow.problem import Problem, prepare, read_model
from scm_cli.workflow.samples import NO_PART_IN_RESULTS, Progress, Samples


@dataclass(frozen=True, eq=False)
class _Trials:
    study: Study
    document: Document
    template: Template
    keep: list[str]
    truth: Model
    records: pd.DataFrame | None
    """Of a design that is a data file."""

    def simulate(self, number: int) -> pd.DataFrame:
        """The design is the same in all; the patients and their observations are new."""
        seed, records = run_folder.seed_number(self.study.seed), self.records
        if records is None:
            where = partial(self.document.where, "design")
            records = records_of(
                [Arm(**dict(arm)) for arm in self.study.design.arms], np.random.default_rng(seed), where
            )
        count = int(records["ID"].ne(records["ID"].shift()).sum())
        patients = virtual_patients(self.template, count, np.random.default_rng([seed, number]), self.keep)
        table = with_patients(records, patients, replacing=self.records is not None)
        with ESTIMATOR:
            return observed(table, self.truth, seed, number, self.study.drop_below)

    @property
    def inputs(self) -> str:
        settings = self.study.model_dump_json(
            include={"population", "design", "drop_below", "seed"}, exclude_defaults=True
        )
        tables = [table.to_csv() for table in (self.template.table, self.records) if table is not None]
        return run_folder.digest(settings, self.truth.control.text, *tables)


def run_study(
    path: Path,
    out: Path | None = None,
    data_sets: int | None = None,
    progress: Progress = lambda *_: None,
    **overrides: Any,
) -> Comparison:
    """Run or resume it. A later call may ask for more data sets, or for other methods."""
    study, document, given = load_study(path)
    searches = {name: loaded.overridden(**overrides) for name, loaded in given.items()}
    first = next(iter(searches.values()))
    out = out or first.results_folder
    engine, trials = choose_engine(first, run_folder.engine_of(out, "study")), _trials(study, document)
    example = trials.simulate(1)
    problems = {name: _problem(loaded, example) for name, loaded in searches.items()}
    for problem in problems.values():
        check_for_engine(problem, engine)
    truth = _true_pairs(study, document, list(problems.values()))
    prefixes = {name: _prefix(name, problem) for name, problem in problems.items()}
    samples = Samples(first, engine, out, data_sets or study.data_sets)

    def search(number: int) -> dict[str, Any]:
        table = cache(partial(trials.simulate, number))

        @cache
        def problem(name: str) -> Problem:
            return _problem(searches[name], table())

        found = {name: samples.summary(number, partial(problem, name), prefixes[name]) for name in searches}
        stored = out / "samples" / f"covariates-{run_folder.digest(*prefixes.values())[:8]}-{number:04}.json"
        if not (facts := read_json(stored)):
            covariates = {name: each for method in searches for name, each in problem(method).covariates.items()}
            facts = {
                "correlations": correlations({name: each.features for name, each in covariates.items()}).to_dict(),
                "coefficients": {name: max(len(each.levels) - 1, 1) for name, each in covariates.items()},
            }
            write_text(stored, json.dumps(facts))
        return {"searches": found, **facts}

    results = samples.each(search, "study", run_folder.digest(trials.inputs, engine.name), progress)
    comparison = Comparison(results, truth, study.related, engine.name, out)
    if not comparison.data_sets:
        raise ScmError(out, "no data set could be searched by all methods", comparison.failures[0])
    write_comparison(comparison, first.template_folders)
    return comparison


def _trials(study: Study, document: Document) -> _Trials:
    template, keep = template_of(study.population, document, "population", study.covariates.missing)
    for name in (name for name in template.table if holds_words(template.table[name])):
        where, found = document.where("population", "template"), f"{name} holds words, which a model cannot read"
        raise InputError(where, found, "Give its categories numbers, or list the other columns under columns.")
    truth, records = Model(ControlStream.read(beside(document, study.simulation), document.where("simulation"))), None
    if bool(study.design.file) == bool(study.design.arms):
        raise InputError(document.where("design"), "the design needs either a file or arms", "Give one of the two.")
    if study.design.file:
        spec = replace(truth.data, path=beside(document, study.design.file), where=document.where("design"))
        records = pd.DataFrame(read_dataset(spec, read_data_text(spec)).columns)
        if "ID" not in records:
            raise InputError(truth.data.where, "$INPUT has no ID", "Name the column of subjects so.")
    return _Trials(study, document, template, keep, truth, records)


def _problem(loaded: LoadedConfig, table: pd.DataFrame) -> Problem:
    """Every column that the model could take up is written, as a covariate may be dropped in `$INPUT`."""
    return prepare(loaded, data_text(table, read_model(loaded).data))


def _true_pairs(study: Study, document: Document, problems: list[Problem]) -> set[tuple[str, str]]:
    known = {
        "parameters": {name for each in problems for name in syntax.assigned(each.model.statements)},
        "covariates": {name for each in problems for name in each.covariates},
    }
    for index, entry in enumerate(study.truth):
        for key, names in known.items():
            for name in (name for name in getattr(entry, key) if name not in names):
                found = f"{name} is not among the {key} that are searched"
                advice = did_you_mean(name, names) or "Take it out, or add it to the scope."
                raise InputError(document.where("truth", index, key), found, advice)
    return {(parameter, name) for entry in study.truth for parameter in entry.parameters for name in entry.covariates}


def _prefix(name: str, problem: Problem) -> str:
    """Of a method's files. One whose settings change is searched anew, and its earlier results stay."""
    settings = problem.loaded.config.model_dump_json(exclude=NO_PART_IN_RESULTS, exclude_defaults=True)
    key = run_folder.digest(settings, problem.model.control.text, repr(list(problem.renderer.effects.values())))
    return f"{'_'.join(re.findall('[a-z0-9]+', name.lower().replace('+', ' plus')))[:30]}-{key[:8]}-"
