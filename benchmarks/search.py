"""Times the phase III searches through the command line, and writes the table in docs/speed.md.

python benchmarks/search.py
"""

import json
import tempfile
from pathlib import Path

from common import ROOT, SCMPLUS, publish, timed

SEARCHES = [("tiers.yaml", "scm+"), ("flat.yaml", "scm+"), ("flat.yaml", "scm")]
REPEATS = 3


def measure(config, method):
    timings = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--method", method, "--engine", "builtin", "--jobs", 2, "--out", "out"]
            timings.append(timed([*SCMPLUS, "run", ROOT / "configs" / "phase3" / config, *options], folder, True))
            results = json.loads((Path(folder) / "out" / "results.json").read_text())
    median = sorted(timings, key=lambda timing: timing.seconds)[REPEATS // 2]
    counts = [results["models_run"], results["function_evaluations"], f"{results['final_ofv']:.2f}"]
    return [f"`{config}`", method, *counts, f"{median.seconds:.1f}", f"{median.megabytes:.0f}"]


if __name__ == "__main__":
    header = ["Config", "Method", "Models", "Evaluations", "Final OFV", "Wall time (s)", "Memory (MB)"]
    publish("speed.md", "search", header, [measure(*search) for search in SEARCHES])
