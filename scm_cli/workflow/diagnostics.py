"""What the report needs beyond the fits' own files: predictions, and the precision of estimates that have no SE.

The built-in estimator gives both at the engine's estimates, if it reproduces the engine's OFV there.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.nonmem.companions import files_written
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.tables import read_tables
from scm_cli.relations import Relation, Relations
from scm_cli.report.record import SearchRecord
from scm_cli.report.search.effects import last_tests, needs_curvature
from scm_cli.runs.folder import FINAL, PREDICTIONS
from scm_cli.spreadsheet import write_csv
from scm_cli.workflow.methods import material_of
from scm_cli.workflow.problem import Problem

if TYPE_CHECKING:
    from scm_cli.screening.scores import Scores

_INDIVIDUAL = ("IPRED", "IPRE", "CIPRED", "CIPREDI", "IPRD")
_ENDPOINTS = ("DVID", "FLAG", "TYPE", "CMT")


class Diagnostics:
    def __init__(self, problem: Problem, record: SearchRecord) -> None:
        self._problem, self._record = problem, record
        self._scores: Scores | None = None
        self._predictions: list[pd.DataFrame] = []
        self._troubles: list[str] = []

    def measure(self, results: dict[str, Any]) -> None:
        """Gives the base its SEs, and the rejected relations that need it a `curvature`. It only reads fits."""
        with self._unless_it_fails():
            self._measure(results)

    @contextmanager
    def _unless_it_fails(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Days of NONMEM's fits must not hang on the estimator.
            self._scores = None
            self._troubles.append(f"the report lacks some intervals or predictions: {error!r:.200}")

    def _measure(self, results: dict[str, Any]) -> None:
        # Imported here, so that NONMEM's fits never wait for the estimator.
        from scm_cli.screening.scores import Scores

        record = self._record
        material = material_of(self._problem, record.engine, record.fitter)
        scores = Scores(material, lambda doubt: None)
        if record.engine.name != "builtin" and scores.objection(record.path.final):
            return
        self._scores, by_step = scores, dict[int, list[dict[str, Any]]]()
        for number, test in last_tests(results):
            if needs_curvature(test):
                by_step.setdefault(number, []).append(test)
        for number, tests in by_step.items():
            self._add_curvature(record.path.steps[number - 1].parent, tests)
        for name, relations in (("base", frozenset[Relation]()), ("final", record.path.final)):
            table = pd.DataFrame(material.predictions(relations))
            self._predictions.append(_labelled(name, table, material.dataset).dropna(subset="CWRES"))
        if record.path.final and (record.engine.name == "builtin" or not scores.objection(frozenset())):
            results["base_standard_errors"] = material.standard_errors(frozenset())

    def complete(self, results: dict[str, Any], out: Path) -> None:
        """Once the final model has been refitted."""
        lacking = [each for each in results["final_relations"] if not (each["covariance"] or each["fixed"])]
        with self._unless_it_fails():
            self._add_curvature(self._record.path.final, lacking)
        results["warnings"] += self._troubles
        tables = self._predictions or list(self._tabled(out / FINAL))
        (out / PREDICTIONS).unlink(missing_ok=True)
        if tables:
            write_csv(out / PREDICTIONS, pd.concat(tables))

    def _add_curvature(self, parent: Relations, entries: list[dict[str, Any]]) -> None:
        if self._scores and entries:
            known = {(*each.effect, each.form): each for each in self._problem.scope}
            relations = [known[each["parameter"], each["covariate"], each["level"], each["form"]] for each in entries]
            found = self._scores.covariances(parent, relations)
            for entry, relation in zip(entries, relations, strict=True):
                if relation in found:
                    entry["curvature"] = found[relation].tolist()

    def _tabled(self, folder: Path) -> Iterator[pd.DataFrame]:
        """From those of the final model's own tables that have a row for each record."""
        dataset, columns = self._problem.data.dataset, dict[str, Floats]()
        for name in files_written(self._problem.model.control):
            with suppress(InputError, IndexError):
                table = read_tables(folder / name)[0]
                values = table.values()
                values = values[~pd.isna(values).all(axis=1)]
                columns |= dict(zip(table.labels, values.T, strict=True)) if len(values) == len(dataset) else {}
        if "PRED" in columns:
            items = {"PRED": columns["PRED"], "CWRES": columns.get("CWRES", columns.get("CWRESI"))}
            items["IPRED"] = next((columns[name] for name in _INDIVIDUAL if name in columns), None)
            observed = (dataset.evid == 0) & (dataset.get("MDV") == 0)
            yield _labelled("final", pd.DataFrame(items), dataset)[observed]


def _labelled(model: str, predictions: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    names = [name for name in ("ID", "TIME", *_ENDPOINTS, "DV") if name in dataset.columns]
    return pd.DataFrame({"model": model, **{name: dataset.columns[name] for name in names}}).join(predictions)
