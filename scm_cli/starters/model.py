"""What a standard PK model needs to know of a data set: its columns, its route, and rough initial values."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.errors import InputError
from scm_cli.spreadsheet import Sheet

_NEEDED = ("ID", "TIME", "AMT", "DV")
_READ = (*_NEEDED, "RATE", "EVID", "MDV", "CMT", "DVID", "II")


def describe_data(sheet: Sheet, route: str | None) -> dict[str, Any]:
    """The context of the template `models/pk.mod.j2`."""
    labels = _labels(list(sheet.cells.columns))
    for name in (name for name in _NEEDED if name not in labels.values()):
        advice = f"Name the columns {', '.join(_NEEDED)} as NONMEM does. This file has: {', '.join(list(labels)[:40])}"
        raise InputError(sheet.path, f"found no column {name}", advice)
    text = {name for name in labels if sheet.is_text(name) and labels[name] not in (*_NEEDED, "DATE")}
    table = pd.DataFrame(
        {label: sheet.numbers(name) for name, label in labels.items() if label in _READ and name not in text}
    )
    dose = table["AMT"] > 0
    observed = ~dose & table["DV"].notna() & ~(table.reindex(columns=["EVID", "MDV"]) > 0).any(axis=1)
    if not (dose.any() and observed.any()):
        raise InputError(sheet.path, "found no doses, or no observations", "Check AMT, DV, EVID and MDV.")
    endpoint = next(
        (name for name in ("DVID", "CMT") if name in table and table.loc[observed, name].nunique() > 1), None
    )
    others = sorted(table.loc[observed, endpoint].dropna().unique())[1:] if endpoint else []
    if endpoint == "CMT" or ("CMT" in table and table.loc[dose, "CMT"].nunique() > 1):
        found = "the doses or the observations are in several compartments"
        raise InputError(sheet.path, found, "Write a control stream for them, and give that to scmplus init.")
    observed &= ~table[endpoint].isin(others) if endpoint else True
    logged = bool((table.loc[observed, "DV"] < 0).mean() > 0.1)
    profiles = _profiles(table.assign(DV=np.exp(table["DV"].clip(upper=50)) if logged else table["DV"]), dose, observed)
    rates = table.loc[dose, "RATE"].fillna(0) if "RATE" in table else pd.Series([0.0])
    rises = (profiles["peak"] > 1.5 * profiles["first"]).mean() > 0.2 or (rates < 0).any()
    route = route or ("infusion" if (rates > 0).any() else "oral" if rises else "bolus")
    if route == "infusion" and not rates.any():
        raise InputError(sheet.path, "no dose has a RATE", "Add that column, or choose another --route.")
    dropped = text | {name for name, label in labels.items() if label in ("CMT", "DATE")}
    return {
        "route": route,
        "logged": logged,
        "columns": [label + "=DROP" * (name in dropped) for name, label in labels.items()],
        "ignored": [f"{endpoint}.EQN.{value:g}" for value in others],
        "modelled_rate": bool((rates == -1).any()),
        "modelled_duration": bool((rates == -2).any()),
        **_initial_values(profiles),
    }


def _labels(names: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        label = re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")[:20]
        taken = label in labels.values() or re.fullmatch(r"\d.*|CL|V\d?|Q\d?|KA?|S\d|[DRF]\d?|Y|W|T|IPRED|TV.*|", label)
        labels[name] = f"X{number}_{label}"[:20].rstrip("_") if taken else label
    return labels


def _profiles(table: pd.DataFrame, dose: "pd.Series[bool]", observed: "pd.Series[bool]") -> pd.DataFrame:
    """For each subject, the observations by their time since the latest dose record, summed up."""
    subject = table["ID"].ne(table["ID"].shift()).cumsum()
    latest = table[["TIME", "AMT"]].where(dose).groupby(subject).ffill()
    interval = table["II"].where(dose).groupby(subject).ffill() if "II" in table else pd.Series(0, table.index)
    since = table["TIME"] - latest["TIME"]
    since = since.where(~(interval > 0), since % interval.where(interval > 0))
    points = pd.DataFrame({"time": since, "level": table["DV"], "dose": latest["AMT"]})[observed & (table["DV"] > 0)]
    rows = []
    for _, own in points.dropna().groupby(subject):
        own = own.sort_values("time")
        peak, last = own.iloc[int(own["level"].argmax())], own.iloc[-1]
        falls = last["time"] > peak["time"] and last["level"] < peak["level"]
        decay = np.log(peak["level"] / last["level"]) / (last["time"] - peak["time"]) if falls else np.nan
        rows.append(
            [peak["dose"] / peak["level"], decay, peak["time"], own["level"].iloc[0], last["time"], peak["level"]]
        )
    return pd.DataFrame(rows, columns=["volume", "decay", "peak_time", "first", "last_time", "peak"], dtype=float)


def _initial_values(profiles: pd.DataFrame) -> Mapping[str, float]:
    typical = profiles.where(profiles > 0).median().dropna().to_dict()
    volume, decay = typical.get("volume", 1), typical.get("decay", 1 / typical.get("last_time", 1))
    absorption = max(3 / typical.get("peak_time", 1), 3 * decay)
    return {"volume": volume, "clearance": volume * decay, "absorption": absorption, "peak": typical.get("peak", 1)}
