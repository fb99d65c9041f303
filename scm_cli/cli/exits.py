"""Turns errors and interruptions into messages and exit codes."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from scm_cli.errors import ScmError

INTERRUPTED = 130


@contextmanager
def exit_codes() -> Iterator[None]:
    # Our matrices are small, and threads only slow them down. This must come before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Ending by a signal's default action would leave the fits running. Under nohup, SIGHUP stays ignored.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        yield
    except ScmError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        click.echo(f"Error: {place}{error.strerror or error}\n  Put this right, and run the same command.", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        sys.exit(INTERRUPTED)
