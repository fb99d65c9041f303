"""From what the user asks to have tested to the relations of the search, each with its code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from scm_cli.covariates.effects import Effect, Surroundings, UnsuitedFormError, render_effect
from scm_cli.covariates.forms import Form
from scm_cli.covariates.placement import Slot
from scm_cli.covariates.statistics import Covariate, Level, correlations
from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.model import Model
from scm_cli.relations import Relation, Tier, identifier
from scm_cli.resources import Templates

MAX_RELATIONS = 10_000
SMALL_LEVEL = 10
HIGH_CORRELATION = 0.6
_NAME_LENGTH = 20
_RESERVED = re.compile(r"MU_.*|A_.*|I_SS|F_FLAG|DV_L.*|NPDE_MODE")


@dataclass(frozen=True)
class Request:
    """One parameter and one covariate from an entry of the scope."""

    tier: Tier
    parameter: str
    covariate: str
    forms: tuple[Form, ...]
    slot: Slot
    fixed: tuple[float, ...]
    where: str


@dataclass(frozen=True)
class Options:
    joint: bool
    levels_by_size: bool
    progressive: bool
    """Whether a relation's later forms are tried only in addition to its first."""
    max_correlation: float | None
    missing: float


@dataclass
class Scope:
    effects: dict[Relation, Effect] = field(default_factory=dict)
    included: set[Relation] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    """What was pooled or left out, and what the user should know before trusting the result."""


def resolve_scope(
    model: Model,
    requests: Sequence[Request],
    covariates: Mapping[str, Covariate],
    options: Options,
    templates: Templates,
) -> Scope:
    scope = Scope()
    for covariate in covariates.values():
        scope.notes += _remarks(covariate)
    usable = [request for request in requests if not covariates[request.covariate].is_constant]
    usable = _without_overlaps(model, usable, scope.notes)
    usable = _without_correlated(usable, covariates, options.max_correlation, scope.notes)
    around = Surroundings(templates, options.missing, {*syntax.assigned(model.statements), *model.data.labels})
    taken = {word for record in model.control.all_records for word in re.findall(r"\w+", record.content.upper())}
    factors: dict[object, str] = {}
    for request in usable:
        covariate = covariates[request.covariate]
        for form, level, levels, fixed in _variants(request, covariate, options):
            key = (request.parameter, covariate.name, level)
            if key not in factors:
                factors[key] = _factor_name(*key, taken)
                taken.add(factors[key])
            try:
                effect = render_effect(
                    around, form, factors[key], covariate, [each.codes for each in levels], request.slot, fixed
                )
            except UnsuitedFormError as error:
                if form.included or form is request.forms[0] or not options.progressive:
                    raise
                scope.notes.append(
                    f"{covariate.name} on {request.parameter} is not tried as {form.name}: {error.found}"
                )
                continue
            relation = Relation(
                *key, form.name, request.tier, sum(not each.fixed for each in effect.thetas), form.state
            )
            scope.effects[relation] = effect
            scope.included |= {relation} if form.included else set()
            if len(scope.effects) > MAX_RELATIONS:
                raise InputError(request.where, f"the scope has more than {MAX_RELATIONS} relations", "Narrow it.")
    return scope


def _variants(
    request: Request, covariate: Covariate, options: Options
) -> Iterator[tuple[Form, float | None, list[Level], tuple[float, ...]]]:
    """For each relation that the request stands for: its form, its one-hot level, its levels and its fixed values."""
    if request.fixed and request.tier != "mechanistic":
        raise InputError(request.where, "a fixed coefficient cannot be tested", "Move the entry to mechanistic.")
    if request.tier == "mechanistic" and len(request.forms) > 1:
        raise InputError(request.where, "a mechanistic relation is not tested, so it has one form", "Choose it.")
    levels = sorted(covariate.other_levels, key=lambda level: -level.subjects * options.levels_by_size)
    own_code = any(form.code is not None for form in request.forms)
    if not levels or options.joint or own_code or len(request.fixed) not in (0, len(levels)):
        yield from ((form, None, levels, request.fixed) for form in request.forms)
        return
    for index, level in enumerate(levels):
        own = slice(index, index + 1)
        for form in request.forms:
            values = {name: getattr(form, name)[own] for name in ("lower", "initial", "upper")}
            yield replace(form, **values), level.code, [level], request.fixed[own]


