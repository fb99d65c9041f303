"""New phase III data sets: the example's patients and design, with new random effects."""

import shutil

import numpy as np
import pandas as pd
from common import ROOT, SCMPLUS, timed

LEAST_CONCENTRATION = 0.002


def simulate(folder, seed):
    """Leaves the phase III example in the folder, with simulated observations."""
    shutil.copytree(ROOT / "configs" / "phase3", folder, dirs_exist_ok=True)
    truth = (ROOT / "benchmarks" / "models" / "phase3-truth.mod").read_text()
    (folder / "truth.mod").write_text(truth.replace("SEED", str(seed)))
    timed([*SCMPLUS, "fit", "truth.mod"], folder)
    data = pd.read_csv(folder / "phase3.csv", dtype=str)
    values, observed = np.loadtxt(folder / "simulated.tab", skiprows=2), data.MDV == "0"
    data["DV"] = data.DV.mask(observed, pd.Series(values).map("{:.4f}".format))
    data[~observed | (values >= np.log(LEAST_CONCENTRATION))].to_csv(folder / "phase3.csv", index=False)
