"""Expression graphs. Equal expressions are one object, so that comparing and hashing them is free."""

import math
from collections.abc import Callable, Container, Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from scm_cli.estimator.arithmetic import SLOPES, Arithmetic

# What a node's value depends on.
DATA, PARAMETER, ETA, EPS, STATE, CARRIED = (1 << bit for bit in range(6))

COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "/=": np.not_equal,
}
LOGIC = {"AND": np.logical_and, "OR": np.logical_or, "NOT": np.logical_not}
NUMPY: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **LOGIC,
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "floor", "sin", "cos")},
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "select": np.where,
    "asin": np.arcsin,
    "atan": np.arctan,
    "erfc": np.vectorize(math.erfc, otypes=[float]),
}

_NODES: WeakValueDictionary[Hashable, "Node"] = WeakValueDictionary()


class Node(Arithmetic):
    """An operation on `args`, or a leaf that `key` identifies: a constant's value, a column's label..."""

    __slots__ = ("__weakref__", "args", "depends", "key", "op")

    def __init__(self, op: str, args: tuple["Node", ...], key: Any, depends: int) -> None:
        self.op, self.args, self.key, self.depends = op, args, key, depends

    @classmethod
    def lift(cls, value: "Node | float") -> "Node":
        return value if isinstance(value, Node) else leaf("constant", float(value), 0)

    def combine(self, operator: str, other: "Node") -> "Node":
        return make(operator, self, other)

    def apply(self, function: str) -> "Node":
        return make(function, self)

    def __pow__(self, exponent: "Node | float") -> "Node":
        return make("**", self, exponent)

    def __and__(self, other: "Node") -> "Node":
        return make("AND", self, other)

    def __or__(self, other: "Node") -> "Node":
        return make("OR", self, other)

    def __invert__(self) -> "Node":
        return make("NOT", self)

    @property
    def is_logical(self) -> bool:
        return self.op in COMPARISONS or self.op in LOGIC

    def depends_only_on(self, kinds: int) -> bool:
        return not self.depends & ~kinds


def leaf(op: str, key: Hashable, depends: int) -> Node:
    return _intern(op, (), key, depends)


def _intern(op: str, args: tuple[Node, ...], key: Hashable, depends: int) -> Node:
    node = _NODES.get((op, args, key))
    if node is None:
        node = _NODES[op, args, key] = Node(op, args, key, depends)
    return node


ZERO, ONE = Node.lift(0), Node.lift(1)
FALSE, TRUE = ZERO, ONE


def column(label: str) -> Node:
    return leaf("column", label, DATA)


def select(condition: Node, then: Node | float, otherwise: Node | float) -> Node:
    return make("select", condition, then, otherwise)


def make(op: str, *operands: Node | float) -> Node:
    args = tuple(map(Node.lift, operands))
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return Node.lift(float(NUMPY[op](*(arg.key for arg in args))))
    depends = 0
    for arg in args:
        depends |= arg.depends
    return _simplify(op, args) or _intern(op, args, None, depends)


def _simplify(op: str, args: tuple[Node, ...]) -> Node | None:
    left, right = args[0], args[-1]
    if op == "select":
        if left.op == "constant" or args[1] is right:
            return right if left is FALSE else args[1]
    elif op in ("+", "*", "AND", "OR"):
        neutral, absorbing = {"+": (ZERO, None), "OR": (FALSE, TRUE)}.get(op, (ONE, ZERO))
        if absorbing in args:
            return absorbing
        if neutral in args:
            return right if left is neutral else left
        if op in "+*":
            return _gather(op, left, right)
    elif (op, right) in (("-", ZERO), ("/", ONE), ("**", ONE)) or (op, left) == ("/", ZERO):
        return left
    elif op == "**" and right.op == "constant":
        if right.key == 0.5:
            return left.apply("sqrt")
        if right.key in range(2, 9):
            half = int(right.key) // 2
            return left**half * left ** (int(right.key) - half)
    return None


