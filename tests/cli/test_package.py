import ast
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, scmplus

LAYERS = {
    "nonmem": set(),
    "search": set(),
    "config": set(),
    "estimator": {"nonmem"},
    "covariates": {"nonmem"},
    "runs": {"nonmem", "covariates", "estimator"},
    "screening": {"nonmem", "covariates", "estimator", "runs"},
    "pages": set(),
    "starters": {"nonmem", "covariates"},
    "survival": {"nonmem", "search"},
    "simulation": {"nonmem", "estimator"},
    "report": {"nonmem", "covariates", "search", "runs", "config", "pages", "survival", "simulation"},
}
LAYERS["workflow"] = set(LAYERS)


def test_the_wheel_runs_an_example_away_from_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert (tmp_path / "site" / "scm_cli" / "configs" / "phase3" / "phase3.csv").is_file()
    assert scmplus("example", "theophylline", **options).returncode == 0
    process = scmplus("run", "theophylline/search.yaml", "--engine", "builtin", **options)
    assert process.returncode == 0 and "Base model: OFV 116.80" in process.stdout


def test_an_example_never_replaces_a_changed_file(tmp_path):
    (tmp_path / "base.mod").write_text("mine")
    assert scmplus("example", "phase3", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("package", LAYERS)
def test_imports_go_one_way(package):
    trees = [ast.parse(path.read_text()) for path in (ROOT / "scm_cli" / package).rglob("*.py")]
    modules = [node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    used = {module.split(".")[1] for module in modules if module.startswith("scm_cli.")}
    assert used & {*LAYERS, "cli"} <= LAYERS[package] | {package}
