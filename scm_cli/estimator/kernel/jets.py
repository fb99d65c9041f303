"""Values with their derivatives by the ETAs: Taylor polynomials, cut off after the first or second order."""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement

from scm_cli.estimator.arithmetic import SLOPES, Arithmetic
from scm_cli.estimator.kernel.flow import Array, Position
from scm_cli.estimator.kernel.vectors import Mask, Vector, where

Term = tuple[int, ...]
"""The ETAs of a monomial, sorted: () for the value, (0,) for a first derivative, (0, 0) for half a second."""


def terms_of(etas: Iterable[int], order: int) -> list[Term]:
    etas = sorted(etas)
    return [term for degree in range(order + 1) for term in combinations_with_replacement(etas, degree)]


class Jet(Arithmetic):
    """Terms that are known to be zero are absent, so a value pays only for the ETAs that it depends on."""

    __slots__ = ("order", "terms")

    def __init__(self, terms: dict[Term, Vector], order: int) -> None:
        self.terms = {term: value for term, value in terms.items() if value.known != 0}
        self.order = order

    @classmethod
    def lift(cls, value: "Jet | Vector | float") -> "Jet":
        return value if isinstance(value, Jet) else cls({(): Vector.lift(value)}, 0)

    def __getitem__(self, term: Term) -> Vector:
        return self.terms[term] if term in self.terms else Vector.lift(0)

    @property
    def value(self) -> Vector:
        return self[()]

    def with_value(self, value: Vector | float) -> "Jet":
        return Jet(self.terms | {(): Vector.lift(value)}, self.order)

    def scaled(self, factor: Vector) -> "Jet":
        return Jet({term: value * factor for term, value in self.terms.items()}, self.order)

    def combine(self, operator: str, other: "Jet") -> "Jet":
        order = max(self.order, other.order)
        if operator in "+-":
            return Jet({term: self[term].combine(operator, other[term]) for term in self.terms | other.terms}, order)
        if operator == "/":
            quotient, inverse = self.value / other.value, 1 / other.value
            reciprocal = other.chain(inverse, -(inverse * inverse), 2 * inverse * inverse * inverse)
            return ((self - other.scaled(quotient)).with_value(0) * reciprocal).with_value(quotient)
        product: dict[Term, Vector] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                if len(left) + len(right) <= order:
                    term = tuple(sorted(left + right))
                    product[term] = product[term] + a * b if term in product else a * b
        return Jet(product, order)

    def chain(self, value: Vector, slope: Vector, curvature: Vector) -> "Jet":
        """A function of this jet, given the function and its first two derivatives at the jet's value."""
        change = self.with_value(0)
        return (change.scaled(slope) + change * change.scaled(curvature * 0.5)).with_value(value)

    def apply(self, function: str) -> "Jet":
        x = self.value
        y = x.apply(function)
        if not self.with_value(0).terms:
            return Jet.lift(y)
        slope = SLOPES[function](x, y)
        second = (
            SLOPES[function](Jet({(): x, (0,): x.lift(1)}, 1), Jet({(): y, (0,): slope}, 1)) if self.order > 1 else None
        )
        return self.chain(y, slope, second[0,] if second else x.lift(0))


def choose(mask: Mask, then: Jet | float, otherwise: Jet | float) -> Jet:
    a, b = Jet.lift(then), Jet.lift(otherwise)
    return Jet({term: where(mask, a[term], b[term]) for term in a.terms | b.terms}, max(a.order, b.order))


class Jets:
    """Jets in memory, each with room for the same terms."""

    def __init__(self, size: int, terms: Sequence[Term], flat: Array | None = None) -> None:
        self.size, self.terms = size, terms
        self.order = len(terms[-1])
        self.flat = flat or Array(size * len(terms))

    def view(self, start: Position, size: int) -> "Jets":
        return Jets(size, self.terms, self.flat.view(start * len(self.terms), size * len(self.terms)))

    def __getitem__(self, index: Position) -> Jet:
        item = self.flat.view(index * len(self.terms))
        return Jet({term: item[place] for place, term in enumerate(self.terms)}, self.order)

    def __setitem__(self, index: Position, value: Jet | float) -> None:
        self._store(index, Jet.lift(value), masked=True)

    def put(self, index: Position, value: Jet | float) -> None:
        self._store(index, Jet.lift(value), masked=False)

    def _store(self, index: Position, jet: Jet, masked: bool) -> None:
        assert set(jet.terms) <= set(self.terms), "a derivative would be lost"
        item = self.flat.view(index * len(self.terms))
        for place, term in enumerate(self.terms):
            (item.__setitem__ if masked else item.put)(place, jet[term])

    def read(self) -> list[Jet]:
        return [self[index] for index in range(self.size)]

    def write(self, values: Iterable[Jet | float]) -> None:
        for index, value in enumerate(values):
            self[index] = value


class Kept:
    """A jet stored, in all lanes, for other procedures and later records. Constants take no room."""

    def __init__(self, jet: Jet) -> None:
        self._order = jet.order
        self._known = {term: value for term, value in jet.terms.items() if value.known is not None}
        self._stored = [term for term in jet.terms if term not in self._known]
        self._memory = Array(len(self._stored))
        for place, term in enumerate(self._stored):
            self._memory.put(place, jet[term])

    def get(self) -> Jet:
        return Jet(self._known | {term: self._memory[place] for place, term in enumerate(self._stored)}, self._order)
