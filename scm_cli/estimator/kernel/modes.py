"""The inner problem: each subject's most likely ETAs, and its share of the OFV there.

With W the inverse of OMEGA, the mode e minimises D + e'We, and the share is that plus ln|W + A| + ln|OMEGA|.
"""

import math

from scm_cli.estimator.kernel.faults import Fault
from scm_cli.estimator.kernel.flow import Array, Cell, loop, procedure, span, when
from scm_cli.estimator.kernel.matrices import Cholesky, inner, lower_triangle, multiply, total
from scm_cli.estimator.kernel.subject import Subject
from scm_cli.estimator.kernel.vectors import Index, Mask, Vector, maximum, minimum, where

_MAX_TRIALS = 200
_SECANT_BELOW = 1.0
"""Only within about a standard deviation of the mode does a step tell about the curvature there."""


class Posterior:
    """What the search for the modes and the gradient there both work with."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.n = subject, subject.program.etas
        n = self.n
        self.precision = Array(n * n)
        self.sums = Array(subject.likelihood.sums.size)
        """The likelihood's sums at the best ETAs so far, with A whole."""
        self.gradient, self.information = self.sums.view(1, n), self.sums.view(1 + n, n * n)
        self.cholesky = Cholesky(n)

    def groups(self) -> Index:
        for index in span(self.n * self.n):
            self.precision.put(index, Array(buffer="precision").scalar(index))
        return Array(buffer="sizes").integer(0)

    def buffer(self, name: str, group: Index, size: int) -> Array:
        return Array(buffer=name).view(group * size, size)

    @procedure
    def keep_sums(self) -> None:
        self.sums.copy(self.subject.likelihood.sums)
        for place, mirror in lower_triangle(self.n):
            self.information[mirror] = self.information[place]

    def factor(self, correction: Array | None = None) -> None:
        """Factor W + A, plus a correction."""
        for place, _ in lower_triangle(self.n):
            value = self.precision[place] + self.information[place]
            self.cholesky.matrix[place] = value + correction[place] if correction else value
        self.cholesky.factor()


