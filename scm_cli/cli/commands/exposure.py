"""Exposure-response with Cox models."""

from pathlib import Path

import click

from scm_cli.cli.commands.options import PATH, out_folder
from scm_cli.cli.exits import exit_codes
from scm_cli.cli.notes import show_note


@click.group()
def er() -> None:
    """Analyse exposure and survival, and test that analysis."""


@er.command()
@click.argument("config", type=PATH)
@out_folder
@exit_codes()
def fit(config: Path, out: Path | None) -> None:
    """Fit Cox models of exposure to one trial.

    \b
    Example:
      scmplus example pbc
      scmplus er fit pbc/fit.yaml
    """
    from scm_cli.workflow.exposure_fit import analyse_trial

    analysis = analyse_trial(config, out)
    _show(analysis.text(), analysis.warnings, analysis.out)


@er.command()
@click.argument("config", type=PATH)
@out_folder
@exit_codes()
def study(config: Path, out: Path | None) -> None:
    """Simulate trials like yours, and see what Cox models make of them.

    \b
    Example:
      scmplus example oncology
      scmplus er study oncology/study.yaml
    """
    from contextlib import closing

    from scm_cli.cli.terminal import Terminal
    from scm_cli.workflow.exposure_study import study_analysis

    with closing(Terminal("Study", "scenarios and levels")) as terminal:
        recovery = study_analysis(config, out, terminal.counting)
    _show(recovery.text(), recovery.warnings, recovery.out)


def _show(text: str, warnings: list[str], out: Path) -> None:
    click.echo(f"{text}\nReport: {click.format_filename(out / 'report.html')}")
    for warning in warnings:
        show_note(warning, "Warning")
