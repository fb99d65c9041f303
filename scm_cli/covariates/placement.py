"""Where in a model's code the covariate effects on a parameter belong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.syntax import Assignment, Expression, If, Statement

_MARKER = re.compile(r"^[ \t]*;[ \t]*scmplus:[ \t]*effects on (\w+)(?: multiply (\w+))?[ \t]*\r?$", re.M | re.I)
_PREDPP_PARAMETER = re.compile(r"CL|V\d*|VSS|Q\d*|KA|K\d*(T\d+)?|VM|KM|ALPHA|BETA|GAMMA|AOB|(S|F|R|D|ALAG)\d+|SC|FO")


@dataclass(frozen=True)
class Slot:
    variable: str
    """The one that the effects multiply."""
    offset: int
    """In the line below which they do so."""


def marker(parameter: str, variable: str | None = None) -> str:
    """The comment that says where the effects go, for a model in which that is not clear."""
    return f"; scmplus: effects on {parameter}" + (f" multiply {variable}" if variable else "")


def find_slot(model: Model, parameter: str, time_varying: bool, where: str) -> Slot:
    """After the typical value if the parameter is proportional to it; else after the parameter itself."""
    statements = model.statements
    variables = syntax.assigned(statements)
    typical = f"TV{parameter}"
    marks = [match for match in _MARKER.finditer(model.control.text) if match[1].upper() == parameter]
    if marks:
        return _marked(model, marks, parameter)
    if parameter not in variables:
        known = [name for name in variables if "(" not in name]
        raise InputError(
            where,
            f"parameter {parameter} is not defined in {model.control.path.name}",
            f"Its code defines: {' '.join(known[:40])}",
            did_you_mean(parameter, known),
        )
    for variable in (typical, parameter):
        setting = [index for index, each in enumerate(statements) if variable in syntax.assigned([each])]
        if not setting:
            continue
        between, after = statements[setting[0] : setting[-1] + 1], statements[setting[-1] + 1 :]
        # Code that reads the variable before its last assignment would miss the effect.
        if any(variable in inputs and target != variable for target, inputs in syntax.flows(between)):
            continue
        if variable == typical:
            in_mu = any(name.startswith("MU_") for name in syntax.sources(after, parameter))
            if _Scaling(typical).after(after).get(parameter) != ("power", 1) or (in_mu and time_varying):
                continue
        elif not _is_used(model, parameter, after) or _is_bounded(statements[: setting[-1] + 1], parameter):
            continue
        if variable == parameter or _is_used(model, parameter, after):
            return Slot(variable, statements[setting[-1]].end)
    raise InputError(
        where,
        f"cannot tell where effects on {parameter} belong in {model.control.path.name}",
        f"{parameter} is read before it is last set, is never used, or is a share that a factor could take above 1.",
        f"Put this comment below the line that completes the variable to multiply: {marker(parameter, 'VARIABLE')}",
    )


def _marked(model: Model, marks: list[re.Match[str]], parameter: str) -> Slot:
    match = marks[-1]
    where, offset = model.control.where(match.start()), match.start()
    if len(marks) > 1:
        raise InputError(where, f"the effects on {parameter} are marked twice", "Keep one mark.")
    record = next((each for each in model.control.find(*model.code) if each.start < offset < each.end), None)
    if record is None or any(each.start < offset < each.end for each in model.statements):
        raise InputError(where, "this mark is inside an IF, or outside the code", "Move it to $PK, $PRED or $ERROR.")
    own = model.code[record.name]
    earlier = syntax.assigned(each for each in own if each.start < offset)
    variable = match[2].upper() if match[2] else f"TV{parameter}" if f"TV{parameter}" in earlier else parameter
    if variable not in earlier:
        raise InputError(
            where, f"{variable} is not set above this mark", did_you_mean(variable, earlier) or "Move it down."
        )
    position = model.statements.index(own[0]) + sum(each.start < offset for each in own)
    if not _is_used(model, variable, model.statements[position:]):
        raise InputError(where, f"nothing below this mark uses {variable}", "Move it up.")
    return Slot(variable, offset)


def _is_used(model: Model, variable: str, after: Sequence[Statement]) -> bool:
    def is_output(name: str) -> bool:
        return name == "Y" or "(" in name or ("PK" in model.code and _PREDPP_PARAMETER.fullmatch(name) is not None)

    reached = {variable}
    for target, inputs in syntax.flows(after):
        if inputs & reached:
            reached.add(target)
    return any(map(is_output, reached)) or any(isinstance(each, syntax.Other) for each in syntax.walk(after))


def _is_bounded(statements: Sequence[Statement], parameter: str) -> bool:
    """Whether the parameter is an inverse logit, x / (1 + x) or 1 / (1 + x), of an exponential."""
    for statement in syntax.walk(statements):
        match statement:
            case Assignment(_, _, target, syntax.Operation("/", (top, syntax.Operation("+", terms)))) if (
                target == parameter
            ):
                one = syntax.Number(1.0)
                if one in terms and top in terms and syntax.sources(statements, parameter) & {"EXP", "DEXP", "PEXP"}:
                    return True
    return False


Change = tuple[Literal["power", "shift", "zero", "other"], float]
"""What a value does, at ETA = 0, when the variable is multiplied by c: it is multiplied by c**n, or n log(c) is
added to it, or it is 0 whatever c is, or something else."""

_UNMOVED: Change = ("power", 0)
_ZERO: Change = ("zero", 0)
_OTHER: Change = ("other", 0)


class _Scaling:
    def __init__(self, variable: str) -> None:
        self._changes: dict[str, Change] = {variable: ("power", 1)}

    def after(self, statements: Sequence[Statement]) -> dict[str, Change]:
        for statement in statements:
            if isinstance(statement, Assignment):
                self._changes[statement.target] = self._of(statement.value)
            elif isinstance(statement, If):
                before = dict(self._changes)
                then = self.after(statement.then)
                self._changes = before
                otherwise = self.after(statement.otherwise)
                for name, change in then.items():
                    otherwise[name] = change if otherwise.get(name, change) == change else _OTHER
            else:
                self._changes |= dict.fromkeys(syntax.assigned([statement]), _OTHER)
        return self._changes

    def _of(self, expression: Expression) -> Change:
        match expression:
            case syntax.Number(value):
                return _UNMOVED if value else _ZERO
            case syntax.Name(name):
                return self._changes.get(name, _UNMOVED)
            case syntax.Call("ETA", _):
                return _ZERO
        name, operands = (
            (expression.name, expression.arguments)
            if isinstance(expression, syntax.Call)
            else (expression.operator, expression.operands)
        )
        changes = [self._of(operand) for operand in operands]
        (kind, n), (other_kind, m) = changes[0], changes[-1]
        if name == "*" and _ZERO in changes:
            return _ZERO
        if name in "+-" and _ZERO in changes:
            return changes[0] if changes[-1] == _ZERO else changes[-1] if name == "+" or not m else _OTHER
        if all(change in (_UNMOVED, _ZERO) for change in changes):
            return _UNMOVED
        if name in ("*", "/") and kind == other_kind == "power":
            return "power", n + m if name == "*" else n - m
        if name in "+-" and all(change == _UNMOVED or change[0] == "shift" for change in changes):
            return ("shift", total) if (total := n + m if name == "+" else n - m) else _UNMOVED
        if name in "+-" and changes[0] == changes[-1] and kind == "power":
            return changes[0]
        if (name, kind) in (("LOG", "power"), ("DLOG", "power"), ("PLOG", "power")):
            return "shift", n
        return ("power", n) if name in ("EXP", "DEXP", "PEXP") and kind == "shift" else _OTHER
