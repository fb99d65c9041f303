"""A long-lived process of the built-in engine, which keeps its data and kernel from one fit to the next.

It reads a folder from each line of its input, fits the model there, and answers with a line.
"""

import json
import sys
import traceback
from pathlib import Path

from scm_cli.errors import InputError
from scm_cli.estimator.fit import FitOptions, fit_as_nmfe
from scm_cli.runs.engines import CLASSICAL, LISTING, MODEL, START_ETAS
from scm_cli.runs.local import CONSOLE


def main() -> None:
    for line in sys.stdin:
        folder = Path(json.loads(line))
        try:
            fit_as_nmfe(
                folder / MODEL,
                folder / LISTING,
                folder,
                FitOptions(classical=CLASSICAL in sys.argv, etas=folder / START_ETAS),
            )
        except InputError:
            pass  # The listing has the message.
        except Exception:  # One fit's failure must not cost the others.
            (folder / CONSOLE).write_text(traceback.format_exc(), encoding="utf-8")
        print("done", flush=True)


if __name__ == "__main__":
    main()
