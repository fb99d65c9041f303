"""Figures that are laid out in rows: forest plots, bars, and tiled tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from scm_cli.pages.axes import Axis
from scm_cli.pages.svg import BLUE, FAINT, GREY, INK, LIGHT, ORANGE, WIDTH, Drawing, text_width, tint

_ROW = 19
_ROWS_A_PAGE = 46
_WIDEST_RATIO = 20
Item = TypeVar("Item")


@dataclass(frozen=True)
class Row:
    group: str
    label: str
    value: float
    low: float = math.nan
    high: float = math.nan
    note: str = ""
    colour: str = BLUE

    @property
    def numbers(self) -> str:
        interval = f" ({self.low:.2f} to {self.high:.2f})" if self.high < 1000 else ""
        return f"{self.value:.2f}{interval}" if self.value < 1000 else ""


def pages_of(items: Sequence[Item], most: int = _ROWS_A_PAGE) -> Iterator[Sequence[Item]]:
    """In parts of equal size, each of which fits a printed page."""
    size = -(-len(items) // max(-(-len(items) // most), 1)) or 1
    return (items[first : first + size] for first in range(0, len(items), size))


class _Rows:
    """A drawing with labels on the left, a scale in the middle, and text on the right."""

    def __init__(
        self, rows: Sequence[Row], axis: Axis, title: str, notes: Sequence[str], legend: Mapping[str, str] = {}
    ) -> None:
        self.drawing = drawing = Drawing(0)
        groups = min(max(text_width(row.group) * 1.08 for row in rows), 170)
        labels = min(max(text_width(row.label) for row in rows), 330)
        right = min(max(map(text_width, notes)), 230)
        self._axis, self.left = axis, groups + labels + 24
        self.width = WIDTH - self.left - right - 16
        self.top = drawing.legend(legend, self.left) + 4
        self.bottom = self.top + _ROW * len(rows)
        drawing.height = self.bottom + 44
        for index, (row, note) in enumerate(zip(rows, notes, strict=True)):
            y = self.y(index)
            if row.group and (not index or row.group != rows[index - 1].group):
                drawing.line(0, y - _ROW / 2, WIDTH, y - _ROW / 2, LIGHT)
                drawing.text(0, y, row.group, room=groups, font_weight="bold")
            drawing.text(groups + 10, y, row.label, room=labels)
            drawing.text(WIDTH - 2, y, note, "end", right)
        drawing.line(self.left, self.bottom, self.left + self.width, self.bottom, GREY)
        for value, label in axis.ticks.items():
            drawing.line(self.x(value), self.bottom, self.x(value), self.bottom + 4, GREY)
            drawing.text(self.x(value), self.bottom + 13, label, "middle", fill=GREY, class_="tick")
        drawing.text(self.left + self.width / 2, self.bottom + 32, title, "middle")

    def x(self, value: float) -> float:
        return self.left + float(self._axis.share(value)) * self.width

    def y(self, index: int) -> float:
        return self.top + _ROW * (index + 0.5)


def forest(rows: Sequence[Row], title: str, band: tuple[float, float] | None = None) -> Iterator[Drawing]:
    """Ratios with their intervals, on one logarithmic scale. An arrow marks an interval that goes on beyond it."""
    ends = np.clip([(row.low, row.high) for row in rows], 1 / _WIDEST_RATIO, _WIDEST_RATIO)
    axis = Axis.around(ends, np.clip([row.value for row in rows], 1e-3, 1e3), [0.65, 1.55], log=True, ticks=7)
    for part in pages_of(rows):
        frame = _Rows(part, axis, title, [f"{row.numbers} {row.note}".strip() for row in part])
        drawing = frame.drawing
        if band:
            left, right = map(frame.x, band)
            drawing.box(left, frame.top, right - left, frame.bottom - frame.top, LIGHT, opacity="0.35", class_="band")
        drawing.line(frame.x(1), frame.top, frame.x(1), frame.bottom, GREY, stroke_dasharray="4 3")
        for index, row in enumerate(part):
            y = frame.y(index)
            if row.low <= row.high:
                drawing.line(frame.x(row.low), y, frame.x(row.high), y, row.colour, stroke_width=2, class_="interval")
            for end, side in ((row.low, -1), (row.high, 1)):
                if end < axis.low or end > axis.high:
                    drawing.add("path", d=f"M{frame.x(end):.1f} {y - 4:.1f}v8l{6 * side} -4z", fill=row.colour)
            if not math.isnan(row.value):
                fill = row.colour if row.low <= row.high else "white"
                drawing.add("circle", cx=frame.x(row.value), cy=y, r=3.6, fill=fill, stroke=row.colour)
        yield drawing


def bars(rows: Sequence[Row], title: str, legend: Mapping[str, str] = {}) -> Iterator[Drawing]:
    """Each from its `low` to its `value`, with its note beside it."""
    axis = Axis.around([(row.low, row.value) for row in rows], tight=min(row.low for row in rows) == 0)
    for part in pages_of(rows):
        frame = _Rows(part, axis, title, [row.note for row in part], legend)
        for index, row in enumerate(part):
            left, right = sorted(map(frame.x, (row.low, row.value)))
            frame.drawing.box(left, frame.y(index) - 6, max(right - left, 1.0), 12, row.colour, class_="bar")
        yield frame.drawing


def tiles(
    cells: Sequence[Sequence[tuple[str, str, bool] | None]],
    rows: Sequence[str],
    columns: Sequence[str],
    legend: Mapping[str, str] = {},
) -> Drawing:
    """A cell is its text, its colour, and whether that is dark."""
    drawing = Drawing(0)
    left = min(max(map(text_width, rows)), 260) + 10
    width, longest = min((WIDTH - left - 30) / len(columns), 64), max(map(text_width, columns))
    slanted = longest > width
    top = drawing.legend(legend) + (min(longest, 150) * 0.87 + 16 if slanted else 22)
    drawing.height = top + _ROW * len(rows) + 4
    for place, name in enumerate(columns):
        x = left + width * (place + 0.5)
        drawing.upright_text(x, top - 9, name, "start" if slanted else "middle", 150, -60 * slanted)
    for index, (name, line) in enumerate(zip(rows, cells, strict=True)):
        y = top + _ROW * index
        drawing.text(left - 8, y + _ROW / 2, name, "end", left - 10)
        for place, cell in enumerate(line):
            text, colour, dark = cell or ("", "white", False)
            drawing.box(left + width * place, y, width, _ROW, colour, stroke="white" if cell else FAINT)
            if text and text_width(text, 10.5) < width:
                x = left + width * (place + 0.5)
                drawing.text(x, y + _ROW / 2, text, "middle", font_size=10.5, fill="white" if dark else INK)
    return drawing


def heat(table: pd.DataFrame) -> Drawing:
    """Of values from -1, in orange, to 1, in blue."""

    def cell(value: float) -> tuple[str, str, bool] | None:
        if math.isnan(value):
            return None
        return f"{round(value, 2) + 0.0:.2f}", tint(BLUE if value > 0 else ORANGE, abs(value)), abs(value) > 0.65

    cells = [list(map(cell, row)) for row in table.to_numpy(float).tolist()]
    return tiles(cells, list(map(str, table.index)), list(map(str, table.columns)))
