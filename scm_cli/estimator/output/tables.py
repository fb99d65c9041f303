"""The files of `$TABLE`."""

from collections.abc import Callable, Iterator

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.nonmem.table_spec import TableSpec


def table_lines(
    spec: TableSpec, number: int, get: Callable[[str], Floats | None], first: Bools, repeated: bool
) -> tuple[list[str], list[str]]:
    """The lines, and the items that are left out. `first` marks each subject's first record."""
    columns = [
        (names[0], next((each for name in names if (each := get(name)) is not None), None)) for names in spec.columns
    ]
    present = [(name, values) for name, values in columns if values is not None]
    last = np.roll(first, -1)
    rows = np.ones(len(first), dtype=bool)
    for flag, wanted in (("FIRSTONLY", first), ("LASTONLY", last), ("FIRSTLASTONLY", first | last)):
        rows &= wanted | (flag not in spec.flags)
    keys = {name: get(name) for name in (*spec.exclude_by, *spec.sort_by)}
    for values in (keys[name] for name in spec.exclude_by):
        rows &= values is None or values == 0
    order = np.lexsort(
        [np.arange(len(first)), *(each for name in spec.sort_by[::-1] if (each := keys[name]) is not None)]
    )
    table = np.array([values for _, values in present]).reshape(len(present), len(first)).T[order[rows[order]]]
    layout = " " + spec.delimiter.join([spec.layout] * len(present))
    lines = [
        *_headers(spec, number, [name for name, _ in present], repeated),
        *(layout % tuple(row) for row in (table + 0.0).tolist()),
    ]
    return lines, [name for name, values in (*columns, *keys.items()) if values is None]


def _headers(spec: TableSpec, number: int, names: list[str], repeated: bool) -> Iterator[str]:
    if "NOHEADER" in spec.flags or (repeated and spec.flags & {"ONEHEADERALL", "ONEHEADERPERFILE"}):
        return
    if "NOTITLE" not in spec.flags:
        yield f"TABLE NO.{number:3}"
    if "NOLABEL" not in spec.flags:
        width = len(spec.layout % 0)
        yield (
            " " + spec.delimiter.join(name.replace("ETA(", "ETA").removesuffix(")").ljust(width) for name in names)
        ).rstrip()