class Modes:
    """Newton's method with a line search.

    Outside of Laplace, 2(W + A) is only the expected Hessian. The rest, kept halved in `correction`, starts from
    what the last gradient measured and follows the steps by symmetric rank-one updates.
    """

    def __init__(self, posterior: Posterior, noise: float) -> None:
        """`noise` is how far the computed D may be off, relative to its size."""
        self._posterior, self._subject, self._noise = posterior, posterior.subject, noise
        n = posterior.n
        self._best, self._step, self._pull, self._work = (Array(n) for _ in range(4))
        self._correction = Array(n * n)
        self._value, self._decrement, self._fraction = Cell(), Cell(), Cell()

    def run(self) -> None:
        """Reads and writes `etas`; reads `corrections`; writes `covariances` and `results` (as `Modes` has them)."""
        posterior, subject, n = self._posterior, self._subject, self._posterior.n
        for group in span(posterior.groups()):
            etas, results = posterior.buffer("etas", group, n), posterior.buffer("results", group, 4)
            subject.select(group)
            subject.prepare(replay=False)
            self._correction.copy(posterior.buffer("corrections", group, n * n))
            if subject.program.method == "FO":
                self._linearise()
            else:
                subject.eta.copy(etas)
                self._search()
            etas.copy(self._best)
            posterior.factor()
            with when(self._value.value.finite):
                subject.faults.code.value = 0
                subject.faults.unless(posterior.cholesky.positive_definite, Fault.HESSIAN)
            results[0] = self._value.value + posterior.cholesky.log_determinant()
            results[1], results[2] = self._value.value, subject.faults.code.value
            results[3] = self._value.value - posterior.sums[0] + posterior.sums[1 + n + n * n]
            posterior.cholesky.invert(posterior.buffer("covariances", group, n * n))

    def _linearise(self) -> None:
        """FO is one Newton step from ETA = 0: by Woodbury's identity, the usual formula needs nothing else."""
        posterior, subject = self._posterior, self._subject
        subject.eta.fill(0)
        subject.walk(replay=False)
        posterior.keep_sums()
        posterior.factor()
        self._pull.fill(0)
        self._newton_step()
        self._best.copy(self._step)
        self._value.value = where(subject.faults.none, posterior.sums[0] - self._decrement.value * 0.5, math.inf)

    def _search(self) -> None:
        posterior, subject = self._posterior, self._subject
        trials, fault = Cell(), Cell()
        for cell, start in ((trials, 0), (self._value, math.inf), (self._decrement, 0), (self._fraction, 0)):
            cell.put(0, start)
        self._best.copy(subject.eta)
        with loop() as keep:
            subject.walk(replay=False)
            fault.value = subject.faults.code.value
            multiply(self._work, posterior.precision, subject.eta)
            value = where(
                subject.faults.none, subject.likelihood.deviance[0] + inner(self._work, subject.eta), math.inf
            )
            expected = self._fraction.value * self._decrement.value
            rise = value - self._value.value
            slack = self._noise * (1 + abs(minimum(value, self._value.value)))
            accepted = value.finite & (rise <= where(expected < slack, slack, -1e-4 * expected))
            with when(accepted):
                self._accept(value, learn=(trials.value > 0) & (expected < _SECANT_BELOW))
            with when(~accepted):
                # The minimum of the parabola through the two values and the slope at the start.
                self._fraction.value *= minimum(maximum(0.5 * expected / (rise + expected), 0.1), 0.5)
            trials.value += 1
            expected = self._fraction.value * self._decrement.value
            keep((expected > where(accepted, self._noise * 0.01, slack)) & (trials.value < _MAX_TRIALS))
            for index in span(posterior.n):
                subject.eta[index] = self._best[index] + self._fraction.value * self._step[index]
        subject.faults.code.value = fault.value

    def _accept(self, value: Vector, learn: Mask) -> None:
        posterior, subject, n = self._posterior, self._subject, self._posterior.n
        self._pull.copy(self._work)
        moved = self._value.value.finite
        if subject.program.method == "LAPLACE":
            posterior.keep_sums()
            self._correction.fill(0)
        else:
            self._learn_curvature(learn)
            with when(moved & ~learn):
                self._correction.fill(0)
        self._best.copy(subject.eta)
        self._value.value = value
        damping = Cell()
        damping.put(0, 0)
        with loop() as keep:
            posterior.factor(self._correction)
            keep(~posterior.cholesky.positive_definite & (damping.value < 1e30))
            for place in span(n * n):
                self._correction[place] = damping.value * posterior.precision[place]
            damping.value = damping.value * 4 + 1
        self._newton_step()
        # Go no further at once than three standard deviations, or as far again as from 0.
        multiply(self._work, posterior.precision, self._step)
        reach = maximum(inner(self._pull, self._best), 9) / inner(self._work, self._step)
        self._fraction.value = minimum(reach.apply("sqrt"), 1)

    def _learn_curvature(self, learn: Mask) -> None:
        posterior, subject, n = self._posterior, self._subject, self._posterior.n
        miss, move = self._work, self._step
        for index in span(n):
            miss[index] = (subject.likelihood.gradient[index] - posterior.gradient[index]) * 0.5
            move[index] = subject.eta[index] - self._best[index]
        posterior.keep_sums()
        with when(learn):
            for row in span(n):
                line = row * n
                miss[row] -= inner(move, posterior.information.view(line)) + inner(move, self._correction.view(line))
            along = inner(miss, move)
            with when(along * along > 1e-6 * inner(miss, miss) * inner(move, move)):
                for row in span(n):
                    scaled = miss[row] / along
                    for column in span(n):
                        self._correction[row * n + column] += scaled * miss[column]

    def _newton_step(self) -> None:
        posterior, solver = self._posterior, self._posterior.cholesky
        for index in span(posterior.n):
            solver.vector[index] = self._work[index] = -(posterior.gradient[index] * 0.5 + self._pull[index])
        solver.solve()
        self._step.copy(solver.vector)
        self._decrement.value = 2 * total(posterior.n, lambda index: self._work[index] * self._step[index])
