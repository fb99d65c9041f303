"""NM-TRAN's day-time translation: clock times and dates become hours."""

import datetime
import re

from scm_cli.nonmem.numbers import read_number

DATE_ORDERS = {"DATE": "mdy", "DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm"}


def read_hours(text: str) -> float | None:
    """Hours from `hh:mm`, `hh:mm:ss` or a plain number."""
    if match := re.fullmatch(r"(\d*):(\d*)(?::(\d*))?", text):
        return sum(int(part or 0) / 60**power for power, part in enumerate(match.groups()))
    return read_number(text)


def read_day(text: str, order: str, last_year_after_2000: int) -> float | None:
    """A day number from a date whose fields are in this order. One field is the day number itself."""
    if re.fullmatch(r"-?\d+\.?\d*", text):
        return float(text)
    parts = re.split(r"\D", text)
    if len(parts) not in (2, 3) or not all(parts):
        return None
    fields = dict(zip(order if len(parts) == 3 else order.replace("y", ""), parts, strict=True))
    # With no year, NM-TRAN takes one that is not a leap year.
    year = int(fields.get("y", "2001"))
    if year < 100:
        year += 2000 if year <= last_year_after_2000 else 1900
    try:
        return float(datetime.date(year, int(fields["m"]), int(fields["d"])).toordinal())
    except (ValueError, OverflowError):
        return None
