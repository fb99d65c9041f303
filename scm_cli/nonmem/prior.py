"""`$PRIOR NWPRI`: a normal prior for the first THETAs, and inverse Wishart priors for the first variance blocks."""

from dataclasses import dataclass

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.options import read_options
from scm_cli.nonmem.thetas import read_thetas
from scm_cli.nonmem.variances import Block, block_slices, full_matrix, read_blocks

_COUNTS = ["NTHETA", "NETA", "NEPS", "NTHP", "NETP", "NEPP", "NPEXP"]


@dataclass(frozen=True, eq=False)
class Wishart:
    matrix: str
    """`omega` or `sigma`."""
    rows: slice
    mode: Floats
    freedom: float


@dataclass(frozen=True, eq=False)
class Prior:
    mean: Floats
    covariance: Floats
    wisharts: list[Wishart]


def counts_in_place(control: ControlStream) -> dict[str, int]:
    """NTHETA, NETA and so on, where the prior's values follow the model's own in `$THETA`, `$OMEGA` and `$SIGMA`."""
    if control.find("THETAP", "OMEGAP", "SIGMAP"):
        return {}
    options = [option for record in control.find("PRIOR") for option in read_options(record, valued=_COUNTS)]
    return {
        each.name: int(each.value) for each in options if each.name in _COUNTS and each.value and each.value.isdecimal()
    }


def split_blocks(blocks: list[Block], size: int | None) -> tuple[list[Block], list[Block]]:
    """The blocks that make up the first `size` rows, and the rest."""
    count = sum(size is None or rows.stop <= size for rows in block_slices(blocks))
    return blocks[:count], blocks[count:]


def read_prior(control: ControlStream, thetas: int, omegas: list[Block], sigmas: list[Block]) -> Prior | None:
    """The other arguments describe the model's own parameters."""
    if not control.find("PRIOR"):
        return None
    where = control.where(control.find("PRIOR")[0].start)

    def values(name: str) -> list[float]:
        return [theta.initial for theta in read_thetas(control, name)]

    if counts := counts_in_place(control):
        extra, size = values("THETA")[thetas:], counts.get("NTHP", 0)
        mean, freedoms = extra[:size], extra[size:]
        covariance, omega_modes = split_blocks(read_blocks(control, "OMEGA")[len(omegas) :], size)
        sigma_modes = read_blocks(control, "SIGMA")[len(sigmas) :]
        split = len(freedoms) - sum(not block.same for block in sigma_modes)
        omega_freedoms, sigma_freedoms = freedoms[:split], freedoms[split:]
    else:
        mean, covariance = values("THETAP"), read_blocks(control, "THETAPV")
        omega_modes, omega_freedoms = read_blocks(control, "OMEGAP"), values("OMEGAPD")
        sigma_modes, sigma_freedoms = read_blocks(control, "SIGMAP"), values("SIGMAPD")
    matrix = full_matrix(covariance)
    if len(mean) != len(matrix) or len(mean) > thetas or not np.diag(matrix).all():
        found = (
            f"the prior has {len(mean)} means and {np.count_nonzero(np.diag(matrix))} variances, for {thetas} THETAs"
        )
        raise InputError(where, found, "Give a mean and a positive variance for each of the first THETAs.")
    wisharts = [
        *_wisharts("omega", omegas, omega_modes, omega_freedoms, where),
        *_wisharts("sigma", sigmas, sigma_modes, sigma_freedoms, where),
    ]
    return Prior(np.array(mean), matrix, wisharts)


def _wisharts(name: str, own: list[Block], modes: list[Block], freedoms: list[float], where: str) -> list[Wishart]:
    places = block_slices(own)
    distinct = [(block, rows) for block, rows in zip(modes, block_slices(modes), strict=True) if not block.same]
    freedoms = freedoms * len(distinct) if len(freedoms) == 1 else freedoms
    if len(freedoms) != len(distinct) or any(rows not in places for _, rows in distinct):
        found = f"the prior for {name.upper()} does not match its blocks"
        raise InputError(where, found, "Give blocks of the same sizes, and degrees of freedom for each.")
    return [
        Wishart(name, rows, block.matrix, freedom)
        for (block, rows), freedom in zip(distinct, freedoms, strict=True)
        if own[places.index(rows)].matrix.any()
    ]
