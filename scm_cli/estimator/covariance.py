"""The covariance step. R is half the Hessian of the OFV, and S a quarter of the sum of the subjects' score products."""

from dataclasses import dataclass

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.estimator.surface import Position

_SINGULAR = 1e-9
"""The smallest eigenvalue, once scaled to a unit diagonal, that differences of gradients can tell from 0."""
_ROUGH = 0.01
"""Asymmetry, relative to the diagonal. An ODE solver's noise can reach it too, which only costs time."""
_WIDE = 0.5
"""In standard errors."""


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Floats | None
    """Of the flat parameters; None if the step failed."""
    messages: tuple[str, ...] = ()


def estimate_covariance(position: Position, kind: str) -> Covariance:
    """`kind` is R or S for the inverse of that matrix alone; anything else gives the sandwich inv(R) S inv(R)."""
    s = position.outer_product / 2
    r = s if kind == "S" else _natural_hessian(position) / 2
    name = "S" if kind == "S" else "R"
    scale = np.sqrt(np.abs(np.diag(r)))
    least = np.linalg.eigvalsh(r / np.outer(scale, scale)).min(initial=1) if scale.all() else 0.0
    if least < _SINGULAR:
        trouble = "NON-POSITIVE-SEMIDEFINITE" if least < -_SINGULAR else "SINGULAR"
        return Covariance(None, (f"{name} MATRIX ALGORITHMICALLY {trouble}", "COVARIANCE STEP ABORTED"))
    inverse = np.linalg.inv(r / np.outer(scale, scale)) / np.outer(scale, scale)
    sandwich = kind not in ("R", "S")
    jacobian = position.coordinates.jacobian(position.x)
    matrix = jacobian @ (inverse @ s @ inverse if sandwich else inverse) @ jacobian.T
    too_few = sandwich and len(position.scores) <= len(position.x)
    return Covariance(matrix, ("S MATRIX ALGORITHMICALLY SINGULAR",) * too_few)


def _hessian(position: Position) -> Floats:
    """Where a subject's lag or infusion ends at one of its samples, the gradient jumps.

    Narrow differences across such a kink are far off, which shows as asymmetry. Wide ones average over the kinks.
    """
    hessian = position.hessian(central=True)
    scale = np.sqrt(np.maximum(np.diag(position.outer_product), np.abs(np.diag(hessian))).clip(1e-100))

    def asymmetry(matrix: Floats) -> float:
        return float(np.max(np.abs(matrix - matrix.T) / np.outer(scale, scale)))

    if asymmetry(hessian) > _ROUGH:
        hessian = min(hessian, position.hessian(central=True, width=_WIDE), key=asymmetry)
    return (hessian + hessian.T) / 2


def _natural_hessian(position: Position) -> Floats:
    """The Hessian by the parameters themselves, expressed in the coordinates.

    The two differ by the gradient times the coordinates' own curvature, which matters on a bound or short of
    the minimum.
    """
    coordinates, x = position.coordinates, position.x
    gradient = position.flat_gradient
    steps = 1e-5 * coordinates.scale(x)
    bends = [gradient @ (coordinates.jacobian(x + step) - coordinates.jacobian(x - step)) for step in np.diag(steps)]
    return np.asarray(_hessian(position) - np.array(bends) / (2 * steps[:, None]))
