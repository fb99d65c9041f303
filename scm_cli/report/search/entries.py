"""Relations as `results.json` has them."""

from collections.abc import Mapping
from typing import Any

from scm_cli.relations import relation_name

Entry = Mapping[str, Any]
RELATION = ["parameter", "covariate", "level", "form"]


def effect_of(entry: Entry) -> tuple[str, str, float | None]:
    return entry["parameter"], entry["covariate"], entry["level"]


def key_of(entry: Entry) -> tuple[object, ...]:
    return *effect_of(entry), entry["form"]


def name_of(entry: Entry) -> str:
    return relation_name(*effect_of(entry))


def is_fitted(candidate: Entry) -> bool:
    return candidate["status"] != "not-fitted"


def chosen_in(step: Entry) -> Entry | None:
    return next((each for each in step["candidates"] if each["decision"] in ("added", "removed", "changed")), None)
