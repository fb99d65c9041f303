"""Where in a model's code the covariate effects on a parameter belong, and on what scale they act there."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scm_cli.covariates.scaling import EXPONENTIALS, ODDS_SCALED, SCALED, SHIFTED, Response
from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.syntax import Assignment, Statement

_MARKER = re.compile(r"^[ \t]*;[ \t]*scmplus:(.*)", re.M | re.I)
_MARK = re.compile(r"\s*effects on (\w+)(?:\s+(multiply|add to)\s+(\w+))?\s*", re.I)
_PREDPP_PARAMETER = re.compile(r"CL|V\d*|VSS|Q\d*|KA|K\d*(T\d+)?|VM|KM|ALPHA|BETA|GAMMA|AOB|(S|F|R|D|ALAG)\d+|SC|FO")

Scale = Literal["plain", "log", "logit", "share"]
"""What a variable is: a quantity, its logarithm, the logit of a share, or a share between 0 and 1."""


@dataclass(frozen=True)
class Slot:
    variable: str
    """The one that the effects change."""
    offset: int
    """In the line below which they do so."""
    scale: Scale = "plain"
    in_mu: bool = False
    """Whether they end up in a MU, which should stay linear in the THETAs."""
    extends: Assignment | None = None
    """A MU may be set only once, so effects on one are added to the statement that sets it."""

    def subject(self, parameter: str) -> str:
        """What the effects multiply, or on a logit whose odds they do."""
        own = self.variable == f"TV{parameter}" or self.variable.startswith("MU_")
        name = parameter if own else self.variable
        return f"exp({name})" if self.scale == "log" and not self.in_mu else name


def marker(parameter: str, variable: str | None = None) -> str:
    """The comment that says where the effects go, for a model in which that is not clear."""
    return f"; scmplus: effects on {parameter}" + (f" multiply {variable}" if variable else "")


def find_slot(
    model: Model, parameter: str, time_varying: bool, where: str, logit: bool = False, needs: Collection[str] = ()
) -> Slot:
    """The first that will do of the typical value, the MU and the parameter itself.

    `logit` is the user's word that effects are to be added. `needs` has variables of the code that the effects read.
    """
    statements = model.statements
    ready = max((index for index, each in enumerate(statements) if {*needs} & {*syntax.assigned([each])}), default=-1)
    if slot := _marked(model, parameter, time_varying, ready):
        return replace(slot, scale="logit") if logit else slot
    variables = syntax.assigned(statements)
    if parameter not in variables:
        known = [name for name in variables if "(" not in name]
        raise InputError(
            where,
            f"parameter {parameter} is not defined in {model.control.path.name}",
            f"Its code defines: {' '.join(known[:40])}",
            did_you_mean(parameter, known),
        )
    mus = [name for name in variables if name.startswith("MU_") and name in syntax.sources(statements, parameter)]
    for variable in (f"TV{parameter}", *mus, parameter):
        last = _completed_at(model, variable, ready)
        slot = None if last is None else _slot_after(model, variable, parameter, last, logit)
        if slot and not (slot.in_mu and time_varying):
            return slot
    raise InputError(
        where,
        f"cannot tell where effects on {parameter} belong in {model.control.path.name}",
        f"{parameter} is read before it is last set or before the covariate is computed, is never used, is set by",
        "verbatim code, or goes into a MU, where a covariate that varies in time must not.",
        f"Put this comment below the line that completes the variable to multiply: {marker(parameter, 'VARIABLE')}",
    )


def _completed_at(model: Model, variable: str, ready: int) -> int | None:
    """The statement, no earlier than `ready`, after which the variable is final and has not yet been read."""
    statements = model.statements
    setting = [index for index, each in enumerate(statements) if variable in syntax.assigned([each])]
    if not setting or re.search(rf"""^\s*".*\b{variable}\s*=[^=]""", model.control.text, re.M | re.I):
        return None
    last = max(setting[-1], ready)
    between = statements[setting[0] : last + 1]
    read_early = any(variable in inputs and target != variable for target, inputs in syntax.flows(between))
    return None if read_early else last


def _slot_after(model: Model, variable: str, parameter: str, last: int, logit: bool) -> Slot | None:
    statements = model.statements
    statement, after = statements[last], statements[last + 1 :]
    if not _is_used(model, parameter, after):
        return None
    is_mu = variable.startswith("MU_")
    in_mu = is_mu or any(name.startswith("MU_") for name in _reached(variable, after))
    scale = _scale_of(variable, statements[: last + 1], after)
    shifted = Response(variable, SHIFTED, after).of(parameter)
    if logit and scale != "share" and (shifted == SHIFTED or not is_mu):
        scale = "logit"
    elif variable == parameter or (shifted == SHIFTED and scale in ("log", "logit")):
        pass
    elif in_mu and shifted in (SCALED, ODDS_SCALED):
        scale = "log" if shifted == SCALED else "logit"
    elif is_mu or Response(variable, SCALED, after).of(parameter) != SCALED:
        return None
    elif scale != "share":
        scale = "plain"
    if not is_mu:
        return Slot(variable, statement.end, scale, in_mu)
    own = [each for each in syntax.walk(statements) if isinstance(each, Assignment) and each.target == variable]
    shared = variable != parameter and _is_used(model, variable, after, bypassing=parameter)
    return (
        Slot(variable, statement.end, scale, True, own[0])
        if own == [statement] and scale != "plain" and not shared
        else None
    )


