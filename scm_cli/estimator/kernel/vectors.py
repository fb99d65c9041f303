"""Values of a kernel under construction. Using one writes the instruction that will compute it."""

import math
import operator
from dataclasses import dataclass, field
from typing import Any

from scm_cli.estimator.arithmetic import Arithmetic, polynomial
from scm_cli.estimator.kernel.assembler import Function

_FOLD = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "/=": operator.ne,
}
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


@dataclass
class Frame:
    """A function that is being written, and the lanes that the code at this point acts on."""

    function: Function
    active: "Mask"
    build: Any = field(repr=False)


FRAMES: list[Frame] = []


def code() -> Function:
    return FRAMES[-1].function


class Mask:
    """A truth value for each lane."""

    __slots__ = ("known", "text")

    def __init__(self, text: str, known: bool | None = None) -> None:
        self.text, self.known = text, known

    @classmethod
    def of(cls, value: bool) -> "Mask":
        return cls(code().constant(value), value)

    def _logic(self, name: str, other: "Mask", neutral: bool) -> "Mask":
        if self.known is neutral or other.known is (not neutral):
            return other
        if other.known is neutral or self.known is (not neutral):
            return self
        return Mask(code().logic(name, self.text, other.text))

    def __and__(self, other: "Mask") -> "Mask":
        return self._logic("and", other, True)

    def __or__(self, other: "Mask") -> "Mask":
        return self._logic("or", other, False)

    def __invert__(self) -> "Mask":
        if self.known is not None:
            return Mask.of(not self.known)
        return Mask(code().logic("xor", self.text, code().constant(True)))


class Vector(Arithmetic):
    """A double for each lane."""

    __slots__ = ("known", "text")

    def __init__(self, text: str, known: float | None = None) -> None:
        self.text, self.known = text, known

    @classmethod
    def lift(cls, value: "Vector | float") -> "Vector":
        return value if isinstance(value, Vector) else cls(code().constant(float(value)), float(value))

    def combine(self, operator: str, other: "Vector") -> "Vector":
        if self.known is not None and other.known is not None and (operator != "/" or other.known):
            return self.lift(_FOLD[operator](self.known, other.known))
        if other.known == (operator in "*/") or (self.known == 0 and operator in "*/"):
            return self
        if (self.known == (operator == "*") and operator in "+*") or (other.known == 0 and operator == "*"):
            return other
        return Vector(code().arithmetic(operator, self.text, other.text))

    def apply(self, function: str) -> "Vector":
        if function in ("sqrt", "floor", "fabs"):
            return Vector(code().instruction(function, self.text))
        # LLVM would call the C library for each lane's exp and log, which is most of a model's cost.
        if function in ("exp", "log"):
            return _exp(self) if function == "exp" else _log(self)
        return Vector(code().library(function, self.text))

    def compare(self, operator: str, other: "Vector | float") -> Mask:
        other = self.lift(other)
        if self.known is not None and other.known is not None:
            return Mask.of(_TESTS[operator](self.known, other.known))
        return Mask(code().compare(operator, self.text, other.text))

    def __lt__(self, other: "Vector | float") -> Mask:
        return self.compare("<", other)

    def __le__(self, other: "Vector | float") -> Mask:
        return self.compare("<=", other)

    def __gt__(self, other: "Vector | float") -> Mask:
        return self.compare(">", other)

    def __ge__(self, other: "Vector | float") -> Mask:
        return self.compare(">=", other)

    def __abs__(self) -> "Vector":
        return self.apply("fabs")

    def equals(self, other: "Vector | float") -> Mask:
        return self.compare("==", other)

    @property
    def nonzero(self) -> Mask:
        return self.compare("/=", 0)

    @property
    def finite(self) -> Mask:
        return abs(self) < math.inf


class Index:
    """An integer that is the same in all lanes."""

    __slots__ = ("text",)

    def __init__(self, value: "Index | int | str") -> None:
        self.text: str = value.text if isinstance(value, Index) else str(value)

    def _combine(self, operator: str, other: "Index | int") -> "Index":
        if Index(other).text == ("1" if operator == "*" else "0"):
            return self
        return Index(code().integer_arithmetic(operator, self.text, Index(other).text))

    def __add__(self, other: "Index | int") -> "Index":
        return self._combine("+", other)

    def __sub__(self, other: "Index | int") -> "Index":
        return self._combine("-", other)

    def __mul__(self, other: "Index | int") -> "Index":
        return self._combine("*", other)

    def __rsub__(self, other: int) -> "Index":
        return Index(other) - self

    __radd__, __rmul__ = __add__, __mul__

    def at_most(self, other: "Index | int") -> "Index":
        return Index(code().integer_minimum(self.text, Index(other).text))

    @property
    def vector(self) -> Vector:
        return Vector(code().broadcast(self.text, integer=True))


def where(mask: Mask, then: Vector | float, otherwise: Vector | float) -> Vector:
    """Choose, and never multiply by a mask: the other value may be NaN."""
    then, otherwise = Vector.lift(then), Vector.lift(otherwise)
    if mask.known is not None or then.text == otherwise.text:
        return then if mask.known else otherwise
    return Vector(code().select(mask.text, then.text, otherwise.text))


def minimum(left: Vector, right: Vector | float) -> Vector:
    """`right` where either is NaN; `maximum` likewise."""
    return where(left < right, left, right)


def maximum(left: Vector, right: Vector | float) -> Vector:
    return where(left > right, left, right)


def _exp(x: Vector) -> Vector:
    """exp(x) = 2**k exp(r) with |r| <= ln(2) / 2. Results below 1e-307 are 0, as subnormals are slow."""
    k = (x * (1 / math.log(2)) + 0.5).apply("floor")
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    twice = 2 + r * (2 + r * polynomial(r, [2 / math.factorial(n) for n in range(2, 14)]))
    value = twice * Vector(code().power_of_two((k - 1).text))
    return where(x < -707, 0, where(x > 709.79, math.inf, value))


def _log(x: Vector) -> Vector:
    """log(x) = k ln(2) + 2 artanh((m - 1) / (m + 1)), where x = 2**k m and m is near 1."""
    tiny = x < 1e-300
    m, k = map(Vector, code().split(where(tiny, x * 2.0**60, x).text))
    high = m > math.sqrt(2)
    m, k = where(high, m * 0.5, m), k + where(high, 1, 0) - where(tiny, 60, 0)
    s = (m - 1) / (m + 1)
    series = s * s * s * polynomial(s * s, [2 / (2 * n + 1) for n in range(1, 11)])
    value = k * _LN2_HIGH + (2 * s + (series + k * _LN2_LOW))
    return where(x > 0, where(x < math.inf, value, x), where(x.equals(0), -math.inf, math.nan))
