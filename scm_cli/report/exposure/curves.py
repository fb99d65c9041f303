"""Kaplan-Meier curves, with the numbers at risk below them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from scm_cli.arrays import Bools
from scm_cli.pages.axes import Axis, Cell, Panel
from scm_cli.pages.svg import AMBER, BLUE, GREEN, INK, ORANGE, PURPLE, Drawing
from scm_cli.survival.cox import Survival, kaplan_meier
from scm_cli.survival.terms import CONTROL

_COLOURS = (ORANGE, AMBER, GREEN, BLUE, PURPLE)


def curve_table(survival: Survival, members: Mapping[str, Bools]) -> pd.DataFrame:
    parts = []
    for name, own in members.items():
        times, shares = kaplan_meier(survival.time[own], survival.event[own])
        at_risk = own.sum() - np.searchsorted(np.sort(survival.time[own]), times)
        parts.append(pd.DataFrame({"group": name, "time": times, "survival": shares, "at_risk": at_risk}))
    return pd.concat(parts, ignore_index=True)


def curves(survival: Survival, members: Mapping[str, Bools], time_label: str) -> Drawing:
    treated = [name for name in members if name != CONTROL]
    colours = {CONTROL: INK} | dict(zip(treated, _COLOURS, strict=False))
    drawing = Drawing(390 + 17 * len(members))
    drawing.legend({name: colours[name] for name in members}, 90)
    x, y = Axis.around(survival.time, [0], ticks=8, tight=True), Axis.around([0, 1], tight=True)
    panel = Panel(Cell(drawing, 40, 20, drawing.width - 40, 345), x, y, time_label, "Share without an event")
    drawing.text(0, 372, "At risk", font_weight="bold")
    for index, (name, own) in enumerate(members.items()):
        time, event = survival.time[own], survival.event[own]
        times, shares = kaplan_meier(time, event)
        panel.line(np.append(np.repeat(times, 2)[1:], time.max()), np.repeat(shares, 2), colours[name])
        heights = panel.y(shares[np.searchsorted(times, time[~event], "right") - 1])
        marks = dict.fromkeys(
            f"M{at:.0f} {height - 3:.1f}v6" for at, height in zip(panel.x(time[~event]), heights, strict=True)
        )
        drawing.add("path", d="".join(marks) or None, stroke=colours[name])
        drawing.text(0, 390 + 17 * index, name, fill=colours[name])
        for tick in x.ticks:
            drawing.text(float(panel.x(tick)), 390 + 17 * index, str((time >= tick).sum()), "middle", class_="at-risk")
    return drawing
