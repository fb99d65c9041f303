"""How well virtual patients resemble their template."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scm_cli.pages.axes import Axis, Cell, Panel, grid
from scm_cli.pages.charts import heat, pages_of
from scm_cli.pages.page import Block, Figure, Table, figures
from scm_cli.pages.svg import BLUE, ORANGE, Drawing
from scm_cli.simulation.template import Template
from scm_cli.spreadsheet import holds_words, level_name

_LEGEND = {"Template": ORANGE, "Virtual": BLUE}
_MOST_TILES = 22


def correlation_table(template: Template, virtual: pd.DataFrame) -> pd.DataFrame:
    """Pearson's, for each two columns. One that holds words, or more than two categories, has one for each level."""
    real, drawn = (_as_numbers(template, table).corr() for table in (template.table, virtual))
    first, second = np.triu_indices(len(real), 1)
    table = pd.DataFrame({"first": real.index[first], "second": real.index[second]})
    table["template"], table["virtual"] = real.to_numpy()[first, second], drawn.to_numpy()[first, second]
    table["difference"] = table["virtual"] - table["template"]
    return table.dropna().sort_values("difference", key=abs, ascending=False, kind="stable")


def _as_numbers(template: Template, table: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name, real in template.table.items():
        if name not in template.categorical or (not holds_words(real) and real.nunique() <= 2):
            columns[name] = table[name]
            continue
        for level in real.value_counts().index[1:].sort_values():
            columns[f"{name}={level_name(level)}"] = table[name].eq(level).where(table[name].notna())
    return pd.DataFrame(columns).astype(float)


def resemblance(template: Template, virtual: pd.DataFrame) -> Iterator[Block]:
    def margins() -> Iterator[Drawing]:
        for names in pages_of(list(template.table.columns), 28):
            drawing, cells = grid(len(names), 4, 145, _LEGEND)
            for name in names:
                _margin(next(cells), name, name in template.categorical, [template.table[name].dropna(), virtual[name]])
            yield drawing

    caption = "The share of patients in each range or category. The outer half per cent counts in the end ranges."
    yield from figures("margins", margins(), caption)
    if (pairs := correlation_table(template, virtual)).empty:
        return
    drawing, cells = grid(1, 2, 330)
    axis = Axis.around(pairs[["template", "virtual"]])
    panel = Panel(next(cells), axis, axis, "Template", "Virtual")
    panel.line([axis.low, axis.high], [axis.low, axis.high], ORANGE, dashed=True, width=1.0)
    panel.cloud(pairs["template"], pairs["virtual"])
    yield Figure("correlations", drawing, "The correlation of each pair of columns.")
    real, drawn = (_as_numbers(template, table).corr() for table in (template.table, virtual))
    names = real.index[np.sort(np.argsort(-(real**2).sum().to_numpy(), kind="stable")[:_MOST_TILES])]
    both = real.where(np.tri(len(real), k=-1, dtype=bool), drawn).mask(np.eye(len(real), dtype=bool))
    caption = "The template's below the diagonal, and the virtual patients' above it."
    yield Figure("correlation-matrix", heat(both.loc[names, names]), caption)
    shown = {"One": "first", "The other": "second", "Template": "template:.2f", "Virtual": "virtual:.2f"}
    caption = (
        f"The largest differences. With {len(template.table)} patients, the template's own standard error is about "
    )
    caption += f"{len(template.table) ** -0.5:.2f}, and more for skewed columns and rare categories."
    yield Table("correlations", pairs, caption, shown | {"Difference": "difference:+.2f"}, most_rows=8)


def _margin(cell: Cell, name: str, categorical: bool, columns: "list[pd.Series[float]]") -> None:
    if categorical:
        levels = sorted(columns[0].unique())
        shares = [np.array([(values == level).mean() for level in levels]) for values in columns]
        axis, edges = Axis.of_names(list(map(level_name, levels))), np.arange(len(levels) + 1) - 0.5
    else:
        low, high = columns[0].quantile([0.005, 0.995])
        edges = np.histogram_bin_edges([low, high], 14)
        shares = [np.histogram(values.clip(low, high), edges)[0] / len(values) for values in columns]
        axis = Axis.around(edges, ticks=4)
    panel, width = Panel(cell, axis, Axis.around(shares, [0], ticks=3, tight=True), name), np.diff(edges)
    for own, colour, start in zip(shares, _LEGEND.values(), (0.08, 0.5), strict=True):
        panel.bars(edges[:-1] + start * width, edges[:-1] + (start + 0.42) * width, own, colour)
