"""Searches that are killed, cancelled, moved or changed go on where they were."""

import json
import os
import resource
import shutil
import tarfile
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from scm_cli.runs.jobs import checksum
from tests.runs.drivers import finished_fits, hold_a_fit, results, runs, start, status, wait_for_held_fit
from tests.runs.test_local import is_gone, processes_in, wait_for
from tests.support import edit, run_search, scmplus, write_trial


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = write_trial(tmp_path_factory.mktemp("undisturbed"))
    return folder, run_search(folder / "search.yaml")


@pytest.mark.parametrize("moments", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_killed_at_many_moments_a_search_ends_the_same_and_repeats_no_fit(undisturbed, tmp_path, moments):
    config, random, kills, searches = undisturbed[0] / "search.yaml", np.random.default_rng(5), 0, 0
    while kills < moments:
        searches += 1
        out, seen, workers = tmp_path / str(searches), {}, []
        while True:
            driver, goal = start(config, "--out", out, "--jobs", 2), len(seen) + random.integers(0, 5)
            while driver.poll() is None and not (out.exists() and len(finished_fits(out)) >= goal):
                time.sleep(0.005)
            time.sleep(random.uniform(0, 0.03 if goal > len(seen) else 0.8))
            with suppress(psutil.Error):
                driver.suspend()
                children = driver.children(recursive=True)
                workers += children
                # The driver alone, or all at once as when the machine goes down.
                for process in [driver, *children * bool(random.integers(2))]:
                    process.kill()
            code, now = driver.wait(), finished_fits(out)
            assert seen.items() <= now.items()
            if code == 0:
                break
            assert code < 0
            seen, kills = now, kills + 1
        assert results(out) == undisturbed[1]
        wait_for(lambda workers=workers: all(is_gone(worker.pid) for worker in workers))


def test_a_fit_that_outlives_its_driver_is_waited_for_and_shown(trial):
    config, out = hold_a_fit(trial)
    driver = start(config, "--jobs", 1)
    wait_for_held_fit(out)
    wait_for(lambda: len(status(out)["fits"]) == 2)
    assert [(fit["iteration"], fit["ofv"]) for fit in status(out)["fits"]] == [(5, 1111.25), (None, None)]
    text = scmplus("status", out).stdout
    assert "Step 1: 0 of 2 fits done, 1 running, 1 queued" in text and "1111.25" in text and "Time left" in text
    driver.kill()
    driver.wait()
    assert status(out)["state"] == "stopped"
    driver = start(config, "--jobs", 2)
    wait_for(lambda: runs(trial, "CL_AGE"))
    (trial / "go").touch()
    assert driver.wait() == 0 and results(out)["final_ofv"] == 980 and len(runs(trial, "CL_WT")) == 1


@pytest.mark.parametrize("killed", ["nothing", "driver", "driver and worker"])
def test_cancel_leaves_no_process_and_the_search_resumes(trial, killed):
    config, out = hold_a_fit(trial)
    assert scmplus("run", config, "--detach").returncode == 0
    wait_for_held_fit(out)
    assert scmplus("run", config, "--detach").returncode == 2
    driver = psutil.Process(status(out)["pid"])
    for process in {"nothing": [], "driver": [driver], "driver and worker": [driver, *driver.children()]}[killed]:
        process.kill()
    assert "Cancelled" in scmplus("cancel", out).stdout
    wait_for(lambda: not processes_in(trial))
    assert scmplus("cancel", out).stdout == "Nothing was running.\n"
    (trial / "go").touch()
    assert run_search(config)["final_ofv"] == 980 and len(runs(trial, "base")) == 2


def test_after_a_full_disk_the_same_command_goes_on(undisturbed, tmp_path):
    """A limit on the size of files stands in for it, and stops first the copy of the data and then the results."""
    for size in (4_000, 14_000):
        limit = {"preexec_fn": lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
        process = scmplus("run", undisturbed[0] / "search.yaml", "--out", tmp_path, **limit)
        assert process.returncode == 1 and "File too large" in process.stderr and "Traceback" not in process.stderr
    assert run_search(undisturbed[0] / "search.yaml", tmp_path) == undisturbed[1]


def test_files_that_a_crash_left_empty_or_cut_short_are_made_again(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed[0] / "search-results", tmp_path / "out")
    os.truncate(out / "journal.jsonl", 400)
    for path in [*out.glob("models/CL_AGE-*/model.*"), *out.glob("final/model.lst")]:
        os.truncate(path, 0)
    assert run_search(undisturbed[0] / "search.yaml", out) == undisturbed[1]


def test_an_archived_folder_with_another_p_value_and_scope_reuses_its_fits(undisturbed, tmp_path):
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        archive.add(undisturbed[0], "moved")
    shutil.unpack_archive(tmp_path / "all.tar", tmp_path, filter="data")
    config, out = tmp_path / "moved" / "search.yaml", tmp_path / "moved" / "search-results"
    before = finished_fits(out)
    edit(config, "[AGE, SEX, RACE]}", "[AGE, SEX]}\np_forward: 0.005")
    assert run_search(config)["final_relations"] == undisturbed[1]["final_relations"]
    assert before.items() <= finished_fits(out).items() and len(finished_fits(out)) <= len(before) + 1
    first, second = map(json.loads, (out / "audit.jsonl").read_text().splitlines())
    assert [each["thresholds"]["exploratory"]["p_forward"] for each in (first, second)] == [0.01, 0.005]
    assert second["sha256"][str(config.with_name("trial.csv"))] == checksum(config.with_name("trial.csv").read_bytes())


def test_an_expectation_that_fails_says_what_changed_and_exits_with_3(undisturbed, tmp_path):
    config = shutil.copytree(undisturbed[0], tmp_path / "copy") / "search.yaml"
    ofv = round(undisturbed[1]["final_ofv"], 2)
    edit(config, "scope:", f"expect: {{relations: [WT on CL (power), wt on v, SEX=1 on CL], ofv: {ofv}}}\nscope:")
    assert scmplus("run", config).returncode == 0
    edit(config, f"wt on v, SEX=1 on CL], ofv: {ofv}", f"AGE on V, SEX=1 on CL], ofv: {ofv + 1}")
    process = scmplus("run", config)
    assert process.returncode == 3 and "\x1b" not in process.stdout + process.stderr
    for words in (
        "AGE on V is expected, but is not in the final model (step",
        "WT on V is in the final model, but",
        "the final OFV is",
    ):
        assert words in process.stdout
    edit(config, "AGE on V", "AGE on VV")
    assert "Did you mean AGE on V?" in scmplus("run", config).stderr
