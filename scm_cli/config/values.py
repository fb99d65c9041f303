"""The kinds of value in a config, with the short forms in which people write them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler

Item = TypeVar("Item")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def about(text: str, default: Any = ..., shown: str | None = None) -> Any:
    """A key, as editors and the docs describe it. `shown` says what the default comes to."""
    return Field(default, description=text, json_schema_extra={"defaultText": shown} if shown else None)


@dataclass(frozen=True, eq=False)
class Also:
    """Tells the JSON Schema of a short form. With `one_item`, a list's item may stand alone."""

    form: dict[str, Any]
    one_item: bool = False

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        whole = handler(core)
        return {"anyOf": [whole, *([whole["items"]] if self.one_item else []), self.form]}


def _listed(value: Any) -> Any:
    """One item will do for a list, and so will items with commas between them and no brackets."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list) else [] if value is None else [value]


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value):
        raise ValueError("a name of letters, digits and _ (names in a list have commas between them)")
    return value.upper()


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def short_for(key: str) -> BeforeValidator:
    """A mapping may be written as the value of this key alone."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def none_for(*words: str) -> BeforeValidator:
    return BeforeValidator(lambda value: None if _lower(value) in words else value)


TEXT = Also({"type": "string"})
OneOrMore = Annotated[list[Item], BeforeValidator(_listed), Also({"type": ["string", "null"]}, one_item=True)]
OrOff = Annotated[Item | None, none_for("off", "false", "no", "none"), Also({"enum": ["off", "no", "none", False]})]
AnyCase = Annotated[Item, BeforeValidator(_lower)]
Name = Annotated[str, AfterValidator(_name)]
Scalar = Annotated[str, Also({"type": ["number", "boolean"]})]
"""Text that may look like a number."""
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value), TEXT]
Lines = Annotated[
    list[str], BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value), TEXT
]
Formulas = Annotated[
    list[str],
    BeforeValidator(lambda value: re.split(r"\s*,\s*(?![^()]*\))", value) if isinstance(value, str) else value or []),
    Also({"type": ["string", "null"]}),
]
"""As `OneOrMore`, but a comma in parentheses parts nothing."""
