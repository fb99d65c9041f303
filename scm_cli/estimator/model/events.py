"""PREDPP's reading of the data: which record is a dose, into which compartment, and is it well formed."""

from dataclasses import dataclass

import numpy as np

from scm_cli.arrays import Bools, Ints
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.model.advan import Advan
from scm_cli.estimator.model.program import Events
from scm_cli.estimator.model.records import Records


@dataclass(frozen=True)
class Schedule:
    events: Events
    has_output: bool
    """Whether the data use the output compartment, which then follows the others."""
    dosed: Ints
    """The compartment of each record's dose, or -1."""
    predicted: Ints
    """The compartment that F stands for."""
    off: dict[int, Bools]
    """For each compartment that is ever off: whether it is off during the advance to each record."""


def read_schedule(records: Records, advan: Advan) -> Schedule:
    data = records.dataset
    if "TIME" not in data.columns:
        raise InputError(data.spec.where, "$INPUT has no TIME", "PREDPP needs it.")
    evid, output = data.evid, advan.size + 1
    # 100 and 1000 are other names for the output compartment.
    cmt, pcmt = (
        np.where(np.isin(np.abs(each), (100, 1000)), np.sign(each) * output, each).astype(int)
        for each in (data.get("CMT"), data.get("PCMT"))
    )
    dose, reset = np.isin(evid, (1, 4)), evid >= 3
    amt, rate, ii, addl, ss = (data.get(label) for label in ("AMT", "RATE", "II", "ADDL", "SS"))
    require = records.require
    require(np.isin(evid, range(5)), "EVID is not 0, 1, 2, 3 or 4", "Correct it.")
    forward = np.diff(data.get("TIME"), prepend=0) >= 0
    require(forward | data.first | reset, "TIME is less than on the record before", "Sort by ID and TIME.")
    require(dose | (amt == 0), "AMT is not 0 on a record that is not a dose", "Set EVID to 1, or AMT to 0.")
    amt, rate, ii, addl, ss = (values * dose for values in (amt, rate, ii, addl, ss))
    require((amt >= 0) & (ii >= 0), "AMT or II is negative", "Correct it.")
    require((rate >= 0) | np.isin(rate, (-1, -2)), "RATE is negative but not -1 or -2", "Correct it.")
    require((addl >= 0) & (addl % 1 == 0), "ADDL is not a count", "Correct it.")
    require(np.isin(ss, range(4)), "SS is not 0, 1, 2 or 3", "Correct it.")
    constant = (ss > 0) & (amt == 0) & (rate != 0) & (rate != -2) & (addl == 0)
    require((ii > 0) | constant | ((addl == 0) & (ss == 0)), "ADDL or SS has no II", "Give the dosing interval.")
    require(~dose | (cmt >= 0), "CMT is negative on a dose", "Correct it.")

    shown = np.where(evid == 0, np.abs(cmt), pcmt)
    used = np.maximum(np.abs(cmt) * (evid != 3), shown)
    require((used <= output) & (shown >= 0), f"CMT or PCMT is not one of 1 to {output}", "Correct it.")
    require(~dose | (cmt < output), "this dose is into the output compartment", "Correct CMT.")
    has_output = bool((used == output).any())
    initially_off = advan.initially_off | ({advan.size} if has_output else set())
    dosed = np.where(dose, np.where(cmt == 0, advan.default_dose, cmt - 1), -1)
    emptied = np.where((cmt < 0) & ~reset, -cmt, 0)
    events = Events(
        *map(records.derive, (data.get("TIME"), reset, dose, np.maximum(dosed, 0), amt, rate)),
        *map(records.derive, (np.where(constant, 0, ii), addl, ss, emptied)),
    )
    off = {}
    for compartment in sorted({*initially_off, *(emptied[emptied > 0] - 1).tolist()}):
        turned_on = (dosed == compartment) | ((evid == 2) & (cmt == compartment + 1))
        turned_off = emptied == compartment + 1
        latest = records.last_where(turned_on | turned_off | reset)
        after = turned_off[latest] | (~turned_on[latest] & (compartment in initially_off))
        off[compartment] = np.roll(after, 1)
        if turned_off.any() and (addl[dosed == compartment] > 0).any():
            raise UnsupportedError(
                data.where(int(np.argmax(turned_off))), "turning off a compartment that ADDL doses enter"
            )
    return Schedule(events, has_output, dosed, np.where(shown == 0, advan.default_observation, shown - 1), off)
