"""Reads a config, and words what is wrong with it."""

import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scm_cli.config.document import Document, Location
from scm_cli.config.psn.file import Setting
from scm_cli.config.psn.translation import ScmDocument
from scm_cli.config.schema import Config, Engine, EngineName, ExecutorName, Method
from scm_cli.errors import InputError, did_you_mean

_EXPECTED = {
    "float_parsing": "a number (with a decimal point, not a comma)",
    "float_type": "a number",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "model_type": "keys with values, such as `key: value`",
    "dict_type": "keys with values, such as `{WT: 70}`",
    "string_type": "a single word or path",
    "too_short": "at least one item",
}


Kind = TypeVar("Kind", bound=BaseModel)


class Source(Protocol):
    """A config as it was written."""

    path: Path
    content: Any

    def where(self, *location: str | int, key: bool = False) -> str: ...


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    document: Source

    @property
    def notes(self) -> list[str]:
        return self.document.notes if isinstance(self.document, ScmDocument) else []

    @property
    def results_folder(self) -> Path:
        return results_folder(self.document, self.config.out)

    @property
    def template_folders(self) -> list[Path]:
        return template_folders(self.document, self.config.templates)

    def overridden(
        self, method: str | None = None, engine: str | None = None, executor: str | None = None, jobs: int | None = None
    ) -> "LoadedConfig":
        config = self.config
        for name, value, kind in (
            ("method", method, Method),
            ("engine", engine, EngineName),
            ("executor", executor, ExecutorName),
        ):
            if value is not None and value not in typing.get_args(kind):
                raise InputError("", f"there is no {name} {value}", f"There are: {', '.join(typing.get_args(kind))}.")
        if jobs is not None and jobs < 1:
            raise InputError("", f"jobs is {jobs}", "Give 1 or more.")
        own = config.executor.model_copy(
            update={"name": executor or config.executor.name, "jobs": jobs or config.executor.jobs}
        )
        changes = {"method": method or config.method, "executor": own}
        if engine:
            changes["engine"] = (config.engine or Engine()).model_copy(update={"name": engine})
        return replace(self, config=config.model_copy(update=changes))

    def path(self, text: str) -> Path:
        return beside(self.document, text)


def beside(document: Source, text: str) -> Path:
    """A path in a config is relative to it."""
    return document.path.parent / Path(text).expanduser()


def results_folder(document: Source, given: str | None) -> Path:
    return beside(document, given or f"{document.path.stem}-results")


def template_folders(document: Source, given: str | None) -> list[Path]:
    own = [beside(document, given)] if given else []
    for folder in own:
        if not folder.is_dir():
            raise InputError(document.where("templates"), f"there is no folder {folder}", "Check the path.")
    return [*own, document.path.parent]


def load_config(path: Path, flags: Mapping[str, Setting] | None = None) -> LoadedConfig:
    """A YAML file, or PsN's kind if its name ends in `.scm` or it comes with PsN's flags."""
    is_psns = path.suffix.lower() == ".scm" or flags is not None
    document = ScmDocument(path, flags or {}) if is_psns else Document(path)
    return LoadedConfig(validated(document, Config), document)


def validated(document: Source, kind: type[Kind]) -> Kind:
    if not isinstance(document.content, dict):
        keys = [name for name, field in kind.model_fields.items() if field.is_required()]
        raise InputError(document.path, "this is not a config", f"Write a YAML file with the keys {', '.join(keys)}.")
    try:
        return kind.model_validate(document.content)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the news.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise _explain(document, first, kind) from None


def _explain(document: Source, error: ErrorDetails, kind: type[BaseModel]) -> InputError:
    location: Location = tuple(part for part in error["loc"] if part != "[key]")
    written = _as_written(document.content, location)
    names = [part for part in written if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        keys = _keys_at(kind, location[:-1])
        advice = did_you_mean(names[-1], keys) or f"The keys here are: {', '.join(keys)}."
        return InputError(document.where(*written, key=True), f"unknown key {names[-1]}", advice)
    if error["type"] == "missing":
        return InputError(document.where(*written), f"{location[-1]} is missing", f"Add `{location[-1]}:` here.")
    value = error["input"]
    found = {type(None): "empty", list: "a list", dict: "a mapping"}.get(type(value)) or repr(value)[:80]
    expected = _EXPECTED.get(error["type"]) or re.sub(r"^(Input should be|Value error,) ", "", error["msg"])
    hint = did_you_mean(value, re.findall(r"'([^']+)'", expected)) if isinstance(value, str) else ""
    subject = names[-1] if names else "the config"
    return InputError(
        document.where(*written), f"{subject} is {'empty' if value == [] else found}", f"Expected {expected}.", hint
    )


def _as_written(content: Any, location: Location) -> Location:
    """The location without the steps that a short form, such as one item for a list, leaves out."""
    written: list[str | int] = []
    for part in location:
        if (isinstance(content, dict) and part in content) or (isinstance(content, list) and isinstance(part, int)):
            written.append(part)
            content = content[part]  # type: ignore[index]
    return tuple(written)


def _keys_at(section: Any, location: Location) -> list[str]:
    for part in location:
        if part in section.model_fields:
            section = section.model_fields[part].annotation
            while not (isinstance(section, type) and issubclass(section, BaseModel)):
                section = typing.get_args(section)[typing.get_origin(section) is dict]
    return list(section.model_fields)
