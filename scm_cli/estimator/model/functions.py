"""The functions of abbreviated code, in terms of the few that graphs have."""

import math
from collections.abc import Callable
from functools import reduce

from scm_cli.estimator.arithmetic import polynomial
from scm_cli.estimator.model.graph import Node, make, select
from scm_cli.nonmem.replacements import CHOICE

# NONMEM's protected functions (Introduction to NONMEM 7, "Stable Routines") keep clear of these.
_SMALL = 2.8e-103
_LARGEST_EXPONENT = 100.0


def _abs(x: Node) -> Node:
    return select(make("<", x, 0), -x, x)


def _min(*values: Node) -> Node:
    return reduce(lambda a, b: select(make("<=", a, b), a, b), values)


def _max(*values: Node) -> Node:
    return reduce(lambda a, b: select(make(">=", a, b), a, b), values)


def _int(x: Node) -> Node:
    return select(make("<", x, 0), -(-x).apply("floor"), x.apply("floor"))


def _gamln(x: Node) -> Node:
    """Stirling's series at x + 10, brought back by gamma(x + 1) = x gamma(x). Absolute error near 1e-14."""
    z = x + 10
    series = polynomial(1 / (z * z), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]) / z
    rising = reduce(Node.__mul__, (x + k for k in range(10)))
    return (z - 0.5) * z.apply("log") - z + math.log(2 * math.pi) / 2 + series - rising.apply("log")


def _not_zero(x: Node) -> Node:
    return select(make("<", _abs(x), _SMALL), _SMALL, x)


def _unit_range(x: Node) -> Node:
    return _max(_min(x, Node.lift(1 - 1e-10)), Node.lift(-1 + 1e-10))


_PLAIN: dict[str, Callable[[Node], Node]] = {
    "EXP": lambda x: x.apply("exp"),
    "LOG": lambda x: x.apply("log"),
    "LOG10": lambda x: x.apply("log") / math.log(10),
    "SQRT": lambda x: x.apply("sqrt"),
    "SIN": lambda x: x.apply("sin"),
    "COS": lambda x: x.apply("cos"),
    "TAN": lambda x: x.apply("sin") / x.apply("cos"),
    "ASIN": lambda x: x.apply("asin"),
    "ACOS": lambda x: math.pi / 2 - x.apply("asin"),
    "ATAN": lambda x: x.apply("atan"),
    "ABS": _abs,
    "INT": _int,
}
_UNARY: dict[str, Callable[[Node], Node]] = {
    **_PLAIN,
    **{f"D{name}": function for name, function in _PLAIN.items()},
    "PHI": lambda x: 0.5 * (x * -math.sqrt(0.5)).apply("erfc"),
    "GAMLN": _gamln,
    "PEXP": lambda x: _min(x, Node.lift(_LARGEST_EXPONENT)).apply("exp"),
    "PLOG": lambda x: _max(x, Node.lift(_SMALL)).apply("log"),
    "PLOG10": lambda x: _UNARY["PLOG"](x) / math.log(10),
    "PSQRT": lambda x: _max(x, Node.lift(0)).apply("sqrt"),
    "PDZ": lambda x: 1 / _not_zero(x),
    "PZR": _not_zero,
    "PNP": lambda x: _max(x, Node.lift(_SMALL)),
    "PHE": lambda x: _min(x, Node.lift(_LARGEST_EXPONENT)),
    "PNG": lambda x: _max(x, Node.lift(0)),
    "PTAN": lambda x: x.apply("sin") / _not_zero(x.apply("cos")),
    "PATAN": _PLAIN["ATAN"],
    "PASIN": lambda x: _PLAIN["ASIN"](_unit_range(x)),
    "PACOS": lambda x: _PLAIN["ACOS"](_unit_range(x)),
}


def protected(name: str) -> str:
    """What `$ABBREVIATED PROTECT` calls in the place of a function."""
    return guarded if (guarded := f"P{name.removeprefix('D')}") in _UNARY else name


def protected_operation(operator: str, left: Node, right: Node) -> Node:
    if operator == "/":
        return left / _not_zero(right)
    whole = right.op == "constant" and right.key.is_integer()
    return make(operator, left, right) if operator != "**" or whole else _UNARY["PEXP"](right * _UNARY["PLOG"](left))


def call(name: str, arguments: list[Node]) -> Node | None:
    """The function's value, or None if there is no such function of that many arguments."""
    if name in _UNARY and len(arguments) == 1:
        return _UNARY[name](arguments[0])
    if name in ("MIN", "DMIN1", "MAX", "DMAX1") and len(arguments) > 1:
        return _min(*arguments) if "MIN" in name else _max(*arguments)
    if name == CHOICE:
        item, *options = arguments
        return reduce(Node.__add__, (select(make("==", item, n), each, 0) for n, each in enumerate(options, 1)))
    if name in ("MOD", "DMOD") and len(arguments) == 2:
        return arguments[0] - _int(arguments[0] / arguments[1]) * arguments[1]
    return None
