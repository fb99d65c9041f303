"""Reads a config, and words what is wrong with it."""

import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scm_cli.config.document import Document, Location
from scm_cli.config.psn.file import Setting
from scm_cli.config.psn.translation import ScmDocument
from scm_cli.config.schema import Config, Engine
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


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    document: Document | ScmDocument

    @property
    def notes(self) -> list[str]:
        return self.document.notes if isinstance(self.document, ScmDocument) else []

    @property
    def results_folder(self) -> Path:
        return self.path(self.config.out or f"{self.document.path.stem}-results")

    @property
    def template_folders(self) -> list[Path]:
        own = [self.path(self.config.templates)] if self.config.templates else []
        for folder in own:
            if not folder.is_dir():
                raise InputError(self.document.where("templates"), f"there is no folder {folder}", "Check the path.")
        return [*own, self.document.path.parent]

    def overridden(
        self, method: str | None = None, engine: str | None = None, executor: str | None = None, jobs: int | None = None
    ) -> "LoadedConfig":
        config = self.config
        own = config.executor.model_copy(
            update={"name": executor or config.executor.name, "jobs": jobs or config.executor.jobs}
        )
        changes = {"method": method or config.method, "executor": own}
        if engine:
            changes["engine"] = (config.engine or Engine()).model_copy(update={"name": engine})
        return replace(self, config=config.model_copy(update=changes))

    def path(self, text: str) -> Path:
        """A path in the config is relative to it."""
        return self.document.path.parent / Path(text).expanduser()


def load_config(path: Path, flags: Mapping[str, Setting] | None = None) -> LoadedConfig:
    """A YAML file, or PsN's kind if its name ends in `.scm` or it comes with PsN's flags."""
    is_psns = path.suffix.lower() == ".scm" or flags is not None
    document = ScmDocument(path, flags or {}) if is_psns else Document(path)
    if not isinstance(document.content, dict):
        raise InputError(path, "this is not a config", "Write a YAML file with the keys model, covariates and scope.")
    try:
        return LoadedConfig(Config.model_validate(document.content), document)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the news.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise _explain(document, first) from None


def _explain(document: Document | ScmDocument, error: ErrorDetails) -> InputError:
    location: Location = tuple(part for part in error["loc"] if part != "[key]")
    written = _as_written(document.content, location)
    names = [part for part in written if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        keys = _keys_at(location[:-1])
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


def _keys_at(location: Location) -> list[str]:
    section: Any = Config
    for part in location:
        if isinstance(part, str):
            section = section.model_fields[part].annotation
            while not (isinstance(section, type) and issubclass(section, BaseModel)):
                section = typing.get_args(section)[0]
    return list(section.model_fields)
