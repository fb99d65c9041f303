"""Options that several commands have."""

from collections.abc import Callable
from pathlib import Path

import click

Command = Callable[..., None]
PATH = click.Path(path_type=Path)
_CHOICES = {
    "--executor": ["local", "slurm", "sge"],
    "--engine": ["builtin", "nonmem"],
    "--method": ["scm", "scm+", "cossac", "guided"],
}


out_folder = click.option("--out", type=PATH, help="The folder for the results.  [default: CONFIG's name + -results]")
template_folder = click.option(
    "--templates",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with your own, in the place of the shipped ones.",
)


def overrides(command: Command) -> Command:
    """All of `--method`, `--engine`, `--executor` and `--jobs`."""
    return _choice("--method")(placement(command))


def placement(command: Command) -> Command:
    jobs = click.option("--jobs", type=click.IntRange(min=1), help="Fits to run at once.  [default: one a core]")
    return _choice("--engine")(_choice("--executor")(jobs(command)))


def _choice(name: str) -> Callable[[Command], Command]:
    return click.option(name, type=click.Choice(_CHOICES[name], case_sensitive=False), help="In place of the config's.")


def names(option: str, text: str) -> Callable[[Command], Command]:
    """Columns, with commas between them or the option given again."""

    def split(context: object, parameter: object, values: tuple[str, ...]) -> list[str]:
        return [name.strip() for value in values for name in value.split(",") if name.strip()]

    return click.option(option, metavar="COLUMNS", multiple=True, callback=split, help=text)
