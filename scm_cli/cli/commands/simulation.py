"""Virtual patients, and studies on them."""

from pathlib import Path
from typing import Any

import click

from scm_cli.cli.commands.options import PATH, names, out_folder, placement
from scm_cli.cli.exits import exit_codes


@click.command()
@click.argument("table", type=PATH)
@click.option("--size", type=click.IntRange(1, 1_000_000), default=1000, show_default=True, help="How many patients.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="For the random numbers.")
@click.option("--out", type=PATH, help="The CSV file to write.  [default: TABLE's name + -virtual.csv]")
@names("--columns", "Those to draw.  [default: all but identifiers]")
@names("--keep", "Those to take from the real patients, such as AGE,SEX.")
@names("--categorical", "Besides words, and numbers with ten values or fewer.")
@names("--continuous", "Although they have few values.")
@click.option("--missing", type=float, default=-99, show_default=True, help="The number that stands for no value.")
@exit_codes()
def population(table: Path, size: int, seed: int, out: Path | None, missing: float, **columns: list[str]) -> None:
    """Make virtual patients that resemble those in TABLE.

    \b
    Example:
      scmplus population patients.csv --size 5000 --seed 1 --keep AGE,SEX
    """
    from scm_cli.cli.notes import show_note
    from scm_cli.workflow.population import make_population

    out = out or table.with_name(f"{table.stem}-virtual.csv")
    for note in make_population(table, size, seed, out, missing, **columns)[1]:
        show_note(note)
    click.echo(f"Patients: {click.format_filename(out)}\nPlots: {click.format_filename(out.with_suffix('.html'))}")


@click.command()
@click.argument("config", type=PATH)
@click.option("--data-sets", type=click.IntRange(1, 9999), help="In place of the config's.")
@out_folder
@placement
@exit_codes()
def study(config: Path, data_sets: int | None, out: Path | None, **chosen: Any) -> None:
    """Compare search methods on simulated trials.

    The same command again resumes.

    \b
    Example:
      scmplus example phase3
      scmplus study phase3/study.yaml --data-sets 4
    """
    from contextlib import closing

    from scm_cli.cli.terminal import Terminal
    from scm_cli.workflow.study import run_study

    with closing(Terminal("Study", "data sets")) as terminal:
        comparison = run_study(config, out, data_sets, terminal.counting, **chosen)
    click.echo(f"{comparison.text()}\nReport: {click.format_filename(comparison.out / 'report.html')}")
