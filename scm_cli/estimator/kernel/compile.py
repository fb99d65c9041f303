"""A program's entry points, compiled once for each process."""

from functools import lru_cache

from scm_cli.estimator.kernel.flow import Array, Build, Compiled, span
from scm_cli.estimator.kernel.modes import Modes, Posterior
from scm_cli.estimator.kernel.slopes import Slopes
from scm_cli.estimator.kernel.subject import Subject
from scm_cli.estimator.model.program import Equations, Program


def noise(program: Program) -> float:
    """How far a computed D may be off, relative to its size."""
    system = program.kinetics.system if program.kinetics else None
    return max(1e-11, system.relative_tolerance if isinstance(system, Equations) else 0)


@lru_cache(maxsize=8)
def compile_kernel(program: Program, lanes: int) -> Compiled:
    """Has the entry point `deviance`, and unless the program is there to report, `modes` and `slopes`."""
    with Build(lanes) as build:
        subject = Subject(program)
        build.export("deviance", lambda: _deviance(subject))
        if not program.reported:
            posterior = Posterior(subject)
            build.export("modes", Modes(posterior, noise(program)).run)
            build.export("slopes", Slopes(posterior).run)
    return Compiled(build)


def _deviance(subject: Subject) -> None:
    """Reads `etas`; writes `reported` and `results` (D, fault)."""
    n = subject.program.etas
    for group in span(Array(buffer="sizes").integer(0)):
        subject.select(group)
        subject.eta.copy(Array(buffer="etas").view(group * n, n))
        subject.prepare(replay=False)
        subject.walk(replay=False)
        results = Array(buffer="results").view(group * 2)
        results[0], results[1] = subject.likelihood.deviance[0], subject.faults.code.value
