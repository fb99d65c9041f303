"""Each patient's trough, peak or AUC under a regimen, by the estimator's own kinetics."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scm_cli.arrays import Floats, Ints
from scm_cli.errors import InputError
from scm_cli.estimator.kernel.assembler import host_lanes
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.readings import Individuals, Reader
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import Dataset, read_dataset
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.results import read_final_estimates, read_individuals
from scm_cli.resources import Templates

KINETICS = [("CL", "V"), ("CL", "V1", "Q", "V2"), ("CL", "V1", "Q2", "V2", "Q3", "V3")]
"""The parameters of one, two and three compartments. KA adds a depot."""
_GRID = np.linspace(0, 1, 161) ** 2
"""Of an interval; closest where concentrations change fastest."""
_PATIENTS_AT_ONCE = 2000


@dataclass(frozen=True)
class Regimen:
    interval: float
    doses: int
    duration: float | None
    """Of an infusion. By default a dose is given as the patient's first was."""


@dataclass(frozen=True, eq=False)
class Kinetics:
    """A model, and for each patient its ETAs and the data items of a dose and of an observation."""

    model: Model
    parameters: Parameters
    etas: Floats
    dose: pd.DataFrame
    sample: pd.DataFrame

    @classmethod
    def of_fit(cls, path: Path, where: object) -> "Kinetics":
        """Covariates that vary in time stay as they were at the first dose."""
        model = Model(ControlStream.read(path, where))
        data, individuals = read_dataset(model.data), read_individuals(path.with_suffix(".phi"))
        if "PK" not in model.code or model.control.find("MIX") or not (individuals.centred and individuals.etas.any()):
            found = "exposure needs a model with $PK and no $MIX, fitted by FOCE or Laplace"
            raise InputError(where, found, "Put the exposure, or the individual parameters, in the table.")
        if individuals.etas.shape != (len(data.starts), len(model.initial.omega)):
            raise InputError(path.with_suffix(".phi"), "this is not of the model's subjects and ETAs", "Fit it again.")
        table = pd.DataFrame(data.columns).set_axis(data.subject)
        first = table[~table.index.duplicated()]
        doses, samples = table[np.isin(data.evid, (1, 4))], table[(data.evid == 0) & (data.get("MDV") == 0)]
        if doses.empty or samples.empty:
            raise InputError(model.data.path, "found no doses, or no observations", "Check the PK model's data.")
        dose = doses[~doses.index.duplicated()].combine_first(first.assign(**_items(doses, ("AMT", "RATE", "CMT"))))
        sample = dose.assign(**_items(samples, ("CMT", "DVID")))
        return cls(model, read_final_estimates(path.with_suffix(".ext")), individuals.etas, dose, sample)

    @classmethod
    def of_parameters(cls, values: Mapping[str, Floats], templates: Templates) -> "Kinetics":
        """`values` has those of one of `KINETICS`, and perhaps KA."""
        names = next(each for each in KINETICS if {*each} == values.keys() - {"KA"})
        text = templates.render("models/kinetics.mod.j2", names=names, oral="KA" in values)
        table = pd.DataFrame({f"OWN{name}": own for name, own in values.items()})
        table = table.assign(AMT=1.0, RATE=0.0, ID=0.0, TIME=0.0, DV=0.0)
        model = Model(ControlStream(text, Path("kinetics.mod")))
        return cls(model, model.initial, np.zeros((len(table), 1)), table, table)

    def exposure(self, amounts: Floats, regimen: Regimen, metric: str, patients: Ints | None = None) -> Floats:
        """In the last interval, of the patients at these places. The concentration is PREDPP's F."""
        places = np.arange(len(amounts)) if patients is None else patients
        chunks = np.array_split(np.arange(len(places)), -(-len(places) // _PATIENTS_AT_ONCE))
        return np.concatenate([self._exposure(amounts[each], places[each], regimen, metric) for each in chunks])

    def _exposure(self, amounts: Floats, places: Ints, regimen: Regimen, metric: str) -> Floats:
        dose, sample = self.dose.iloc[places], self.sample.iloc[places]
        rate = dose["RATE"].to_numpy() if "RATE" in dose else np.zeros(len(dose))
        lasting = np.where(rate > 0, dose["AMT"].to_numpy() / np.where(rate > 0, rate, 1), 0.0)
        lasting = lasting if regimen.duration is None else np.full(len(dose), regimen.duration)
        rate = np.where(
            lasting > 0, amounts / np.where(lasting > 0, lasting, 1), rate if regimen.duration is None else 0
        )
        # The end of an infusion is a corner, and the grid begins again from there.
        end = np.where(lasting < regimen.interval, lasting, 0)[:, None]
        since = np.hstack([end * np.linspace(0, 1, 24, endpoint=False), end + (regimen.interval - end) * _GRID])
        since = since[:, -1:] if metric == "trough" else since
        common: dict[str, ArrayLike] = {"SS": 0, "DV": 0, "ID": np.arange(len(dose))[:, None]}
        given: dict[str, ArrayLike] = {"TIME": 0, "AMT": amounts[:, None], "RATE": rate[:, None], "EVID": 1, "MDV": 1}
        given |= {"ADDL": regimen.doses - 1, "II": regimen.interval * (regimen.doses > 1)}
        taken: dict[str, ArrayLike] = dict.fromkeys(given, 0) | {"TIME": (regimen.doses - 1) * regimen.interval + since}
        columns = {}
        for name in {*dose.columns, *given, "ID"} - {"L1", "L2"}:
            own = next((each.names[0] for each in self.model.data.columns if name in each.names), name)
            first, later = (
                np.broadcast_to((common | items)[own] if own in common | items else table[[name]].to_numpy(), shape)
                for items, table, shape in ((given, dose, (len(dose), 1)), (taken, sample, since.shape))
            )
            columns[name] = np.hstack([first, later]).astype(float).ravel()
        levels = self._concentrations(columns, places).reshape(len(dose), -1)[:, 1:]
        return np.asarray(np.trapezoid(levels, since) if metric == "auc" else levels.max(axis=1))

    def _concentrations(self, columns: dict[str, Floats], places: Ints) -> Floats:
        count = len(columns["ID"])
        dataset = Dataset(
            self.model.data, columns, {name: np.zeros(count, bool) for name in columns}, np.zeros(count, int)
        )
        translation = Translation(self.model, Records(dataset, host_lanes()))
        individuals = Individuals(self.etas[places], np.zeros(len(places), int))
        values, faults = Reader(translation, [translation.tracer.read("F")])(self.parameters, individuals)
        if faults.any():
            found = f"the model gives no concentration for {np.count_nonzero(faults)} patients under this regimen"
            raise InputError(self.model.control.path, found, "Check the dose and the patients' parameters.")
        return values[:, 0, 0]


def _items(records: pd.DataFrame, names: tuple[str, ...]) -> dict[str, float]:
    """Those of the first of these records."""
    return {name: records[name].iloc[0] for name in names if name in records}
