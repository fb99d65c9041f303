"""`$SIMULATION`: new ETAs, EPS and observations for the records of a data set."""

import re
from dataclasses import dataclass, replace

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.errors import InputError, ScmError, UnsupportedError
from scm_cli.estimator.kernel.faults import decode
from scm_cli.estimator.model.graph import Node
from scm_cli.estimator.model.mixture import Mixture
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.readings import Individuals, Reader
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.model import Model, Parameters
from scm_cli.nonmem.options import read_options

MAX_SUBPROBLEMS = 100_000
_HARMLESS = ["PREDICTION", "NOPREDICTION", "REQUESTFIRST", "REQUESTSECOND", "REWIND", "NOREWIND"]
_VALUED = ["SUBPROBLEMS", "NSUBPROBLEMS", "NSUBS", "TRUE", "RANMETHOD", "PARAFILE"]


@dataclass(frozen=True)
class Simulation:
    seeds: tuple[int, ...]
    uniform: tuple[bool, ...]
    """For each source of random numbers. ETAs and EPS come from the first."""
    subproblems: int
    only: bool


@dataclass(frozen=True, eq=False)
class Simulated:
    dataset: Dataset
    """With the new DV."""
    individuals: Individuals
    translation: Translation
    """Of the code as it ran in the simulation, with this replicate's EPS in it."""


def read_simulation(model: Model) -> Simulation | None:
    control = model.control
    seeds, uniform, subproblems, only = [], [], 1, False
    for record in control.find("SIMULATION"):
        for option in read_options(record, ["ONLYSIMULATION", "OMITTED", *_HARMLESS], _VALUED):
            where, value = control.where(option.start), (option.value or "").upper()
            for source in (text.upper() for text in (option.name, value) if text.startswith("(")):
                if not (match := re.fullmatch(r"\(\s*-?(\d+)[\s,\d]*(NOR\w*|UNI\w*)?[\s,]*(NEW)?\s*\)", source)):
                    raise UnsupportedError(where, f"the random source {source}")
                seeds.append(int(match[1]))
                uniform.append("UNI" in source)
            if option.name == "OMITTED":
                return None
            if "SUB" in option.name and value.isdecimal() and int(value) <= MAX_SUBPROBLEMS:
                subproblems = max(int(value), 1)
            elif option.name == "ONLYSIMULATION":
                only = True
            elif not (
                option.name[0] == "(" or option.name in (*_HARMLESS, "RANMETHOD", "PARAFILE") or value == "INITIAL"
            ):
                raise UnsupportedError(where, f"{control.text[option.start : option.end]} in $SIMULATION")
        if not seeds:
            raise InputError(control.where(record.start), "$SIMULATION has no seed", "Give one, as in (12345).")
    return Simulation(tuple(seeds), tuple(uniform), subproblems, only) if seeds else None


def simulate(
    model: Model, original: Records, simulation: Simulation, replicate: int, parameters: Parameters
) -> Simulated:
    """Each replicate has random numbers of its own, so it is the same whichever others are run."""
    random = np.random.default_rng([replicate, *simulation.seeds])
    data, records = original.dataset, Records(original.dataset, original.lanes)

    def draw(source: int) -> Node | None:
        if not 1 <= source <= len(simulation.seeds):
            return None
        values = random.random(len(data)) if simulation.uniform[source - 1] else random.standard_normal(len(data))
        return records.add_column(values)

    etas = _normal(random, parameters.omega, records.subjects)
    epsilons = _normal(random, parameters.sigma, len(data))[records.last_where(records.l2_starts)]
    translation = Translation(model, records, [records.add_column(each.copy()) for each in epsilons.T], draw)
    probabilities = Mixture(translation, ()).probabilities(parameters)
    individuals = Individuals(
        etas, (random.random(records.subjects) > np.cumsum(probabilities, axis=0)[:-1]).sum(axis=0)
    )
    values, faults = Reader(translation, translation.simulated_dv())(parameters, individuals, IREP=replicate)
    if faults.any():
        subject = int(np.argmax(faults != 0))
        fault, record = decode(faults[subject])
        where = data.where(int(data.starts[subject]) + record)
        raise ScmError(
            where, f"simulation {replicate} failed here: {fault.value.lower()}", "Check the model's variances."
        )
    dv = data.columns["DV"]
    new = np.where((values[:, 1, 0] != 0) | translation.observed, values[:, 0, 0], dv)
    columns = {name: new if each is dv else each for name, each in data.columns.items()}
    return Simulated(replace(data, columns=columns), individuals, translation)


def _normal(random: np.random.Generator, covariance: Floats, count: int) -> Floats:
    used = np.flatnonzero(np.diag(covariance))
    values = np.zeros((count, len(covariance)))
    values[:, used] = random.standard_normal((count, len(used))) @ np.linalg.cholesky(covariance[np.ix_(used, used)]).T
    return values
