"""SLURM and Grid Engine, through real daemons. `SCMPLUS_CLUSTERS` names the scripts that may stop and start them."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from scm_cli.errors import InputError, ScmError
from scm_cli.workflow.study import run_study
from tests.runs.drivers import hold_a_fit, results, runs, start, status, wait_for_held_fit
from tests.runs.test_local import processes_in, wait_for
from tests.runs.test_nonmem_engine import install
from tests.simulation.test_study import write_study
from tests.support import ROOT, edit, run_search, scmplus, write_trial

QUEUE = {"slurm": ["squeue", "-h", "-o", "%F %j"], "sge": ["qstat"]}
CANCEL = {"slurm": "scancel", "sge": "qdel"}


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def our_jobs(scheduler):
    return set(re.findall(r"(?m)^ *(\d+) .*\bscm-", call(*QUEUE[scheduler]).stdout))


@pytest.fixture(scope="module", params=["slurm", "sge"])
def daemon(request):
    if not shutil.which(QUEUE[request.param][0]) or call(*QUEUE[request.param]).returncode:
        pytest.skip(f"no {request.param} here")
    return request.param


@pytest.fixture
def others(daemon):
    """The jobs that were in the queue before the test."""
    return our_jobs(daemon)


@pytest.fixture
def scheduler(daemon, others, tmp_path):
    yield daemon
    left = our_jobs(daemon) - others
    for status_file in tmp_path.rglob("scmplus.status") if left else ():
        scmplus("cancel", status_file.parent)
    assert not left
    wait_for(lambda: not processes_in(tmp_path))


@pytest.fixture(scope="module")
def phase3(tmp_path_factory):
    return run_search(ROOT / "configs/phase3/tiers.yaml", tmp_path_factory.mktemp("local"), engine="builtin")


def test_phase3_gives_the_same_results_as_on_this_machine(scheduler, phase3, tmp_path):
    assert run_search(ROOT / "configs/phase3/tiers.yaml", tmp_path, engine="builtin", executor=scheduler) == phase3
    assert len(list((tmp_path / "jobs").glob("*.sh"))) < 2 * len(phase3["steps"])


@pytest.mark.parametrize("daemon", ["slurm"], indirect=True)
def test_a_study_gives_the_same_results_as_on_this_machine(scheduler, trial):
    config = write_study(trial)
    edit(config, "  All: {method: scm}\n", "")
    here, there = (run_study(config, trial / each, executor=each).searches for each in ("local", scheduler))
    assert here.equals(there)


def test_paths_stay_text_and_the_sites_lines_are_run(scheduler, tmp_path):
    folder = write_trial(tmp_path / "Model development (v2) 5%j $HOME `touch x` 'q' #$ -h; :")
    config, _ = hold_a_fit(folder, f"{{name: {scheduler}, jobs: 1, timeout_minutes: 9, setup: 'echo set up'}}")
    (folder / "go").touch()
    assert run_search(config)["final_ofv"] == 980
    assert {path.read_text().splitlines()[-1] for path in folder.glob("*/jobs/*.log.*")} == {"set up"}
    assert not list(tmp_path.rglob("x"))


def test_a_killed_driver_finds_its_jobs_and_a_cancelled_job_is_sent_again(scheduler, others, trial):
    config, out = hold_a_fit(trial, f"{{name: {scheduler}, grace_seconds: 1}}")
    driver = start(config)
    wait_for_held_fit(out)
    driver.kill()
    driver.wait()
    scripts, driver = set(out.glob("jobs/*.sh")), start(config)
    wait_for(lambda: status(out)["pid"] == driver.pid and status(out)["fits"])
    assert set(out.glob("jobs/*.sh")) == scripts and len(runs(trial, "CL_WT")) == 1
    wait_for(lambda: len(status(out)["fits"]) == 1)
    call(CANCEL[scheduler], *our_jobs(scheduler) - others)
    wait_for(lambda: len(runs(trial, "CL_WT")) == 2)
    (trial / "go").touch()
    assert driver.wait() == 0 and results(out)["final_ofv"] == 980 and results(out)["refits"] == 1
    assert len(runs(trial, "CL_AGE")) == 1


def test_a_scheduler_that_is_stopped_in_mid_step_is_waited_for(scheduler, trial):
    if "SCMPLUS_CLUSTERS" not in os.environ:
        pytest.skip("this cluster is not ours to stop")
    script = Path(os.environ["SCMPLUS_CLUSTERS"]) / f"{scheduler}-up"
    config, out = hold_a_fit(trial, f"{{name: {scheduler}, grace_seconds: 1}}")
    driver = start(config)
    wait_for_held_fit(out)
    wait_for(lambda: len(status(out)["fits"]) == 1)
    try:
        subprocess.run(["bash", script, "down"], check=True)
        wait_for(lambda: "does not answer" in status(out)["remark"])
    finally:
        (trial / "go").touch()
        # Grid Engine sits for five minutes on a job that reaches its master before its node is back.
        driver.send_signal(signal.SIGSTOP)
        subprocess.run(["bash", script, "up"], check=True)
        driver.send_signal(signal.SIGCONT)
    assert driver.wait() == 0 and results(out)["final_ofv"] == 980 and results(out)["refits"] == 1
    assert len(runs(trial, "CL_AGE")) == 1


def test_a_driver_that_is_a_job_can_be_followed_and_cancelled(scheduler, trial):
    config, out = hold_a_fit(trial, scheduler)
    assert scmplus("run", config.name, "--submit", cwd=trial).returncode == 0
    assert scmplus("run", config, "--submit").returncode == 2
    wait_for_held_fit(out)
    assert status(out)["state"] == "running" and "Cancelled" in scmplus("cancel", out).stdout
    assert status(out)["state"] == "cancelled" and "Base model: OFV 1000" in (out / "scmplus.log").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("queue: nowhere", "refuses the job: .*(nowhere|nvalid partition)"),
        ("cores: 999", "can never run|refuses the job"),
        ("setup: 'echo no such module; exit 99'", r"(?s)lost 4 times.*no such module"),
    ],
)
def test_a_job_that_cannot_run_ends_the_search_with_the_cause(scheduler, trial, settings, message):
    with pytest.raises(ScmError, match=message):
        run_search(hold_a_fit(trial, f"{{name: {scheduler}, grace_seconds: 0.1, {settings}}}")[0])


@pytest.mark.parametrize("daemon", ["sge"], indirect=True)
def test_grid_engines_error_state_and_time_limit(scheduler, trial):
    config, _ = hold_a_fit(trial, "{name: sge, options: -i /no/such/input, grace_seconds: 0.1}")
    with pytest.raises(ScmError, match=r"lost 4 times \(Eqw: .*/no/such/input"):
        run_search(config)
    edit(config, "options: -i /no/such/input", "timeout_minutes: 0.1")
    held = run_search(config)["steps"][0]["candidates"][0]
    assert (held["status"], held["decision"]) == ("timeout", "undecided")


@pytest.mark.parametrize(
    ("executor", "message"),
    [("{name: slurm, queue: 'a; b'}", "queue is 'a; b'"), ("{name: sge, template: job.j2}", "runs nothing")],
)
def test_bad_settings_are_refused_before_anything_is_submitted(trial, executor, message):
    (trial / "job.j2").write_text("#!/bin/sh\n")
    process = scmplus("check", hold_a_fit(trial, executor)[0])
    assert process.returncode == 2 and message in process.stderr


def test_a_scheduler_that_is_not_there_is_named(trial, monkeypatch):
    install(trial)
    monkeypatch.setenv("PATH", str(trial))
    with pytest.raises(InputError, match="sbatch is not on PATH"):
        run_search(trial / "search.yaml", executor="slurm")
