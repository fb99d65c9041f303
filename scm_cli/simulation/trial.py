"""A simulated data set: a design's records, virtual patients' covariates, and observations from a control stream."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scm_cli.errors import InputError
from scm_cli.estimator.kernel.assembler import host_lanes
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.simulation import Simulation, read_simulation, simulate
from scm_cli.nonmem.data_spec import DataSpec
from scm_cli.nonmem.dataset import read_dataset
from scm_cli.nonmem.model import Model
from scm_cli.simulation.design import OF_A_DOSE


def with_patients(records: pd.DataFrame, patients: pd.DataFrame, replacing: bool) -> pd.DataFrame:
    """A patient for each subject in turn. The design's own values stand, unless the patients' are `replacing` them."""
    drawn = patients.rename(columns=str.upper).iloc[records["ID"].ne(records["ID"].shift()).cumsum() - 1]
    drawn = drawn.set_axis(records.index)
    return drawn.combine_first(records) if replacing else records.combine_first(drawn)


def data_text(table: pd.DataFrame, spec: DataSpec) -> str:
    """The columns that `$INPUT` lists, in its order and with no header."""
    columns = []
    for column in spec.columns:
        name = next((name for name in column.names if name in table), None)
        known = name is not None and table[name].notna().all()
        if not (known or column.dropped or column.names[0] in (*OF_A_DOSE, "DV", "CMT")):
            found = f"$INPUT has {column.names[0]}, which the design and the population do not give every record"
            raise InputError(spec.where, found, "Give it in each arm's columns, or in the population, or DROP it.")
        columns.append(table[name].to_numpy(float) if known else np.zeros(len(table)))
    layout = ",".join(["%.12g"] * len(columns)) + "\n"
    return "".join(layout % tuple(row) for row in np.column_stack(columns).tolist())


def observed(table: pd.DataFrame, model: Model, seed: int, number: int, lowest: float | None) -> pd.DataFrame:
    """With the DV of this replicate, and without the records that `$DATA` ignores or that fall below `lowest`."""
    dataset = read_dataset(model.data, data_text(table, model.data))
    own = read_simulation(model) or Simulation((0,), (False,), 1, True)
    plan = replace(own, seeds=tuple(each + seed for each in own.seeds))
    drawn = simulate(model, Records(dataset, host_lanes()), plan, number, model.initial)
    values = drawn.dataset.columns["DV"]
    kept = ~drawn.translation.observed | (values >= (-np.inf if lowest is None else lowest))
    return table.iloc[dataset.lines - 1].assign(DV=values)[kept].reset_index(drop=True)
