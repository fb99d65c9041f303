"""A relation's code and coefficients, from the template of its form."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from pathlib import Path

from scm_cli.covariates.statistics import Covariate
from scm_cli.errors import InputError
from scm_cli.nonmem.code import read_code
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.numbers import write_number
from scm_cli.nonmem.syntax import assigned, names_read
from scm_cli.nonmem.thetas import Theta
from scm_cli.resources import Templates

FORMS = ("exponential", "linear", "power", "hockey-stick")
CATEGORICAL = "categorical"
_OWN_THETA = re.compile(r"THETA\(OWN_(\d+)\)")


@dataclass(frozen=True)
class Effect:
    factor: str
    """The variable that the code sets, which is 1 where the covariate has no effect."""
    lines: tuple[str, ...]
    thetas: tuple[Theta, ...]

    def code(self, first_theta: int, variable: str) -> list[str]:
        """The statements that apply the effect to the variable."""
        lines = [_OWN_THETA.sub(lambda match: f"THETA({first_theta + int(match[1])})", line) for line in self.lines]
        return [*lines, f"{variable} = {variable}*{self.factor}"]


def template_of(form: str) -> str:
    return form if form.endswith(".j2") else f"effects/{form}.j2"


def literal(value: float) -> str:
    """A number that can stand after any operator."""
    return f"({write_number(value)})" if value < 0 else write_number(value)


def render_effect(
    templates: Templates,
    form: str,
    factor: str,
    covariate: Covariate,
    level: float | None,
    missing: float,
    fixed: Sequence[float],
    where: str,
) -> Effect:
    """`level` is the one level to set apart, or None for all but the reference. `where` is the scope's entry."""
    thetas: list[Theta] = []

    def theta(lower: float, initial: float, upper: float) -> str:
        # Bounds are rounded inwards, as beyond them a factor may be negative.
        roundings = ((lower, ROUND_CEILING), (initial, ROUND_HALF_EVEN), (upper, ROUND_FLOOR))
        lower, initial, upper = (float(Context(4, way).create_decimal(repr(float(value)))) for value, way in roundings)
        if not (lower < initial < upper and initial):
            raise ValueError(f"theta({lower}, {initial}, {upper}) needs an initial value inside its bounds, and not 0")
        thetas.append(Theta(lower, initial, upper, fixed=False))
        return f"THETA(OWN_{len(thetas) - 1})"

    def require(condition: bool, need: str) -> str:
        if not condition:
            span = f"{covariate.minimum:g} to {covariate.maximum:g}, with the reference at {covariate.reference:g}"
            raise InputError(where, f"{need}, but {covariate.name} runs from {span}", "Choose another form.")
        return ""

    reference = covariate.reference
    text = templates.render(
        template_of(form),
        factor=factor,
        covariate=covariate.name,
        centred=f"{covariate.name} {'+' if reference < 0 else '-'} {write_number(abs(reference))}",
        levels=[each.codes for each in covariate.other_levels if level in (None, each.code)],
        **{name: getattr(covariate, name) for name in ("reference", "minimum", "maximum", "median", "mean")},
        **{"theta": theta, "require": require, "number": literal, "log": math.log, "exp": math.exp},
    )
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    _check(lines, factor, bool(thetas), templates.find(template_of(form)) or Path(form))
    if covariate.subjects_missing and form != CATEGORICAL:
        lines = _unless_missing(lines, factor, covariate.name, missing)
    if fixed and len(fixed) != len(thetas):
        raise InputError(
            where,
            f"fixed has {len(fixed)} values, but the effect of {covariate.name} has {len(thetas)}",
            "Give one for each.",
        )
    if fixed:
        thetas = [Theta(-math.inf, value, math.inf, fixed=True) for value in fixed]
    return Effect(factor, tuple(lines), tuple(thetas))


def _unless_missing(lines: list[str], factor: str, covariate: str, missing: float) -> list[str]:
    if not any(re.search(r"\*\*|/|EXP|LOG|SQRT", line, re.IGNORECASE) for line in lines):
        return [*lines, f"IF ({covariate}.EQ.{literal(missing)}) {factor} = 1"]
    # The missing code must not reach an operation that could fail on it.
    return [f"{factor} = 1", f"IF ({covariate}.NE.{literal(missing)}) THEN", *(f"  {line}" for line in lines), "ENDIF"]


def _check(lines: list[str], factor: str, has_thetas: bool, path: Path) -> None:
    code = read_code(ControlStream("$PROBLEM\n$PK " + "\n".join(lines), Path(f"{path}, as rendered")), "PK")
    if factor not in assigned(code) or not has_thetas:
        raise InputError(
            path, "this form sets no factor or has no coefficient", "Write {{ factor }} = ... {{ theta(...) }}."
        )
    if names_read(code) & {"ETA", "EPS", "ERR"}:
        raise InputError(path, "this form uses a random effect", "Keep ETA and EPS out of covariate effects.")
