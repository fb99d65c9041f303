"""Writes the code that computes graph nodes as jets."""

import math
from collections.abc import Callable, Mapping

from scm_cli.estimator.kernel.flow import decide
from scm_cli.estimator.kernel.jets import Jet, Kept, choose
from scm_cli.estimator.kernel.vectors import Mask, where
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import Node

Leaves = Mapping[str, Callable[[Node], Jet]]
"""How to get each kind of leaf."""


class Evaluator:
    """Good for one block of code and those inside it, as it reuses what it has computed."""

    def __init__(self, leaves: Leaves, kept: Mapping[Node, Kept]) -> None:
        self._leaves, self._kept = leaves, kept
        self._jets: dict[Node, Jet] = {}
        self._masks: dict[Node, Mask] = {}

    def __contains__(self, node: object) -> bool:
        return node in self._jets or node in self._masks or node in self._kept

    def __call__(self, root: Node) -> Jet:
        self._compute(root)
        return self._jet(root)

    def mask(self, root: Node) -> Mask:
        """A condition, or whether a number is not 0."""
        self._compute(root)
        return self._mask(root)

    def _jet(self, node: Node) -> Jet:
        if node not in self._jets:
            self._jets[node] = Jet.lift(where(self._masks[node], 1, 0)) if node.is_logical else self._kept[node].get()
        return self._jets[node]

    def _mask(self, node: Node) -> Mask:
        return self._masks[node] if node.is_logical else self._jet(node).value.nonzero

    def _compute(self, root: Node) -> None:
        for node in graph.ordered([root], self):
            if node.is_logical:
                self._masks[node] = self._condition(node)
            else:
                self._jets[node] = self._number(node)

    def _condition(self, node: Node) -> Mask:
        left, right = node.args[0], node.args[-1]
        if node.op in graph.LOGIC:
            a, b = self._mask(left), self._mask(right)
            return ~a if node.op == "NOT" else a & b if node.op == "AND" else a | b
        mask = self._jet(left).value.compare(node.op, self._jet(right).value)
        return mask if node.depends_only_on(graph.DATA) else decide(mask)

    def _number(self, node: Node) -> Jet:
        if node.op == "constant":
            return Jet.lift(node.key)
        if not node.args:
            return self._leaves[node.op](node)
        if node.op == "select":
            return choose(self._mask(node.args[0]), self._jet(node.args[1]), self._jet(node.args[2]))
        left, right = self._jet(node.args[0]), self._jet(node.args[-1])
        if len(node.args) == 1:
            return left.apply(node.op)
        return _power(left, right) if node.op == "**" else left.combine(node.op, right)


def _power(base: Jet, exponent: Jet) -> Jet:
    """As Fortran's, with a negative base allowed for whole exponents, and no NaN in the derivatives at 0."""
    x, y = base.value, exponent.value
    magnitude = (exponent * base.scaled(where(x < 0, -1, 1)).apply("log")).apply("exp")
    remainder = y - 2 * (y * 0.5).apply("floor")
    sign = where((x >= 0) | remainder.equals(0), 1, where(remainder.equals(1), -1, math.nan))
    at_zero = choose(y.equals(1), base, Jet.lift(where(y > 0, 0, where(y < 0, math.inf, 1))))
    return choose(x.equals(0), at_zero, magnitude.scaled(sign))
