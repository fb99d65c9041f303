"""Runs `$PK`, `$DES` and `$ERROR` in PREDPP's order, and collects what PREDPP takes from them."""

import re

import numpy as np

from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.model import advan as library
from scm_cli.estimator.model import graph, program
from scm_cli.estimator.model.events import Schedule, read_schedule
from scm_cli.estimator.model.graph import ONE, ZERO, Node, make, select
from scm_cli.estimator.model.program import ClosedForm, Equations, Input, Kinetics
from scm_cli.estimator.model.trace import Binding, Tracer, carried
from scm_cli.nonmem import syntax

# The fit is only as smooth as the solver is exact, so a looser TOL than this is tightened.
_FEWEST_DIGITS = 6
_MOST_DIGITS = 12
_DEFAULT_DIGITS = 9
_DEFAULT_ABSOLUTE_DIGITS = 12
_PHRASES = {"ONCE": 1, "NEW": 0, "OBS": 0, "EVERY": -1, "ADDITIONAL": -2, "LAGGED": -2, "NON": -2}
_DOSE_ITEMS = {"AMT", "RATE", "SS", "II", "ADDL", "CMT", "EVID"}


class Predpp:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.model = tracer.model
        self.records = tracer.records
        self.advan = library.read_advan(self.model.control)
        self.schedule: Schedule = read_schedule(self.records, self.advan)
        self.size = self.advan.size + self.schedule.has_output
        self.where = self.model.control.where(self.model.control.require("PK")[0].start)

    def run(self) -> Kinetics:
        self.model.control.require("ERROR")
        tracer, size = self.tracer, self.size
        restart = self.records.dataset.first | (self.records.dataset.evid >= 3)
        tracer.symbols["A_0FLG"] = self.records.derive(restart)
        self._provide_amounts([program.earlier_amount(index) for index in range(size)])
        self._run_pk()
        for name in ("XSCALE", "TSCALE"):
            if name in tracer.bindings:
                raise UnsupportedError(self.where, name)
        # Read while the code has only run as far as the end of $PK.
        initial = tuple(self._initial(index) for index in range(size))
        inputs = tuple(self._input(index) for index in np.unique(self.schedule.dosed).tolist() if index >= 0)
        prediction = self._prediction()
        self._provide_amounts([program.amount(index) for index in range(size)])
        kinetics = Kinetics(self._system(), inputs, initial)
        tracer.symbols["F"] = prediction
        self._run_error()
        return kinetics

    def _provide_amounts(self, amounts: list[Node]) -> None:
        for index, node in enumerate(amounts):
            self.tracer.symbols[f"A({index + 1})"] = node
        for name, node in zip(self.advan.names, amounts, strict=False):
            self.tracer.symbols[f"A({name})"] = node

    def _calling_protocol(self, name: str) -> int:
        for statement in self.model.code[name]:
            if isinstance(statement, syntax.Assignment) and statement.target == "CALLFL":
                self.tracer.run([statement])
                return int(self.tracer.read("CALLFL").key or 0)
            if isinstance(statement, syntax.Other) and statement.keyword.startswith("("):
                return min((value for word, value in _PHRASES.items() if word in statement.keyword), default=-1)
        return -1

    def _run_pk(self) -> None:
        code, data = self.model.code["PK"], self.records.dataset
        protocol = self._calling_protocol("PK")
        if protocol == -2 and syntax.names_read(code) & _DOSE_ITEMS:
            raise UnsupportedError(self.where, "CALLFL=-2 in a $PK that reads dose items")
        if protocol < 0:
            self.tracer.run(code)
            return
        called = data.first | (data.evid >= 3) | (data.get("CALL") % 10 >= 2)
        if protocol == 0:
            called |= np.diff(data.get("TIME"), prepend=0) != 0
        self.tracer.recursive |= set(syntax.assigned(code))
        self.tracer.branch(make("/=", self.records.derive(called), 0), code, ())

    def _run_error(self) -> None:
        code, tracer = self.model.code["ERROR"], self.tracer
        protocol = self._calling_protocol("ERROR")
        if protocol == 1:
            raise UnsupportedError(self.model.control.where(code[0].start), "CALLFL=1 in $ERROR")
        tracer.run(code)
        if protocol == 0:
            # Called at observations only, so only these may change what is carried to the next record.
            skipped = make("/=", self.records.derive(self.records.dataset.evid), 0)
            remembered = graph.leaves([each.value for each in tracer.bindings.values()], "carried")
            for name in {node.key for node in remembered} & set(syntax.assigned(code)):
                tracer.bindings[name] = Binding(select(skipped, carried(name), tracer.read(name)), ZERO)

    def _required(self, name: str) -> Node:
        if (node := self.tracer.find(name)) is None:
            library_model = f"ADVAN{self.advan.number} TRANS{self.advan.trans}"
            raise InputError(self.where, f"$PK does not define {name}", f"{library_model} needs it with this data set.")
        return node

    def _initial(self, index: int) -> Node:
        name = f"A_0({index + 1})"
        return self.tracer.bindings[name].value if name in self.tracer.bindings else ZERO

    def _input(self, index: int) -> Input:
        rates = self.records.dataset.get("RATE")[self.schedule.dosed == index]
        number, find = index + 1, self.tracer.find
        rate = self._required(f"R{number}") if (rates == -1).any() else None
        duration = self._required(f"D{number}") if (rates == -2).any() else None
        return Input(
            index, find(f"F{number}") or ONE, find(f"ALAG{number}") or ZERO, rate, duration, bool((rates > 0).any())
        )

    def _prediction(self) -> Node:
        shown, prediction = self.records.derive(self.schedule.predicted), None
        for index in np.unique(self.schedule.predicted).tolist():
            central = index == self.advan.default_observation and not self.model.control.find("MODEL")
            alias = "SC" if central else "S0" if index == self.advan.size else ""
            scale = self.tracer.find(f"S{index + 1}") or self.tracer.find(alias) or ONE
            scaled = program.amount(index) / scale
            prediction = scaled if prediction is None else select(make("==", shown, index), scaled, prediction)
        return prediction or ZERO

    def _system(self) -> ClosedForm | Equations:
        number, tracer = self.advan.number, self.tracer
        if number in library.CLOSED_FORMS:
            form = library.closed_form(self.advan, self._required)
            if not self.schedule.has_output:
                return form
            slopes = library.slopes_of(form)
        elif number == library.MICHAELIS_MENTEN:
            slopes = [-self._required("VM") * program.amount(0) / (self._required("KM") + program.amount(0))]
        elif number in library.GENERAL_LINEAR:
            names = [*tracer.bindings, *self.records.dataset.columns]
            slopes = library.linear_slopes(self.advan, names, self._required, self.where)
        else:
            slopes = self._run_des()
        if self.schedule.has_output:
            share = next(filter(None, map(tracer.find, ("F0", "FO", f"F{self.size}"))), ONE)
            slopes.append(-share * sum(slopes, ZERO))
        for index, off in self.schedule.off.items():
            slopes[index] = select(make("/=", self.records.derive(off), 0), 0, slopes[index])
        variables = [*map(program.amount, range(self.size)), program.TIME_IN_STEP]
        rows = graph.derivatives(slopes, variables)
        jacobian = tuple(tuple(row.get(variable, ZERO) for variable in variables) for row in rows)
        return Equations(tuple(slopes), jacobian, *self._tolerances())

    def _run_des(self) -> list[Node]:
        tracer = self.tracer
        where = self.model.control.where(self.model.control.require("DES")[0].start)
        tracer.symbols["T"] = program.TIME_IN_STEP
        before = dict(tracer.bindings)
        tracer.run(self.model.code["DES"])
        for name in tracer.bindings:
            if (match := re.fullmatch(r"DADT\((\d+)\)", name)) and int(match[1]) > self.advan.size:
                raise InputError(where, f"{name} is for a compartment that $MODEL does not have", "Add it.")
        slopes = [
            tracer.bindings.get(f"DADT({index + 1})", Binding(ZERO, ZERO)).value for index in range(self.advan.size)
        ]
        for node in graph.leaves(slopes, "carried"):
            if tracer.bindings.get(node.key) != before.get(node.key):
                raise UnsupportedError(where, f"a variable that $DES keeps between its calls ({node.key})")
        return slopes

    def _tolerances(self) -> tuple[float, float]:
        digits = dict(self.advan.digits)
        for record in self.model.control.find("TOL"):
            for name, key in (("NRD", "TOL"), ("ANRD", "ATOL")):
                if found := re.findall(rf"\b{name}\b[^=]*=\s*(\d+)", record.content.upper()):
                    digits[key] = max(map(int, found))
        for step in self.model.estimations if self.model.control.find("ESTIMATION") else []:
            if "ATOL" in step.options:
                digits["ATOL"] = step.integer("ATOL", _DEFAULT_ABSOLUTE_DIGITS)
        relative = min(max(digits.get("TOL", _DEFAULT_DIGITS), _FEWEST_DIGITS), _MOST_DIGITS)
        return 10.0**-relative, 10.0 ** -max(digits.get("ATOL", _DEFAULT_ABSOLUTE_DIGITS), _FEWEST_DIGITS)
