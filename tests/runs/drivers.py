"""Searches that run as processes of their own, to be disturbed."""

import json
import subprocess
import sys

import psutil

from tests.runs.test_local import wait_for
from tests.runs.test_nonmem_engine import install
from tests.support import edit, scmplus


def start(config, *options):
    command = [sys.executable, "-m", "scm_cli", "run", str(config), *map(str, options)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def results(out):
    return json.loads((out / "results.json").read_text())


def finished_fits(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.rglob("scmplus.done")}


def runs(folder, name=""):
    lines = (folder / "runs.txt").read_text().split() if (folder / "runs.txt").exists() else []
    return [line for line in lines if line.startswith(name)]


def hold_a_fit(folder, executor="local"):
    """A scripted search in which CL_WT runs until the file `go` exists, and then wins."""
    install(folder, CL_WT=[{"ofv": 980, "until": str(folder / "go")}], final=[{"ofv": 980}])
    edit(folder / "search.yaml", "retest: false", f"retest: false\nexecutor: {executor}")
    return folder / "search.yaml", folder / "search-results"


def wait_for_held_fit(out):
    wait_for(lambda: any((out / "models").glob("CL_WT-*/model.ext")))


def status(out):
    return json.loads(scmplus("status", out, "--json").stdout)
