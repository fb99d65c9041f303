"""Running a search, following it, and reporting on it."""

import json
from pathlib import Path
from typing import Any

import click

from scm_cli.cli.commands.options import PATH, out_folder, overrides, template_folder
from scm_cli.cli.exits import exit_codes

_PSN_FLAGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


@click.command()
@click.argument("config", type=PATH)
@out_folder
@overrides
@click.option("--detach", is_flag=True, help="Go on in the background, also after you log out.")
@click.option("--submit", is_flag=True, help="Go on as a job on the cluster.")
@exit_codes()
def run(config: Path, out: Path | None, detach: bool, submit: bool, **chosen: Any) -> None:
    """Run or resume the search that CONFIG, a YAML or .scm file, describes.

    \b
    Examples:
      scmplus run search.yaml
      scmplus run search.yaml --method guided --jobs 8
      scmplus run search.yaml --executor slurm --detach
    """
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    loaded = load_config(config).overridden(**chosen)
    out = out or loaded.results_folder
    if detach or submit:
        options = [f"--{name}={value}" for name, value in {"out": out, **chosen}.items() if value]
        searching.search_elsewhere(loaded, out, ["run", *options, "--", str(config)], as_job=submit)
    else:
        searching.search(loaded, out)


@click.command()
@click.argument("config", type=PATH)
@exit_codes()
def check(config: Path) -> None:
    """Show what CONFIG would test, and how. Fits nothing.

    \b
    Example:
      scmplus check search.yaml
    """
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    searching.check(load_config(config))


@click.command()
@click.argument("folder", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")
@exit_codes()
def status(folder: Path, as_json: bool) -> None:
    """Show how the search in FOLDER stands: its step, its fits, and the time left.

    \b
    Example:
      scmplus status search-results
    """
    from scm_cli.report.status import status_text
    from scm_cli.workflow import control

    found = control.status(folder)
    click.echo(json.dumps(found, indent=2) if as_json else status_text(found))


@click.command()
@click.argument("folder", type=PATH)
@exit_codes()
def cancel(folder: Path) -> None:
    """Stop the search in FOLDER and all its fits. What has finished is kept.

    \b
    Example:
      scmplus cancel search-results
    """
    from scm_cli.workflow import control

    click.echo(control.cancel(folder))


@click.command()
@click.argument("folder", type=PATH)
@template_folder
@exit_codes()
def report(folder: Path, templates: Path | None) -> None:
    """Write report.html for the search in FOLDER, finished or not.

    \b
    Example:
      scmplus report search-results
    """
    from scm_cli import load_results
    from scm_cli.report.search.page import write_report

    click.echo(click.format_filename(write_report(load_results(folder), [templates] if templates else [])))


@click.command()
@click.argument("config", type=PATH)
@click.option(
    "--samples", type=click.IntRange(1, 9999), default=200, show_default=True, help="How many data sets to draw."
)
@click.option("--stratify", metavar="COLUMN", help="Draw subjects within each value of this column.")
@click.option("--out", type=PATH, help="The folder for the results.  [default: CONFIG's name + -bootstrap]")
@overrides
@exit_codes()
def bootstrap(config: Path, samples: int, stratify: str | None, out: Path | None, **chosen: Any) -> None:
    """Show how often each relation is selected on resampled subjects.

    The same command again resumes.

    \b
    Example:
      scmplus bootstrap search.yaml --method guided --stratify STUDY
    """
    from scm_cli.cli import searching
    from scm_cli.config.load import load_config

    out = out or config.with_name(f"{config.stem}-bootstrap")
    searching.bootstrap(load_config(config).overridden(**chosen), samples, stratify, out)


@click.command(context_settings=_PSN_FLAGS)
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


@click.command(context_settings=_PSN_FLAGS)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="CONFIG.scm [-FLAG=VALUE]...")
@click.option("--out", type=PATH, help="The file to write.  [default: CONFIG.yaml]")
@exit_codes()
def convert(arguments: tuple[str, ...], out: Path | None) -> None:
    """Write the YAML config that gives the same search as CONFIG.scm with these flags of PsN's.

    \b
    Example:
      scmplus convert run1.scm -p_forward=0.05
    """
    from scm_cli.cli.notes import show_note
    from scm_cli.config.psn.options import config_of, read_flags
    from scm_cli.workflow.convert import convert

    flags = read_flags(arguments)
    source = config_of(flags)
    out = out or source.with_suffix(".yaml")
    for note in convert(source, out, flags):
        show_note(note)
    click.echo(click.format_filename(out))
