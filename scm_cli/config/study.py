"""What the config of a study may say: a search's keys, and how to simulate the trials that are searched."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from scm_cli.config.document import Document
from scm_cli.config.load import LoadedConfig, validated
from scm_cli.config.schema import Config
from scm_cli.config.values import Also, Count, Name, OneOrMore, Section, about
from scm_cli.errors import InputError

_SHARED = ("engine", "executor", "out", "seed", "expect")
"""A method has no say in these."""


def _window(value: Any) -> Any:
    """A number, or a range such as `2 to 4`."""
    ends = re.split(r"\s+to\s+", value) if isinstance(value, str) else []
    if not 0 < len(ends) <= 2:
        raise ValueError("a number, or a range such as 2 to 4")
    return ends[0], ends[-1]


Window = Annotated[tuple[float, float], BeforeValidator(_window), WithJsonSchema({"type": ["number", "string"]})]
Values = Annotated[OneOrMore[Window], Field(min_length=1)]


class Arm(Section):
    subjects: Count = about("How many")
    columns: dict[Name, Values] = about("Data items of its subjects. A list is dealt out evenly, at random.", {})
    doses: OneOrMore[dict[Name, Values]] = about("Dose records, by their data items. `TIME` may be a list.", [])
    samples: Annotated[OneOrMore[dict[Name, Values]], Field(min_length=1)] = about("Observation records, likewise")


class Population(Section):
    template: str = about("A table of real patients")
    columns: OneOrMore[str] = about("The columns that are drawn; by default, all but identifiers", [])
    keep: OneOrMore[str] = about("Columns that are the template's own, and the same in every data set", [])
    categorical: OneOrMore[str] = about("Columns to take for categorical, besides those with ten values or fewer", [])
    continuous: OneOrMore[str] = about("Columns to take for continuous", [])


class Pairs(Section):
    parameters: Annotated[OneOrMore[Name], Field(min_length=1)] = about("Variables of the estimation model")
    covariates: Annotated[OneOrMore[Name], Field(min_length=1)] = about("Names listed under `covariates`")


class Design(Section):
    file: str | None = about("A data file that the simulation model's `$INPUT` describes", None)
    arms: OneOrMore[Arm] = about("Or the groups of subjects", [])


def _design(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else {"arms": value} if isinstance(value, list) else value


class Study(Config):
    data_sets: Annotated[Count, Field(le=9999)] = about("How many trials are simulated", 100)
    population: Population = about("Whom the virtual patients are modelled after")
    design: Annotated[Design, BeforeValidator(_design), Also({"type": ["string", "array"]})] = about(
        "A list of arms, or a data file"
    )
    simulation: str = about("The control stream that the observations are simulated from, at its initial values")
    drop_below: float | None = about("Observations whose DV is below this are left out", None)
    truth: OneOrMore[Pairs] = about("The relations that the simulation model has")
    related: Annotated[float, Field(gt=0, le=1)] = about("The correlation from which a false relation is related", 0.5)
    methods: Annotated[dict[str, dict[str, Any] | None], Field(min_length=1, max_length=20)] = about(
        "For each name, the keys of a search in which it differs. Savings are against the first."
    )


@dataclass
class _MethodDocument:
    """A study's search keys, with one method's own in their place."""

    whole: Document
    name: str

    def __post_init__(self) -> None:
        self.path: Path = self.whole.path
        self._own = self.whole.content["methods"][self.name] or {}
        common = {key: value for key, value in self.whole.content.items() if key in Config.model_fields}
        self.content: Any = common | self._own
        for key in (key for key in self._own if key in _SHARED):
            raise InputError(self.where(key, key=True), f"all methods have the same {key}", "Move it to the top.")

    def where(self, *location: str | int, key: bool = False) -> str:
        inside = ("methods", self.name) if location and location[0] in self._own else ()
        return self.whole.where(*inside, *location, key=key)


def load_study(path: Path) -> tuple[Study, Document, dict[str, LoadedConfig]]:
    """With the search of each method."""
    document = Document(path)
    study = validated(document, Study)
    if study.expect:
        raise InputError(document.where("expect", key=True), "a study has no one result to expect", "Take it out.")
    documents = {name: _MethodDocument(document, name) for name in study.methods}
    return study, document, {name: LoadedConfig(validated(own, Config), own) for name, own in documents.items()}
