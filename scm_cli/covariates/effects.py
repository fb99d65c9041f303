"""A relation's code and coefficients, from the template of its form."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from scm_cli.covariates.forms import CATEGORICAL, OPEN_THETA, STATES, Form, bounded_theta, fixed_theta
from scm_cli.covariates.placement import Slot
from scm_cli.covariates.statistics import Covariate
from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem.code import read_snippet
from scm_cli.nonmem.numbers import write_number
from scm_cli.nonmem.syntax import assigned, names_read
from scm_cli.nonmem.thetas import Theta
from scm_cli.resources import Templates

_OWN_THETA = re.compile(r"THETA\(OWN_(\d+)\)")
_NUMBERED_THETA = re.compile(r"\bTHETA\s*\(\s*(\d+)\s*\)", re.I)
_STATISTICS = ("reference", "minimum", "maximum", "median", "mean")


class UnsuitedFormError(InputError):
    """The covariate's values do not allow this form."""


@dataclass(frozen=True)
class Effect:
    factor: str
    """The variable that the code sets, which is 1 where the covariate has no effect, or 0 if it is `additive`."""
    lines: tuple[str, ...]
    thetas: tuple[Theta, ...]
    slot: Slot
    additive: bool

    @property
    def scale(self) -> str:
        """What the form's formula gives: a factor, or a term of the logarithm or of the logit."""
        return "factor" if not self.additive else "log" if self.slot.scale in ("plain", "log") else "logit"

    @property
    def term(self) -> str:
        return self.factor if self.additive else f"LOG({self.factor})"

    def definition(self, first_theta: int) -> list[str]:
        return [_OWN_THETA.sub(lambda match: f"THETA({first_theta + int(match[1])})", line) for line in self.lines]

    @property
    def application(self) -> str:
        variable, factor = self.slot.variable, f"EXP({self.factor})" if self.additive else self.factor
        formula = {"plain": f"{variable}*{factor}", "share": f"{variable}*{factor}/(1 + {variable}*({factor} - 1))"}
        return f"{variable} = {formula.get(self.slot.scale, f'{variable} + {self.term}')}"


@dataclass(frozen=True)
class Surroundings:
    """What all effects in one model have in common."""

    templates: Templates
    missing: float
    names: Collection[str]
    """The model's columns and variables."""


def literal(value: float) -> str:
    """A number that can stand after any operator."""
    return f"({write_number(value)})" if value < 0 else write_number(value)


def render_effect(
    around: Surroundings,
    form: Form,
    factor: str,
    covariate: Covariate,
    levels: Sequence[tuple[float, ...]],
    slot: Slot,
    fixed: Sequence[float],
) -> Effect:
    """`levels` has, for each coefficient of a categorical effect, the codes that it applies to."""
    thetas: list[Theta] = []

    def theta(lower: float, initial: float, upper: float) -> str:
        thetas.append(bounded_theta(lower, initial, upper))
        return f"THETA(OWN_{len(thetas) - 1})"

    def require(condition: bool, need: str) -> str:
        if not condition:
            span = f"{covariate.minimum:g} to {covariate.maximum:g}, with the reference at {covariate.reference:g}"
            raise UnsuitedFormError(
                form.where, f"{need}, but {covariate.name} runs from {span}", "Choose another form."
            )
        return ""

    reference, statistics = covariate.reference, {name: getattr(covariate, name) for name in _STATISTICS}
    shipped = form.code is None and around.templates.is_shipped(form.template)
    additive = _is_additive(form, slot, shipped, bool(fixed))
    context = {
        "factor": factor,
        "covariate": covariate.name,
        "centred": f"{covariate.name} {'+' if reference < 0 else '-'} {write_number(abs(reference))}",
        "levels": levels,
        **statistics,
        **{"theta": theta, "require": require, "number": literal, "log": math.log, "exp": math.exp},
    }
    if form.code is None:
        name = f"effects/additive/{form.name}.j2" if additive and shipped else form.template
        text, source = around.templates.render(name, **context), str(around.templates.find(name))
    else:
        text, source = around.templates.render_text(form.code, form.where, **context), form.where
        numbers = sorted({int(number) for number in _NUMBERED_THETA.findall(text)})
        text = _NUMBERED_THETA.sub(lambda match: f"THETA(OWN_{len(thetas) + numbers.index(int(match[1]))})", text)
        thetas += [OPEN_THETA] * len(numbers)
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    neutral = f"{factor} = {int(not additive)}"
    if not shipped:
        _check(lines, factor, bool(thetas), around.names, source)
        # Else a record that no branch covers would keep the value of the record before.
        lines = lines if lines[0].startswith(f"{factor} =") else [neutral, *lines]
    own_branch = not shipped and f"{around.missing:g}" in text
    if covariate.subjects_missing and not own_branch and not (shipped and form.name == CATEGORICAL):
        lines = _unless_missing(lines, neutral, covariate.name, around.missing)
    if fixed and len(fixed) != len(thetas):
        found = f"fixed has {len(fixed)} values, but the effect of {covariate.name} has {len(thetas)}"
        raise InputError(form.where, found, "Give one for each.")
    thetas = list(map(fixed_theta, fixed)) or form.adjusted(thetas, statistics, f"the effect of {covariate.name}")
    return Effect(factor, tuple(lines), tuple(thetas), slot, additive)


def _is_additive(form: Form, slot: Slot, shipped: bool, fixed: bool) -> bool:
    """On a logit the forms are terms. In a logarithm or a MU they are where that is the same model, and linear."""
    if slot.scale in ("logit", "share"):
        return shipped or form.name not in STATES or form.code is not None
    if form.name == CATEGORICAL:
        return shipped and (slot.in_mu or slot.scale == "log") and not (fixed or form.has_own_values)
    return shipped and slot.scale == "log" and form.name in ("exponential", "power")


def _unless_missing(lines: list[str], neutral: str, covariate: str, missing: float) -> list[str]:
    if not any(re.search(r"\*\*|/|EXP|LOG|SQRT", line, re.IGNORECASE) for line in lines):
        return [*lines, f"IF ({covariate}.EQ.{literal(missing)}) {neutral}"]
    # The missing code must not reach an operation that could fail on it.
    return [neutral, f"IF ({covariate}.NE.{literal(missing)}) THEN", *(f"  {line}" for line in lines), "ENDIF"]


def _check(lines: list[str], factor: str, has_thetas: bool, names: Collection[str], source: str) -> None:
    code = read_snippet([_OWN_THETA.sub("THETA(1)", line) for line in lines], Path(f"{source}, as rendered"))
    own = assigned(code)
    if factor not in own or not has_thetas:
        advice = "Write {{ factor }} = ... {{ theta(...) }}, or in a .scm file PARCOV = ... THETA(1)."
        raise InputError(source, "this form sets no factor or has no coefficient", advice)
    if re.search(r"\b(ETA|EPS|ERR)\s*\(", "\n".join(line.partition(";")[0] for line in lines), re.I):
        raise InputError(source, "this form uses a random effect", "Keep ETA and EPS out of covariate effects.")
    for name in own:
        if name in names:
            raise InputError(source, f"this form sets {name}, which is the model's own", "Choose another name.")
    for name in sorted(names_read(code, calls=False) - {*own, *names}):
        found = f"this form reads {name}, which is neither a column nor a variable"
        raise InputError(source, found, did_you_mean(name, [*names, *_STATISTICS]) or "Correct it.")
