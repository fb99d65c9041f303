"""Compares the methods of searching with SCM, and writes the tables in docs/methods.md.

python benchmarks/methods.py simulated|real|published|wide [FOLDER]      With a folder, its finished fits are reused.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import REFERENCE, ROOT, RUNS, SCMPLUS, estimation_runs, publish, timed
from simulated import add_noise, simulate

DATA_SETS = 24
PSN = REFERENCE / "nonmem" / "scm"
REAL = {
    "phase III": ["run", ROOT / "configs/phase3/flat.yaml"],
    "lung cancer": ["run", ROOT / "configs/lung/search.yaml"],
    "remifentanil": ["run", ROOT / "configs/remifentanil/search.yaml"],
    "phenobarbital": [PSN / "pheno-both/localminbothscm.scm", f"-model={PSN / 'pheno-both/pheno_with_cov.mod'}"],
    "NONMEM's example 2": [PSN / "example2-both/scm_config2.scm"],
}


def search(arguments, method, folder):
    folder.mkdir(parents=True, exist_ok=True)
    timing = timed([*SCMPLUS, *arguments, "--method", method, "--engine", "builtin", "--out", folder / method], folder)
    results = json.loads((folder / method / "results.json").read_text())
    final = {(each["parameter"], each["covariate"], each["level"]) for each in results["final_relations"]}
    return results | {"final": final, "seconds": timing.seconds, "fits": results["models_run"] + results["refits"]}


def simulated(work):
    found = {"scm": [], "guided": []}
    for seed in range(1, DATA_SETS + 1):
        simulate(work / str(seed), seed)
        for method, searches in found.items():
            searches.append(search(["run", "flat.yaml"], method, work / str(seed)))
    rows = []
    for method, searches in found.items():
        models, fits = (np.mean([each[key] for each in searches]) for key in ("models_run", "fits"))
        saved = 1 - models / np.mean([each["models_run"] for each in found["scm"]])
        same = sum(ours["final"] == theirs["final"] for ours, theirs in zip(searches, found["scm"], strict=True))
        rows.append([method, f"{models:.1f}", f"{fits:.1f}", f"{saved:.1%}", f"{same} of {DATA_SETS}"])
    publish("methods.md", "simulated", ["Method", "Models", "With refits", "Fewer than SCM", "SCM's final model"], rows)


def real(work):
    rows = []
    for name, arguments in REAL.items():
        scm, *others = (search(arguments, method, work / name.split()[0]) for method in ("scm", "cossac", "guided"))
        rows.append([name, scm["models_run"], len(scm["final"])])
        for each in others:
            differing, change = len(each["final"] ^ scm["final"]), each["final_ofv"] - scm["final_ofv"]
            rows[-1] += [each["models_run"], f"{differing} differ; OFV {change:+.1f}" if differing else "the same"]
    header = [
        "Data",
        "SCM's models",
        "Its relations",
        "COSSAC's models",
        "Its relations",
        "Guided models",
        "Its relations",
    ]
    publish("methods.md", "real", header, rows)


def published(work):
    """With the scope that `scmplus init` guesses, on each run that took NONMEM less than 100 seconds and has one."""
    rows = []
    for case in estimation_runs():
        if float(case["estimation_seconds"] or 0) >= 100:
            continue
        folder = work / case["case"]
        shutil.copytree(RUNS / case["case"], folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        config = Path(case["control"]).with_suffix(".yaml")
        subprocess.run([*SCMPLUS, "init", case["control"]], cwd=folder, capture_output=True, check=False)
        if not subprocess.run([*SCMPLUS, "check", config], cwd=folder, capture_output=True, check=False).returncode:
            rows.append([search(["run", config], method, folder) for method in ("scm", "guided", "cossac")])
    table = [
        [
            searches[0]["method"],
            sum(each["models_run"] for each in searches),
            f"{sum(each['seconds'] for each in searches):.0f}",
            f"{sum(ours['final'] == row[0]['final'] for ours, row in zip(searches, rows, strict=True))} of {len(rows)}",
        ]
        for searches in zip(*rows, strict=True)
    ]
    publish("methods.md", "published", ["Method", "Models in all", "Time in all (s)", "SCM's final model"], table)


def wide(work):
    """Each of 488 columns of noise on four parameters, beside the 48 relations of flat.yaml."""
    rows = []
    # With so many tests, the usual thresholds let about twenty relations in by chance.
    for forward, backward in (("0.0001", "0.00001"), ("0.01", "0.001")):
        simulate(folder := work / forward, 1)
        names = add_noise(folder, 488, "wide.yaml", p_forward=forward, p_backward=backward)
        results = search(["run", "wide.yaml"], "guided", folder)
        false = sum(covariate in names for _, covariate, _ in results["final"])
        counts = [results["models_run"], len(results["final"]) - false, false]
        rows.append([f"{forward}, {backward}", *counts, f"{results['seconds']:.0f}"])
    publish(
        "methods.md", "wide", ["p forward, backward", "Models", "Other relations", "Noise selected", "Time (s)"], rows
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"simulated": simulated, "real": real, "published": published, "wide": wide}[sys.argv[1]](
            Path([*sys.argv, scratch][2]).absolute()
        )
