"""The `scmplus` command."""

import re

import click

from scm_cli import __version__
from scm_cli.cli.commands import exposure, models, search, setup, simulation

_PSN_CONFIG = re.compile(r"\.scm$|^--?conf", re.IGNORECASE)
_COMMANDS = {
    "To start": [setup.example, setup.init, search.check],
    "Searches": [search.run, search.status, search.cancel, search.report, search.bootstrap],
    "Simulation and exposure-response": [simulation.population, simulation.study, exposure.er],
    "Single models": [models.fit, models.inspect],
    "Other": [search.psn, search.convert, setup.schema, setup.completion],
}


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, a `.scm` file means PsN's command line."""
        if args and args[0] not in self.commands and any(_PSN_CONFIG.search(each) for each in args):
            args = ["psn", *args]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{each.name:10}", each.get_short_help_str(200)) for each in commands])


@click.group(
    cls=_Commands,
    commands=[each for commands in _COMMANDS.values() for each in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="scmplus")
def main() -> None:
    """Find which patient characteristics belong in a population PK/PD model.

    \b
    To try it:
      scmplus example phase3
      scmplus run phase3/tiers.yaml
    """
