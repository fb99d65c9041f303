"""The `$OMEGA` and `$SIGMA` records, as diagonal blocks of a covariance matrix."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream, Edit, Record, expand
from scm_cli.nonmem.numbers import UNSIGNED, read_number, write_number

MAX_SIZE = 500
_WORDS = ["FIXED", "UNINT", "SD", "STANDARD", "VARIANCE", "CORRELATION", "COVARIANCE", "CHOLESKY"]
_SAME_MEANING = {"UNINT": "FIXED", "STANDARD": "SD"}
_TOKEN = re.compile(
    rf"""(?P<skip>[\s,&]+)
       | (?P<header>BLO\w*|DIA\w*|SAME|VAL\w*|NAMES)\b(?!\s*=)(?:\s*\((?P<arguments>[^)]*)\))?
       | (?P<name>[A-Z]\w*)\s*=
       | (?P<number>[+-]?{UNSIGNED})
       | \((?P<group>[^()]*)\)(?:\s*X\s*(?P<repeat>\d{{1,4}}))?
       | (?P<word>[A-Z]+|\S+)""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Block:
    """A diagonal block. Each value of a diagonal record is a block of size 1."""

    matrix: Floats
    fixed: bool
    offset: int
    """Where the control stream gives it."""
    same: bool = False
    names: tuple[str, ...] = ()
    form: frozenset[str] = frozenset()
    """Which of SD, CORRELATION and CHOLESKY the values are written as."""
    spans: tuple[tuple[int, int], ...] = ()
    """The place of each value of the lower triangle; a repeated or VALUES item is the place of several."""

    @property
    def size(self) -> int:
        return len(self.matrix)


@dataclass
class _Item:
    values: list[float]
    spans: list[tuple[int, int]]
    words: set[str] = field(default_factory=set)
    name: str = ""


def read_blocks(control: ControlStream, name: str) -> list[Block]:
    """The blocks of all `$OMEGA` or all `$SIGMA` records."""
    blocks: list[Block] = []
    for record in control.find(name):
        blocks += _read_record(control, record, blocks[-1] if blocks else None)
        if sum(block.size for block in blocks) > MAX_SIZE:
            raise InputError(control.where(record.start), f"${name} has more than {MAX_SIZE} rows")
    return blocks


def block_slices(blocks: Sequence[Block]) -> list[slice]:
    ends = np.cumsum([block.size for block in blocks], dtype=int).tolist()
    return [slice(end - block.size, end) for block, end in zip(blocks, ends, strict=True)]


def full_matrix(blocks: Sequence[Block]) -> Floats:
    matrix = np.zeros((sum(block.size for block in blocks),) * 2)
    for block, rows in zip(blocks, block_slices(blocks), strict=True):
        matrix[rows, rows] = block.matrix
    return matrix


def symmetric(triangle: Sequence[float] | Floats) -> Floats:
    """The symmetric matrix whose lower triangle is given row by row."""
    size = int((2 * len(triangle)) ** 0.5)
    matrix = np.zeros((size, size))
    matrix[np.tril_indices(size)] = triangle
    return matrix + np.tril(matrix, -1).T


def set_blocks(blocks: Sequence[Block], estimate: Floats) -> Iterator[Edit]:
    """Edits that make the estimate the initial value, in the form that each block is written in."""
    texts: dict[tuple[int, int], list[str]] = {}
    for block, rows in zip(blocks, block_slices(blocks), strict=True):
        if block.fixed or block.same or np.array_equal(block.matrix, estimate[rows, rows]):
            continue
        values = _to_written(positive_definite(estimate[rows, rows], 1e-4), block.form)
        for span, value in zip(block.spans, values, strict=True):
            texts.setdefault(span, []).append(write_number(float(f"{value:.8g}")))
    for span, words in texts.items():
        # A `(0.1 SD)x3` item is replaced as a whole, so each of its values needs the word again.
        owner = next(block for block in blocks if span in block.spans)
        if len(words) > 1 and owner.size == 1 and "SD" in owner.form:
            words = [f"({word} SD)" for word in words]
        lines = [" ".join(words[start : start + 8]) for start in range(0, len(words), 8)]
        yield Edit(*span, "\n  ".join(lines))


def positive_definite(matrix: Floats, margin: float) -> Floats:
    """Undo the harm of rounding: shrink the correlations until they have no eigenvalue below `margin`."""
    diagonal = np.diag(np.diag(matrix))
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    smallest = np.linalg.eigvalsh((matrix - diagonal) / np.outer(scale, scale)).min(initial=0)
    return np.asarray(diagonal + (matrix - diagonal) * ((1 - margin) / max(-smallest, 1 - margin)))


