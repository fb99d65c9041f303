"""Numbers as Fortran reads and writes them."""

import re

UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:[ED][+-]?\d+)?"

# Fortran leaves the letter out of an exponent that needs its place: 1.0-100, and so 2-1 is 0.2.
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[ED]([+-]?\d+)|([+-]\d+))?", re.IGNORECASE | re.ASCII)


def read_number(text: str) -> float | None:
    """The value of a Fortran number, or None if the text is not one."""
    match = _NUMBER.fullmatch(text)
    return float(f"{match[1]}e{match[2] or match[3] or 0}") if match else None


def write_number(value: float) -> str:
    """The shortest text that NM-TRAN reads back as exactly this value."""
    return repr(float(value) + 0.0).removesuffix(".0").upper()