def _factor_name(parameter: str, covariate: str, level: float | None, taken: set[str]) -> str:
    name = wanted = f"{parameter}_{identifier(covariate, level)}"
    if _RESERVED.fullmatch(name):
        name = wanted = f"COV_{name}"
    number = 0
    while name in taken or len(name) > _NAME_LENGTH:
        number += 1
        name = f"{wanted[: _NAME_LENGTH - len(str(number)) - 2]}_X{number}"
    return name


def _remarks(covariate: Covariate) -> Iterator[str]:
    name = covariate.name
    for level in covariate.levels:
        if pooled := ", ".join(f"{code:.14g}" for code in level.codes if code != level.code):
            yield f"{name}={level.code:.14g} takes in the small level{'s' * (len(level.codes) > 2)} {pooled}"
    if covariate.is_constant:
        yield f"{name} has only one value, so its relations are left out"
    elif small := [f"{each.code:.14g} ({each.subjects})" for each in covariate.levels if each.subjects <= SMALL_LEVEL]:
        yield f"{name} has levels with few subjects: {', '.join(small)}; min_level_size would pool them"
    if covariate.subjects_missing:
        yield f"{name} is missing in {covariate.subjects_missing} subjects; it has no effect on those records"


def _without_overlaps(model: Model, requests: list[Request], notes: list[str]) -> list[Request]:
    """A relation that is in the model from the start must not go in a second time."""
    sources = {name: syntax.sources(model.statements, name) for name in {each.parameter for each in requests}}
    mechanistic: set[tuple[str, str]] = set()
    kept = []
    for request in requests:
        pair, label = (request.parameter, request.covariate), f"{request.covariate} on {request.parameter}"
        synonyms = {name for column in model.data.columns if request.covariate in column.names for name in column.names}
        in_base = bool(sources[request.parameter] & synonyms)
        if request.tier == "mechanistic":
            if in_base or pair in mechanistic:
                found = f"{request.parameter} already depends on {request.covariate}"
                raise InputError(request.where, found, "Take the relation out of the scope, or out of the model.")
            mechanistic.add(pair)
        elif pair in mechanistic:
            notes.append(f"{label} is mechanistic, so it is not tested again as {request.tier}")
            continue
        elif in_base:
            notes.append(f"{label} is tested on top of the effect that the model already has")
        kept.append(request)
    return kept


def _without_correlated(
    requests: list[Request], covariates: Mapping[str, Covariate], limit: float | None, notes: list[str]
) -> list[Request]:
    names = list(dict.fromkeys(request.covariate for request in requests))
    if not names:
        return requests
    table = correlations({name: covariates[name].features for name in names}).to_dict()
    staying: dict[str, list[str]] = {request.parameter: [] for request in requests}
    dropped: dict[tuple[str, str], list[str]] = {}
    kept = []
    for request in requests:
        earlier = staying[request.parameter]
        if limit is not None and request.tier == "exploratory" and request.covariate not in earlier:
            if rival := next((name for name in earlier if table[name][request.covariate] > limit), None):
                dropped.setdefault((request.covariate, rival), []).append(request.parameter)
                continue
            earlier.append(request.covariate)
        kept.append(request)
    for (name, rival), parameters in dropped.items():
        where = ", ".join(dict.fromkeys(parameters))
        notes.append(f"{name} is not tested on {where}: it correlates with {rival} (|r| = {table[name][rival]:.2f})")
    parameters_of = {name: {each.parameter for each in kept if each.covariate == name} for name in names}
    for first, second in combinations(names, 2):
        if table[first][second] > HIGH_CORRELATION and parameters_of[first] & parameters_of[second]:
            notes.append(
                f"{first} and {second} correlate (|r| = {table[first][second]:.2f}); one may stand in for the other"
            )
    return kept
