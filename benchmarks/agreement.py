"""Compares the built-in estimator with real NONMEM runs, and writes the table in docs/validation.md.

python benchmarks/agreement.py [CASE ...]      With cases named, it only prints their rows.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RUNS, SCMPLUS, estimation_runs, publish, timed

from scm_cli.nonmem.results import read_individuals, read_run
from scm_cli.nonmem.tables import read_tables

HEADER = ["Case", "Method", "NONMEM's OFV", "At its estimates", "Worst subject", "Without its .phi"]
HEADER += ["Our fit", "SE", "CWRES", "Our time (s)", "NONMEM's (s)"]


def fit(case, folder, *options):
    folder.mkdir()
    timing = timed([*SCMPLUS, "fit", RUNS / case["case"] / case["control"], "--out", folder, *options], folder)
    return read_run(folder / f"{Path(case['control']).stem}.lst"), timing.seconds


def difference(run, case):
    return f"{round(run.ofv - float(case['ofv']), 3) + 0.0:+.3f}"


def worst_cwres(case, folder):
    gaps = []
    for name in filter(None, case["tables"].split(";")):
        theirs, ours = read_tables(RUNS / case["case"] / name), read_tables(folder / name)[0]
        for label in {"CWRES", "CWRESI"} & set(ours.labels):
            values = np.concatenate([table.column(label) for table in theirs])
            gaps.append(np.abs(values[~np.isnan(values)] - ours.column(label)).max())
    return f"{max(gaps):.3f}" if gaps else ""


def compare(case, folder):
    source = RUNS / case["case"]
    at = subject = cold = cwres = ""
    if case["ext"]:
        at = difference(fit(case, folder / "at", "--at", source / case["ext"])[0], case)
        cwres = worst_cwres(case, folder / "at")
    if case["phi"]:
        ours = read_individuals(folder / "at" / f"{Path(case['control']).stem}.phi")
        subject = f"{np.abs(ours.ofv - read_individuals(source / case['phi']).ofv).max():.3f}"
        cold = difference(fit(case, folder / "cold", "--at", shutil.copy(source / case["ext"], folder))[0], case)
    run, seconds = fit(case, folder / "fit")
    errors = read_run(source / case["lst"]).standard_errors
    ratios = [run.standard_errors[label] / value for label, value in errors.items() if run.standard_errors]
    se = f"{max(abs(ratio - 1) for ratio in ratios):.0%}" if ratios else "failed" if errors else ""
    row = [case["case"], case["method"], f"{float(case['ofv']):.3f}", at, subject, cold, difference(run, case)]
    return [*row, se, cwres, f"{seconds:.1f}", case["estimation_seconds"]]


def main(names):
    rows = []
    for case in estimation_runs():
        if not names or case["case"] in names:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(compare(case, Path(folder)))
            print(*rows[-1], sep=" | ", file=sys.stderr)
    if not names:
        publish("validation.md", "agreement", HEADER, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
