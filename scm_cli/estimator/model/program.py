"""Everything that a kernel computes, as graphs. Two equal programs share one compiled kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal, TypeVar

from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import Node

Nodes = tuple[Node, ...]
Method = Literal["FO", "FOCE", "LAPLACE"]

TIME_IN_STEP = graph.leaf("time", None, graph.STATE)
"""The T of $DES."""


def amount(compartment: int) -> Node:
    """Compartments count from 0 here, and from 1 in the control stream."""
    return graph.leaf("amount", compartment, graph.STATE)


def earlier_amount(compartment: int) -> Node:
    """What $PK sees: the amount before the advance to this record."""
    return graph.leaf("earlier amount", compartment, graph.CARRIED)


@dataclass(frozen=True)
class Events:
    """What each record does. An item that no record uses is the constant 0."""

    time: Node
    reset: Node
    dose: Node
    compartment: Node
    amount: Node
    rate: Node
    interval: Node
    additional: Node
    steady_state: Node
    emptied: Node
    """1 + the compartment that the record turns off."""


@dataclass(frozen=True)
class Input:
    """How doses enter one compartment. `rate` and `duration` are None where no dose asks for them."""

    compartment: int
    bioavailability: Node
    lag: Node
    rate: Node | None
    duration: Node | None
    stated_rate: bool
    """Whether any dose has its rate in the data."""

    @property
    def infused(self) -> bool:
        return self.stated_rate or self.rate is not None or self.duration is not None

    @property
    def timing(self) -> tuple[Node | None, ...]:
        """What decides when a dose begins and ends."""
        return (self.lag, self.rate, self.duration, self.bioavailability if self.stated_rate or self.rate else None)


@dataclass(frozen=True)
class ClosedForm:
    """A central compartment with up to two peripheral ones, and perhaps a depot before it."""

    elimination: Node
    exchange: tuple[tuple[Node, Node], ...]
    """The rate constants to and from each peripheral compartment."""
    absorption: Node | None


@dataclass(frozen=True)
class Equations:
    slopes: Nodes
    jacobian: tuple[Nodes, ...]
    """Each slope's derivatives by each amount, and last by time."""
    relative_tolerance: float
    absolute_tolerance: float


@dataclass(frozen=True)
class Kinetics:
    system: ClosedForm | Equations
    inputs: tuple[Input, ...]
    initial: Nodes


@dataclass(frozen=True)
class Observation:
    observed: Node
    dv: Node
    prediction: Node
    """Y with every EPS at 0."""
    variance: Node
    kind: Node
    """As F_FLAG: Y is a prediction (0), a likelihood (1) or -2 times a log-likelihood (2)."""
    deviance: Node
    """What a record that is not normally distributed adds to the OFV."""
    group_size: int = 1
    """The most observations that share their EPS through L2. The next three matter only above 1."""
    group_end: Node = graph.TRUE
    loadings: Nodes = ()
    """dY/dEPS."""
    weighted_loadings: Nodes = ()
    """SIGMA times the loadings."""


@dataclass(frozen=True)
class Program:
    method: Method
    interaction: bool
    etas: int
    observation: Observation
    exits: Node
    carried: tuple[tuple[str, Node], ...] = ()
    """Each variable that a later record reads, with its value at the end of this one."""
    events: Events | None = None
    kinetics: Kinetics | None = None
    kinetics_change: Node = graph.TRUE
    """Whether the kinetic parameters may differ from those of the record before."""
    reported: Nodes = ()
    """To be written out at each record, with their first derivatives by ETA."""
    inputs: int = 0


Part = TypeVar("Part")


def nodes_in(part: object) -> Iterator[Node]:
    if isinstance(part, Node):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from nodes_in(item)
    elif is_dataclass(part):
        for field in fields(part):
            yield from nodes_in(getattr(part, field.name))


def substituted(part: Part, replacements: dict[Node, Node]) -> Part:
    roots = list(nodes_in(part))
    new = dict(zip(roots, graph.substitute(roots, replacements), strict=True))

    def rebuild(item: Any) -> Any:
        if isinstance(item, Node):
            return new[item]
        if isinstance(item, tuple):
            return tuple(map(rebuild, item))
        if is_dataclass(item) and not isinstance(item, type):
            return replace(item, **{field.name: rebuild(getattr(item, field.name)) for field in fields(item)})
        return item

    return rebuild(part)
