"""A search's results, read from its folder."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.covariates.statistics import correlations
from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import Individuals, read_individuals, read_run
from scm_cli.report.progress import read_progress
from scm_cli.report.results import steps_table
from scm_cli.report.search.close_calls import close_calls
from scm_cli.report.search.effects import effects_table
from scm_cli.report.search.entries import RELATION
from scm_cli.report.search.parameters import Fit, parameter_table
from scm_cli.runs import folder as run_folder
from scm_cli.runs.jobs import LISTING, STEM, read_json


class Results:
    """`summary` is what `results.json` holds. The tables are made when they are first asked for."""

    def __init__(self, folder: Path, summary: dict[str, Any], finished: bool = True) -> None:
        self.folder, self.summary, self.finished = folder, summary, finished

    def __repr__(self) -> str:
        state = "finished" if self.finished else "unfinished"
        return f"<Results of the {state} search in {self.folder}: {len(self.summary['final_relations'])} relations>"

    @property
    def base_ofv(self) -> float:
        return self.summary["base_ofv"]

    @property
    def final_ofv(self) -> float:
        return self.summary["final_ofv"]

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @cached_property
    def relations(self) -> pd.DataFrame:
        """A row for each coefficient of the final model's relations."""
        rows = [
            [*(each[key] for key in (*RELATION, "tier", "reference", "fixed")), *own]
            for each in self.summary["final_relations"]
            for own in zip(each["thetas"], each["estimates"], each["standard_errors"], strict=True)
        ]
        columns = [*RELATION, "tier", "reference", "fixed", "theta", "estimate", "se"]
        return pd.DataFrame(rows, columns=columns).astype({"se": float})

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row for each candidate of each step."""
        return steps_table(self.summary).infer_objects()

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The forest plots' numbers, for selected and rejected relations."""
        return effects_table(self.summary, self.subjects)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        relations, (base, final) = self.summary["final_relations"], self.fits
        errors = self.summary["base_standard_errors"] if relations else final.run.standard_errors
        return parameter_table(self.model, relations, base, final, errors)

    @cached_property
    def close_calls(self) -> pd.DataFrame:
        def ofvs(folder: str) -> Floats | None:
            return found.ofv if (found := self._individuals(folder)) else None

        return close_calls(self.summary, self.correlations, self.subjects["ID"].to_numpy(float), ofvs)

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each one's covariates, after pooling."""
        return pd.read_csv(self.folder / run_folder.SUBJECTS, keep_default_na=False, na_values=[""])

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """|r| between the covariates."""
        features = {}
        for each in self.summary["covariates"]:
            values = self.subjects[each["name"]].dropna()
            features[each["name"]] = (
                pd.get_dummies(values, dtype=float) if each["kind"] == "categorical" else values.to_frame()
            )
        return correlations(features)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Of the base and the final model, for each observation; empty if there are none."""
        path = self.folder / run_folder.PREDICTIONS
        return pd.read_csv(path) if self.finished and path.is_file() else pd.DataFrame()

    @cached_property
    def model(self) -> Model:
        """The base model."""
        return Model(ControlStream(self.summary["model"]["text"], Path(self.summary["model"]["name"])))

    @cached_property
    def fits(self) -> list[Fit]:
        """Of the base and the final model."""
        fits = []
        for folder in (self.summary["base_folder"], self.summary["final_fit"]["folder"]):
            found = self._individuals(folder)
            usable = (
                found and found.centred and found.etas.any() and found.etas.shape[1] >= len(self.model.initial.omega)
            )
            fits.append(Fit(read_run(self.folder / folder / LISTING), found.etas if found and usable else None))
        return fits

    @cached_property
    def audit(self) -> list[dict[str, Any]]:
        """An entry for each time that the search was started."""
        entries = []
        with suppress(OSError):
            for line in (self.folder / run_folder.AUDIT).read_bytes().splitlines():
                with suppress(ValueError):
                    entries.append(json.loads(line))
        return entries

    def _individuals(self, folder: str) -> Individuals | None:
        with suppress(InputError):
            if len((found := read_individuals(self.folder / folder / f"{STEM}.phi")).ofv) == len(self.subjects):
                return found
        return None


def load_results(folder: str | Path) -> Results:
    """Of a search that has finished, or of as much as it has done."""
    folder = Path(folder)
    if not run_folder.engine_of(folder, advice="Give the folder that scmplus run writes its results to."):
        raise InputError(folder, "this is not the folder of a search", "Give the one that scmplus run writes to.")
    if progress := read_progress(folder):
        return Results(folder, progress, finished=False)
    if not isinstance(summary := read_json(folder / run_folder.RESULTS), dict) or "scope" not in summary:
        advice = "Wait for its base model, or run the same scmplus run again; no finished fit is repeated."
        raise InputError(folder, "this search has no results yet", advice)
    return Results(folder, summary)
