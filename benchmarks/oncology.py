"""Writes configs/oncology/trial.csv, a synthetic trial with the causal structure of Poon and Lu (2022), Figure 1a."""

import numpy as np
import pandas as pd
from common import ROOT

TREATED, CONTROLS = 263, 386


def main():
    size, random = TREATED + CONTROLS, np.random.default_rng(2022)
    illness = random.standard_normal(size)

    def marker(loading):
        return loading * illness + np.sqrt(1 - loading**2) * random.standard_normal(size)

    liver = marker(0.5)
    table = pd.DataFrame({"ID": np.arange(1, size + 1), "ARM": np.repeat(["treated", "control"], [TREATED, CONTROLS])})
    table = table.assign(
        AGE=(53 + 10 * marker(0)).round().clip(24, 85),
        WT=(68 * np.exp(0.2 * marker(-0.1))).round(1),
        RACE=random.choice(["White", "Asian", "Other"], size, p=[0.72, 0.18, 0.1]),
        REGION=random.choice(["Western Europe", "United States", "Other"], size, p=[0.32, 0.27, 0.41]),
        ECOG=(marker(0.45) > 0.3) * 1,
        IRFSCNT=(2.6 + 1.2 * marker(0.5)).round().clip(1, 6),
        TMBD=(55 * np.exp(0.65 * marker(0.55))).round().clip(10),
        ECD=(25 * np.exp(0.85 * marker(0.55).clip(-2.5, 2.7))).round(1),
        ALBUM=(41 * np.exp(0.1 * marker(-0.45))).round(),
        ALKPH=(95 * np.exp(0.45 * marker(0.4))).round(),
        AST=(28 * np.exp(0.45 * liver)).round(),
        ALT=(24 * np.exp(0.4 * liver + 0.35 * marker(0))).round(),
        VSCR=(marker(0.4) > -0.45) * 1,
        LIVER=(0.6 * liver + 0.8 * marker(0.2) > 0.3) * 1,
        BONE=(marker(0.2) > 0.1) * 1,
        BRAIN=(marker(0.1) > 1.3) * 1,
        PHSTSET=(marker(0) > -1) * 1,
        PRIANTHR=(marker(0) > -0.3) * 1,
    )
    wt, tmbd, ecd, albumin, ast, alkph = (
        np.log(table[name] / table[name].median()) for name in ("WT", "TMBD", "ECD", "ALBUM", "AST", "ALKPH")
    )
    cl = 0.68 * np.exp(0.5 * wt + 0.05 * tmbd + 0.07 * ecd - 0.4 * albumin + 0.06 * ast + 0.17 * marker(0))
    v1, q, v2 = 3.1 * np.exp(0.6 * wt + 0.11 * marker(0)), 1.5 * np.exp(0.5 * marker(0)), 0.66 * np.exp(0.4 * marker(0))
    # A bolus of 3.6 mg/kg, 21 days on.
    rates = np.array([[-(cl + q) / v1, q / v2], [q / v1, -q / v2]]).transpose(2, 0, 1)
    values, vectors = np.linalg.eig(rates)
    left = (vectors * np.exp(21 * values)[:, None, :]) @ np.linalg.inv(vectors)
    treated = table.ARM == "treated"
    trough = 3.6 * table.WT * left[:, 0, 0] / v1
    log_hazard = 0.2 * tmbd + 0.35 * table.ECOG + 0.1 * (table.IRFSCNT - 3) + 0.15 * alkph + 0.35 * ecd
    log_hazard += 0.15 * ast - 1.2 * albumin - 0.5 * treated * trough**2 / (0.2**2 + trough**2)
    death = 33 * (random.standard_exponential(size) / np.exp(log_hazard)) ** (1 / 1.4)
    censored = random.uniform(10, 41.2, size)
    for name, own in {"CL": cl, "V1": v1, "Q": q, "V2": v2, "PCMIN": trough}.items():
        table[name] = pd.Series(own).map("{:.4g}".format).where(treated)
    table = table.assign(OS=np.minimum(death, censored).round(2), DEATH=(death <= censored) * 1)
    table.to_csv(ROOT / "configs" / "oncology" / "trial.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    main()
