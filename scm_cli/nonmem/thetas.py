"""The `$THETA` records, read with the places of their initial values so that these can be replaced."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream, Edit, Record
from scm_cli.nonmem.numbers import UNSIGNED, read_number, write_number

MAX_REPEATS = 10_000
_INFINITY = 1_000_000
_VALUE = rf"[+-]?(?:{UNSIGNED}|INF(?:INITY)?\b|INFIN\b)"
_FIX = r"\b(?:FIX(?:ED?)?|UNINT)\b"
_ITEM = re.compile(
    rf"""(?P<skip>NUM\w*\s*=?\s*\d+|(?:NO)?ABORT\w*|[\s,&]+)
       | NAMES\s*\((?P<names>[^)]*)\)
       | (?:(?P<name>[A-Z]\w*)\s*=\s*)?
         (?P<item>(?:\((?P<group>[^()]*)\)|(?P<bare>{_VALUE}))
                  (?P<suffix>(?:[\s,]*(?:FIX(?:ED?)?\b|UNINT\b|X\s*(?P<repeat>\d+)))*))
       | (?P<unknown>\S+)""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Theta:
    lower: float
    initial: float
    """NaN where the record leaves it to NONMEM, as in `(0,,10)`."""
    upper: float
    fixed: bool
    name: str = ""
    span: tuple[int, int] = (0, 0)
    """What to replace: the initial value, or a whole `(...)xN` item, which its N thetas share."""
    whole_item: bool = False

    def code(self, initial: float) -> str:
        """This theta as an item of a `$THETA` record."""
        if self.fixed:
            return f"{write_number(initial)} FIX"
        values = [max(self.lower, -_INFINITY), initial, *([self.upper] if self.upper < math.inf else [])]
        return f"({', '.join(map(write_number, values))})"

    def on_bound(self, estimate: float) -> bool:
        bounds = [bound for bound in (self.lower, self.upper) if math.isfinite(bound) and not self.fixed]
        return any(abs(estimate - bound) <= 1e-3 * abs(bound or self.initial) for bound in bounds)

    def legal_start(self, estimate: float) -> float:
        """The estimate, moved if need be so that NM-TRAN accepts it: inside the bounds, and not 0."""
        if self.fixed:
            return self.initial
        if self.lower < estimate < self.upper and estimate != 0:
            return estimate
        edge = min(max(estimate, self.lower), self.upper)
        inside = [value for value in (self.initial, (self.lower + self.upper) / 2) if math.isfinite(value)]
        return next((edge + (value - edge) / 1000 for value in inside if value != edge), edge + 1e-6)


def read_thetas(control: ControlStream, name: str = "THETA") -> list[Theta]:
    return [theta for record in control.find(name) for theta in _read_record(control, record)]


def set_thetas(thetas: Sequence[Theta], estimates: Sequence[float]) -> Iterator[Edit]:
    """Edits that make the estimates the initial values."""
    for span, pairs in groupby(zip(thetas, estimates, strict=True), key=lambda pair: pair[0].span):
        starts = [(theta, theta.legal_start(estimate)) for theta, estimate in pairs]
        if any(start != theta.initial for theta, start in starts):
            texts = [theta.code(start) if theta.whole_item else write_number(start) for theta, start in starts]
            yield Edit(span[0], span[1], " ".join(texts))


def _read_record(control: ControlStream, record: Record) -> Iterator[Theta]:
    names: list[str] = []
    for match in _ITEM.finditer(record.content):
        if match["skip"]:
            continue
        if match["names"]:
            names = match["names"].replace(",", " ").upper().split()
            continue
        where = control.where(record.body_start + match.start())
        part = "bare" if match["bare"] else "group"
        text = match[part] or ""
        values = list(re.finditer(_VALUE, text, re.IGNORECASE))
        rest = re.sub(rf"{_VALUE}|{_FIX}|[\s,]", "", text, flags=re.IGNORECASE)
        repeat = int(match["repeat"] or 1)
        if rest or not 1 <= len(values) <= 3 or repeat > MAX_REPEATS:
            raise InputError(
                where, f"cannot read {match[0].strip()} in $THETA", "Write value or (lower, value, upper)."
            )
        numbers = [_value(value[0]) for value in values]
        open_start = len(numbers) == 2 and re.search(r",\s*,", text) is not None
        if open_start:
            numbers.insert(1, math.nan)
        lower, initial, upper = [-math.inf, *numbers, math.inf] if len(numbers) == 1 else [*numbers, math.inf][:3]
        lower = -math.inf if lower <= -_INFINITY else lower
        upper = math.inf if upper >= _INFINITY else upper
        fixed = lower == upper or re.search(r"FIX|UNINT", match["item"], re.IGNORECASE) is not None
        if not (fixed or open_start or lower < initial < upper):
            raise InputError(
                where, f"the initial value in {match['item']} is not inside its bounds", "Move it, or add FIX."
            )
        whole = repeat > 1 or open_start
        base = record.body_start + (0 if whole else match.start(part))
        start, end = match.span("item") if whole else values[min(1, len(values) - 1)].span()
        for _ in range(repeat):
            name = names.pop(0) if names else (match["name"] or "").upper()
            yield Theta(lower, initial, upper, fixed, name, (base + start, base + end), whole)


def _value(text: str) -> float:
    number = read_number(text)
    return number if number is not None else -math.inf if text.startswith("-") else math.inf
