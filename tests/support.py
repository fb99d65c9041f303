"""Small models and data sets, and the reference material where it is at hand."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scm_cli import run
from scm_cli.config.load import load_config
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import read_run
from scm_cli.nonmem.tables import read_tables
from scm_cli.workflow.fit import FitOptions, fit_file
from scm_cli.workflow.problem import prepare

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = Path(os.environ.get("SCMPLUS_REFERENCE", ROOT.parent / "shared"))
needs_reference = pytest.mark.skipif(not (REFERENCE / "nonmem").is_dir(), reason="no reference material")

BASE_MODEL = """\
$PROBLEM A small trial
$INPUT ID TIME AMT DV WT AGE SEX RACE
$DATA trial.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
  TVCL = THETA(1)
  TVV = THETA(2)
  CL = TVCL*EXP(ETA(1))
  V = TVV*EXP(ETA(2))
  S1 = V
$ERROR
  IPRED = F
  Y = F*(1 + EPS(1))
$THETA (0, 4) ; CL
$THETA (0, 40) ; V
$OMEGA 0.1 0.1
$SIGMA 0.02
$ESTIMATION METHOD=1 INTERACTION MAXEVAL=9999
$COVARIANCE
$TABLE ID TIME IPRED NOPRINT ONEHEADER FILE=sdtab
"""

CONFIG = """\
model: base.mod
engine: builtin
covariates:
  continuous: [WT, AGE]
  categorical: [SEX, RACE]
scope:
  exploratory:
    - {parameters: [CL, V], covariates: WT, form: power}
    - {parameters: [CL, V], covariates: [AGE, SEX, RACE]}
"""

SCM_CONFIG = """\
model=base.mod
search_direction=both
continuous_covariates=WT,AGE
categorical_covariates=SEX,RACE
[test_relations]
CL=WT,AGE,SEX,RACE
V=WT
"""


def reference_rows(index):
    path = REFERENCE / index
    return list(csv.DictReader(path.read_text().splitlines())) if path.is_file() else []


def trial_data(subjects=60, seed=1):
    """An intravenous bolus. Weight acts on CL and V, and sex on CL; age and race on nothing."""
    random, rows = np.random.default_rng(seed), []
    for number in range(1, subjects + 1):
        wt, age = round(70 * np.exp(random.normal(0, 0.25)), 1), int(random.integers(20, 80))
        sex, race = int(number % 3 == 0), int(random.choice([1, 2, 3], p=[0.6, 0.25, 0.15]))
        cl = 5 * (wt / 70) ** 0.75 * (1 - 0.4 * sex) * np.exp(random.normal(0, 0.15))
        v = 50 * wt / 70 * np.exp(random.normal(0, 0.15))
        rows.append([number, 0, 100, 0, wt, age, sex, race])
        for time in (1, 4, 12, 24):
            dv = 100 / v * np.exp(-cl / v * time) * (1 + random.normal(0, 0.1))
            rows.append([number, time, 0, round(dv, 5), wt, age, sex, race])
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "WT", "AGE", "SEX", "RACE"])


def write_trial(folder, model=BASE_MODEL, config=CONFIG, data=None):
    folder.mkdir(parents=True, exist_ok=True)
    (trial_data() if data is None else data).to_csv(folder / "trial.csv", index=False)
    (folder / "base.mod").write_bytes(model.encode())
    (folder / "search.yaml").write_text(config)
    return folder


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def run_search(*arguments, **options):
    return run(*arguments, **options).summary


def problem_in(folder):
    return prepare(load_config(folder / "search.yaml"))


def model_of(text, path=Path("model.mod")):
    return Model(ControlStream(text if "$PROB" in text.upper() else f"$PROBLEM\n{text}", path))


def write_model(folder, body, data):
    """A control stream with `$INPUT` and `$DATA` for this table, and the rest as given."""
    folder.mkdir(parents=True, exist_ok=True)
    data.to_csv(folder / "data.csv", index=False)
    path = folder / "model.mod"
    path.write_text(f"$PROBLEM\n$INPUT {' '.join(data.columns)}\n$DATA data.csv IGNORE=@\n{body}\n")
    return path


def fit(folder, body, data, **options):
    return read_run(fit_file(write_model(folder, body, data), None, FitOptions(**options))[0])


def read_table(path):
    tables = read_tables(path)
    return pd.DataFrame(np.vstack([table.values() for table in tables]), columns=tables[0].labels)


def tabulate(folder, body, data, items):
    """The items at each record, to full precision, with all ETAs 0 unless the body estimates or simulates."""
    fit(folder, f"{body}\n$TABLE {items} NOAPPEND NOPRINT FORMAT=s1PE24.16 FILE=items.tab", data)
    return read_table(folder / "items.tab")


def scmplus(*arguments, **options):
    command = [sys.executable, "-m", "scm_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
