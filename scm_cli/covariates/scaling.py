"""How the variables of a model's code respond, at ETA = 0, when one of them is multiplied by c or has log(c) added."""

from collections.abc import Sequence
from typing import Literal

from scm_cli.nonmem import syntax
from scm_cli.nonmem.syntax import Assignment, Expression, If, Statement

Change = tuple[Literal["power", "shift", "logit", "one more", "zero", "other"], float]
"""The value is multiplied by c**n; or n log(c) is added to it, or to its logit; or it is 1 plus a value that is
multiplied by c**n; or it is 0 whatever c is; or something else."""

SCALED: Change = ("power", 1)
SHIFTED: Change = ("shift", 1)
ODDS_SCALED: Change = ("logit", 1)
UNMOVED: Change = ("power", 0)
_ZERO: Change = ("zero", 0)
_OTHER: Change = ("other", 0)
EXPONENTIALS = ("EXP", "DEXP", "PEXP")
_LOGARITHMS = ("LOG", "DLOG", "PLOG")


class Response:
    def __init__(self, variable: str, change: Change, statements: Sequence[Statement]) -> None:
        self._changes: dict[str, Change] = {variable: change}
        self.kinds_met: set[Change] = set()
        """What any part of any expression does."""
        self.shift_misused = False
        """Whether a shifted value meets anything but a sum or an exponential."""
        self._run(statements)

    def of(self, name: str) -> Change:
        return self._changes.get(name, UNMOVED)

    def _run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Assignment):
                self._changes[statement.target] = self._value(statement.value)
            elif isinstance(statement, If):
                before = dict(self._changes)
                self._run(statement.then)
                then, self._changes = self._changes, before
                self._run(statement.otherwise)
                for name, change in then.items():
                    self._changes[name] = change if self._changes.get(name, change) == change else _OTHER
            else:
                self._changes |= dict.fromkeys(syntax.assigned([statement]), _OTHER)

    def _value(self, expression: Expression) -> Change:
        match expression:
            case syntax.Number(value):
                return UNMOVED if value else _ZERO
            case syntax.Name(name):
                return self.of(name)
            case syntax.Call("ETA", _):
                return _ZERO
            case syntax.Call(name, operands) | syntax.Operation(name, operands):
                changes = [self._value(operand) for operand in operands]
        change = _combined(name, changes, syntax.Number(1.0) in operands)
        self.kinds_met.add(change)
        self.shift_misused |= change == _OTHER and any(kind == "shift" for kind, _ in changes)
        return change


def _combined(name: str, changes: list[Change], with_one: bool) -> Change:
    (kind, n), (other_kind, m) = changes[0], changes[-1]
    if name == "*" and _ZERO in changes:
        return _ZERO
    if name in ("+", "-") and _ZERO in changes:
        return (
            changes[0] if changes[1] == _ZERO else changes[1] if name == "+" else _combined("NEG", changes[1:], False)
        )
    if all(change in (UNMOVED, _ZERO) for change in changes):
        return UNMOVED
    if name in ("*", "/") and kind == other_kind == "power":
        return "power", n + m if name == "*" else n - m
    if name == "/" and other_kind == "one more" and (with_one or changes[0] == ("power", m)):
        return "logit", -m if with_one else m
    if name in ("+", "-") and all(change == UNMOVED or change[0] == "shift" for change in changes):
        return ("shift", total) if (total := n + m if name == "+" else n - m) else UNMOVED
    if name in ("+", "-") and kind == other_kind == "power":
        return changes[0] if n == m else ("one more", n + m) if with_one and name == "+" else _OTHER
    if name == "NEG" and kind in ("shift", "power"):
        return kind, -n if kind == "shift" else n
    if name in _LOGARITHMS and kind == "power":
        return "shift", n
    return ("power", n) if name in EXPONENTIALS and kind == "shift" else _OTHER
