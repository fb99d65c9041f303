"""One pass over the records of a group of subjects, at given ETAs."""

from collections.abc import Iterable
from dataclasses import replace

from scm_cli.estimator.kernel.closed_form import ClosedFormSystem
from scm_cli.estimator.kernel.dosing import Dosing
from scm_cli.estimator.kernel.evaluate import Evaluator, Leaves
from scm_cli.estimator.kernel.faults import Fault, Faults
from scm_cli.estimator.kernel.flow import Array, Cell, Position, procedure, span, tape, when, when_any
from scm_cli.estimator.kernel.jets import Jet, Jets, Kept, Term, terms_of
from scm_cli.estimator.kernel.likelihood import Likelihood
from scm_cli.estimator.kernel.ode import OdeSystem
from scm_cli.estimator.kernel.system import AMOUNTS, System
from scm_cli.estimator.kernel.vectors import Index, Vector
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import Node
from scm_cli.estimator.model.program import ClosedForm, Kinetics, Program, nodes_in


class Subject:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._order = 2 if program.method == "LAPLACE" else 1
        self.eta = Array(program.etas)
        self.faults = Faults()
        self.inputs = Array(buffer="inputs")
        self._first_slot, self._length = Array(buffer="first_slot"), Array(buffer="length")
        self._group, self._slot, self._tape_start = Cell(), Cell(), Cell()
        self._kept: dict[Node, Kept] = {}
        self._carried = {name: Jets(1, self._terms([node])) for name, node in program.carried}
        observation = program.observation
        varying = len(self._terms([observation.variance, *observation.loadings])) > 1
        self.likelihood = Likelihood(program, self._terms(nodes_in(observation)), varying, self.faults)
        if program.kinetics and program.events:
            self._system = self._make_system(program.kinetics)
            self._earlier = Jets(self._system.size, self._system.terms)
            self._dosing = Dosing(program.events, program.kinetics, self._system, self._evaluator)

    def _terms(self, roots: Iterable[Node]) -> list[Term]:
        """The derivatives that these nodes may have, through amounts and carried variables too."""
        carried, seen, pending = dict(self.program.carried), set[Node](), list(roots)
        while pending:
            nodes = graph.ordered(pending, seen)
            seen.update(nodes)
            pending = [carried[node.key] for node in nodes if node.op == "carried"]
            if any(node.op.endswith("amount") for node in nodes):
                pending += nodes_in(self.program.kinetics)
        return terms_of((node.key for node in seen if node.op == "eta"), self._order)

    def _make_system(self, kinetics: Kinetics) -> System:
        clock = Jets(1, self._terms(nodes_in(tuple(each.timing for each in kinetics.inputs))))
        terms = self._terms(nodes_in(kinetics))
        infused = [each.compartment for each in kinetics.inputs if each.infused]
        if isinstance(kinetics.system, ClosedForm):
            return ClosedFormSystem(kinetics.system, terms, clock, infused, self.faults)
        observed = {node.key for node in graph.leaves(nodes_in(replace(self.program, kinetics=None)), "amount")}
        return OdeSystem(kinetics.system, self._evaluator, terms, clock, infused, self.faults, observed)

    def _evaluator(self, leaves: Leaves | None = None) -> Evaluator:
        record = self.inputs.view(self._slot.integer() * self.program.inputs)
        common: Leaves = {
            "input": lambda node: Jet.lift(record[node.key]),
            "eta": lambda node: Jet({(): self.eta[node.key], (node.key,): Vector.lift(1)}, self._order),
            "carried": lambda node: self._carried[node.key][0],
            "amount": lambda node: self._system.state(AMOUNTS)[node.key],
            "earlier amount": lambda node: self._earlier[node.key],
            "time": lambda _: Jet.lift(self._system.clock[0].value),
        }
        return Evaluator({**common, **(leaves or {})}, self._kept)

    def select(self, group: Index) -> None:
        self._group.put_integer(group)

    def slots(self) -> tuple[Index, Index]:
        """The end and the start of the group's slots, in the order that `span` takes."""
        group = self._group.integer()
        return self._first_slot.integer(group + 1), self._first_slot.integer(group)

    def prepare(self, replay: bool) -> None:
        """Do what must be done once for new inputs, before any `walk`."""
        tape().start(replay)
        if self.likelihood.needs_variances:
            eta = Array(self.eta.size)
            eta.copy(self.eta)
            self.eta.fill(0)
            self.likelihood.storing.put(0, 1)
            self._walk()
            self.likelihood.storing.put(0, 0)
            self.eta.copy(eta)
        self._tape_start.put_integer(tape().cursor.integer())

    def walk(self, replay: bool) -> None:
        """Fill the likelihood's sums and the faults, for the ETAs in `eta`."""
        tape().start(replay, self._tape_start.integer())
        self._walk()

    @procedure
    def _walk(self) -> None:
        self.faults.code.put(0, 0)
        self.likelihood.restart()
        for memory in self._carried.values():
            memory.put(0, 0)
        if self.program.kinetics:
            self._dosing.restart()
            self._system.state(AMOUNTS).flat.fill(0)
        end, start = self.slots()
        for slot in span(end, start):
            rank = (slot - start).vector
            self._slot.put_integer(slot)
            self.faults.record.put(0, rank)
            with when(rank < self._length[self._group.integer()]):
                self._record(slot, rank)

    def _record(self, slot: Index, rank: Vector) -> None:
        program = self.program
        if program.kinetics:
            if graph.leaves(nodes_in(program), "earlier amount"):
                self._earlier.flat.copy(self._system.state(AMOUNTS).flat)
            with when_any(self._evaluator().mask(program.kinetics_change)):
                self._compute_kinetics()
            self._dosing.process(rank.equals(0))
        evaluate = self._evaluator()
        self.faults.unless(~evaluate.mask(program.exits), Fault.EXIT)
        with when(evaluate.mask(program.observation.observed)):
            self.likelihood.observe(self._evaluator(), slot)
        self._report(evaluate, slot)
        for memory, value in [(self._carried[name], evaluate(node)) for name, node in program.carried]:
            memory[0] = value
        if program.kinetics:
            self._dosing.turn_off()

    def _compute_kinetics(self) -> None:
        """Compute the kinetic parameters, and keep what dosing, $DES and $ERROR need until they next change."""
        steady = {
            node
            for node in graph.ordered(nodes_in(self.program.kinetics))
            if node.args and not node.is_logical and not node.depends & graph.STATE
        }
        evaluate = self._evaluator()
        self._system.prepare(evaluate)
        needed = graph.frontier(nodes_in(self.program), steady.__contains__)
        self._kept.update({node: Kept(evaluate(node)) for node in needed})

    def _report(self, evaluate: Evaluator, slot: Position) -> None:
        terms = terms_of(range(self.program.etas), 1)
        output = Array(buffer="reported").view(slot * (len(self.program.reported) * len(terms)))
        for index, node in enumerate(self.program.reported):
            jet = evaluate(node)
            for place, term in enumerate(terms):
                output.put(index * len(terms) + place, jet[term])
