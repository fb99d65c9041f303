"""Times single FOCEI fits beside nlmixr2, both on one thread."""

import os
import re
import shutil
from functools import cache

from common import REFERENCE, ROOT, SCMPLUS, publish, timed

from scm_cli.nonmem.results import read_run

RSCRIPT = os.environ.get("NLMIXR_RSCRIPT", "Rscript").split()
PHENO = REFERENCE / "nonmem" / "runs" / "pheno-focei"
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


def compare(name, arguments, folder):
    theirs = nlmixr2(arguments, folder)
    estimation, ofv = map(float, re.search(r"optimise wall (\S+) cpu \S+ OFV (\S+)", theirs.output).groups())
    ours = timed([*SCMPLUS, "fit", f"{name}.mod"], folder, True)
    listing = folder / f"{name}.lst"
    seconds = float(re.search(r"Elapsed estimation +time in seconds: *(\S+)", listing.read_text())[1])
    times = [f"{seconds:.3f}", f"{estimation:.1f}", f"{estimation / seconds:.0f}"]
    times += [f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", f"{theirs.seconds / ours.seconds:.0f}"]
    times += [f"{ours.cpu:.1f}, {theirs.cpu:.0f}", f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}"]
    return [name, *times, f"{read_run(listing).ofv:.2f}", f"{ofv:.2f}"]


def main(folder):
    shutil.copytree(ROOT / "benchmarks" / "models", folder, dirs_exist_ok=True)
    for data in (REFERENCE / "datasets/theophylline.csv", REFERENCE / "datasets/remifentanil.csv", PHENO / "pheno.dta"):
        shutil.copy(data, folder)
    (folder / "pheno.mod").write_text((PHENO / "pheno_real.mod").read_text().partition("$COV")[0])
    timed([*RSCRIPT, REFERENCE / "peers" / "simulate.R"], folder)
    rows = [compare(model, arguments, folder) for model, arguments in MODELS.items()]
    header = ["Model", "Estimation (s)", "nlmixr2", "Ratio", "Whole process (s)", "nlmixr2", "Ratio"]
    publish("speed.md", "peer", [*header, "CPU of both (s)", "Memory of both (MB)", "OFV", "nlmixr2"], rows)
