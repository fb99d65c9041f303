"""Cox fits beside R's survival and lifelines, and virtual patients beside R's mice."""

import os
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from common import REFERENCE, ROOT, publish, timed

from scm_cli.report.population import correlation_table
from scm_cli.simulation.population import virtual_patients
from scm_cli.simulation.template import read_template
from scm_cli.spreadsheet import Sheet
from scm_cli.survival.cox import Survival

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
COXPH = """d <- read.csv("cox.csv"); library(survival)
run <- function() system.time(for (i in 1:10) fit <<- coxph(Surv(time, event) ~ ., d))[3] / 10
cat(median(replicate(7, run())), coef(fit))"""
MICE = """suppressMessages(library(mice)); set.seed(1); d <- read.csv("template.csv", na.strings = "")
for (name in commandArgs(TRUE)) d[[name]] <- factor(d[[name]])
seconds <- system.time(found <- complete(mice(rbind(d, d[rep(NA_integer_, 5000), ]), m = 1, printFlag = FALSE)))[3]
write.csv(tail(found, 5000), "mice.csv", row.names = FALSE); cat(seconds, "\\n", file = "seconds.txt")"""


def median_time(work, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return float(np.median(times)), result


def cox(folder, patients):
    from lifelines import CoxPHFitter

    random = np.random.default_rng(patients)
    design = random.normal(size=(11, patients))
    death, censored = random.exponential(np.exp(-0.2 * design.sum(axis=0))), random.uniform(0, 4, patients)
    table = (
        pd.DataFrame(design.T).add_prefix("x").assign(time=np.minimum(death, censored).round(3), event=death < censored)
    )
    table.astype({"event": int}).to_csv(folder / "cox.csv", index=False)
    ours, fit = median_time(lambda: Survival(table.time.to_numpy(), table.event.to_numpy()).fit(design), 51)
    theirs, *coefficients = map(float, timed([RSCRIPT, "-e", COXPH], folder).output.split())
    python, _ = median_time(lambda: CoxPHFitter().fit(table, "time", "event"), 3)
    assert np.allclose(fit.coefficients, coefficients, atol=1e-6)
    return [
        patients,
        *(f"{1000 * each:.1f}" for each in (ours, theirs)),
        f"{theirs / ours:.1f}",
        f"{1000 * python:.0f}",
        f"{python / ours:.0f}",
    ]


def population(folder, name, path, left_out=()):
    sheet = Sheet(path)
    sheet.cells = sheet.cells.drop(columns=list(left_out))
    template = read_template(sheet, {}, {}, {})
    seconds, ours = median_time(lambda: virtual_patients(template, 5000, np.random.default_rng(1)), 3)
    template.table.to_csv(folder / "template.csv", index=False)
    (folder / "mice.R").write_text(MICE)
    timed([RSCRIPT, "mice.R", *template.categorical], folder)
    resampled = (template.table.sample(frac=1, replace=True, random_state=seed) for seed in range(100))
    noise = pd.concat([correlation_table(template, each).virtual for each in resampled], axis=1).std(axis=1)
    found = {
        "scmplus": (seconds, ours),
        "mice": (float((folder / "seconds.txt").read_text()), pd.read_csv(folder / "mice.csv")),
    }
    for program, (taken, table) in found.items():
        gaps = correlation_table(template, table).difference.abs()
        figures = [f"{taken:.2f}", f"{gaps.mean():.3f}", f"{gaps.max():.2f}", f"{max((gaps - 2 * noise).max(), 0):.3f}"]
        yield [name, template.table.shape[1], program, *figures, len(table.merge(template.table))]


def main(folder):
    header = ["Patients", "scmplus (ms)", "coxph (ms)", "Ratio", "lifelines (ms)", "Ratio"]
    publish("speed.md", "cox", header, [cox(folder, patients) for patients in (500, 5000, 50_000)])
    rows = [
        *population(folder, "NHANES", REFERENCE / "datasets/nhanes-adults.csv"),
        *population(folder, "pbc", ROOT / "configs/pbc/pbc.csv"),
        *population(folder, "oncology", ROOT / "configs/oncology/trial.csv", ["ARM", "PCMIN", "OS", "DEATH"]),
    ]
    header = ["Template", "Columns", "Program", "Time (s)", "Mean gap", "Largest", "Beyond noise", "Copies"]
    publish("simulation.md", "population", header, rows)
