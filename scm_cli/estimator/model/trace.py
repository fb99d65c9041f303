"""Runs abbreviated code once on symbols, which turns each variable into an expression graph."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scm_cli.errors import InputError, UnsupportedError, did_you_mean
from scm_cli.estimator.model import functions, graph
from scm_cli.estimator.model.graph import FALSE, TRUE, ZERO, Node, make, select
from scm_cli.estimator.model.records import Records
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model

_RANDOM = graph.ETA | graph.EPS | graph.STATE
_ELEMENT_TARGET = re.compile(r"(DADT|A_0|A_INITIAL|P)\(\d+\)")
_NOT_PROVIDED = frozenset(
    "NREP DOSTIM DOSREC TSTATE MNOW MNEXT MPAST MTIME MTDIFF COM I_SS ISFINL A_UFLG MIXP THETAFR OBJI".split()  # noqa: SIM905
)

Draw = Callable[[int], Node | None]
"""Gives a random number for each record, from one of the sources in `$SIMULATION`."""


class Binding(NamedTuple):
    value: Node
    """Zero where the variable has not been set."""
    unset: Node
    """The condition under which no statement has set it at this record."""


_NEVER_SET = Binding(ZERO, TRUE)


def carried(name: str) -> Node:
    """The value that a variable had at the end of the record before."""
    return graph.leaf("carried", name, graph.CARRIED)


class Tracer:
    def __init__(self, model: Model, records: Records, symbols: dict[str, Node], draw: Draw | None = None) -> None:
        """`symbols` has the names that NONMEM provides, such as `ETA(1)`. `draw` is given in a simulation."""
        self._draw = draw
        self._protect = any("PROTECT" in record.content.upper() for record in model.control.find("ABBREVIATED"))
        self.model = model
        self.records = records
        self.symbols = symbols
        self.assigned = set(syntax.assigned(model.statements))
        self.bindings: dict[str, Binding] = {}
        self.recursive: set[str] = set()
        self.first_read: dict[str, int] = {}
        self.exits = FALSE
        """The condition under which the code reaches an EXIT."""
        self._path = TRUE
        self._offset = 0

    def run(self, statements: Iterable[syntax.Statement]) -> None:
        for statement in statements:
            self._offset = statement.start
            if isinstance(statement, syntax.Assignment):
                self._assign(statement)
            elif isinstance(statement, syntax.If):
                self.branch(self._condition(statement.condition), statement.then, statement.otherwise)
            elif isinstance(statement, syntax.While):
                raise UnsupportedError(self._where, "DO WHILE")
            elif statement.keyword == "CALL" and (number := self._random_number(statement)):
                self.assigned.add("R")
                self.bindings["R"] = Binding(number, FALSE)
            elif statement.keyword == "EXIT":
                self.exits |= self._path
            # Output changes no result, and a calling protocol in parentheses is read with CALLFL.
            elif not statement.keyword.startswith(("WRITE", "PRINT", "OPEN", "CLOSE", "REWIND", "(")):
                raise UnsupportedError(self._where, statement.keyword)

    def branch(self, condition: Node, then: Iterable[syntax.Statement], otherwise: Iterable[syntax.Statement]) -> None:
        if condition in (TRUE, FALSE):
            self.run(then if condition is TRUE else otherwise)
            return
        before, path = self.bindings, self._path
        outcomes = []
        for reached, statements in ((condition, then), (~condition, otherwise)):
            self.bindings, self._path = dict(before), path & reached
            self.run(statements)
            outcomes.append(self.bindings)
        self._path = path
        self.bindings = {}
        for name in outcomes[0] | outcomes[1]:
            yes, no = (outcome.get(name, _NEVER_SET) for outcome in outcomes)
            unset = yes.unset if yes.unset is no.unset else (condition & yes.unset) | (~condition & no.unset)
            self.bindings[name] = Binding(select(condition, yes.value, no.value), unset)

    def find(self, name: str) -> Node | None:
        """A variable that has been set so far, or a data column; PREDPP takes its parameters from either."""
        return self.read(name) if name in self.bindings or name in self.records.columns else None

    def read(self, name: str) -> Node:
        if name in self.records.columns:
            value, unset = self.bindings.get(name, _NEVER_SET)
            return select(unset, graph.column(name), value)
        if name in self.symbols and name not in self.bindings:
            return self.symbols[name]
        if name not in self.assigned:
            raise self._undefined(name)
        self.first_read.setdefault(name, self._offset)
        value, unset = self.bindings.get(name, _NEVER_SET)
        # Where no condition holds, NM-TRAN makes a random variable 0 and leaves any other as it was.
        if value.depends & _RANDOM and name not in self.recursive:
            return value
        if unset is FALSE or (unset.depends_only_on(graph.DATA) and not self.records.values(unset).any()):
            return value
        return select(unset, carried(name), value)

    @property
    def _where(self) -> str:
        return self.model.control.where(self._offset)

    def _random_number(self, call: syntax.Other) -> Node | None:
        match = re.search(
            r"CALL\s+RANDOM\s*\(\s*(\d+)\s*,\s*R\s*\)", self.model.control.text[call.start : call.end].upper()
        )
        return self._draw(int(match[1])) if match and self._draw else None

    def _assign(self, statement: syntax.Assignment) -> None:
        name = statement.target.replace("A_INITIAL", "A_0")
        if ("(" in name and not _ELEMENT_TARGET.fullmatch(name)) or name in _NOT_PROVIDED:
            raise UnsupportedError(self._where, name.partition("(")[0])
        if name in self.records.columns and not self._draw:
            raise InputError(self._where, f"the data item {name} is assigned to", "Use another name.")
        if name in self.records.columns and self.records.columns[name] is not self.records.columns["DV"]:
            raise UnsupportedError(self._where, f"simulating the data item {name}")
        name = "DV" if name in self.records.columns else name
        if name in syntax.names_in(statement.value):
            self.recursive.add(name)
        self.assigned.add(name)
        value = self._number(statement.value)
        if value.op == "constant" and name.startswith("TV") and self._path is TRUE:
            # A typical value such as TVF = 1 stays an input of the kernel, for covariates to act on.
            value = graph.leaf("parameter", ("constant", value.key), graph.PARAMETER)
        self.bindings[name] = Binding(value, FALSE)

    def _condition(self, expression: syntax.Expression) -> Node:
        node = self._expression(expression)
        if not (node.is_logical or node in (TRUE, FALSE)):
            raise InputError(self._where, "found a number where a condition belongs", "Compare it, as in X.GT.0.")
        return node

    def _number(self, expression: syntax.Expression) -> Node:
        node = self._expression(expression)
        if node.is_logical:
            raise InputError(self._where, "found a condition where a number belongs", "Use an IF.")
        return node

    def _expression(self, expression: syntax.Expression) -> Node:
        match expression:
            case syntax.Number(value):
                return Node.lift(value)
            case syntax.Name(name):
                return self.read(name)
            case syntax.Operation("NEG", (operand,)):
                return -self._number(operand)
            case syntax.Operation("/" | "**" as operator, (left, right)) if self._protect:
                return functions.protected_operation(operator, self._number(left), self._number(right))
            case syntax.Operation(operator, operands):
                return make(operator, *map(self._condition if operator in graph.LOGIC else self._number, operands))
        if all(isinstance(argument, syntax.Name) for argument in expression.arguments):
            label = f"{expression.name}({','.join(sorted(syntax.names_in(expression) - {expression.name}))})"
            if label in self.symbols:
                return self.symbols[label]
        return self._call(expression.name, [self._number(argument) for argument in expression.arguments])

    def _call(self, name: str, arguments: list[Node]) -> Node:
        if (value := functions.call(functions.protected(name) if self._protect else name, arguments)) is not None:
            return value
        if all(argument.op == "constant" for argument in arguments):
            element = f"{name}({','.join(f'{argument.key:g}' for argument in arguments)})"
            if element in self.symbols or element in self.assigned:
                return self.read(element)
            if name == "ERR" and not self.model.sigmas:
                raise UnsupportedError(self._where, "single-subject data (ERR with no $SIGMA)")
            if name in ("THETA", "ETA", "EPS", "ERR", "A", "OMEGA", "SIGMA"):
                raise InputError(self._where, f"{element} is used but the model does not have it", "Check the number.")
        raise UnsupportedError(self._where, f"{name}() with these arguments")

    def _undefined(self, name: str) -> InputError:
        if name in _NOT_PROVIDED:
            return UnsupportedError(self._where, name)
        choices = [*self.assigned, *self.records.dataset.columns]
        return InputError(
            self._where, f"{name} is neither a variable nor a data item", did_you_mean(name, choices) or "Define it."
        )
