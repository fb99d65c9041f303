"""The JSON Schema of each kind of config, and the tables of keys that the docs make from it."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scm_cli.config.exposure import ExposureFit, ExposureStudy
from scm_cli.config.schema import Config
from scm_cli.config.study import Study

KINDS: dict[str, type[BaseModel]] = {"search": Config, "study": Study, "er-fit": ExposureFit, "er-study": ExposureStudy}
_MARKED = re.compile(r"(<!-- keys (\w+)(?: without (\w+))? -->\n).*?(<!-- /keys -->)", re.S)


def json_schema(kind: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **KINDS[kind].model_json_schema()}


def with_current_tables(page: str) -> str:
    """The Markdown with a table between each `<!-- keys SECTION -->` and `<!-- /keys -->`."""
    sections: dict[str, Any] = {}
    for schema in map(json_schema, KINDS):
        sections |= {schema["title"]: schema, **schema["$defs"]}

    def table(match: re.Match[str]) -> str:
        section, others = sections[match[2]], sections[match[3]]["properties"] if match[3] else {}
        required = section.get("required", [])
        keys = sorted((key for key in section["properties"] if key not in others), key=lambda key: key not in required)
        rows = [_row(key, section["properties"][key], key in required) for key in keys]
        return "\n".join([f"{match[1]}| Key | Default | Meaning |", "| --- | --- | --- |", *rows, match[4]])

    return _MARKED.sub(table, page)


def _row(key: str, about: dict[str, Any], required: bool) -> str:
    default = about.get("default")
    plain = "" if default in (None, [], {}) else f"`{default if isinstance(default, str) else json.dumps(default)}`"
    choices = next((each["enum"] for each in (about, *about.get("anyOf", ())[:1]) if "enum" in each), ())
    meaning = about["description"] + f" ({', '.join(f'`{each}`' for each in choices)})" * bool(choices)
    return f"| `{key}` | {'Required' if required else about.get('defaultText', plain)} | {meaning} |"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(with_current_tables(path.read_text("utf-8")), "utf-8")
