"""Times single FOCEI fits beside nlmixr2, both on one thread, and writes the table in docs/speed.md.

python benchmarks/peer.py      Needs an Rscript on PATH that has nlmixr2, and the reference material.
"""

import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from common import REFERENCE, ROOT, SCMPLUS, publish, timed

from scm_cli.nonmem.results import read_run

# Our control stream, and the arguments that make the reference script fit the same model.
MODELS = {
    "theophylline-ode": ("theo", "ode"),
    "michaelis-menten": ("mm", "ode"),
    "remifentanil-ode": ("remi", "ode"),
    "remifentanil": ("remi", "ode"),  # nlmixr2 takes far longer with its closed form.
}


@cache
def nlmixr2(arguments, folder):
    return timed(["Rscript", REFERENCE / "peers" / "bench.R", *arguments, 1], folder)


def compare(name, arguments, folder):
    theirs = nlmixr2(arguments, folder)
    estimation, ofv = map(float, re.search(r"optimise wall (\S+) cpu \S+ OFV (\S+)", theirs.output).groups())
    ours = timed([*SCMPLUS, "fit", shutil.copy(ROOT / "benchmarks" / "models" / f"{name}.mod", folder)], folder)
    listing = folder / f"{name}.lst"
    seconds = float(re.search(r"Elapsed estimation +time in seconds: *(\S+)", listing.read_text())[1])
    times = [f"{seconds:.2f}", f"{estimation:.1f}", f"{estimation / seconds:.0f}"]
    times += [f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", f"{theirs.seconds / ours.seconds:.0f}"]
    return [name, *times, f"{read_run(listing).ofv:.2f}", f"{ofv:.2f}"]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for data in ("theophylline.csv", "remifentanil.csv"):
            shutil.copy(REFERENCE / "datasets" / data, folder)
        timed(["Rscript", REFERENCE / "peers" / "simulate.R"], folder)
        rows = [compare(model, arguments, folder) for model, arguments in MODELS.items()]
    header = ["Model", "Estimation (s)", "nlmixr2", "Ratio", "Whole process (s)", "nlmixr2", "Ratio", "OFV", "nlmixr2"]
    publish("speed.md", "peer", header, rows)


if __name__ == "__main__":
    main()