def _to_written(matrix: Floats, form: frozenset[str]) -> Floats:
    written = np.linalg.cholesky(matrix) if "CHOLESKY" in form else matrix.copy()
    if "CHOLESKY" not in form:
        scale = np.sqrt(np.diag(matrix))
        if "CORRELATION" in form:
            written /= np.outer(scale, scale)
        np.fill_diagonal(written, scale if "SD" in form else np.diag(matrix))
    return np.asarray(written[np.tril_indices(len(matrix))])


def _from_written(values: list[float], form: frozenset[str]) -> Floats:
    matrix = symmetric(values)
    if "CHOLESKY" in form:
        return np.tril(matrix) @ np.tril(matrix).T
    variances = np.diag(matrix) ** (2 if "SD" in form else 1)
    if "CORRELATION" in form:
        matrix *= np.sqrt(np.abs(np.outer(variances, variances)))
    np.fill_diagonal(matrix, variances)
    return matrix


def _read_record(control: ControlStream, record: Record, previous: Block | None) -> list[Block]:
    where = control.where(record.start)
    headers, items, leading_words = _read_items(control, record)
    size_text = headers.get("BLO", "").strip()
    if "SAM" in headers:
        count = headers["SAM"].strip() or "1"
        if previous is None or size_text not in ("", str(previous.size)) or not count.isdecimal():
            raise InputError(where, "SAME does not follow a block of the same size", "Correct the record.")
        return [replace(previous, same=True, names=(), offset=record.start)] * min(int(count), MAX_SIZE + 1)
    names = headers.get("NAM", "").replace(",", " ").upper().split() or [item.name for item in items]
    if "BLO" not in headers:
        parts = [
            ([value], [span], item.words | leading_words)
            for item in items
            for value, span in zip(item.values, item.spans, strict=True)
        ]
        return [
            _block(control, values, spans, words, names[index : index + 1])
            for index, (values, spans, words) in enumerate(parts)
        ]
    if not size_text.isdecimal() or not 0 < int(size_text) <= MAX_SIZE:
        raise InputError(where, f"cannot read the size of BLOCK({size_text})", "Write BLOCK(n).")
    size = int(size_text)
    values = [value for item in items for value in item.values]
    spans = [span for item in items for span in item.spans]
    if "VAL" in headers and len(values) == 2:
        values = [values[row != column] for row in range(size) for column in range(row + 1)]
        spans = spans[:1] * len(values)
    if len(values) != (needed := size * (size + 1) // 2):
        raise InputError(where, f"BLOCK({size}) has {len(values)} values", f"Give the lower triangle: {needed} values.")
    words = leading_words.union(*(item.words for item in items))
    return [_block(control, values, spans, words, [name for name in names if name])]


def _block(
    control: ControlStream, values: list[float], spans: list[tuple[int, int]], words: set[str], names: list[str]
) -> Block:
    form = frozenset(words & {"SD", "CORRELATION", "CHOLESKY"})
    matrix = _from_written(values, form)
    fixed = "FIXED" in words
    if not (fixed and not matrix.any()) and np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(
            control.where(spans[0][0]),
            f"the initial variance {' '.join(map(write_number, values))} is not positive definite",
            "Give positive variances and correlations between -1 and 1, or 0 FIX.",
        )
    return Block(matrix, fixed, spans[0][0], names=tuple(names), form=form, spans=tuple(spans))


def _read_items(control: ControlStream, record: Record) -> tuple[dict[str, str], list[_Item], set[str]]:
    """The headers (by their first three letters), the values, and the words before the first value."""
    headers: dict[str, str] = {}
    items: list[_Item] = []
    leading_words: set[str] = set()
    name = ""

    def word(text: str, offset: int) -> str:
        if full := expand(text, _WORDS):
            return _SAME_MEANING.get(full, full)
        raise InputError(control.where(offset), f"cannot read {text} in ${record.name}", "Correct the record.")

    for match in _TOKEN.finditer(record.content):
        start, end = record.body_start + match.start(), record.body_start + match.end()
        header = (match["header"] or "")[:3].upper()
        if header:
            headers[header] = match["arguments"] or ""
        if match["name"]:
            name = match["name"].upper()
        elif match["word"]:
            (items[-1].words if items else leading_words).add(word(match["word"], start))
        elif part := "arguments" if header == "VAL" else "number" if match["number"] else match["group"] and "group":
            item = _Item([], [], name=name)
            base = record.body_start + match.start(part)
            for token in re.finditer(r"[^\s,]+", match[part] or ""):
                if (value := read_number(token[0])) is None:
                    item.words.add(word(token[0], start))
                else:
                    whole = header or match["repeat"]
                    item.values.append(value)
                    item.spans.append((start, end) if whole else (base + token.start(), base + token.end()))
            item.values *= int(match["repeat"] or 1)
            item.spans *= int(match["repeat"] or 1)
            items.append(item)
            name = ""
    return headers, items, leading_words
