"""What the commands that run or check a search do once they have its config."""

import sys
from contextlib import closing
from pathlib import Path

import click

import scm_cli
from scm_cli.cli.notes import show_note
from scm_cli.cli.terminal import Terminal
from scm_cli.config.load import LoadedConfig
from scm_cli.report import text
from scm_cli.report.stability import stability_text
from scm_cli.runs.folder import REPORT, engine_of
from scm_cli.workflow import control
from scm_cli.workflow.bootstrap import run_bootstrap
from scm_cli.workflow.engines import checked_problem, choose_engine
from scm_cli.workflow.executors import site_of

EXPECTATION_FAILED = 3


def search(loaded: LoadedConfig, out: Path) -> None:
    with closing(Terminal()) as terminal:
        results = scm_cli.run(loaded, out, observer=terminal).summary
    click.echo(f"\n{text.final_summary(results)}\nResults: {click.format_filename(out)}")
    click.echo(f"Report: {click.format_filename(out / REPORT)}")
    for warning in results["warnings"]:
        if warning not in terminal.shown:
            show_note(warning, "Warning")
    if results["unexpected"]:
        click.echo("\n  ".join(["The result is not what the config expects:", *results["unexpected"]]))
        sys.exit(EXPECTATION_FAILED)


def search_elsewhere(loaded: LoadedConfig, out: Path, arguments: list[str], as_job: bool) -> None:
    """Errors in the input show here, before the user logs out."""
    checked_problem(loaded, choose_engine(loaded, engine_of(out)))
    site_of(loaded, out)
    where = control.submit_driver(arguments, loaded, out) if as_job else control.detach(arguments, out)
    folder = click.format_filename(out)
    click.echo(f"The search goes on as {where}.\nFolder, for scmplus status and scmplus cancel: {folder}")
    click.echo(f"Log: {click.format_filename(out / control.DRIVER_LOG)}")


def bootstrap(loaded: LoadedConfig, samples: int, stratify: str | None, out: Path) -> None:
    click.echo(f"Engine: {choose_engine(loaded, engine_of(out, 'bootstrap'))}")
    with closing(Terminal("Bootstrap", "samples")) as terminal:
        summary = run_bootstrap(loaded, samples, out, stratify, terminal.counting)
    click.echo(f"\n{stability_text(summary)}\nResults: {click.format_filename(out)}")


def check(loaded: LoadedConfig) -> None:
    engine = choose_engine(loaded)
    problem = checked_problem(loaded, engine)
    site_of(loaded, loaded.results_folder, must_run=False)
    tables = [text.covariate_table(problem.covariates.values()), text.scope_table(problem.scope)]
    click.echo("\n\n".join([f"Engine: {engine}", *tables, text.code_listing(problem.renderer)]))
    config = loaded.config
    click.echo(f"\n{text.cost_forecast(problem.scope, config.method, config.thresholds('exploratory')[0])}")
    for note in problem.notes:
        show_note(note)
