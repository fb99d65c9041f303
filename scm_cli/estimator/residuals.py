"""NONMEM's predictions and residuals, from the model made linear in the ETAs at 0 or at the individual estimates.

For CWRES see Hooker, Staatz and Karlsson (2007), Pharm Res 24:2187.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.estimator.model.translate import Translation
from scm_cli.nonmem.model import Parameters

# Each family: its prediction, residual and weighted residual; and whether ETAs act on the variance.
_POPULATION = {("NPRED", "NRES", "NWRES"): False, ("PREDI", "RESI", "WRESI"): True}
_CONDITIONAL = {("CPRED", "CRES", "CWRES"): False, ("CPREDI", "CRESI", "CWRESI"): True}
_INDIVIDUAL = {("CIPRED", "CIRES", "CIWRES"): False, ("CIPREDI", "CIRESI", "CIWRESI"): True}
_AT_ZERO = {("NIPRED", "NIRES", "NIWRES"): False, ("IPREDI", "IRESI", "IWRESI"): True}
_BY_METHOD = {
    "PRED": ("NPRED", "PREDI"),
    "RES": ("NRES", "RESI"),
    "WRES": ("NWRES", "WRESI"),
    "IPRD": ("NIPRED", "IPREDI"),
    "IRS": ("NIRES", "IRESI"),
    "IWRS": ("NIWRES", "IWRESI"),
}
_FAMILIES = _POPULATION | _CONDITIONAL | _INDIVIDUAL | _AT_ZERO
ITEMS = frozenset([*_BY_METHOD, *(name for family in _FAMILIES for name in family)])


@dataclass(frozen=True, eq=False)
class Expansion:
    """Y at some ETAs and EPS = 0. The last axis has the value and then the derivatives by the ETAs."""

    prediction: Floats
    """[record, 1 + ETA]"""
    loadings: Floats
    """[record, EPS, 1 + ETA]"""
    etas: Floats
    """[subject, ETA]"""


class Residuals:
    def __init__(
        self, translation: Translation, parameters: Parameters, counted: Bools, at_zero: Expansion, at_mode: Expansion
    ) -> None:
        """`counted` marks the observations that have residuals."""
        self._translation, self.counted, self._zero, self._mode = translation, counted, at_zero, at_mode
        self._data = translation.records.dataset
        self._omega = parameters.omega[np.ix_(*[translation.active_etas] * 2)]
        self._sigma = parameters.sigma

    def item(self, name: str, interaction: bool, cholesky: bool) -> Floats:
        """`interaction` is the estimation's, which decides what PRED, RES and WRES stand for."""
        name = _BY_METHOD[name][interaction] if name in _BY_METHOD else name
        family = next(family for family in _FAMILIES if name in family)
        around = self._mode if family in _CONDITIONAL | _INDIVIDUAL else self._zero
        prediction = around.prediction[:, 0]
        if family in _CONDITIONAL:
            prediction = prediction - (around.prediction[:, 1:] * around.etas[self._data.subject]).sum(axis=1)
        if name == family[0]:
            return prediction
        residual = np.where(self.counted, self._data.get("DV") - prediction, 0)
        if name == family[1]:
            return residual
        loadings = around.loadings.copy()
        interacting = _FAMILIES[family] and family in _POPULATION | _CONDITIONAL
        if interacting:
            # Like the prediction, dY/dEPS is then taken back to ETA = 0 along its tangent.
            loadings[:, :, 0] -= np.einsum("rek,rk->re", loadings[:, :, 1:], around.etas[self._data.subject])
        weighted = np.zeros(len(residual))
        for records in self._by_subject:
            own = loadings[records]
            shared = self._groups[records, None] == self._groups[records]
            variance = own[:, :, 0] @ self._sigma @ own[:, :, 0].T
            slopes = around.prediction[records, 1:] * (family in _POPULATION | _CONDITIONAL)
            if interacting:
                variance += np.einsum(
                    "aek,ef,kl,bfl->ab", own[:, :, 1:], self._sigma, self._omega, own[:, :, 1:], optimize=True
                )
            weighted[records] = _decorrelate(
                variance * shared + slopes @ self._omega @ slopes.T, residual[records], cholesky
            )
        return weighted

    def epsilon_shrinkage(self, interaction: bool) -> Floats:
        """In per cent, for each EPS: how far the individual weighted residuals that it acts on fall short of SD 1."""
        weighted = self.item("CIWRESI" if interaction else "CIWRES", interaction, cholesky=True)
        acting = (self._mode.loadings[:, :, 0] != 0) & self.counted[:, None]
        squares = (weighted**2) @ acting / np.maximum(acting.sum(axis=0), 1)
        return np.asarray(100 * (1 - np.sqrt(squares)))

    @cached_property
    def _by_subject(self) -> list[Ints]:
        records = np.flatnonzero(self.counted)
        parts = np.split(records, np.flatnonzero(np.diff(self._data.subject[records])) + 1)
        return [part for part in parts if len(part)]

    @cached_property
    def _groups(self) -> Ints:
        return np.cumsum(self._translation.records.l2_starts)


def _decorrelate(variance: Floats, residual: Floats, cholesky: bool) -> Floats:
    """NONMEM takes the symmetric square root, unless WRESCHOL asks for Cholesky's.

    The one is the other turned by a rotation. Found so, it stays accurate when variances span many decades.
    """
    try:
        root = np.linalg.cholesky(variance)
        left, _, right = np.linalg.svd(root)
    except np.linalg.LinAlgError:
        return np.zeros(len(residual))
    whitened = np.linalg.solve(root, residual).astype(float)
    return whitened if cholesky else left @ right @ whitened
