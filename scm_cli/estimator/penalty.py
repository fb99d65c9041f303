"""What `$PRIOR NWPRI` adds to the OFV.

It is (THETA - mean)' inv(covariance) (THETA - mean), and for each block with a prior
freedom * (tr(mode inv(block)) + ln|block|), which is least at the mode (NONMEM 7 Technical Guide). Terms that
depend on no parameter are left out.
"""

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.nonmem.model import Parameters
from scm_cli.nonmem.prior import Prior


class Penalty:
    def __init__(self, prior: Prior | None) -> None:
        self._prior = prior or Prior(np.zeros(0), np.zeros((0, 0)), [])
        self._precision = np.linalg.inv(self._prior.covariance)
        self._count = len(self._prior.mean)

    def value(self, parameters: Parameters) -> float:
        gap = parameters.theta[: self._count] - self._prior.mean
        total = float(gap @ self._precision @ gap)
        for each in self._prior.wisharts:
            block = getattr(parameters, each.matrix)[each.rows, each.rows]
            total += each.freedom * (np.trace(np.linalg.solve(block, each.mode)) + np.linalg.slogdet(block)[1])
        return total

    def gradient(self, parameters: Parameters) -> Floats:
        """By the flat parameters, of which one off the diagonal stands for two elements."""
        slopes = Parameters(parameters.theta * 0, parameters.omega * 0, parameters.sigma * 0)
        slopes.theta[: self._count] = 2 * self._precision @ (parameters.theta[: self._count] - self._prior.mean)
        for each in self._prior.wisharts:
            inverse = np.linalg.inv(getattr(parameters, each.matrix)[each.rows, each.rows])
            slope = each.freedom * (inverse - inverse @ each.mode @ inverse)
            getattr(slopes, each.matrix)[each.rows, each.rows] = 2 * slope - np.diag(np.diag(slope))
        return slopes.flat()

    def information(self, parameters: Parameters, jacobian: Floats) -> Floats:
        """The expected Hessian, in the coordinates by which `jacobian` differentiates the flat parameters."""
        by_theta = jacobian[: self._count]
        total = 2 * by_theta.T @ self._precision @ by_theta
        changes = [parameters.with_flat(column) for column in jacobian.T] if self._prior.wisharts else []
        for each in self._prior.wisharts:
            inverse = np.linalg.inv(getattr(parameters, each.matrix)[each.rows, each.rows])
            scaled = np.array([inverse @ getattr(change, each.matrix)[each.rows, each.rows] for change in changes])
            total += each.freedom * np.einsum("aij,bji->ab", scaled, scaled)
        return total
