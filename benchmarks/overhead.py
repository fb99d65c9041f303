"""Times a step of 1000 fits that take no time."""

import json
import shutil
import subprocess
import time

from common import ROOT, SCMPLUS, publish, timed

PARAMETERS, COVARIATES = ["CL", "V", "MAT", "FREL"], [f"X{number}" for number in range(250)]


def prepare(folder):
    """The phase III model with 250 computed covariates, and a script that copies one real fit's output."""
    for name in ("base.mod", "phase3.csv"):
        shutil.copy(ROOT / "configs" / "phase3" / name, folder)
    timed([*SCMPLUS, "fit", "base.mod"], folder)
    script = folder / "nmfe"
    script.write_text(f"#!/bin/sh\ncp {folder}/base.lst model.lst; cp {folder}/base.ext model.ext\n")
    script.chmod(0o755)
    code = "".join(f"{name} = WT + {number}\n" for number, name in enumerate(COVARIATES))
    (folder / "wide.mod").write_text((folder / "base.mod").read_text().replace("$PK\n", f"$PK\n{code}"))
    scope = {"exploratory": {"parameters": PARAMETERS, "covariates": COVARIATES}}
    config = {"model": "wide.mod", "engine": {"command": "./nmfe"}, "covariates": {"continuous": COVARIATES}}
    (folder / "wide.yaml").write_text(json.dumps(config | {"scope": scope}))
    return script


def main(folder):
    script = prepare(folder)
    whole = timed([*SCMPLUS, "run", "wide.yaml", "--jobs", 1], folder).seconds
    results = json.loads((folder / "wide-results" / "results.json").read_text())
    fits, began = results["models_run"] + results["refits"] + 1, time.perf_counter()
    for _ in range(fits):
        subprocess.run([script], cwd=folder, check=True)
    bare = time.perf_counter() - began
    row = [fits, f"{whole:.1f}", f"{bare:.1f}", f"{1000 * (whole - bare) / fits:.1f}"]
    publish("speed.md", "overhead", ["Fits", "Search (s)", "Script alone (s)", "Overhead a fit (ms)"], [row])
