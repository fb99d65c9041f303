"""The `$ESTIMATION` records: which method, with which settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream, Edit, Record, expand
from scm_cli.nonmem.numbers import read_number
from scm_cli.nonmem.options import Option, read_options, set_options

_VALUED = """METHOD MAXEVALS SIGDIGITS NSIGDIGITS SIGL SIGLO PRINT CTYPE MSFO FILE FORMAT DELIM MCETA EONLY
ETASTYPE NOTITLE NOLABEL ORDER NITER ISAMPLE SEED NOPRIOR""".split()  # noqa: SIM905
_SWITCHES = ["INTERACTION", "LAPLACIAN", "POSTHOC", "ABORT", "CENTERING", "SORT", "SLOW", "NUMERICAL", "REPEAT"]
_FLAGS = [
    *_SWITCHES,
    *(f"NO{name}" for name in _SWITCHES),
    *["LAPLACE", "NOLAPLACE", "NOHABORT", "LIKELIHOOD", "-2LOGLIKELIHOOD", "-2LLIKELIHOOD", "PREDICTION"],
    *["OMITTED", "THETABOUNDTEST", "OMEGABOUNDTEST", "SIGMABOUNDTEST"],
    *["NOTHETABOUNDTEST", "NOOMEGABOUNDTEST", "NOSIGMABOUNDTEST"],
]
_SYNONYMS = {
    "NSIGDIGITS": "SIGDIGITS",
    "LAPLACE": "LAPLACIAN",
    "NOLAPLACE": "NOLAPLACIAN",
    "-2LLIKELIHOOD": "-2LOGLIKELIHOOD",
}
_METHODS = ["ZERO", "CONDITIONAL", "HYBRID", "ITS", "IMP", "IMPMAP", "SAEM", "BAYES", "NUTS", "DIRECT", "CHAIN"]
_SAMPLING_DEFAULTS = {"NITER": 50, "ISAMPLE": 300}
"""Of importance sampling."""


@dataclass(frozen=True)
class Estimation:
    """One estimation step, with the options that it inherits from the steps before it."""

    control: ControlStream
    record: Record
    options: dict[str, Option]

    @property
    def method(self) -> str:
        word = self.text("METHOD", "0")
        return {"0": "ZERO", "1": "CONDITIONAL"}.get(word) or expand(word, _METHODS) or word.upper()

    @property
    def is_classical(self) -> bool:
        """FO, FOCE, Laplace or hybrid: the methods for which MAXEVAL and CTYPE=4 have a meaning."""
        return self.method in ("ZERO", "CONDITIONAL", "HYBRID")

    def text(self, name: str, default: str) -> str:
        option = self.options.get(name)
        return option.value if option and option.value else default

    def integer(self, name: str, default: int) -> int:
        text = self.text(name, str(default))
        value = read_number(text)
        if value is None or not value.is_integer():
            raise InputError(self.where(name), f"{name} is {text}", "Give a whole number.")
        return int(value)

    def where(self, name: str) -> str:
        return self.control.where(self.options[name].start if name in self.options else self.record.start)

    def set(self, values: dict[str, object]) -> list[Edit]:
        return set_options(self.control, self.record, read_options(self.record, _FLAGS, _VALUED), values)


def read_estimations(control: ControlStream) -> list[Estimation]:
    steps: list[Estimation] = []
    for record in control.find("ESTIMATION"):
        own = read_options(record, _FLAGS, _VALUED)
        options = dict(steps[-1].options) if steps else {}
        for option in own:
            name = _SYNONYMS.get(option.name, option.name.upper())
            if name.removeprefix("NO") in _SWITCHES:
                options.pop(name.removeprefix("NO"), None)
            options[name] = option
        steps.append(Estimation(control, record, options))
    return steps


def shorten(steps: Sequence[Estimation], options: Mapping[str, object]) -> Iterator[Edit]:
    """Edits that give NITER and ISAMPLE to the steps that estimate by EM, and the rest to a classical last step."""
    sampling = {name: value for name, value in options.items() if name in _SAMPLING_DEFAULTS}
    inherited = False
    for step in steps:
        if step.is_classical:
            if step is steps[-1]:
                yield from step.set({name: value for name, value in options.items() if name not in sampling})
        elif not step.integer("EONLY", 0):
            # SAEM's ISAMPLE counts chains, and is nearly always below 10 already.
            yield from step.set(
                {name: value for name, value in sampling.items() if (step.method, name) != ("SAEM", "ISAMPLE")}
            )
            inherited = True
        elif inherited:
            # Options carry over to later steps, but the OFV that is tested has to stay as exact as the base's.
            yield from step.set({name: step.integer(name, _SAMPLING_DEFAULTS[name]) for name in sampling})
