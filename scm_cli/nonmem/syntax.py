"""The syntax tree of abbreviated code. Names are in upper case; offsets are into the control stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function, or an element such as THETA(1) or A(2)."""

    name: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True)
class Operation:
    """One of `+ - * / ** < <= > >= == /= AND OR` on two operands, or `NEG` or `NOT` on one."""

    operator: str
    operands: tuple["Expression", ...]


Expression = Number | Name | Call | Operation


@dataclass(frozen=True)
class Assignment:
    start: int
    end: int
    target: str
    """A variable, or an element written without blanks, such as `DADT(1)`."""
    value: Expression


@dataclass(frozen=True)
class If:
    """An ELSE IF is an `If` that stands alone in `otherwise`."""

    start: int
    end: int
    condition: Expression
    then: tuple["Statement", ...]
    otherwise: tuple["Statement", ...]


@dataclass(frozen=True)
class While:
    start: int
    end: int
    condition: Expression
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class Other:
    """A statement that is kept but not understood: verbatim code, EXIT, CALL, WRITE and the like."""

    start: int
    end: int
    keyword: str


Statement = Assignment | If | While | Other


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, nested ones too, in the order written."""
    for statement in statements:
        yield statement
        if isinstance(statement, If):
            yield from walk(statement.then + statement.otherwise)
        elif isinstance(statement, While):
            yield from walk(statement.body)


def assigned(statements: Iterable[Statement]) -> list[str]:
    return list(dict.fromkeys(each.target for each in walk(statements) if isinstance(each, Assignment)))


def names_in(expression: Expression, calls: bool = True) -> set[str]:
    """The variables that an expression mentions, and with `calls` the functions and arrays too."""
    names, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, Name) or (calls and isinstance(node, Call)):
            names.add(node.name)
        pending += node.arguments if isinstance(node, Call) else node.operands if isinstance(node, Operation) else ()
    return names


def names_read(statements: Iterable[Statement], calls: bool = True) -> set[str]:
    expressions = (
        each.value if isinstance(each, Assignment) else each.condition
        for each in walk(statements)
        if not isinstance(each, Other)
    )
    return set().union(*(names_in(expression, calls) for expression in expressions))


def flows(statements: Iterable[Statement], conditions: frozenset[str] = frozenset()) -> Iterator[tuple[str, set[str]]]:
    """Each assignment's target with all that decides its value, the enclosing conditions included."""
    for statement in statements:
        if isinstance(statement, Assignment):
            yield statement.target, names_in(statement.value) | conditions
        elif not isinstance(statement, Other):
            body = statement.body if isinstance(statement, While) else statement.then + statement.otherwise
            yield from flows(body, conditions | names_in(statement.condition))


def sources(statements: Iterable[Statement], variable: str) -> set[str]:
    """Every name on which the variable's value at the end of the statements may depend."""
    needed = {variable}
    for target, inputs in reversed(list(flows(statements))):
        if target in needed:
            needed |= inputs
    return needed
