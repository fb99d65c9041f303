"""The part of a program that depends on no ETA or amount, which NumPy computes and the kernel reads.

All covariate code ends up here. The candidates of a search therefore share one kernel, and the cost of a
gradient grows with the number of inputs, not with the number of THETAs.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm_cli.arrays import Bools, Floats, finite_or_zero
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.graph import DATA, PARAMETER, Evaluation, Node
from scm_cli.estimator.model.program import Program, nodes_in, substituted
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import parameter

_RELATIVE_STEP = 1e-7
_LEAST_SCALE = 1e-2


class Formulas:
    """Nodes of data and parameters, evaluated once for each run of records in which their data stay the same."""

    def __init__(self, nodes: list[Node], records: Records, free: Collection[int] = ()) -> None:
        starts = records.changes(_data_under(nodes))
        self.row_of_record = np.cumsum(starts) - 1
        self.row_of_subject = self.row_of_record[records.dataset.starts]
        self.rows = int(self.row_of_record[-1]) + 1
        variables = {parameter(index): index for index in free}
        by_node = graph.derivatives(nodes, variables)
        self.pairs = [(index, variables[each]) for index, slopes in enumerate(by_node) for each in slopes]
        """Each node and flat parameter between which there is a derivative."""
        slopes = [slope for each in by_node for slope in each.values()]
        known: dict[Node, Any] = {node: records.values(node)[starts] for node in _data_under(nodes + slopes)}
        self._leaves = graph.leaves(nodes, "parameter")
        self._values = Evaluation(nodes, known)
        self._slopes = Evaluation(slopes, known)

    def values(self, flat: Floats, settings: Mapping[str, float]) -> Floats:
        """[node, row]"""
        return self._run(self._values, flat, settings)

    def slopes(self, flat: Floats, settings: Mapping[str, float]) -> Floats:
        """[pair, row]"""
        return self._run(self._slopes, flat, settings)

    def _run(self, evaluation: Evaluation, flat: Floats, settings: Mapping[str, float]) -> Floats:
        given = {}
        for node in self._leaves:
            kind, key = node.key
            given[node] = flat[key] if kind == "estimate" else settings.get(key, 0.0) if kind == "setting" else key
        table = np.empty((len(evaluation.roots), self.rows))
        for row, values in zip(table, evaluation(given), strict=True):
            row[:] = values
        return table


@dataclass(frozen=True)
class Directions:
    """Small changes of one input each, along which the kernel differences the OFV."""

    inputs: Any
    """[direction]"""
    wanted: Floats
    """[group, direction, lane]"""
    steps: Floats
    seeds: Floats
    """[seed, slot, lane]. The change at a record is the step times the seed."""
    seed_of: Any
    """[direction]"""
    slopes: Floats
    """The inputs' derivatives by the parameters, [pair, subject], where they are constant within a subject."""
    values: Floats
    """[input, subject], likewise."""


