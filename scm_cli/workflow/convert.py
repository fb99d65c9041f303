"""A `.scm` file as a YAML config that gives the same search."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from scm_cli.config.load import load_config
from scm_cli.config.psn.file import Setting
from scm_cli.errors import InputError
from scm_cli.files import write_text


def convert(source: Path, target: Path, flags: Mapping[str, Setting]) -> list[str]:
    """Write the config, and return notes on what it leaves out."""
    if source.suffix.lower() in (".yaml", ".yml"):
        raise InputError(source, "this is YAML already", "Give a .scm file.")
    loaded = load_config(source, flags)
    content = _typed(loaded.document.content)

    def moved(text: str) -> str:
        return Path(os.path.relpath(loaded.path(text), target.parent)).as_posix()

    for key in content.keys() & {"model", "out", "extra_files"}:
        written = getattr(loaded.config, key)
        content[key] = list(map(moved, written)) if isinstance(written, list) else moved(written)
    comments = "".join(f"# {' '.join(note.split())}\n" for note in loaded.notes)
    text = comments + yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)
    if target.exists() and target.read_text("utf-8", "surrogateescape") != text:
        raise InputError(target, "this file exists", "Remove it, or choose another with --out.")
    write_text(target, text)
    return loaded.notes


def _typed(value: Any) -> Any:
    """Numbers as numbers, which YAML writes without quotes."""
    if isinstance(value, dict):
        return {_typed(key): _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value


class _Dumper(yaml.SafeDumper):
    def represent_code(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "{{" in text else None)


_Dumper.add_representer(str, _Dumper.represent_code)
