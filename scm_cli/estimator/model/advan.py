"""PREDPP's library: the compartments of each ADVAN, and the parameters of each TRANS."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.model.graph import ZERO, Node
from scm_cli.estimator.model.program import ClosedForm, amount
from scm_cli.nonmem.control import ControlStream, expand
from scm_cli.nonmem.options import read_options, unquote

MAX_COMPARTMENTS = 98
CLOSED_FORMS = {1: (False, 0), 2: (True, 0), 3: (False, 1), 4: (True, 1), 11: (False, 2), 12: (True, 2)}
"""Whether the ADVAN has a depot, and how many peripheral compartments."""
GENERAL_LINEAR = (5, 7)
MICHAELIS_MENTEN = 10
DIFFERENTIAL = (6, 8, 9, 13, 14, 15, 16, 17, 18)
_TRANS = {0: (1, 2), 1: (1, 3, 4, 5, 6), 2: (1, 4, 6)}
_ATTRIBUTES = ["INITIALOFF", "NOOFF", "NODOSE", "DEFOBSERVATION", "DEFDOSE", "EXCLUDE", "EQUILIBRIUM"]
_TOLERANCES = ["TOL", "ATOL", "SSTOL", "SSATOL", "TOLC", "ATOLC", "SSTOLC", "SSATOLC"]

Lookup = Callable[[str], Node]


@dataclass(frozen=True)
class Advan:
    number: int
    trans: int
    size: int
    default_dose: int
    default_observation: int
    digits: dict[str, int]
    """TOL and ATOL, where given."""
    initially_off: frozenset[int] = frozenset()
    names: tuple[str, ...] = ()


def read_advan(control: ControlStream) -> Advan:
    numbers: dict[str, int] = {}
    for record in control.require("SUBROUTINES"):
        for option in read_options(record, valued=["ADVAN", "TRANS", *_TOLERANCES]):
            value = (option.value or "").upper()
            name = option.name.upper()
            match = re.fullmatch(r"([A-Z]+?)=?(\d+)", value if value[:1].isalpha() else f"{name}={value}".rstrip("="))
            if not match or match[1] not in ("ADVAN", "TRANS", "SS", *_TOLERANCES):
                text = control.text[option.start : option.end]
                raise UnsupportedError(control.where(option.start), f"{text} in $SUBROUTINES")
            numbers[match[1]] = int(match[2])
    where = control.where(control.find("SUBROUTINES")[0].start)
    number, trans = numbers.pop("ADVAN", 1), numbers.pop("TRANS", 1)
    if number not in (*CLOSED_FORMS, *GENERAL_LINEAR, MICHAELIS_MENTEN, *DIFFERENTIAL):
        raise UnsupportedError(where, f"ADVAN{number}")
    depot, peripherals = CLOSED_FORMS.get(number, (False, 0))
    allowed = _TRANS[peripherals] if number in CLOSED_FORMS else (1,)
    if trans not in allowed:
        raise InputError(where, f"ADVAN{number} has no TRANS{trans}", f"Use TRANS {', '.join(map(str, allowed))}.")
    if number in CLOSED_FORMS or number == MICHAELIS_MENTEN:
        return Advan(number, trans, depot + 1 + peripherals, 0, int(depot), numbers)
    return _read_model(control, number, numbers)


def _read_model(control: ControlStream, number: int, digits: dict[str, int]) -> Advan:
    names: list[str] = []
    having: dict[str, list[int]] = {attribute: [] for attribute in _ATTRIBUTES}
    size = 0
    for record in control.require("MODEL"):
        valued = ["COMPARTMENT", "NCOMPARTMENTS", "NCOMPS", "NCM", "NPARAMETERS", "NPARAMS"]
        for option in read_options(record, valued=valued):
            where, value = control.where(option.start), (option.value or "").upper()
            if option.name == "COMPARTMENT":
                words = re.findall(r""""[^"]*"|'[^']*'|[^\s,()]+""", value)
                named = bool(words) and expand(words[0], _ATTRIBUTES) is None
                for word in words[named:]:
                    attribute = expand(word, _ATTRIBUTES)
                    if attribute in (None, "EQUILIBRIUM"):
                        raise UnsupportedError(where, f"{word} in $MODEL")
                    having[attribute].append(len(names))
                names.append(unquote(words[0]) if named else "")
            elif option.name.startswith("NC") and value.isdecimal():
                size = int(value)
            elif not option.name.startswith("NP"):
                raise UnsupportedError(where, f"{option.name} in $MODEL")
    size = max(size, len(names))
    if not 0 < size <= MAX_COMPARTMENTS:
        raise InputError(
            control.where(record.start), f"$MODEL has {size} compartments", f"Give 1 to {MAX_COMPARTMENTS}."
        )

    def default(attribute: str, name: str, first: int) -> int:
        return having[attribute][0] if having[attribute] else names.index(name) if name in names else first

    dosable = next((index for index in range(size) if index not in having["NODOSE"]), 0)
    dose, observation = default("DEFDOSE", "DEPOT", dosable), default("DEFOBSERVATION", "CENTRAL", 0)
    return Advan(number, 1, size, dose, observation, digits, frozenset(having["INITIALOFF"]), tuple(names))


