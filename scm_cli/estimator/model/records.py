"""A data set as the estimator needs it: its columns, those derived from them, and its place in vector lanes."""

from functools import cached_property
from typing import Any

import numpy as np

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.errors import InputError
from scm_cli.estimator.model.graph import Evaluation, Node, column, leaves
from scm_cli.nonmem.dataset import Dataset


class Records:
    """Kept between fits, with whatever was computed from the data alone."""

    def __init__(self, dataset: Dataset, lanes: int) -> None:
        self.dataset = dataset
        self.lanes = lanes
        self.columns = dict(dataset.columns)
        self._values: dict[Node, Floats] = {}

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def subjects(self) -> int:
        return len(self.dataset.starts)

    def derive(self, values: Floats | Ints | Bools) -> Node:
        """A node for one value a record; a constant if they are all the same, so that unused code falls away."""
        floats = np.asarray(values, dtype=float)
        return Node.lift(floats[0]) if (floats == floats[0]).all() else self.add_column(floats)

    def add_column(self, values: Floats, kind: str = "derived") -> Node:
        """Equal columns of one kind are one node."""
        label = f"{kind} {hash(values.tobytes())}"
        self.columns[label] = values
        return column(label)

    def values(self, node: Node) -> Floats:
        """The value at each record of a node that depends on data alone."""
        if node not in self._values:
            known: dict[Node, Any] = {each: self.columns[each.key] for each in leaves([node], "column")}
            self._values[node] = np.broadcast_to(Evaluation([node], known)({})[0], len(self)).astype(float)
        return self._values[node]

    def changes(self, nodes: list[Node]) -> Bools:
        """Whether a record starts a subject, or differs from the one before it in any of these data nodes."""
        changed = self.dataset.first.copy()
        for node in nodes:
            values = self.values(node)
            changed[1:] |= (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
        return changed

    def last_where(self, mask: Bools) -> Ints:
        """For each record, the subject's latest record up to it for which the mask holds, else the first."""
        return np.maximum.accumulate(np.where(mask | self.dataset.first, np.arange(len(self)), 0))

    def require(self, holds: Bools, found: str, advice: str) -> None:
        if not holds.all():
            raise InputError(self.dataset.where(int(np.argmin(holds))), found, advice)

    @cached_property
    def l2_starts(self) -> Bools:
        """Whether a record has its own EPS, as every record has unless a run of one L2 value joins them."""
        return self.changes([column("L2")]) if "L2" in self.columns else np.ones(len(self), dtype=bool)

    @cached_property
    def layout(self) -> "Layout":
        return Layout(self.dataset, self.lanes)


class Layout:
    """Subjects of like length share a group, one a lane. A slot holds one record of each of a group's subjects."""

    def __init__(self, dataset: Dataset, lanes: int) -> None:
        starts = dataset.starts
        lengths = np.diff(starts, append=len(dataset))
        doses = np.add.reduceat((dataset.get("AMT") != 0) + dataset.get("ADDL"), starts)
        order = np.lexsort((doses, -lengths))
        self.groups = -(-len(order) // lanes)
        self.position: Ints = np.argsort(order)
        """Of each subject among all groups' lanes."""
        self.subject_at: Ints = np.append(order, [order[-1]] * (-len(order) % lanes)).astype(int).reshape(-1, lanes)
        """[group, lane]. Spare lanes repeat the last subject."""
        lane_lengths = lengths[self.subject_at]
        self.first_slot: Ints = np.append(0, np.cumsum(lane_lengths[:, 0]))
        group = np.repeat(np.arange(self.groups), lane_lengths[:, 0])
        rank = (np.arange(self.first_slot[-1]) - self.first_slot[group])[:, None]
        self.record_at: Ints = starts[self.subject_at[group]] + np.minimum(rank, lane_lengths[group] - 1)
        """[slot, lane]. Past a subject's end its last record repeats."""
        self.length = lane_lengths.astype(float)
        place = self.position[dataset.subject]
        self.slot_of: Ints = self.first_slot[place // lanes] + np.arange(len(dataset)) - starts[dataset.subject]
        self.lane_of: Ints = place % lanes

    def to_lanes(self, values: Floats | Bools) -> Floats:
        """[subject, item] becomes [group, item, lane]."""
        return np.ascontiguousarray(values[self.subject_at].transpose(0, 2, 1), dtype=float)

    def from_lanes(self, values: Floats) -> Floats:
        """[group, item, lane] becomes [subject, item]."""
        groups, items, lanes = values.shape
        return values.transpose(0, 2, 1).reshape(groups * lanes, items).take(self.position, axis=0)
