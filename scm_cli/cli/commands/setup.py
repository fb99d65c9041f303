"""Getting started."""

import json
from pathlib import Path

import click

from scm_cli.cli.commands.options import PATH, template_folder
from scm_cli.cli.exits import exit_codes


@click.command()
@click.argument("source", type=PATH, metavar="MODEL|DATA")
@click.option("--out", type=PATH, help="The config to write.  [default: its name with .yaml]")
@click.option("--compartments", type=click.IntRange(1, 3), help="Of the model that is written for DATA.  [default: 1]")
@click.option(
    "--route", type=click.Choice(["bolus", "infusion", "oral"]), help="Likewise.  [default: as the data suggest]"
)
@template_folder
@exit_codes()
def init(source: Path, out: Path | None, compartments: int | None, route: str | None, templates: Path | None) -> None:
    """Write a first config for a control stream, or a model and a config for a data set.

    \b
    Examples:
      scmplus init run1.mod
      scmplus init trial.csv --compartments 2 --route oral
    """
    import shlex

    from scm_cli.cli.notes import show_note
    from scm_cli.resources import Templates
    from scm_cli.workflow.init import init

    paths, notes = init(source, out, compartments, route, Templates(*filter(None, [templates])))
    for note in notes:
        show_note(note)
    click.echo("\n".join(f"Wrote {click.format_filename(path)}" for path in paths))
    click.echo(f"Next: scmplus check {shlex.quote(click.format_filename(paths[-1]))}")


@click.command()
@click.argument("name")
@click.argument("folder", type=PATH, required=False)
@exit_codes()
def example(name: str, folder: Path | None) -> None:
    """Copy the example NAME into FOLDER, by default ./NAME.

    The examples are phase3, theophylline, remifentanil, lung, oncology, pbc and pipelines.

    \b
    Example:
      scmplus example phase3
    """
    from scm_cli.workflow.examples import copy_example

    for path in copy_example(name, folder or Path(name)):
        click.echo(click.format_filename(path))


@click.command()
@click.argument("kind", type=click.Choice(["search", "study", "er-fit", "er-study"]), default="search")
@exit_codes()
def schema(kind: str) -> None:
    """Print the JSON Schema of a config, for an editor.

    \b
    Example:
      scmplus schema > scmplus.schema.json
    """
    from scm_cli.config.reference import json_schema

    click.echo(json.dumps(json_schema(kind), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
    Example, for ~/.bashrc:
      eval "$(scmplus completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "scmplus", "_SCMPLUS_COMPLETE", f"{shell}_source")
