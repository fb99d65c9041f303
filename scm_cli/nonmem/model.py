"""A control stream with its parts read on demand, and the values of its parameters."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from scm_cli.arrays import Bools, Floats
from scm_cli.errors import InputError
from scm_cli.nonmem.code import read_code
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.data_spec import DataSpec, read_data_spec
from scm_cli.nonmem.estimation import Estimation, read_estimations
from scm_cli.nonmem.prior import Prior, counts_in_place, read_prior, split_blocks
from scm_cli.nonmem.syntax import Statement, names_read
from scm_cli.nonmem.thetas import Theta, read_thetas
from scm_cli.nonmem.variances import Block, full_matrix, positive_definite, read_blocks, symmetric

CODE_RECORDS = ("PRED", "PK", "DES", "ERROR")


@dataclass(frozen=True, eq=False)
class Parameters:
    theta: Floats
    omega: Floats
    sigma: Floats

    @classmethod
    def from_labelled(cls, values: dict[str, float]) -> "Parameters":
        """From values named as in an `.ext` file, in any order."""

        def matrix(name: str) -> Floats:
            size = sum(f"{name}({row},{row})" in values for row in range(1, len(values) + 1))
            return symmetric([values.get(label, 0.0) for label in triangle_labels(name, size)])

        count = sum(label.startswith("THETA") for label in values)
        theta = np.array([values.get(f"THETA{number}", np.nan) for number in range(1, count + 1)])
        return cls(theta, matrix("OMEGA"), matrix("SIGMA"))

    def labels(self) -> list[str]:
        """The columns of an `.ext` file, where SIGMA comes before OMEGA."""
        thetas = [f"THETA{number}" for number in range(1, len(self.theta) + 1)]
        return thetas + triangle_labels("SIGMA", len(self.sigma)) + triangle_labels("OMEGA", len(self.omega))

    def flat(self) -> Floats:
        triangles = [matrix[lower_triangle(len(matrix))] for matrix in (self.sigma, self.omega)]
        return np.concatenate([self.theta, *triangles])

    def with_flat(self, values: Floats) -> "Parameters":
        """Parameters of the same shape as these, from other flat values."""
        theta, sigma, omega = np.split(values, np.cumsum([len(self.theta), (self.sigma.size + len(self.sigma)) // 2]))
        return Parameters(theta, symmetric(omega), symmetric(sigma))

    def positive_definite(self) -> "Parameters":
        return Parameters(self.theta, positive_definite(self.omega, 1e-8), positive_definite(self.sigma, 1e-8))


@cache
def lower_triangle(size: int) -> Bools:
    return np.tri(size, dtype=bool)


def triangle_labels(name: str, size: int) -> list[str]:
    return [f"{name}({row},{column})" for row in range(1, size + 1) for column in range(1, row + 1)]


@dataclass(frozen=True, eq=False)
class Model:
    """The first problem of a control stream."""

    control: ControlStream
    folder: Path | None = None
    """Where a relative `$DATA` path starts from, if not from the control stream's folder."""

    @cached_property
    def data(self) -> DataSpec:
        return read_data_spec(self.control, self.folder or self.control.path.parent)

    @cached_property
    def thetas(self) -> list[Theta]:
        return read_thetas(self.control)[: counts_in_place(self.control).get("NTHETA")]

    @cached_property
    def omegas(self) -> list[Block]:
        return split_blocks(read_blocks(self.control, "OMEGA"), counts_in_place(self.control).get("NETA"))[0]

    @cached_property
    def sigmas(self) -> list[Block]:
        return split_blocks(read_blocks(self.control, "SIGMA"), counts_in_place(self.control).get("NEPS"))[0]

    @cached_property
    def prior(self) -> Prior | None:
        return read_prior(self.control, len(self.thetas), self.omegas, self.sigmas)

    @cached_property
    def initial(self) -> Parameters:
        theta = np.array([theta.initial for theta in self.thetas])
        return Parameters(theta, full_matrix(self.omegas), full_matrix(self.sigmas))

    @cached_property
    def estimations(self) -> list[Estimation]:
        self.control.require("ESTIMATION")
        return read_estimations(self.control)

    @cached_property
    def code(self) -> dict[str, tuple[Statement, ...]]:
        """The statements by record name, in the order in which NONMEM runs the records."""
        code = {name: read_code(self.control, name) for name in CODE_RECORDS if self.control.find(name)}
        if not code:
            raise InputError(self.control.path, "found no $PK or $PRED record", "Give the model as abbreviated code.")
        return code

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(statement for block in self.code.values() for statement in block)

    @cached_property
    def names_read(self) -> set[str]:
        return names_read(self.statements)

    @cached_property
    def parameter_names(self) -> dict[str, list[str]]:
        """The names that NONMEM 7.5 lets the records give, as in `$THETA CL=(0, 7)`; empty where there is none."""

        def of(blocks: list[Block]) -> list[str]:
            return [name for block in blocks for name in (*block.names, *[""] * block.size)[: block.size]]

        return {"THETA": [theta.name for theta in self.thetas], "ETA": of(self.omegas), "EPS": of(self.sigmas)}
