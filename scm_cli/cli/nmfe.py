"""The `scmplus-nmfe` command: the built-in estimator, called as NONMEM's `nmfe` script is."""

from pathlib import Path

import click

from scm_cli.cli.exits import exit_codes


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("listing", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@exit_codes()
def main(model: Path, listing: Path, options: tuple[str, ...]) -> None:
    """Fit MODEL with the built-in estimator and write LISTING.

    Of nmfe's OPTIONS, -rundir=FOLDER is honoured. The others steer NONMEM's compiler, licence and parallel
    runs; they are accepted and have no effect. -classical is as --classical in scmplus fit.
    """
    from scm_cli.workflow.fit import FitOptions, fit_as_nmfe

    folders = [option.removeprefix("-rundir=") for option in options if option.startswith("-rundir=")]
    folder = Path(*folders[-1:])
    fit_as_nmfe(folder / model, folder / listing, folder, FitOptions(classical="-classical" in options))
