"""Copies out the examples that ship with the program."""

import shutil
from pathlib import Path

from scm_cli.errors import InputError, did_you_mean
from scm_cli.resources import shipped


def copy_example(name: str, target: Path) -> list[Path]:
    """The example's files in their new place. A file that the user has changed is never replaced."""
    names = sorted(path.name for path in shipped("configs").iterdir() if path.is_dir())
    if name not in names:
        raise InputError(
            "", f"there is no example {name}", did_you_mean(name, names), f"There are: {', '.join(names)}."
        )
    copies = {path: target / path.name for path in sorted((shipped("configs") / name).iterdir()) if path.is_file()}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(copy, "this file exists and differs from the example's", "Choose another folder.")
    target.mkdir(parents=True, exist_ok=True)
    for source, copy in copies.items():
        shutil.copyfile(source, copy)
    return list(copies.values())
