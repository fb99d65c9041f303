"""Columns of plain text."""

from collections.abc import Sequence


def number(value: float | None, layout: str) -> str:
    return "" if value is None else format(value, layout)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has a < or > for each column."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (
        "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True))
        for row in (header, *rows)
    )
    return "\n".join(line.rstrip() for line in lines)