def _scale_of(variable: str, before: Sequence[Statement], after: Sequence[Statement]) -> Scale:
    if _is_share(before, variable):
        return "share"
    response = Response(variable, SHIFTED, after)
    if response.shift_misused:
        return "plain"
    return (
        "logit"
        if any(kind == "logit" for kind, _ in response.kinds_met)
        else "log"
        if SCALED in response.kinds_met
        else "plain"
    )


def _is_share(statements: Sequence[Statement], variable: str) -> bool:
    """Whether it is x / (1 + x) or 1 / (1 + x), of an exponential, or a copy of that, wherever it is not a number."""
    one, inverse_logits = syntax.Number(1.0), []
    for index, statement in enumerate(statements):
        for each in syntax.walk([statement]):
            match each.value if isinstance(each, Assignment) and each.target == variable else None:
                case syntax.Operation("/", (top, syntax.Operation("+", terms))):
                    inverse_logits.append(one in terms and top in terms)
                case syntax.Name(name):
                    inverse_logits.append(_is_share(statements[:index], name))
                case syntax.Operation() | syntax.Call():
                    return False
    return (
        bool(inverse_logits)
        and all(inverse_logits)
        and not syntax.sources(statements, variable).isdisjoint(EXPONENTIALS)
    )


def _marks(model: Model) -> Iterator[tuple[int, re.Match[str]]]:
    for line in _MARKER.finditer(model.control.text):
        if not (mark := _MARK.fullmatch(line[1].upper())):
            advice = f"Write {marker('CL')}, and after it perhaps multiply VARIABLE or add to VARIABLE."
            raise InputError(model.control.where(line.start()), "cannot read this mark", advice)
        yield line.start(), mark


def _marked(model: Model, parameter: str, time_varying: bool, ready: int) -> Slot | None:
    if not (marks := [(offset, mark) for offset, mark in _marks(model) if mark[1] == parameter]):
        return None
    offset, (_, verb, variable) = marks[-1][0], marks[-1][1].groups()
    where = model.control.where(offset)
    if len(marks) > 1:
        raise InputError(where, f"the effects on {parameter} are marked twice", "Keep one mark.")
    record = next((each for each in model.control.find(*model.code) if each.start < offset < each.end), None)
    if record is None or any(each.start < offset < each.end for each in model.statements):
        raise InputError(where, "this mark is inside an IF, or outside the code", "Move it to $PK, $PRED or $ERROR.")
    own = model.code[record.name]
    earlier = syntax.assigned(each for each in own if each.start < offset)
    variable = variable or (f"TV{parameter}" if f"TV{parameter}" in earlier else parameter)
    if variable not in earlier:
        advice = did_you_mean(variable, earlier) or "Move it down."
        raise InputError(where, f"{variable} is not set above this mark", advice)
    position = model.statements.index(own[0]) + sum(each.start < offset for each in own)
    before, after = model.statements[:position], model.statements[position:]
    if not _is_used(model, variable, after):
        raise InputError(where, f"nothing below this mark uses {variable}", "Move it up.")
    if ready >= position:
        raise InputError(where, f"a covariate of {parameter} is computed below this mark", "Compute it above.")
    in_mu = any(name.startswith("MU_") for name in _reached(variable, after))
    if variable.startswith("MU_") or (in_mu and time_varying):
        found = "this mark would set a MU twice, or put a covariate that varies in time in one"
        raise InputError(where, found, f"Take the mark out, or put it below {parameter}.")
    scale = _scale_of(variable, before, after)
    if verb:
        scale = "plain" if verb == "MULTIPLY" else "log" if scale == "log" else "logit"
    return Slot(variable, offset, scale, in_mu)


def _reached(variable: str, after: Sequence[Statement], bypassing: str = "") -> set[str]:
    reached = {variable}
    for target, inputs in syntax.flows(after):
        if inputs & reached and target != bypassing:
            reached.add(target)
    return reached


def _is_used(model: Model, variable: str, after: Sequence[Statement], bypassing: str = "") -> bool:
    """Whether it has a say in the predictions, other than by way of the variable `bypassing`."""
    reached = _reached(variable, after, bypassing)
    opaque = " ".join(
        model.control.text[each.start : each.end] for each in syntax.walk(after) if isinstance(each, syntax.Other)
    )
    return not reached.isdisjoint(re.findall(r"\w+", opaque.upper())) or any(
        name == "Y" or "(" in name or ("PK" in model.code and _PREDPP_PARAMETER.fullmatch(name)) for name in reached
    )
