"""The search on resampled subjects."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from scm_cli.covariates.resampling import Resampler
from scm_cli.relations import Relation
from scm_cli.report.stability import summarise_samples
from tests.runs.test_local import processes_in, wait_for
from tests.support import edit, problem_in, scmplus, trial_data, write_trial


@pytest.mark.parametrize("subjects", [6, 7, 60])
def test_a_sample_has_whole_subjects_that_stay_apart_and_each_stratums_size(tmp_path, subjects):
    original = trial_data(subjects)
    resampler = Resampler(problem_in(write_trial(tmp_path, data=original)).data, "SEX", "here")
    counts = np.zeros(subjects + 1)
    for seed in range(100):
        data = resampler.sample([seed]).dataset
        ids = data.get("ID")[data.starts].astype(int)
        assert len(ids) == subjects and data.get("SEX").sum() == original.SEX.sum()
        assert data.get("DV").tolist() == original.set_index("ID").DV[ids].tolist()
        counts += np.bincount(ids, minlength=subjects + 1)
    assert counts[1:].min() > 60 and counts.max() < 140


def test_stand_ins_are_those_that_take_each_others_place(tmp_path):
    scope = [Relation("CL", name, None, "power", "exploratory", 1) for name in ("WT", "BSA", "AGE", "SEX")]
    chosen = [["WT on CL" if number % 4 else "BSA on CL", *["AGE on CL"] * (number % 3 == 0)] for number in range(36)]
    samples = [
        {"sample": number, "error": None, "models_run": 1, "relations": each} for number, each in enumerate(chosen)
    ]
    summary = summarise_samples(scope, [*samples, {"sample": 36, "error": "no OFV"}], tmp_path)
    assert [each["frequency"] for each in summary["frequencies"]] == pytest.approx([0.75, 1 / 3, 0.25, 0])
    assert [(each["relations"], each["either"], each["both"]) for each in summary["stand_ins"]] == [
        (["WT on CL", "BSA on CL"], 1, 0)
    ]


def test_killed_resumed_and_extended_it_gives_the_same_frequencies(trial):
    def arguments(out, samples, jobs):
        return [
            "bootstrap",
            trial / "search.yaml",
            "--method=guided",
            f"--samples={samples}",
            f"--jobs={jobs}",
            f"--out={trial / out}",
        ]

    process = scmplus(*arguments("whole", 5, 2))
    assert process.returncode == 0 and "100%" in process.stdout, process.stderr
    driver = psutil.Popen(
        [sys.executable, "-m", "scm_cli", *map(str, arguments("killed", 3, 1))], stdout=subprocess.DEVNULL
    )
    wait_for(lambda: any((trial / "killed").glob("work/0002/models/*/scmplus.done")))
    driver.kill()
    driver.wait()
    assert scmplus(*arguments("killed", 5, 2)).returncode == 0
    for name in ("bootstrap.json", "inclusion.csv", "samples/0002.json"):
        assert (trial / "killed" / name).read_text() == (trial / "whole" / name).read_text()
    ofvs = {json.loads(path.read_text())["base_ofv"] for path in (trial / "whole/samples").glob("*.json")}
    assert len(ofvs) == len(pd.read_csv(trial / "whole/inclusion.csv")) == 5 and not any(
        (trial / "killed/work").iterdir()
    )
    wait_for(lambda: not processes_in(trial))
    assert "folder of a bootstrap" in scmplus("run", trial / "search.yaml", "--out", trial / "whole").stderr
    edit(trial / "search.yaml", "scope:", "p_forward: 0.05\nscope:")
    assert "another model, data set or settings" in scmplus(*arguments("whole", 5, 2)).stderr
