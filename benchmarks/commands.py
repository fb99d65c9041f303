"""Each command on a new phase III data set, and on inputs that are ten times as large in one way."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
from common import ONE_CORE, ROOT, SCMPLUS, WITHOUT_AVX512, publish, timed
from simulated import add_noise, simulate

SEED = 20270
HEADER = ["Command", "Input", "Models", "Wall (s)", "CPU (s)", "Memory (MB)"]
API = "import scm_cli; r = scm_cli.{}; r.relations, r.steps, r.effects, r.parameters"


def more_subjects(data):
    return pd.concat([data.assign(ID=data.ID + copy * data.ID.max()) for copy in range(10)])


def more_records(data):
    """Each observation ten times, a minute apart."""
    rows = data.loc[data.index.repeat(np.where(data.MDV == 0, 10, 1))]
    return rows.assign(TIME=(rows.TIME - rows.groupby(level=0).cumcount(ascending=False) / 60).round(4))


def row(folder, label, command, shown=None, prefix=()):
    arguments = command.split()
    program = [sys.executable, "-c", API.format(command)] if "(" in command else [*SCMPLUS, *arguments]
    timing = timed([*prefix, *program], folder, True)
    results = folder / arguments[-1] / "results.json"
    models = json.loads(results.read_text()).get("models_run", "") if arguments[0] == "run" else ""
    name = shown or command.partition(" --out")[0]
    found = [f"`{name}`", label, models, f"{timing.seconds:.2f}" if timing.seconds < 2 else f"{timing.seconds:.1f}"]
    print(found, file=sys.stderr)
    return [*found, f"{timing.cpu:.1f}", f"{timing.megabytes:.0f}" if timing.megabytes else ""]


def short(work):
    inputs = {"phase III": None, "10 times the subjects": more_subjects, "10 times the records": more_records}
    folders = {label: work / str(number) for number, label in enumerate([*inputs, "10 times the scope"])}
    for label, folder in folders.items():
        simulate(folder, SEED, inputs.get(label))
    add_noise(folders["10 times the scope"], 108, "flat.yaml")
    usual, large = folders["phase III"], folders["10 times the subjects"]
    rows = [row(usual, "", "--help")]
    for name in ("theophylline", "pbc", "oncology"):
        shutil.copytree(ROOT / "configs" / name, work / name)
    rows += [
        row(work / "theophylline", "theophylline", "run search.yaml --engine builtin --out out", "run search.yaml")
    ]
    for command in ("init base.mod", "check flat.yaml", "fit base.mod"):
        rows += [row(folders[label], label, command) for label in list(inputs)[: 3 if "fit" in command else 2]]
    rows += [row(usual, "phase III", "inspect base.lst")]
    for label, folder in folders.items():
        rows += [
            row(
                folder,
                label,
                "run flat.yaml --method guided --engine builtin --out guided",
                "run flat.yaml --method guided",
            )
        ]
    rows += [
        row(
            usual,
            "phase III",
            f"run tiers.yaml --jobs {jobs} --engine builtin --out t{jobs}",
            f"run tiers.yaml --jobs {jobs}",
        )
        for jobs in (2, 1)
    ]
    rows += [row(usual, "phase III", "run('tiers.yaml', 'api', engine='builtin')", "scm_cli.run('tiers.yaml')")]
    for folder, label in ((usual, "phase III"), (large, "10 times the subjects")):
        rows += [
            row(folder, label, "report guided"),
            row(folder, label, "load_results('guided')", "scm_cli.load_results"),
        ]
    rows += [row(usual, "phase III", "status guided")]
    for size in (5000, 50_000):
        rows += [row(work / "pbc", "19 columns", f"population pbc.csv --size {size}")]
    trial = pd.read_csv(work / "oncology/trial.csv", dtype=str).astype({"ID": int})
    for label, table in (("649 patients", trial), ("6490 patients", more_subjects(trial))):
        table.to_csv(work / "oncology/trial.csv", index=False)
        rows += [row(work / "oncology", label, "er fit fit.yaml")]
    publish("speed.md", "commands", HEADER, rows)


def long(work):
    """On the examples as they are shipped, and on ten times the subjects."""
    for name in ("phase3", "oncology"):
        shutil.copytree(ROOT / "configs" / name, work, dirs_exist_ok=True)
    rows = [row(work, "oncology: 28,200 Cox fits", "er study study.yaml")]
    simulate(large := work / "large", SEED, more_subjects)
    searches = [
        (work, "phase III, pinned to one core", 1, ONE_CORE),
        (work, "the same, without AVX-512", 1, ONE_CORE + WITHOUT_AVX512),
        *(
            (folder, label, jobs, ())
            for folder, label in ((work, "phase III"), (large, "10 times the subjects"))
            for jobs in (1, 2)
        ),
    ]
    for number, (folder, label, jobs, prefix) in enumerate(searches):
        command = f"run flat.yaml --jobs {jobs}"
        rows += [row(folder, label, f"{command} --engine builtin --out scm{number}", command, prefix)]
    command = "bootstrap flat.yaml --method guided --samples 200"
    rows += [row(work, "phase III", f"{command} --engine builtin", command)]
    rows[-1][2] = json.loads((work / "flat-bootstrap/bootstrap.json").read_text())["models_run"]
    publish("speed.md", "long", HEADER, rows)
