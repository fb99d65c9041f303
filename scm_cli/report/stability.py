"""How often each relation is selected over the samples of a bootstrap, and which take each other's place."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.files import write_text
from scm_cli.relations import Relation
from scm_cli.report.layout import table
from scm_cli.runs.folder import FORMAT_VERSION

_STAND_IN = -0.3
"""The correlation of two relations' inclusion below which they count as stand-ins, if it is also 2.5 SE from 0."""


def summarise_samples(scope: Sequence[Relation], samples: Sequence[Mapping[str, Any]], out: Path) -> dict[str, Any]:
    """Writes `bootstrap.json`, which it returns, and `inclusion.csv`. Samples that failed are counted and left out."""
    effects = {str(each): each for each in scope if each.tier != "mechanistic"}
    good = [sample for sample in samples if sample["error"] is None]
    rows = [[int(name in sample["relations"]) for name in effects] for sample in good]
    inclusion = pd.DataFrame(
        rows, pd.Index([sample["sample"] for sample in good], name="sample"), list(effects), dtype=int
    )
    frequencies = inclusion.mean().sort_values(ascending=False, kind="stable")
    varying = inclusion.loc[:, inclusion.nunique() > 1]
    names, correlations = list(varying), varying.corr().to_numpy()
    pairs = np.argwhere(np.triu(correlations < min(_STAND_IN, -2.5 / np.sqrt(len(good)))))
    summary = {
        "format_version": FORMAT_VERSION,
        "samples": len(samples),
        "failed": [{key: sample[key] for key in ("sample", "error")} for sample in samples if sample["error"]],
        "models_run": sum(sample["models_run"] for sample in good),
        "frequencies": [
            {
                "relation": name,
                **{key: getattr(effects[str(name)], key) for key in ("parameter", "covariate", "level", "tier")},
                "frequency": share,
            }
            for name, share in frequencies.items()
        ],
        "stand_ins": [
            {
                "relations": [names[first], names[second]],
                "correlation": correlations[first, second],
                "either": float(varying.iloc[:, [first, second]].max(axis=1).mean()),
                "both": float(varying.iloc[:, [first, second]].min(axis=1).mean()),
            }
            for first, second in sorted(pairs.tolist(), key=lambda pair: correlations[tuple(pair)])
        ],
    }
    write_text(out / "inclusion.csv", inclusion.to_csv(lineterminator="\n"))
    write_text(out / "bootstrap.json", json.dumps(summary, indent=2) + "\n")
    return summary


def stability_text(summary: Mapping[str, Any]) -> str:
    rows = [
        [each["relation"], each["tier"], f"{each['frequency']:.0%}"]
        for each in summary["frequencies"]
        if each["frequency"]
    ]
    count = summary["samples"] - len(summary["failed"])
    lines = [
        f"Inclusion in {count} samples ({summary['models_run']} models fitted)",
        table(["Relation", "Tier", "Selected"], rows, "<<>"),
    ]
    lines.append(f"  {len(summary['frequencies']) - len(rows)} relations were never selected.")
    if pairs := [[*each["relations"], f"{each['either']:.0%}", f"{each['both']:.0%}"] for each in summary["stand_ins"]]:
        lines += [
            "",
            "Relations that stand in for each other",
            table(["One", "The other", "Either", "Both"], pairs, "<<>>"),
        ]
    return "\n".join([*lines, *(f"Sample {each['sample']} is left out: {each['error']}" for each in summary["failed"])])
