"""Notes and warnings, on standard error."""

import textwrap

import click


def show_note(note: str, kind: str = "Note") -> None:
    click.echo(
        textwrap.fill(f"{kind}: {note}", 80, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False),
        err=True,
    )
