"""The records of a trial that has yet to be run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.errors import InputError

MAX_RECORDS = 1_000_000
OF_A_DOSE = ["AMT", "RATE", "ADDL", "II", "SS"]
_OF_ONE_RECORD = [*OF_A_DOSE, "EVID", "MDV", "CMT", "DV"]
"""Every other item holds from the record that gives it until one that changes it."""

Window = tuple[float, float]
"""The range from which a value is drawn for each subject."""
Items = Mapping[str, Sequence[Window]]


@dataclass(frozen=True)
class Arm:
    subjects: int
    columns: Items
    doses: Sequence[Items]
    samples: Sequence[Items]


def records_of(arms: Sequence[Arm], random: np.random.Generator, where: Callable[..., str]) -> pd.DataFrame:
    """A sample comes before a dose at the same time."""
    tables, first, count = [], 1, 0
    for index, arm in enumerate(arms):
        for kind in ("samples", "doses"):
            for number, entry in enumerate(getattr(arm, kind)):
                _check(entry, kind == "doses" and "AMT" not in arm.columns, where(index, kind, number))
                count += arm.subjects * len(entry["TIME"])
        if count > MAX_RECORDS:
            raise InputError(where(index), f"the design has more than {MAX_RECORDS} records", "Make it smaller.")
        tables.append(_arm(arm, first, random))
        first += arm.subjects
    table = pd.concat(tables, ignore_index=True)
    return table.fillna(dict.fromkeys(table.columns.intersection(_OF_ONE_RECORD), 0.0))


def _check(entry: Items, needs_amount: bool, where: str) -> None:
    for name in ("TIME", "AMT") if needs_amount else ("TIME",):
        if name not in entry:
            raise InputError(where, f"these records have no {name}", f"Add {name}: here.")
    for name in (name for name, values in entry.items() if name != "TIME" and len(values) > 1):
        raise InputError(where, f"{name} is a list", "Only TIME may be one here; move it to the arm's columns.")


def _arm(arm: Arm, first: int, random: np.random.Generator) -> pd.DataFrame:
    def drawn(windows: Sequence[Window]) -> Floats:
        low, high = np.array(windows).T
        dealt = random.permutation(np.arange(arm.subjects) % len(windows))
        return np.round(low[dealt] + (high - low)[dealt] * random.random(arm.subjects), 6)

    own = {"ID": first + np.arange(arm.subjects, dtype=float)} | {
        name: drawn(each) for name, each in arm.columns.items()
    }
    undosed = {name: values for name, values in own.items() if name not in OF_A_DOSE}
    parts = [
        pd.DataFrame(common | {name: drawn(each) for name, each in {**entry, "TIME": [time]}.items()})
        for entries, common in (
            (arm.samples, undosed | {"EVID": 0.0, "MDV": 0.0}),
            (arm.doses, own | {"EVID": 1.0, "MDV": 1.0}),
        )
        for entry in entries
        for time in entry["TIME"]
    ]
    table = pd.concat(parts, ignore_index=True).sort_values(["ID", "TIME"], ignore_index=True)
    lasting = table.columns.difference([*_OF_ONE_RECORD, "ID"])
    table[lasting] = table[lasting].groupby(table["ID"]).ffill().groupby(table["ID"]).bfill()
    return table