def closed_form(advan: Advan, get: Lookup) -> ClosedForm:
    """The rate constants from the TRANS's parameters (NONMEM Users Guide VI, chapter VII)."""
    depot, count = CLOSED_FORMS[advan.number]
    central = 1 + depot
    others = range(central + 1, central + 1 + count)
    absorption = get("KA") if depot else None
    if advan.trans == 1:
        exchange = [(get(f"K{central}{other}"), get(f"K{other}{central}")) for other in others]
        return ClosedForm(get("K"), tuple(exchange), absorption)
    if advan.trans <= 4:
        volume = get(f"V{central}" if advan.trans == 4 else "V")
        flows = [get("Q" if count == 1 else f"Q{other}") for other in others]
        volumes = [get("VSS") - volume] if advan.trans == 3 else [get(f"V{other}") for other in others]
        exchange = [(flow / volume, flow / peripheral) for flow, peripheral in zip(flows, volumes, strict=True)]
        return ClosedForm(get("CL") / volume, tuple(exchange), absorption)
    alpha, beta = get("ALPHA"), get("BETA")
    if count == 1:
        back = (get("AOB") * beta + alpha) / (get("AOB") + 1) if advan.trans == 5 else get(f"K{central + 1}{central}")
        k = alpha * beta / back
        return ClosedForm(k, ((alpha + beta - back - k, back),), absorption)
    gamma = get("GAMMA")
    k21, k31 = (get(f"K{other}{central}") for other in others)
    k = alpha * beta * gamma / (k21 * k31)
    total, pairs = alpha + beta + gamma, alpha * beta + alpha * gamma + beta * gamma
    k13 = (pairs + k31 * k31 - k31 * total - k * k21) / (k21 - k31)
    return ClosedForm(k, ((total - k - k13 - k21 - k31, k21), (k13, k31)), absorption)


def slopes_of(form: ClosedForm) -> list[Node]:
    central = int(form.absorption is not None)
    absorbed = [form.absorption * amount(0)] if form.absorption else []
    flows = [
        out * amount(central) - back * amount(index) for index, (out, back) in enumerate(form.exchange, central + 1)
    ]
    return [*(-each for each in absorbed), sum(absorbed, ZERO) - sum(flows, form.elimination * amount(central)), *flows]


def linear_slopes(advan: Advan, names: list[str], get: Lookup, where: str) -> list[Node]:
    """The differential equations that the Kij or KiTj among `names` stand for. 0 or size + 1 is the outside."""
    slopes = [ZERO] * advan.size
    for name in names:
        if match := re.fullmatch(r"K(\d+)T(\d+)", name):
            splits = [(match[1], match[2])]
        else:
            splits = [(name[1:cut], name[cut:]) for cut in range(2, len(name)) if re.fullmatch(r"K\d+", name)]
        links = [
            (int(source) - 1, int(target) - 1)
            for source, target in splits
            if 1 <= int(source) <= advan.size and int(target) <= advan.size + 1 and target == str(int(target))
        ]
        if len(links) > 1:
            raise InputError(where, f"the rate constant {name} is ambiguous", "Write it as KiTj.")
        for source, target in links:
            flow = get(name) * amount(source)
            slopes[source] -= flow
            if 0 <= target < advan.size:
                slopes[target] += flow
    return slopes
