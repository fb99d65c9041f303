"""The exposure that a config asks for: a column, or computed from a PK fit or from each patient's parameters."""

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.config.load import beside
from scm_cli.errors import InputError
from scm_cli.resources import Templates
from scm_cli.survival.formulas import Formula
from scm_cli.workflow.patients import LEVEL, Patients


class Exposures:
    def __init__(self, patients: Patients, has_levels: bool = False) -> None:
        """With `has_levels`, the dose may read LEVEL, and a column may stand beside the means of computing it."""
        self._patients, self._given = patients, patients.config.exposure
        given, where = self._given, patients.document.where("exposure")
        self._column = patients.formula(given.column, "exposure", "column") if given.column else None
        self.name = (
            (patients.sheet.find(given.column) or given.column) if given.column else given.metric.replace("auc", "AUC")
        )
        sources = [bool(given.column) and not has_levels, bool(given.fit), bool(given.parameters)]
        if sum(sources) != 1 or sources[0] == bool(given.regimen) or (has_levels and given.fit):
            needed = (
                "parameters and a regimen" if has_levels else "a column, or a regimen with either fit or parameters"
            )
            raise InputError(where, f"exposure needs {needed}", "docs/exposure-response.md has examples.")
        self.parameters = {
            name: patients.formula(text, "exposure", "parameters", name) for name, text in given.parameters.items()
        }
        self.dose: Formula | None = None
        if given.regimen:
            self.dose = patients.formula(given.regimen.dose, "exposure", "regimen", "dose", extra=[LEVEL] * has_levels)
            if has_levels and LEVEL not in self.dose.columns:
                raise InputError(self.dose.where, f"the dose does not depend on {LEVEL}", "Write one such as LEVEL*WT.")

    @property
    def columns(self) -> list[str]:
        """Those from which it is computed."""
        formulas = filter(None, [self.dose, *self.parameters.values()])
        return list(dict.fromkeys(name for each in formulas for name in each.columns if name != LEVEL))

    def observed(self, level: float = 1) -> Floats:
        """For the table's patients: 0 for a control, and NaN where it is not known."""
        patients = self._patients
        values = np.zeros(len(patients.table))
        treated = patients.table[~patients.control]
        values[~patients.control] = self._column.values(treated) if self._column else self.computed(treated, level)
        return values

    def computed(self, table: pd.DataFrame, level: float) -> Floats:
        # Imported here, as it brings the estimator with it.
        from scm_cli.simulation.exposure import KINETICS, Kinetics, Regimen

        given, document = self._given, self._patients.document
        assert self.dose and given.regimen
        amounts = self.dose.values(
            table if LEVEL not in self.dose.columns or LEVEL in table else table.assign(LEVEL=level)
        )
        values = {name: formula.values(table) for name, formula in self.parameters.items()}
        known, places = np.isfinite([amounts, *values.values()]).all(axis=0), None
        for formula, own in zip([self.dose, *self.parameters.values()], [amounts, *values.values()], strict=True):
            if (own[known] <= 0).any():
                raise InputError(
                    formula.where, f"{formula.text} is not above 0 for all", "Name the untreated under control."
                )
        if given.fit:
            kinetics = Kinetics.of_fit(beside(document, given.fit), document.where("exposure", "fit"))
            ids, where = pd.Index(kinetics.dose["ID"]), document.where("exposure", "id")
            if not ids.is_unique:
                raise InputError(where, "an ID stands for several subjects in the PK data", "Give each its own.")
            own_ids = self._patients.sheet.values(self._patients.sheet.column(given.id, where), categorical=False)
            places = ids.get_indexer(pd.Index(own_ids[table.index]))
            known &= places >= 0
        elif values.keys() - {"KA"} not in map(set, KINETICS):
            sets = "; or ".join(", ".join(each) for each in KINETICS)
            raise InputError(
                document.where("exposure", "parameters"), "these make up no PK model", f"Give {sets}; and perhaps KA."
            )
        else:
            templates = Templates(*self._patients.templates)
            kinetics = Kinetics.of_parameters({name: own[known] for name, own in values.items()}, templates)
        found = np.full(len(table), np.nan)
        if known.any():
            regimen = Regimen(given.regimen.interval, given.regimen.doses, given.regimen.duration)
            found[known] = kinetics.exposure(
                amounts[known], regimen, given.metric, None if places is None else places[known]
            )
        return found
