"""Predicts the gain of each relation from one fit: by the score test if it is out, and the Wald test if it is in.

A probe is a coefficient, held at 0, that shifts one parameter. If a covariate is constant within a subject, the
subject's derivatives by a relation's coefficient are the probe's times the covariate, so one probe serves any number
of relations. A covariate that varies in time needs a probe of its own.
"""

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.covariates.effects import Effect
from scm_cli.covariates.forms import CATEGORICAL, OPEN_THETA
from scm_cli.covariates.placement import Slot
from scm_cli.errors import InputError
from scm_cli.relations import Relation, Relations
from scm_cli.screening.material import ESTIMATOR, Material

_SAME_OFV = 0.5
"""How near the built-in estimator has to come to the engine's OFV, at the engine's estimates."""
_LEAST_NEW = 1e-6
"""Of a relation's information, the share that the model's other THETAs must leave for a prediction to be made."""

Derivatives = tuple[Floats, Floats, list[int]]
Quadratic = tuple[Floats | None, Floats]
"""The OFV's slope by a relation's coefficients, if it is out, and their covariance, with the other THETAs free."""
Loading = tuple[list[int], Floats]
"""For each of a relation's coefficients its probe, and [subject, coefficient] the multiples of them."""


class Scores:
    def __init__(self, material: Material, on_doubt: Callable[[str], None]) -> None:
        self._material, self._on_doubt = material, on_doubt
        self._probes: dict[Relation, Effect] = {}
        self._columns: dict[str, Floats] = {}
        self._places: dict[tuple[Slot, bytes], int] = {}
        self._loadings: dict[Relation, Loading | None] = {}
        self._latest: tuple[object, Derivatives | None] = None, None

    def objection(self, relations: Relations) -> str | None:
        """Why the built-in estimator cannot stand in for the engine at this fit, if it cannot."""
        try:
            with ESTIMATOR:
                return self._mismatch(relations, self._material.neighbourhood(relations).ofv)
        except InputError as error:
            return error.found

    def predict(self, parent: Relations, relations: Sequence[Relation]) -> dict[Relation, float]:
        """Those of which nothing can be said are left out. The fitter is told where new coefficients should start."""
        gains = {}
        for relation, (slope, covariance) in self._quadratics(parent, relations).items():
            if slope is None:
                gains[relation] = self._wald(parent, relation, covariance)
            else:
                step = -covariance @ slope / 2
                gains[relation] = float(-slope @ step / 2)
                start = np.expm1(step.clip(-3, 3)) if self._is_share_more(relation) else step
                self._material.fitter.hints[relation] = tuple(start.tolist())
        return {relation: gain for relation, gain in gains.items() if math.isfinite(gain)}

    def covariances(self, parent: Relations, relations: Sequence[Relation]) -> dict[Relation, Floats]:
        """Of each one's coefficients, with the variances held: at their estimates if it is in, and else at 0."""
        return {relation: covariance for relation, (_, covariance) in self._quadratics(parent, relations).items()}

    def _quadratics(self, parent: Relations, relations: Sequence[Relation]) -> dict[Relation, Quadratic]:
        loadings = {each: loading for each in relations if each not in parent and (loading := self._loading(each))}
        with ESTIMATOR:
            derivatives = self._derivatives(parent)
        if not derivatives:
            return {}
        slopes, curvature, thetas = derivatives
        own, found = len(thetas) - len(self._probes), dict[Relation, Quadratic]()
        inverse, numbers = _inverse(curvature.sum(axis=0)[:own, :own]), self._material.renderer.theta_numbers(parent)
        for relation in (each for each in relations if each in parent and each.df == len(numbers[each])):
            inside = [thetas.index(number - 1) for number in numbers[relation]]
            if np.linalg.eigvalsh(block := 2 * inverse[np.ix_(inside, inside)])[0] > 0:
                found[relation] = None, block
        rest = inverse @ slopes[:, :own].sum(axis=0)
        alike: dict[tuple[int, ...], list[Relation]] = {}
        for relation, (probes, _) in loadings.items():
            alike.setdefault(tuple(probes), []).append(relation)
        for shared, group in alike.items():
            # [relation, coefficient, subject]
            places, multiples = own + np.array(shared), np.array([loadings[each][1].T for each in group])
            cross = (multiples.transpose(1, 0, 2) @ curvature[:, places, :own].transpose(1, 0, 2)).transpose(1, 0, 2)
            alone = np.einsum("rks,rls,skl->rkl", multiples, multiples, curvature[:, places[:, None], places])
            slope = np.einsum("rks,sk->rk", multiples, slopes[:, places]) - cross @ rest
            information = alone - cross @ inverse @ cross.transpose(0, 2, 1)
            known = np.linalg.eigvalsh(information - _LEAST_NEW * np.abs(alone) * np.eye(len(places)))[:, 0] > 0
            pairs = zip(slope[known], 2 * np.linalg.inv(information[known]), strict=True)
            found |= zip(compress(group, known), pairs, strict=True)
        return found

    def _is_share_more(self, relation: Relation) -> bool:
        """Whether its factor is 1 + THETA, whose logarithm is what the OFV is nearly quadratic in."""
        return relation.form == CATEGORICAL and not self._material.renderer.effects[relation].additive

    def _wald(self, parent: Relations, relation: Relation, covariance: Floats) -> float:
        if self._material.features.slopes(self._material.renderer.effects[relation]) is None:
            return math.nan
        values = np.array(self._material.estimates(parent).coefficients[relation])
        if self._is_share_more(relation):
            values = np.log(np.maximum(1 + values, 1e-300)) * (1 + values)
        return float(values @ np.linalg.solve(covariance, values))

    def _loading(self, relation: Relation) -> Loading | None:
        if relation not in self._loadings:
            effect = self._material.renderer.effects[relation]
            slopes, probes, multiples = self._material.features.slopes(effect), [], []
            for column in slopes.T if slopes is not None else ():
                constant, size = self._material.by_subject(column), np.abs(column).max()
                probes.append(self._probe(effect.slot, None if constant is not None else column / size))
                multiples.append(np.full(len(self._material.dataset.starts), size) if constant is None else constant)
            self._loadings[relation] = (probes, np.column_stack(multiples)) if probes else None
        return self._loadings[relation]

    def _probe(self, slot: Slot, column: Floats | None) -> int:
        key = slot, b"" if column is None else column.round(6).tobytes()
        if key not in self._places:
            self._places[key] = number = len(self._probes)
            name = f"SCMPLUS_PROBE_{number}"
            self._columns |= {} if column is None else {f"{name}_X": column}
            line = f"{name} = THETA(OWN_0)" + (f"*{name}_X" if column is not None else "")
            self._probes[Relation(name, name, None, "probe", "exploratory", 1)] = Effect(
                name, (line,), (OPEN_THETA,), slot, True
            )
        return self._places[key]

    def _derivatives(self, parent: Relations) -> Derivatives | None:
        """By the parent's estimated THETAs, whose places are the last item, and then by the probes."""
        loadings = {each: self._loading(each) for each in self._material.renderer.ordered(parent)}
        key = self._material.fitter.models[parent].best.folder, len(self._probes)
        if self._latest[0] != key:
            self._latest = key, self._measure(parent, [each for each, loading in loadings.items() if loading])
        return self._latest[1]

    def _measure(self, parent: Relations, probed: list[Relation]) -> Derivatives | None:
        """The probes serve the parent's own relations too, so a large model costs no more than a small one."""
        material = self._material
        held: dict[int, tuple[Slot, Floats]] = {}
        numbers, coefficients = material.renderer.theta_numbers(parent), material.estimates(parent).coefficients
        for relation in probed:
            effect = material.renderer.effects[relation]
            slopes = material.features.slopes_at(effect, coefficients[relation])
            if slopes is not None and (constant := material.by_subject(slopes)) is not None:
                held |= {
                    number - 1: (effect.slot, column)
                    for number, column in zip(numbers[relation], constant.T, strict=True)
                }
        probes = [self._probe(slot, None) for slot, _ in held.values()]
        around = material.neighbourhood(parent, self._probes, self._columns, held)
        if mismatch := self._mismatch(parent, around.ofv):
            self._on_doubt(f"one step fits all its candidates: {mismatch}")
            return None
        slopes, curvature = around.derivatives()
        size = len(around.thetas)
        places = np.array([*(size - len(self._probes) + probe for probe in probes), *range(size)])
        multiples = np.column_stack([*(column for _, column in held.values()), np.ones(slopes.shape)])
        curvature = curvature[:, places[:, None], places] * multiples[:, :, None] * multiples[:, None, :]
        return (
            (slopes[:, places] * multiples, curvature, [*held, *around.thetas.tolist()])
            if np.isfinite(curvature).all()
            else None
        )

    def _mismatch(self, relations: Relations, ofv: float) -> str | None:
        theirs = self._material.fitter.models[relations].best.ofv or 0
        return (
            None
            if abs(ofv - theirs) < _SAME_OFV
            else f"the built-in estimator has the OFV {ofv:.2f} where the fit has {theirs:.2f}"
        )


def _inverse(matrix: Floats) -> Floats:
    """Directions in which the OFV does not curve upwards are held fixed."""
    scale = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-300))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    kept = vectors[:, values > 1e-6]
    return np.asarray((kept / values[values > 1e-6]) @ kept.T / np.outer(scale, scale))
