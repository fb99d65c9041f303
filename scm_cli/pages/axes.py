"""Scales with round ticks, and panels that draw in the data's own units."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scm_cli.arrays import Floats
from scm_cli.pages.svg import BLUE, FAINT, GREY, LIGHT, Drawing, text_width

_LOG_STEPS = ((1, 1.25, 1.5, 2, 3, 4, 5, 6.7, 8), (1, 2, 5), (1, 3), (1,))
_SMALL = 10.5


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Mapping[float, str]
    log: bool = False

    @classmethod
    def around(cls, *values: ArrayLike, log: bool = False, ticks: int = 5, tight: bool = False) -> "Axis":
        """A `tight` one has no margin below its least value. One that spans less than twofold is never `log`."""
        found = np.concatenate([np.ravel(np.asarray(each, float)) for each in values])
        found = found[np.isfinite(found) & ((found > 0) | (not log))]
        ends = (found.min(), found.max()) if len(found) else (1.0, 1.0)
        log = log and ends[1] > 2 * ends[0]
        low, high = np.log10(ends) if log else ends
        margin = 0.05 * (high - low) or 0.1 * abs(high) or 0.5
        low, high = low - margin * (not tight), high + margin
        if log:
            powers = range(math.floor(low), math.ceil(high) + 1)
            for steps in _LOG_STEPS:
                marks = [step * 10.0**n for n in powers for step in steps if low <= math.log10(step) + n <= high]
                if len(marks) <= ticks + 2:
                    break
            marks = marks[:: -(-len(marks) // (ticks + 2)) or 1]
            return cls(10**low, 10**high, {each: f"{each:.3g}" if each < 1e3 else f"{each:g}" for each in marks}, True)
        unit = 10.0 ** math.floor(math.log10((high - low) / ticks))
        for step in (unit, 2 * unit, 2.5 * unit, 5 * unit, 10 * unit):
            marks = [step * n + 0.0 for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
            if len(marks) <= ticks + 1:
                break
        return cls(low, high, {each: f"{each:.8g}" for each in marks})

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        """At 0, 1, 2 and so on. Of many, only some are written."""
        return cls(-0.5, len(names) - 0.5, dict(list(enumerate(names))[:: -(-len(names) // 12) or 1]))

    def share(self, values: ArrayLike) -> Floats:
        """From 0 at the low end to 1 at the high one, and no further."""
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        if self.log:
            return np.log(inside / self.low) / math.log(self.high / self.low)
        return (inside - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Cell:
    """A part of a drawing, with room for a panel and the text around it."""

    drawing: Drawing
    left: float
    top: float
    width: float
    height: float


def grid(count: int, columns: int, height: float, legend: Mapping[str, str] = {}) -> tuple[Drawing, Iterator[Cell]]:
    drawing = Drawing(0)
    top, width = drawing.legend(legend, 50), drawing.width / columns
    drawing.height = top + height * -(-count // columns)
    places = (divmod(index, columns) for index in range(count))
    return drawing, (Cell(drawing, column * width, top + row * height, width, height) for row, column in places)


class Panel:
    def __init__(self, cell: Cell, x: Axis, y: Axis, x_label: str = "", y_label: str = "", title: str = "") -> None:
        self.drawing, self._x, self._y = cell.drawing, x, y
        margin = 8 + 16 * bool(y_label) + max([24, *(text_width(each, _SMALL) for each in y.ticks.values())])
        self.left, self.top = cell.left + margin, cell.top + (24 if title else 8)
        self.width = cell.left + cell.width - 12 - self.left
        self.height = cell.top + cell.height - (42 if x_label else 24) - self.top
        drawing, bottom, middle = self.drawing, self.top + self.height, self.left + self.width / 2
        for value, label in y.ticks.items():
            at = float(self.y(value))
            drawing.line(self.left, at, self.left + self.width, at, FAINT)
            drawing.text(self.left - 5, at, label, "end", font_size=_SMALL, fill=GREY)
        widest = min(max([1, *(text_width(each, _SMALL) for each in x.ticks.values())]), 44)
        ticks = list(x.ticks.items())[:: math.ceil((widest + 2) * len(x.ticks) / self.width) or 1]
        room = max(self.width / max(len(ticks), 1), widest)
        for value, label in ticks:
            at = float(self.x(value))
            drawing.line(at, bottom, at, bottom + 3, GREY)
            drawing.text(at, bottom + 11, label, "middle", room, font_size=_SMALL, fill=GREY)
        drawing.box(self.left, self.top, self.width, self.height, "none", stroke=LIGHT)
        if title:
            drawing.text(middle, cell.top + 12, title, "middle", self.width + 20, font_weight="bold")
        if x_label:
            drawing.text(middle, bottom + 27, x_label, "middle", self.width + 20)
        if y_label:
            drawing.upright_text(cell.left + 8, self.top + self.height / 2, y_label, "middle", self.height + 20)

    def x(self, values: ArrayLike) -> Floats:
        return self.left + self._x.share(values) * self.width

    def y(self, values: ArrayLike) -> Floats:
        return self.top + (1 - self._y.share(values)) * self.height

    def _places(self, xs: ArrayLike, ys: ArrayLike) -> Floats:
        places = np.column_stack([self.x(xs), self.y(ys)])
        return places[np.isfinite(places).all(axis=1)]

    def cloud(self, xs: ArrayLike, ys: ArrayLike, colour: str = BLUE) -> None:
        """Many points. Those that fall on one pixel are written once, which bounds the size of the page."""
        pixels = np.unique(self._places(xs, ys).round().astype(int) @ [2**16, 1]).tolist()
        size = 2.6 if len(pixels) > 200 else 4.2
        path = "".join(f"M{pixel >> 16} {pixel & 0xFFFF}h0" for pixel in pixels)
        self.drawing.add("path", d=path, stroke=colour, stroke_width=size, stroke_linecap="round", opacity="0.4")

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, dashed: bool = False, width: float = 1.8) -> None:
        points = " ".join(dict.fromkeys(f"{x:.1f},{y:.1f}" for x, y in self._places(xs, ys).tolist()))
        dashes = "5 3" if dashed else None
        self.drawing.add(
            "polyline", points=points, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes
        )

    def level(self, value: float) -> None:
        self.line([self._x.low, self._x.high], [value, value], GREY, dashed=True, width=1.0)

    def marks(self, xs: ArrayLike, ys: ArrayLike, colour: str, ends: tuple[ArrayLike, ArrayLike] | None = None) -> None:
        """A few points, with the lower and upper `ends` of their bars."""
        for x, low, high in np.column_stack([self.x(xs), *map(self.y, ends)]).tolist() if ends else ():
            if math.isfinite(low + high):
                self.drawing.line(x, low, x, high, colour, stroke_width=1.6)
        for x, y in self._places(xs, ys).tolist():
            self.drawing.add("circle", cx=x, cy=y, r=3.2, fill=colour)

    def bars(self, lefts: ArrayLike, rights: ArrayLike, heights: ArrayLike, colour: str) -> None:
        floor = float(self.y(0))
        for left, right, top in np.column_stack([self.x(lefts), self.x(rights), self.y(heights)]).tolist():
            self.drawing.box(left, top, right - left, floor - top, colour, stroke="white", stroke_width="0.5")


def trend(xs: Floats, ys: Floats, bins: int = 8) -> tuple[list[float], list[float]]:
    """The medians of both in bins of equal size."""
    known = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    groups = np.array_split(known[np.argsort(xs[known], kind="stable")], max(min(bins, len(known) // 15), 2))
    x, y = ([float(np.median(each[group])) for group in groups if len(group)] for each in (xs, ys))
    return x, y
