"""The values of abbreviated code that depends on data alone, such as a covariate that the model computes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scm_cli.arrays import Bools, Floats
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.code import read_snippet
from scm_cli.nonmem.syntax import Assignment, Expression, If, Statement

_OPERATORS: dict[str, np.ufunc] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power, "NEG": np.negative},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "/=": np.not_equal},
    **{"AND": np.logical_and, "OR": np.logical_or, "NOT": np.logical_not},
}
_INTRINSIC: dict[str, np.ufunc] = {
    **{"EXP": np.exp, "LOG": np.log, "LOG10": np.log10, "SQRT": np.sqrt, "ABS": np.abs, "INT": np.trunc},
    **{"SIN": np.sin, "COS": np.cos, "MIN": np.minimum, "MAX": np.maximum, "MOD": np.fmod},
}
FUNCTIONS = _INTRINSIC | {f"D{name}": function for name, function in _INTRINSIC.items()}


def evaluate(expression: Expression, value_of: Callable[[str], Floats]) -> Floats:
    """Raises KeyError for a name or a call that has no value here."""
    match expression:
        case syntax.Number(value):
            return np.array(value)
        case syntax.Name(name):
            return value_of(name)
        case syntax.Call(name, operands):
            function = FUNCTIONS[name]
        case syntax.Operation(name, operands):
            function = _OPERATORS[name]
    if len(operands) != function.nin:
        raise KeyError(name)
    with np.errstate(all="ignore"):
        return np.asarray(function(*(evaluate(operand, value_of) for operand in operands)), float)


def calculate(text: str, values: Mapping[str, float]) -> float | None:
    """The value of a formula in these names, or None if it is not one."""
    try:
        match read_snippet([f"X = {text}"], Path()):
            case (Assignment(_, _, _, formula),):
                return float(evaluate(formula, lambda name: np.array(values[name.lower()])))
    except (InputError, KeyError):
        pass
    return None


def run_on_data(statements: Sequence[Statement], data: Mapping[str, Floats], wanted: set[str]) -> dict[str, Floats]:
    """The wanted variables at each record. One that a record's branch does not set keeps its value, as in NONMEM."""
    size = len(next(iter(data.values())))
    values: dict[str, Floats] = {}
    is_set: dict[str, Bools] = {}
    sealed: set[str] = set()

    def value_of(name: str) -> Floats:
        if name not in values:
            return data[name]
        if is_set[name].all():
            return values[name]
        sealed.add(name)
        last = pd.Series(np.where(is_set[name], np.arange(size), np.nan)).ffill().to_numpy()
        return np.where(np.isnan(last), 0.0, values[name][np.nan_to_num(last).astype(int)])

    def run(block: Sequence[Statement], here: Bools) -> None:
        for statement in block:
            if not wanted.intersection(syntax.assigned([statement])):
                continue
            if isinstance(statement, If):
                holds = evaluate(statement.condition, value_of) != 0
                run(statement.then, here & holds)
                run(statement.otherwise, here & ~holds)
            elif isinstance(statement, Assignment):
                name, value = statement.target, evaluate(statement.value, value_of)
                # It was read with values kept from earlier records, which this statement would have changed.
                if name in sealed:
                    raise KeyError(f"its own value on the record before, by way of {name}")
                values[name] = np.where(here, value, values.get(name, 0.0))
                is_set[name] = here | is_set.get(name, False)
            else:
                raise KeyError("DO WHILE")

    run(statements, np.ones(size, bool))
    return {name: value_of(name) for name in values}