def _gather(op: str, left: Node, right: Node) -> Node | None:
    """Bring the THETAs of a product or sum together: (t1 * EXP(ETA)) * t2 is (t1 * t2) * EXP(ETA).

    A covariate effect then joins the typical value wherever the code applies it, and leaves the kernel as it is.
    """

    def is_typical(node: Node) -> bool:
        return bool(node.depends & PARAMETER) and node.depends_only_on(DATA | PARAMETER)

    if is_typical(right) and not left.depends_only_on(DATA | PARAMETER):
        return make(op, right, left)
    if is_typical(left) and right.op == op and not is_typical(right) and is_typical(right.args[0]):
        return make(op, make(op, right.args[0], left), right.args[1])
    return None


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes under the roots, each after its arguments, without going into those that are known."""
    order: dict[Node, None] = {}
    pending = list(roots)[::-1]
    while pending:
        node = pending[-1]
        if node in order or node in known:
            pending.pop()
        elif missing := [arg for arg in node.args if arg not in order and arg not in known]:
            pending += missing[::-1]
        else:
            order[pending.pop()] = None
    return list(order)


def leaves(roots: Iterable[Node], op: str) -> list[Node]:
    return [node for node in ordered(roots) if node.op == op]


def frontier(roots: Iterable[Node], inside: Callable[[Node], bool]) -> list[Node]:
    """The largest subexpressions for which `inside` holds, constants aside, in the order first met."""
    found, seen = [], set()
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen and node.op != "constant":
            seen.add(node)
            if inside(node):
                found.append(node)
            else:
                pending += node.args[::-1]
    return found


def substitute(roots: Iterable[Node], replacements: dict[Node, Node]) -> list[Node]:
    roots = list(roots)
    new = dict(replacements)
    for node in ordered(roots, replacements):
        args = tuple(new[arg] for arg in node.args)
        new[node] = node if args == node.args else make(node.op, *args)
    return [new[root] for root in roots]


def derivatives(roots: Iterable[Node], variables: Container[Node]) -> list[dict[Node, Node]]:
    """For each root, its derivative by each of the variables on which it depends."""
    roots = list(roots)
    slopes: dict[Node, dict[Node, Node]] = {}
    for node in ordered(roots):
        if node in variables:
            slopes[node] = {node: ONE}
            continue
        inner = [slopes[arg] for arg in node.args]
        involved = {} if node.is_logical else {variable: None for each in inner for variable in each}
        chained = {variable: _chain(node, [each.get(variable, ZERO) for each in inner]) for variable in involved}
        slopes[node] = {variable: slope for variable, slope in chained.items() if slope is not ZERO}
    return [slopes[root] for root in roots]


def _chain(node: Node, slopes: list[Node]) -> Node:
    x, y, dx, dy = node.args[0], node.args[-1], slopes[0], slopes[-1]
    match node.op:
        case "+" | "-":
            return make(node.op, dx, dy)
        case "*":
            return dx * y + x * dy
        case "/":
            return (dx - node * dy) / y
        case "select":
            return select(x, slopes[1], dy)
        case "**":
            by_base = ZERO if dx is ZERO else dx * y * x ** (y - 1)
            by_exponent = ZERO if dy is ZERO else dy * node * x.apply("log")
            return select(make("==", x, 0), select(make("==", y, 1), dx, 0), by_base + by_exponent)
    return dx * SLOPES[node.op](x, node)


class Evaluation:
    """Evaluates the same roots with NumPy again and again; `known` holds what does not change."""

    def __init__(self, roots: Iterable[Node], known: dict[Node, Any]) -> None:
        self.roots = list(roots)
        nodes = ordered(self.roots, known)
        self.known = known | {node: np.float64(node.key) for node in nodes if node.op == "constant"}
        self.steps = [(node, NUMPY[node.op]) for node in nodes if node.args]

    def __call__(self, values: dict[Node, Any]) -> list[Any]:
        values = self.known | values
        with np.errstate(all="ignore"):
            for node, function in self.steps:
                values[node] = function(*[values[arg] for arg in node.args])
        return [values[root] for root in self.roots]
