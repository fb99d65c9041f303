"""From a model and its data to a program: the counterpart of NM-TRAN."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scm_cli.arrays import Bools
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.arithmetic import dot
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import ZERO, Node
from scm_cli.estimator.model.predpp import Predpp
from scm_cli.estimator.model.program import Method, Observation, Program, nodes_in, substituted
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.trace import Draw, Tracer
from scm_cli.nonmem.model import Model

MAX_L2_GROUP = 10
ESTIMATION_CALL, SIMULATION_CALL = 2, 4


def parameter(index: int) -> Node:
    """One of the values in `Parameters.flat`."""
    return graph.leaf("parameter", ("estimate", index), graph.PARAMETER)


def setting(name: str) -> Node:
    """A number such as MIXNUM, which is given with the parameters but is not one of them."""
    return graph.leaf("parameter", ("setting", name), graph.PARAMETER)


def _logarithm(node: Node) -> Node:
    """Of a likelihood such as HAZARD*EXP(-CUMHAZ), without the exponential, which is 0 at poor estimates."""
    if node.op == "exp":
        return node.args[0]
    if node.op == "select":
        return graph.select(node.args[0], _logarithm(node.args[1]), _logarithm(node.args[2]))
    if node.op == "*" and any(arg.op == "exp" for arg in node.args):
        return _logarithm(node.args[0]) + _logarithm(node.args[1])
    return node.apply("log")


class Translation:
    """The model's code, run once on symbols."""

    def __init__(
        self,
        model: Model,
        records: Records,
        simulated_epsilons: Sequence[Node] = (),
        draw: Draw | None = None,
        for_tables: bool = False,
    ) -> None:
        """With `draw`, the code runs as it does in a simulation."""
        self.model = model
        self.records = records
        self.active_etas = np.flatnonzero(np.diag(model.initial.omega))
        """The ETAs that are not `0 FIX`. The kernel knows of these alone."""
        self.epsilons = [graph.leaf("eps", index, graph.EPS) for index in range(len(model.initial.sigma))]
        self._epsilon_values = dict(zip(self.epsilons, simulated_epsilons or [ZERO] * len(self.epsilons), strict=True))
        self.tracer = Tracer(
            model, records, self._symbols(SIMULATION_CALL if draw else ESTIMATION_CALL, for_tables), draw
        )
        self.predpp = None
        self.kinetics = None
        data = records.dataset
        if "DV" not in data.columns:
            raise InputError(data.spec.where, "$INPUT has no DV", "Name the observations DV, as in CONC=DV.")
        self.observed: Bools = data.get("MDV") == 0
        if "PRED" in model.code:
            self.tracer.run(model.code["PRED"])
        else:
            self.predpp = Predpp(self.tracer)
            self.kinetics = self.predpp.run()
            self.observed &= data.evid == 0
        if "Y" not in self.tracer.bindings:
            raise InputError(model.control.path, "the model does not define Y", "Define it in $ERROR or $PRED.")

    def program(self, method: Method, interaction: bool, kind: int = 0, reported: Sequence[Node] = ()) -> Program:
        """`kind` is what Y is, as in `Observation.kind`, unless the code says so with F_FLAG."""
        program = Program(
            method=method,
            interaction=interaction,
            etas=len(self.active_etas),
            observation=self._observation(kind),
            exits=self.tracer.exits,
            events=self.predpp.schedule.events if self.predpp else None,
            kinetics=self.kinetics,
            reported=tuple(reported),
        )
        carried: dict[str, Node] = {}
        pending = list(nodes_in(program))
        while names := [node.key for node in graph.leaves(pending, "carried") if node.key not in carried]:
            pending = [self.tracer.read(name) for name in names]
            carried |= zip(names, pending, strict=True)
        for node in graph.leaves(nodes_in(replace(program, reported=())), "carried"):
            if carried[node.key] is node:
                where = self.model.control.where(self.tracer.first_read[node.key])
                raise UnsupportedError(where, f"reading {node.key}, which is set only outside of estimation")
        program = replace(program, carried=tuple(carried.items()))
        return substituted(program, self._epsilon_values)

    def _observation(self, kind: int) -> Observation:
        y = self.tracer.read("Y")
        by_epsilon = graph.derivatives([y], self.epsilons)[0]
        sigma = self.model.initial.sigma
        used = [index for index, epsilon in enumerate(self.epsilons) if epsilon in by_epsilon and sigma[index, index]]
        loadings = [by_epsilon[self.epsilons[index]] for index in used]
        covariances = [
            [self.tracer.symbols[f"SIGMA({row + 1},{column + 1})"] if sigma[row, column] else ZERO for column in used]
            for row in used
        ]
        weighted = [dot(loadings, row) for row in covariances]
        flag = self.tracer.bindings["F_FLAG"].value if "F_FLAG" in self.tracer.bindings else Node.lift(kind)
        variance = dot(loadings, weighted) if used else ZERO
        deviance = ZERO if flag is ZERO else graph.select(graph.make("==", flag, 2), y, -2 * _logarithm(y))
        observation = Observation(self.records.derive(self.observed), graph.column("DV"), y, variance, flag, deviance)
        group_end, size = self._l2_groups()
        if size == 1:
            return observation
        return replace(
            observation,
            group_size=size,
            group_end=self.records.derive(group_end),
            loadings=tuple(loadings),
            weighted_loadings=tuple(weighted),
        )

    def simulated_dv(self) -> list[Node]:
        """The new DV, which is Y unless the code sets DV; and whether it does."""
        value, unset = self.tracer.bindings.get("DV", (ZERO, graph.TRUE))
        return [graph.select(unset, self.tracer.read("Y"), value), ~unset]

    def _l2_groups(self) -> tuple[Bools, int]:
        """Whether each record is the last observation of its L2 group, and the size of the largest group."""
        group = np.cumsum(self.records.l2_starts)[self.observed]
        last = np.zeros(len(self.records), dtype=bool)
        last[self.observed] = np.diff(group, append=0) != 0
        size = int(np.bincount(group, minlength=1).max())
        if size > MAX_L2_GROUP:
            raise UnsupportedError(self.records.dataset.spec.path, f"more than {MAX_L2_GROUP} observations with one L2")
        return last, max(size, 1)

    def _symbols(self, call: int, for_tables: bool) -> dict[str, Node]:
        model, records, data = self.model, self.records, self.records.dataset
        symbols = {}
        for index, label in enumerate(model.initial.labels()):
            if label.startswith("THETA"):
                symbols[f"THETA({label[5:]})"] = parameter(index)
            else:
                row, column = label[6:-1].split(",")
                symbols[label] = symbols[f"{label[:5]}({column},{row})"] = parameter(index)
                if row == column:
                    symbols[f"{label[:5]}({row})"] = parameter(index)
        etas = dict.fromkeys(range(len(model.initial.omega)), ZERO)
        etas |= {number: graph.leaf("eta", index, graph.ETA) for index, number in enumerate(self.active_etas.tolist())}
        symbols |= {f"ETA({number + 1})": node for number, node in etas.items()}
        for name in ("EPS", "ERR"):
            symbols |= {f"{name}({index + 1})": node for index, node in enumerate(self.epsilons)}
        for name, labels in model.parameter_names.items():
            symbols |= {
                f"{name}({label})": symbols[f"{name}({index + 1})"] for index, label in enumerate(labels) if label
            }
        rank = np.arange(len(data)) - data.starts[data.subject]
        derived = {
            "NEWIND": data.newind.astype(int),
            "NEWL2": np.where(self.records.l2_starts, 1, 2),
            "NIREC": data.subject + 1,
            "NDREC": rank + 1,
            "LIREC": np.bincount(data.subject)[data.subject],
            "NINDR": np.full(len(data), records.subjects),
        }
        if "PRED" not in model.code:
            derived |= {"EVID": data.evid.astype(int), "MDV": (data.evid != 0).astype(int)}
        symbols |= {name: records.derive(values) for name, values in derived.items() if name in model.names_read}
        symbols |= {name: setting(name) for name in ("IREP", "MIXNUM", "MIXEST")}
        symbols |= {"ICALL": Node.lift(call), "NPDE_MODE": ZERO, "COMACT": setting("COMACT") if for_tables else ZERO}
        return symbols
