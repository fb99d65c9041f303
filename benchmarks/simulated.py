"""New phase III data sets: the example's patients and design, with new random effects."""

import json
import shutil

import numpy as np
import pandas as pd
import yaml
from common import ROOT, SCMPLUS, timed

LEAST_CONCENTRATION = 0.002
TABLE = "$TABLE DV NOAPPEND NOPRINT ONEHEADER FILE=simulated.tab"


def simulate(folder, seed, enlarged=None):
    """Leaves the phase III example in the folder, with simulated observations. `enlarged` first changes its design."""
    shutil.copytree(ROOT / "configs" / "phase3", folder, dirs_exist_ok=True)
    if enlarged:
        enlarged(pd.read_csv(folder / "phase3.csv")).to_csv(folder / "phase3.csv", index=False)
    truth = (folder / "truth.mod").read_text()
    (folder / "truth.mod").write_text(f"{truth}$SIMULATION ({seed}) ONLYSIMULATION\n{TABLE}\n")
    timed([*SCMPLUS, "fit", "truth.mod"], folder)
    data = pd.read_csv(folder / "phase3.csv", dtype=str)
    values, observed = np.loadtxt(folder / "simulated.tab", skiprows=2), data.MDV == "0"
    data["DV"] = data.DV.mask(observed, pd.Series(values).map("{:.4f}".format))
    data[~observed | (values >= np.log(LEAST_CONCENTRATION))].to_csv(folder / "phase3.csv", index=False)


def add_noise(folder, count, name, **settings):
    """Writes flat.yaml under this name, with each of `count` columns of noise on four parameters. Gives their names."""
    data, config = pd.read_csv(folder / "phase3.csv"), yaml.safe_load((folder / "flat.yaml").read_text())
    names = [f"X{number}" for number in range(count)]
    noise = np.random.default_rng(1).normal(size=(data.ID.max() + 1, count)).round(2)
    data.join(pd.DataFrame(noise[data.ID], columns=names)).to_csv(folder / "phase3.csv", index=False)
    (folder / "base.mod").write_text((folder / "base.mod").read_text().replace("$DATA", "\n".join([*names, "$DATA"])))
    config["covariates"]["continuous"] += names
    config["scope"]["exploratory"].append({"parameters": ["CL", "V", "MAT", "FREL"], "covariates": names})
    (folder / name).write_text(json.dumps(config | settings))
    return names
