"""What a control stream says its parameters are for."""

import re

from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model

_COMMENT = re.compile(r"[^;\r\n]*;[ \t]*([^\r\n;]*)")


def theta_comments(model: Model) -> list[str]:
    """The name of each THETA, or the comment on its line unless other THETAs share that."""
    found = [_COMMENT.match(model.control.text, theta.span[1]) for theta in model.thetas]
    ends = [match.end() if match else None for match in found]
    return [
        theta.name or (match[1].strip() if match and ends.count(match.end()) == 1 else "")
        for theta, match in zip(model.thetas, found, strict=True)
    ]


def etas_in(model: Model, expression: syntax.Expression) -> set[int]:
    """Counting from 0."""
    names, numbers, pending = model.parameter_names["ETA"], set(), [expression]
    while pending:
        match pending.pop():
            case syntax.Call("ETA", (syntax.Number(value),)):
                numbers.add(int(value) - 1)
            case syntax.Call("ETA", (syntax.Name(name),)) if name in names:
                numbers.add(names.index(name))
            case syntax.Call(_, operands) | syntax.Operation(_, operands):
                pending += operands
    return numbers


def eta_owners(model: Model) -> list[str]:
    """For each ETA, the first variable that the code sets from it, if any."""
    owners: dict[int, str] = {}
    for statement in syntax.walk(model.statements):
        if isinstance(statement, syntax.Assignment):
            owners = dict.fromkeys(etas_in(model, statement.value), statement.target) | owners
    return [owners.get(index, "") for index in range(len(model.initial.omega))]
