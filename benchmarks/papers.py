"""Runs the two papers' studies, and writes their tables in the docs.

python benchmarks/papers.py methods|exposure FOLDER      What the folder already has of the methods' study is reused.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from common import ROOT, SCMPLUS, publish, timed

# Svensson and Jonsson (2022): per cent of models and of evaluations saved; true, related and unrelated coefficients.
PAPER = {
    "SCM": (None, None, 5.06, 0.32, 0.13),
    "SCM+": (44, 70, 5.11, 0.28, 0.22),
    "SCM+ with tiers": (70, 76, 8.03, 0.41, 0.19),
}
ANALYSES = ["unadjusted", "adjusted", "without log(ALBUM)", "without log(ECD)", "adjusted, linear", "adjusted, log"]


def methods(folder):
    timed([*SCMPLUS, "study", ROOT / "configs/phase3/study.yaml", "--out", folder], folder.parent)
    results = json.loads((folder / "study.json").read_text())
    means = pd.DataFrame(results["relevance"]).pivot_table("coefficients_mean", "method", "kind")
    rows = []
    for each in results["efficiency"]:
        ours = [
            each["models_saved"],
            each["evaluations_saved"],
            *means.loc[each["method"], ["true", "related", "unrelated"]],
        ]
        cells = [
            format(own, layout) + (f" ({theirs})" if theirs else "")
            for own, theirs, layout in zip(
                ours, PAPER.get(each["method"], [None] * 5), [".0f"] * 2 + [".2f"] * 3, strict=True
            )
        ]
        rows.append([each["method"], f"{each['models']:.0f}", *cells, each["same_final_model"]])
    header = [
        "Method",
        "Models",
        "Saved (%)",
        "Evaluations saved (%)",
        "True",
        "Related",
        "Unrelated",
        "SCM's final model",
    ]
    publish("simulation.md", "study", header, rows)


def exposure(folder):
    timed([*SCMPLUS, "er", "study", ROOT / "configs/oncology/study.yaml", "--out", folder], folder.parent)
    table = pd.DataFrame(json.loads((folder / "results.json").read_text())["measures"])
    base, adjusted = table[table.family == "base"], table[table.analysis == "adjusted"]
    groups = {name: base[base.analysis == name] for name in ANALYSES}
    nonlinear = adjusted[adjusted.family == "nonlinear"]
    worst = (nonlinear.slope - nonlinear.true_slope).abs().groupby(nonlinear.scenario).mean().idxmax()
    groups[f"nonlinear, the worst: {worst}"] = nonlinear[nonlinear.scenario == worst]
    groups["all four interactions"] = adjusted[adjusted.scenario == "All four"]
    rows = [["The true slope, base case", *(f"{each:.3f}" for each in groups["adjusted"].true_slope), ""]]
    rows += [
        [name, *(f"{each:+.3f}" for each in own.slope - own.true_slope), f"{own.rmse.mean():.3f}"]
        for name, own in groups.items()
    ]
    publish(
        "exposure-response.md",
        "findings",
        ["Dose (mg/kg)", *(f"{each:g}" for each in base.level.unique()), "RMSE"],
        rows,
    )


if __name__ == "__main__":
    {"methods": methods, "exposure": exposure}[sys.argv[1]](Path(sys.argv[2]).absolute())
