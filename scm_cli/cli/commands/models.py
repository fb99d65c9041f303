"""Single control streams and their output."""

import json
import sys
from pathlib import Path

import click

from scm_cli.cli.commands.options import PATH
from scm_cli.cli.exits import exit_codes


@click.command()
@click.argument("model", type=PATH)
@click.option("--out", type=PATH, help="The folder for the output files.  [default: MODEL's]")
@click.option("--at", type=PATH, metavar="FILE.ext", help="Only evaluate the OFV at this file's final estimates.")
@click.option("--classical", is_flag=True, help="Fit by FOCEI or Laplace where MODEL asks for SAEM, IMP, ITS or BAYES.")
@click.option(
    "--draws", type=click.IntRange(0, 10_000), default=0, help="Write this many draws of each subject's ETAs."
)
@exit_codes()
def fit(model: Path, out: Path | None, at: Path | None, classical: bool, draws: int) -> None:
    """Fit one control stream with the built-in estimator.

    \b
    Examples:
      scmplus fit run1.mod
      scmplus fit run1.mod --at run1.ext --out evaluated
    """
    from scm_cli.report.run import describe_run, run_summary
    from scm_cli.workflow.fit import FitOptions, fit_file

    def progress(iteration: int, ofv: float) -> None:
        if sys.stderr.isatty() or iteration % 10 == 0:
            click.echo(f"Iteration {iteration:3}: OFV {ofv:.3f}", err=True)

    listing, notices = fit_file(model, out, FitOptions(at, classical, draws, progress=progress))
    for notice in notices:
        click.echo(f"Note: {notice}", err=True)
    described = describe_run(listing)
    click.echo(f"{run_summary(described)}\nListing: {click.format_filename(listing)}")
    if described["ofv"] is None and described["status"] != "no-estimation":
        sys.exit(1)


@click.command()
@click.argument("listing", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")
@exit_codes()
def inspect(listing: Path, as_json: bool) -> None:
    """Show how a NONMEM run ended: status, OFV and estimates.

    \b
    Example:
      scmplus inspect run1.lst
    """
    from scm_cli.report.run import describe_run, run_summary

    described = describe_run(listing)
    click.echo(json.dumps(described, indent=2) if as_json else run_summary(described))
