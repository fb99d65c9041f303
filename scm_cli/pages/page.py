"""What a page is made of, and the writing of it. Only figures are markup; all else is escaped by the template."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
from markupsafe import Markup

from scm_cli import __version__
from scm_cli.errors import InputError
from scm_cli.files import write_text
from scm_cli.pages.svg import Drawing, printable
from scm_cli.resources import Templates
from scm_cli.spreadsheet import write_csv

_OPENERS = ("the ", "step ", "one ", "each ", "many ")
_MARK = '<meta name="generator" content="scmplus'


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["paragraph", "heading", "remark", "code", "diff"] = "paragraph"


@dataclass(frozen=True)
class Items:
    items: Sequence[str]
    kind: Literal["list", "attention", "equations"] = "list"


@dataclass(frozen=True)
class Facts:
    facts: Mapping[str, str]
    kind = "facts"


@dataclass(frozen=True, eq=False)
class Table:
    name: str | None
    """Of its CSV file; None if its rows are in another's."""
    data: pd.DataFrame
    caption: str = ""
    shown: Mapping[str, str] = field(default_factory=dict)
    """For each heading, a column and perhaps a format, as in `ofv:.2f`. By default, all columns."""
    folded: bool = False
    most_rows: int = 200
    kind = "table"

    @property
    def columns(self) -> list[tuple[str, bool, list[str]]]:
        """Each one's heading, whether it holds numbers, and its cells. Empty ones are left out."""
        found = []
        for heading, source in self.shown.items() or ((str(name), str(name)) for name in self.data):
            name, _, layout = (source, "", "") if source in self.data else source.rpartition(":")
            values = self.data[name].tolist()[: self.most_rows]
            cells = [cell_text(value, layout) for value in values]
            if any(cells):
                found.append((heading, not any(isinstance(value, str) for value in values), cells))
        return found


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    drawing: Drawing
    caption: str
    kind = "figure"

    @property
    def markup(self) -> Markup:
        return Markup(self.drawing.markup(self.caption))


Block = Text | Items | Facts | Table | Figure


def figures(name: str, drawings: Iterable[Drawing], caption: str) -> Iterator[Figure]:
    """One that goes on over several pages."""
    for number, drawing in enumerate(drawings, 1):
        yield Figure(name, drawing, caption) if number == 1 else Figure(f"{name}-{number}", drawing, "Continued.")


def as_sentence(note: str) -> str:
    """Unless it opens with one of our own words, it opens with a name, whose case has to stay."""
    return f"{note[0].upper() if note.startswith(_OPENERS) else note[0]}{note[1:]}."


def cell_text(value: object, layout: str = "") -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if layout == "p" and isinstance(value, float):
        return "<0.0001" if value < 1e-4 else f"{value:.2g}"
    if isinstance(value, float) and not layout:
        return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    # The z drops the sign of what rounds to 0.
    layout = layout.replace(".", "z.")
    return format(value * 1.0 if layout else value, layout) if isinstance(value, int | float) else str(value)


def write_page(
    path: Path, title: str, sections: Mapping[str, Iterable[Block]], template_folders: Sequence[Path] = ()
) -> None:
    """Its tables and figures go in a folder of the same name, in the place of those that the page had before."""
    parts = {heading: blocks for heading, each in sections.items() if (blocks := list(each))}
    folder = path.with_suffix("")
    check_replaceable(path)
    for name in _files_of(path) if path.exists() else ():
        (folder / name).unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for block in (block for blocks in parts.values() for block in blocks):
        if isinstance(block, Figure):
            files.append(f"{block.name}.svg")
            write_text(folder / files[-1], block.markup)
        elif isinstance(block, Table) and block.name:
            files.append(f"{block.name}.csv")
            write_csv(folder / files[-1], block.data)
    context = {"title": title, "sections": parts, "folder": folder.name}
    mark = Markup(f'{_MARK} {__version__}" data-files="{" ".join(files)}">')
    write_text(path, printable(Templates(*template_folders).render("report/page.html.j2", mark=mark, **context)))


def check_replaceable(path: Path) -> None:
    folder = path.with_suffix("")
    if path.exists() and _MARK not in path.read_text("utf-8", "replace"):
        raise InputError(path, "this exists, and is not a page that scmplus wrote", "Move it, or use --out.")
    if not path.exists() and folder.exists() and (folder.is_file() or path.name != "report.html"):
        raise InputError(folder, "this exists, where the page's tables and figures would go", "Move it, or use --out.")


def _files_of(path: Path) -> list[str]:
    listed = path.read_text("utf-8", "replace").partition(' data-files="')[2].partition('"')[0]
    return [Path(name).name for name in listed.split()]
