"""Times single FOCEI fits beside nlmixr2, both on one thread."""

import math
import os
import re
import shutil
from functools import cache

from common import REFERENCE, ROOT, RUNS, SCMPLUS, WITHOUT_AVX512, publish, timed

from scm_cli.nonmem.results import read_run

RSCRIPT = os.environ.get("NLMIXR_RSCRIPT", "Rscript").split()
PHENO = RUNS / "pheno-focei"
# Our control stream, and the arguments that make the reference script fit the same model.
MODELS = {
    "pheno": ("pheno", "lin"),
    "theophylline-ode": ("theo", "ode"),
    "michaelis-menten": ("mm", "ode"),
    "remifentanil-ode": ("remi", "ode"),
    "remifentanil": ("remi", "ode"),  # nlmixr2 takes far longer with its closed form.
}


@cache
def nlmixr2(arguments, folder):
    return timed([*RSCRIPT, REFERENCE / "peers" / "bench.R", *arguments, 1], folder, True)


def fit(folder, name, prefix=()):
    """The whole process, the seconds of estimation alone, and the OFV."""
    timing, listing = timed([*prefix, *SCMPLUS, "fit", f"{name}.mod"], folder, True), folder / f"{name}.lst"
    seconds = re.search(r"Elapsed estimation +time in seconds: *(\S+)", listing.read_text())
    return timing, seconds and float(seconds[1]), read_run(listing).ofv


def ofv_at(output, name, folder):
    """Ours at the estimates that the script printed last. There, a name in t is a logarithm, and s is an SD."""
    lines = [line.split() for line in output.splitlines()[-4:]]
    *thetas, sd = (
        math.exp(float(value)) if key[0] == "t" else float(value) for key, value in zip(*lines[:2], strict=True)
    )
    code = (folder / f"{name}.mod").read_text().partition("$THETA")[0]
    values = f"$THETA {' '.join(map(str, thetas))}\n$OMEGA {' '.join(lines[3])}\n$SIGMA {sd**2}"
    (folder / "theirs.mod").write_text(f"{code}{values}\n$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0\n")
    return fit(folder, "theirs")[2]


def compare(name, arguments, folder):
    """A row for each of the two tables."""
    theirs = nlmixr2(arguments, folder)
    estimation, their_ofv = map(float, re.search(r"optimise wall (\S+) cpu \S+ OFV (\S+)", theirs.output).groups())
    # The median of five, as our fits are so short.
    (ours, seconds, ofv), (_, narrow, _) = (
        sorted((fit(folder, name, prefix) for _ in range(5)), key=lambda each: each[1])[2]
        for prefix in ((), WITHOUT_AVX512)
    )
    times = [f"{seconds:.3f}", f"{estimation:.1f}", f"{estimation / seconds:.0f}", f"{estimation / narrow:.0f}"]
    times += [f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", f"{theirs.seconds / ours.seconds:.0f}"]
    rest = [f"{each:.2f}" for each in (ofv, their_ofv, ofv_at(theirs.output, name, folder))]
    rest += [f"{ours.cpu:.1f}", f"{theirs.cpu:.1f}", f"{ours.megabytes:.0f}", f"{theirs.megabytes:.0f}"]
    return [name, *times], [name, *rest]


def main(folder):
    shutil.copytree(ROOT / "benchmarks" / "models", folder, dirs_exist_ok=True)
    for data in (REFERENCE / "datasets/theophylline.csv", REFERENCE / "datasets/remifentanil.csv", PHENO / "pheno.dta"):
        shutil.copy(data, folder)
    (folder / "pheno.mod").write_text((PHENO / "pheno_real.mod").read_text().partition("$COV")[0])
    timed([*RSCRIPT, REFERENCE / "peers" / "simulate.R"], folder)
    times, rest = zip(*(compare(model, arguments, folder) for model, arguments in MODELS.items()), strict=True)
    header = ["Model", "Estimation (s)", "nlmixr2", "Ratio", "Without AVX-512", "Whole process (s)", "nlmixr2", "Ratio"]
    publish("speed.md", "peer", header, times)
    header = ["Model", "OFV", "nlmixr2", "Ours at its estimates", "CPU (s)", "nlmixr2", "Memory (MB)", "nlmixr2"]
    publish("speed.md", "peer OFVs", header, rest)
