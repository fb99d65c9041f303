"""The `scmplus` command. Each subcommand imports what it needs, so that the others start quickly."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from scm_cli import __version__
from scm_cli.cli.exits import exit_codes

_PATH = click.Path(path_type=Path)
_CHOICES = {
    "--executor": ["local", "slurm", "sge"],
    "--engine": ["builtin", "nonmem"],
    "--method": ["scm", "scm+", "cossac", "guided"],
}
_PSN_CONFIG = re.compile(r"\.scm$|^--?conf", re.IGNORECASE)
_PSN_FLAGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def _overrides(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--jobs", type=click.IntRange(min=1), help="Fits to run at once.  [default: one a core]")(
        command
    )
    for name, choices in _CHOICES.items():
        command = click.option(
            name, type=click.Choice(choices, case_sensitive=False), help="In place of the config's."
        )(command)
    return command


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, a `.scm` file means PsN's command line."""
        if args and args[0] not in self.commands and any(_PSN_CONFIG.search(each) for each in args):
            args = ["psn", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="scmplus")
def main() -> None:
    """Find which patient characteristics belong in a population PK/PD model.

    \b
    To try it:
      scmplus example phase3
      scmplus run phase3/tiers.yaml
    """


@main.command()
@click.argument("config", type=_PATH)
@click.option("--out", type=_PATH, help="The folder for the results.  [default: CONFIG's name + -results]")
@_overrides
@click.option("--detach", is_flag=True, help="Go on in the background, also after you log out.")
@click.option("--submit", is_flag=True, help="Go on as a job on the cluster.")
@exit_codes()
def run(config: Path, out: Path | None, detach: bool, submit: bool, **overrides: Any) -> None:
    """Run the search that CONFIG, a YAML or .scm file, describes. The same command again resumes it."""
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    loaded = load_config(config).overridden(**overrides)
    out = out or loaded.results_folder
    if detach or submit:
        options = [f"--{name}={value}" for name, value in {"out": out, **overrides}.items() if value]
        searching.search_elsewhere(loaded, out, ["run", *options, "--", str(config)], as_job=submit)
    else:
        searching.search(loaded, out)


@main.command()
@click.argument("config", type=_PATH)
@click.option(
    "--samples", type=click.IntRange(1, 9999), default=200, show_default=True, help="How many data sets to draw."
)
@click.option("--stratify", metavar="COLUMN", help="Draw subjects within each value of this column.")
@click.option("--out", type=_PATH, help="The folder for the results.  [default: CONFIG's name + -bootstrap]")
@_overrides
@exit_codes()
def bootstrap(config: Path, samples: int, stratify: str | None, out: Path | None, **overrides: Any) -> None:
    """Repeat CONFIG's search on resampled subjects, and show how often each relation is selected. It can be resumed."""
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    out = out or config.with_name(f"{config.stem}-bootstrap")
    searching.bootstrap(load_config(config).overridden(**overrides), samples, stratify, out)


@main.command()
@click.argument("folder", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")
@exit_codes()
def status(folder: Path, as_json: bool) -> None:
    """Show how the search in FOLDER stands: its step, its fits, and the time left."""
    from scm_cli.report.status import status_text
    from scm_cli.workflow import control

    found = control.status(folder)
    click.echo(json.dumps(found, indent=2) if as_json else status_text(found))


@main.command()
@click.argument("folder", type=_PATH)
@exit_codes()
def cancel(folder: Path) -> None:
    """Stop the search in FOLDER and all its fits. What has finished is kept."""
    from scm_cli.workflow import control

    click.echo(control.cancel(folder))


@main.command(context_settings=_PSN_FLAGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="CONFIG.scm [-FLAG=VALUE]...")
@exit_codes()
def psn(arguments: tuple[str, ...]) -> None:
    """Run CONFIG.scm as PsN's scmplus would, with its flags. The word psn may be left out.

    \b
    scmplus run1.scm -scope_reduction_steps=all -threads=4 -directory=scm1
    scmplus run1.scm -method=scm -engine=builtin
    """
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config
    from scm_cli.config.psn.file import Setting
    from scm_cli.config.psn.options import config_of, is_on, read_flags

    flags = {"method": Setting("scm+", "")} | read_flags(arguments)
    loaded = load_config(config_of(flags), flags)
    searching.check(loaded) if is_on(flags, "setup_only") else searching.search(loaded, loaded.results_folder)


@main.command(context_settings=_PSN_FLAGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="CONFIG.scm [-FLAG=VALUE]...")
@click.option("--out", type=_PATH, help="The file to write.  [default: CONFIG.yaml]")
@exit_codes()
def convert(arguments: tuple[str, ...], out: Path | None) -> None:
    """Write the YAML config that gives the same search as CONFIG.scm with these flags of PsN's."""
    from scm_cli.cli.terminal import show_note
    from scm_cli.config.psn.options import config_of, read_flags
    from scm_cli.workflow.convert import convert

    flags = read_flags(arguments)
    source = config_of(flags)
    out = out or source.with_suffix(".yaml")
    for note in convert(source, out, flags):
        show_note(note)
    click.echo(click.format_filename(out))


@main.command()
@click.argument("config", type=_PATH)
@exit_codes()
def check(config: Path) -> None:
    """Check CONFIG, and show the covariates, the scope and the code. Fits nothing."""
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    searching.check(load_config(config))


@main.command()
@click.argument("model", type=_PATH)
@click.option("--out", type=_PATH, help="The folder for the output files.  [default: MODEL's]")
@click.option("--at", type=_PATH, metavar="FILE.ext", help="Only evaluate the OFV at this file's final estimates.")
@click.option("--classical", is_flag=True, help="Fit by FOCEI or Laplace where MODEL asks for SAEM, IMP, ITS or BAYES.")
@click.option(
    "--draws", type=click.IntRange(0, 10_000), default=0, help="Write this many draws of each subject's ETAs."
)
@exit_codes()
def fit(model: Path, out: Path | None, at: Path | None, classical: bool, draws: int) -> None:
    """Fit one control stream with the built-in estimator."""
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


@main.command()
@click.argument("listing", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")
@exit_codes()
def inspect(listing: Path, as_json: bool) -> None:
    """Show how a NONMEM run ended: status, OFV and estimates."""
    from scm_cli.report.run import describe_run, run_summary

    described = describe_run(listing)
    click.echo(json.dumps(described, indent=2) if as_json else run_summary(described))


@main.command()
@click.argument("name")
@click.argument("folder", type=_PATH, required=False)
@exit_codes()
def example(name: str, folder: Path | None) -> None:
    """Copy the example NAME into FOLDER, by default ./NAME.

    The examples are phase3, theophylline, remifentanil, lung and pipelines.
    """
    from scm_cli.workflow.examples import copy_example

    for path in copy_example(name, folder or Path(name)):
        click.echo(click.format_filename(path))
