"""`$MIX`: subpopulations and their probabilities. A model without it has one, which is certain."""

from collections.abc import Collection

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.model import graph
from scm_cli.estimator.model.inputs import Formulas
from scm_cli.estimator.model.trace import Tracer
from scm_cli.estimator.model.translate import Translation
from scm_cli.nonmem.code import read_code
from scm_cli.nonmem.model import Parameters
from scm_cli.nonmem.syntax import assigned

MAX_SUBPOPULATIONS = 20


class Mixture:
    def __init__(self, translation: Translation, free: Collection[int]) -> None:
        self.settings = [{"MIXNUM": 1.0}]
        self._subjects = translation.records.subjects
        self._formulas: Formulas | None = None
        control = translation.model.control
        if not control.find("MIX"):
            return
        where = control.where(control.find("MIX")[0].start)
        code = read_code(control, "MIX")
        tracer = Tracer(translation.model, translation.records, translation.tracer.symbols)
        tracer.assigned = set(assigned(code))
        tracer.run(code)
        count = tracer.find("NSPOP")
        if count is None or count.key not in range(1, MAX_SUBPOPULATIONS + 1):
            raise InputError(where, "$MIX does not set NSPOP to a number", f"Set it, to at most {MAX_SUBPOPULATIONS}.")
        numbers = range(1, int(count.key) + 1)
        probabilities = [tracer.read(f"P({number})") for number in numbers]
        if not all(node.depends_only_on(graph.DATA | graph.PARAMETER) for node in probabilities):
            raise UnsupportedError(where, "a probability in $MIX that depends on more than THETAs and data")
        self.settings = [{"MIXNUM": float(number)} for number in numbers]
        self._formulas = Formulas(probabilities, translation.records, free)

    def probabilities(self, parameters: Parameters) -> Floats:
        """[subpopulation, subject], from each subject's first record."""
        if self._formulas is None:
            return np.ones((1, self._subjects))
        return self._formulas.values(parameters.flat(), {})[:, self._formulas.row_of_subject]

    def combine(self, parameters: Parameters, shares: Floats) -> tuple[Floats, Floats]:
        """Each subject's -2 ln sum(p exp(-share / 2)), and the posterior probabilities."""
        if self._formulas is None:
            return shares[0], np.ones_like(shares)
        with np.errstate(all="ignore"):
            logs = np.log(self.probabilities(parameters)) - shares / 2
            total = np.logaddexp.reduce(logs, axis=0)
            return np.where(np.isfinite(total), -2 * total, np.inf), np.exp(logs - total)

    def scores(self, parameters: Parameters, weights: Floats) -> Floats:
        """The part of the OFV's gradient that comes through the probabilities, [subject, flat parameter]."""
        flat = parameters.flat()
        scores = np.zeros((self._subjects, len(flat)))
        if self._formulas is not None:
            ratios = weights / np.maximum(self.probabilities(parameters), 1e-300)
            slopes = self._formulas.slopes(flat, {})[:, self._formulas.row_of_subject]
            for (subpopulation, index), slope in zip(self._formulas.pairs, slopes, strict=True):
                scores[:, index] -= 2 * ratios[subpopulation] * slope
        return scores
