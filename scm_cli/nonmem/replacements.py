"""`$ABBREVIATED REPLACE`: names for THETAs, ETAs and constants, and ETAs or THETAs chosen by a data item."""

import re

from scm_cli.nonmem.control import ControlStream

CHOICE = "CHOSEN_BY_ITEM"
"""The function that stands for a choice: its first argument, counting from 1, picks one of the others."""

_MAX_RANGE = 1000
_PAIR = re.compile(
    r"""\bREPL\w*[\s=]+(\w+)\s*(?:\(([^)]*)\))?\s*=\s*(?:"([^"]*)"|'([^']*)'|(\w+)\s*\(([^)]*)\)|(\S+))"""
)


def read_replacements(control: ControlStream) -> dict[str, str]:
    """Pieces of code in upper case, each with the code that takes its place."""
    replacements: dict[str, str] = {}
    for record in control.find("ABBREVIATED"):
        for name, labels, *texts, array, indices, word in _PAIR.findall(record.content.upper()):
            if not (labels and array):
                text = "".join(texts) or word or f"{array}({indices})"
                replacements[f"{name}({labels})" if labels else name] = text
                continue
            own, elements = labels.replace(",", " ").split(), [f"{array}({index})" for index in _expand(indices)]
            if len(own) == len(elements):
                replacements |= {f"{name}({label})": each for label, each in zip(own, elements, strict=True)}
            elif len(own) == 1:
                # ETA(OCC_CL) is chosen by OCC; the rest of the label only tells one such choice from another.
                inputs = " ".join(each.content.upper() for each in control.find("INPUT"))
                item = next(
                    (part for part in (own[0], *own[0].split("_")) if re.search(rf"\b{part}\b", inputs)), own[0]
                )
                replacements[f"{name}({own[0]})"] = f"{CHOICE}({item}, {', '.join(elements)})"
    return replacements


def _expand(indices: str) -> list[str]:
    """`3,4`, `,3 TO 7 BY 2` or `3:5`."""
    numbers: list[str] = []
    for first, last, step, other in re.findall(r"(\d+)(?:\s*(?:TO|:)\s*(\d+)(?:\s*BY\s*(-?\d+))?)?|(\w+)", indices):
        if other or not last:
            numbers.append(other or first)
        else:
            stride = abs(int(step or 1) or 1) * (1 if int(last) >= int(first) else -1)
            numbers += map(str, range(int(first), int(last) + stride // abs(stride), stride)[:_MAX_RANGE])
    return numbers