class Inputs:
    def __init__(self, program: Program, records: Records, free: Collection[int] = ()) -> None:
        """`free` lists the flat parameters by which derivatives are wanted."""
        self.layout = layout = records.layout
        program = replace(program, kinetics_change=_kinetics_change(program, records))
        nodes = graph.frontier(nodes_in(program), lambda node: node.depends_only_on(DATA | PARAMETER))
        stand_ins = {node: graph.leaf("input", index, DATA) for index, node in enumerate(nodes)}
        stand_ins |= {node: graph.make("/=", stand_ins[node], 0) for node in nodes if node.is_logical}
        self.program = replace(substituted(program, stand_ins), inputs=len(nodes))
        self.array = np.empty((len(layout.record_at), len(nodes), records.lanes))
        """[slot, input, lane]"""
        for index, node in enumerate(nodes):
            if not node.depends & PARAMETER:
                self.array[:, index] = records.values(node)[layout.record_at]
        self._moving = np.array([index for index, node in enumerate(nodes) if node.depends & PARAMETER], dtype=int)
        moving = [nodes[index] for index in self._moving]
        self.formulas = Formulas(moving, records, free)
        self._row_at = self.formulas.row_of_record[layout.record_at]
        paired = _paired_with_etas(self.program)
        self._etas = {place: paired[index] for place, index in enumerate(self._moving.tolist()) if index in paired}
        self._plan_directions(moving, records)
        self._latest: tuple[object, Floats] = None, np.empty(0)

    def update(self, flat: Floats, settings: Mapping[str, float]) -> Floats:
        """A gradient, and each search from other starts, follows an evaluation at the same parameters."""
        if (key := (flat.tobytes(), dict(settings))) != self._latest[0]:
            self._latest = key, self.formulas.values(flat, settings)
            for index, row in zip(self._moving, self._latest[1], strict=True):
                self.array[:, index] = row[self._row_at]
        return self._latest[1]

    def _plan_directions(self, moving: list[Node], records: Records) -> None:
        """Where an input is constant within a subject, one shift of it serves all its parameters.

        Where it varies, each parameter needs a direction of its own.
        """
        self._node, self.parameter_of_pair = np.array(self.formulas.pairs, dtype=int).reshape(-1, 2).T
        starts = records.dataset.starts
        varies = np.zeros((len(moving), records.subjects), dtype=bool)
        for index in np.unique(self._node):
            varies[index] = np.add.reduceat(records.changes(_data_under([moving[index]])), starts, dtype=int) > 1
        self._shifted, self._shift_of_pair = np.unique(self._node, return_inverse=True)
        self._varies: Bools = varies[self._node]
        self._own = np.flatnonzero(self._varies.any(axis=1))
        differenced = ~varies[self._shifted] & ~np.isin(self._shifted, list(self._etas))[:, None]
        self._wanted = self.layout.to_lanes(np.vstack([differenced, self._varies[self._own]]).T)
        self._seeds = np.ones((1 + len(self._own), *self._row_at.shape))

    def directions(self, flat: Floats, settings: Mapping[str, float], positive: Bools) -> Directions:
        """`positive` marks the parameters whose own size is their natural scale."""
        values = self.update(flat, settings)
        slopes = finite_or_zero(self.formulas.slopes(flat, settings))
        # An input near 0, such as LOG(1), takes the scale of its step from how its parameters move it.
        reach = np.abs(slopes).mean(axis=1)
        by_parameter = np.where(
            positive[self.parameter_of_pair],
            reach * np.abs(flat[self.parameter_of_pair]),
            _LEAST_SCALE * np.minimum(reach, 1),
        )
        scale = np.abs(finite_or_zero(values)).mean(axis=1)
        np.maximum.at(scale, self._node, by_parameter)
        step = _RELATIVE_STEP * np.where(scale > 0, scale, 1)
        self._seeds[1:] = slopes[self._own][:, self._row_at]
        largest = np.abs(slopes[self._own]).max(axis=1, initial=0)
        return Directions(
            inputs=self._moving[np.append(self._shifted, self._node[self._own])],
            wanted=self._wanted,
            steps=np.append(step[self._shifted], step[self._node[self._own]] / np.where(largest > 0, largest, 1)),
            seeds=self._seeds,
            seed_of=np.append(np.zeros(len(self._shifted), dtype=int), 1 + np.arange(len(self._own))),
            slopes=slopes[:, self.formulas.row_of_subject],
            values=values[:, self.formulas.row_of_subject],
        )

    def scores(self, directions: Directions, along: Floats, by_mean: Floats, size: int) -> Floats:
        """[subject, flat parameter], from the OFV's derivatives along the directions and by the ETAs' means."""
        for direction, place in enumerate(self._shifted.tolist()):
            if place in self._etas:
                eta, factor = self._etas[place]
                scale = directions.values[place] if factor else np.ones(len(along))
                along[:, direction] = np.divide(by_mean[:, eta], scale, out=np.zeros(len(along)), where=scale != 0)
        by_pair = along.T[self._shift_of_pair] * directions.slopes
        by_pair[self._own] = np.where(self._varies[self._own], along.T[len(self._shifted) :], by_pair[self._own])
        return by_pair.T @ (self.parameter_of_pair[:, None] == np.arange(size))


def _paired_with_etas(program: Program) -> dict[int, tuple[int, bool]]:
    """The inputs that act only in `input + ETA` or `input * EXP(ETA)`, with an ETA that acts only there.

    To move such an input is to move the mean of its ETA, which needs no further pass. Each is given with that
    ETA and whether it is a factor. Without interaction, the variance stays behind at ETA = 0 and this fails.
    """
    if program.method == "FO" or not program.interaction:
        return {}
    roots = list(nodes_in(program))
    nodes = graph.ordered(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    paired = {}
    for node in nodes:
        if node.op in ("+", "*") and node.args[0].op == "input" and all(uses[arg] == 1 for arg in node.args):
            factor, other = node.op == "*", node.args[1]
            eta = other.args[0] if other.op == "exp" else other
            if eta.op == "eta" and uses[eta] == 1 and factor == (other.op == "exp"):
                paired[node.args[0].key] = eta.key, factor
    return paired


def _data_under(nodes: list[Node]) -> list[Node]:
    return graph.frontier(nodes, lambda node: node.depends == DATA)


def _kinetics_change(program: Program, records: Records) -> Node:
    nodes = list(nodes_in(program.kinetics))
    if not nodes or any(node.depends & graph.CARRIED for node in nodes):
        return graph.TRUE
    # Always a column of its own, even if constant, so that the kernel does not depend on which covariates are in use.
    return records.add_column(records.changes(_data_under(nodes)).astype(float), "changes")
