"""Times everything, and writes the tables in docs/speed.md.

python benchmarks/speed.py [commands] [long] [peer] [tables] [overhead]      By default all, in about half an hour.

`peer` needs an Rscript that has nlmixr2, and the reference material. `tables` needs one that has mice and survival, and
lifelines. NLMIXR_RSCRIPT and RSCRIPT name them, if they are not the one on PATH.
"""

import sys
import tempfile
from pathlib import Path

import commands
import overhead
import peer
import tables

PARTS = {
    "commands": commands.short,
    "long": commands.long,
    "peer": peer.main,
    "tables": tables.main,
    "overhead": overhead.main,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))
