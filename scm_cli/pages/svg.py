"""A drawing, in pixels. Text stays text, so it can be searched, copied and edited."""

import re
from collections.abc import Mapping
from html import escape

WIDTH, FONT = 880, 12
INK, GREY, LIGHT, FAINT = "#1c2733", "#66717e", "#c9d0d8", "#eef1f4"
# Okabe and Ito's, which the colour-blind can tell apart.
BLUE, ORANGE, GREEN, PURPLE, AMBER, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Bytes of another encoding, and control characters, become the replacement character."""
    return _NOT_IN_XML.sub("\ufffd", text)


def tint(colour: str, share: float) -> str:
    """From nearly white at 0 to the colour itself at 1."""
    return "#" + bytes(round(250 + (part - 250) * min(share, 1)) for part in bytes.fromhex(colour[1:])).hex()


def text_width(text: str, size: float = FONT) -> float:
    """An estimate that errs on the wide side, as the reader's font is not known."""
    return size * sum(0.32 if each in " iljt.,:()[]" else 0.7 if each.isupper() else 0.58 for each in text)


def shortened(text: str, room: float, size: float = FONT) -> str:
    kept = text[:200]
    while len(kept) > 1 and text_width(kept, size) > room + 0.01:
        kept = kept[:-2] + "…"
    return kept


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(str(value))


class Drawing:
    def __init__(self, height: float, width: float = WIDTH) -> None:
        self.width, self.height = width, height
        self._parts: list[str] = []

    def add(self, tag: str, text: str = "", /, **attributes: object) -> None:
        """An underscore in an attribute's name stands for a hyphen."""
        written = "".join(
            f' {name.strip("_").replace("_", "-")}="{_attribute(value)}"'
            for name, value in attributes.items()
            if value is not None
        )
        self._parts.append(f"<{tag}{written}>{escape(printable(text))}</{tag}>" if text else f"<{tag}{written}/>")

    def text(
        self, x: float, y: float, text: str, anchor: str | None = None, room: float = WIDTH, **style: object
    ) -> None:
        """Centred on `y`."""
        size = float(str(style.get("font_size", FONT)))
        self.add("text", shortened(text, room, size), x=x, y=y + size / 3, text_anchor=anchor, **style)

    def upright_text(self, x: float, y: float, text: str, anchor: str, room: float, angle: int = -90) -> None:
        self.text(x, y, text, anchor, room, transform=f"rotate({angle} {x:.1f} {y:.1f})")

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str = LIGHT, **style: object) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, **style)

    def box(self, x: float, y: float, width: float, height: float, colour: str, **style: object) -> None:
        self.add("rect", x=x, y=y, width=max(width, 0.0), height=max(height, 0.0), fill=colour, **style)

    def legend(self, entries: Mapping[str, str], x: float = 0, y: float = 10) -> float:
        """Each label with its colour, in as many lines as it takes. Gives the height that it took."""
        left, top = x, y
        for label, colour in entries.items():
            width = min(text_width(label), 300) + 34
            if x + width > self.width + 20:
                x, y = left, y + 18
            self.box(x, y - 6, 12, 12, colour)
            self.text(x + 17, y, label, room=300)
            x += width
        return y - top + 24 if entries else 0

    def markup(self, description: str) -> str:
        size = f'viewBox="0 0 {self.width:.0f} {self.height:.0f}" width="{self.width:.0f}" height="{self.height:.0f}"'
        style = f'font-family="Helvetica, Arial, sans-serif" font-size="{FONT}" fill="{INK}"'
        label = f'role="img" aria-label="{escape(printable(description))}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style} {label}>{"".join(self._parts)}</svg>'
