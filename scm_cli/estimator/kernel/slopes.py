"""The derivatives of each subject's OFV by the inputs, with the mode moving as they change.

Implicit differentiation (Almquist, Leander and Jirstrand 2015, J Pharmacokinet Pharmacodyn 42:191) gives

    dOFV = dD + tr(C dA) - adjoint . d(grad D),    C = inv(W + A),    adjoint = inv(H) grad ln|W + A|,

where H is the Hessian of D + e'We, grad is by the ETAs, and d is at fixed ETAs. Each d and each highest
derivative by an ETA is a forward difference of two passes that take the same path.
"""

from scm_cli.estimator.kernel.flow import Array, Cell, procedure, span, when, when_any
from scm_cli.estimator.kernel.matrices import inner, lower_triangle
from scm_cli.estimator.kernel.modes import Posterior
from scm_cli.estimator.kernel.vectors import Index, where

_ETA_STEP = 1e-6
"""In conditional standard deviations."""


class Slopes:
    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._subject, n = posterior, posterior.subject, posterior.n
        self._weights, self._adjoint = Array(n * n), Array(n)
        self._change = Array(posterior.sums.size)
        self._trace = Cell()

    def run(self) -> None:
        """Reads `etas`, `covariances` and the directions; writes `along`, `adjoints` and `corrections`."""
        posterior, subject, n = self._posterior, self._subject, self._posterior.n
        count = Array(buffer="sizes").integer(1)
        for group in span(posterior.groups()):
            etas = posterior.buffer("etas", group, n)
            self._weights.copy(posterior.buffer("covariances", group, n * n))
            subject.select(group)
            subject.eta.copy(etas)
            if subject.program.method == "FO":
                subject.eta.fill(0)
            subject.prepare(replay=False)
            subject.walk(replay=False)
            posterior.keep_sums()
            if subject.program.method == "FO":
                # The share has -b'Cb in it, with b = grad D / 2; its derivative takes this form too.
                for row in span(n):
                    self._adjoint[row] = -etas[row]
                    for column in span(n):
                        self._weights[row * n + column] += etas[row] * etas[column]
            else:
                self._find_adjoint(posterior.buffer("corrections", group, n * n))
                posterior.buffer("adjoints", group, n).copy(self._adjoint)
            for direction in span(count):
                place = group * count + direction
                # No lane may sit a replay out, as the tape is in step with the path of all of them.
                with when_any(Array(buffer="wanted")[place].nonzero):
                    self._along(direction, Array(buffer="along").view(place))

    @procedure
    def _difference(self) -> None:
        """Replay the pass, and keep the changes of its sums and tr(C dA)."""
        posterior, n = self._posterior, self._posterior.n
        self._subject.walk(replay=True)
        for index in span(self._change.size):
            self._change.put(index, self._subject.likelihood.sums[index] - posterior.sums[index])
        information = self._change.view(1 + n, n * n)
        for place, mirror in lower_triangle(n):
            information.put(mirror, information[place])
        self._trace.put(0, inner(self._weights, information))

    def _find_adjoint(self, correction: Array) -> None:
        posterior, subject, n = self._posterior, self._subject, self._posterior.n
        for eta in span(n):
            mode = subject.eta[eta]
            subject.eta[eta] = mode + _ETA_STEP * self._weights[eta * (n + 1)].apply("sqrt")
            step = subject.eta[eta] - mode
            self._difference()
            subject.eta[eta] = mode
            self._adjoint[eta] = self._trace.value / step * 0.5
            for other in span(n):
                correction[eta * n + other] = (
                    self._change[1 + other] / step * 0.5 - posterior.information[eta * n + other]
                )
        posterior.factor(correction)
        with when(~posterior.cholesky.positive_definite):
            correction.fill(0)
            posterior.factor()
        posterior.cholesky.vector.copy(self._adjoint)
        posterior.cholesky.solve()
        self._adjoint.copy(posterior.cholesky.vector)

    def _along(self, direction: Index, output: Array) -> None:
        subject, width = self._subject, self._subject.program.inputs
        column = subject.inputs.view(Array(buffer="direction_inputs").integer(direction))
        step = Array(buffer="steps").scalar(direction)
        slots = Array(buffer="sizes").integer(2)
        seeds = Array(buffer="seeds").view(Array(buffer="seed_of").integer(direction) * slots)
        saved = Array(buffer="saved")
        for slot in span(*subject.slots()):
            saved.put(slot, column[slot * width])
            column.put(slot * width, saved[slot] + step * seeds[slot])
        subject.prepare(replay=True)
        self._difference()
        for slot in span(*subject.slots()):
            column.put(slot * width, saved[slot])
        change = self._change[0] + self._trace.value - inner(self._adjoint, self._change.view(1))
        output[0] = where(change.finite, change / step, 0)
