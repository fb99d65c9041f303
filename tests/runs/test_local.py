import sys
import time

import psutil

from scm_cli.runs.jobs import Job, checksum
from scm_cli.runs.local import LocalExecutor

# A child that outlives its parent and a child in a session of its own, as scripts and MPI launchers leave them.
FAMILY = """
import pathlib, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
orphan = subprocess.run(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"], capture_output=True, text=True).stdout
apart = subprocess.Popen(sleep, start_new_session=True).pid
pathlib.Path("pids.partial").write_text(f"{orphan} {apart}")
pathlib.Path("pids.partial").rename("pids")
time.sleep(600)
"""


def job(folder, program):
    folder.mkdir(exist_ok=True)
    (folder / "model.mod").touch()
    return Job(folder, checksum(b""), (sys.executable, "-c", program))


def finish(executor, count):
    finished = []
    while len(finished) < count:
        finished += executor.poll()
    executor.close()
    return finished


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def processes_in(folder):
    found = psutil.process_iter(["cwd", "cmdline"])
    return [each for each in found if str(folder) in " ".join([each.info["cwd"] or "", *(each.info["cmdline"] or [])])]


def test_jobs_run_at_once(tmp_path, workers):
    """Each waits for the other, so one after the other they would run into the time limit."""
    executor = LocalExecutor(workers, 2, timeout_seconds=60)
    for own, other in ("ab", "ba"):
        program = f"import pathlib, time\npathlib.Path('../{own}!').touch()\n"
        executor.submit(
            job(tmp_path / own, program + f"while not pathlib.Path('../{other}!').exists(): time.sleep(0.01)")
        )
    assert [each.stopped for each in finish(executor, 2)] == [None, None]


def test_the_time_limit(tmp_path, workers):
    executor = LocalExecutor(workers, 1, timeout_seconds=0.3)
    executor.submit(job(tmp_path, "import time; time.sleep(600)"))
    assert finish(executor, 1)[0].stopped == "timeout"


def test_the_memory_limit_counts_children(tmp_path, workers):
    executor = LocalExecutor(workers, 1, memory_bytes=100 * 2**20)
    child = "import time; x = b'x' * 200 * 2**20; time.sleep(600)"
    executor.submit(job(tmp_path, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"))
    assert finish(executor, 1)[0].stopped == "out-of-memory"


def test_closing_leaves_no_process_and_starts_no_more(tmp_path, workers):
    executor = LocalExecutor(workers, 1)
    executor.submit(job(tmp_path / "running", FAMILY))
    executor.submit(job(tmp_path / "waiting", "open('started', 'w')"))
    wait_for((tmp_path / "running" / "pids").exists)
    executor.close()
    wait_for(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "running" / "pids").read_text().split()))
    assert not (tmp_path / "waiting" / "started").exists()


def test_a_job_that_is_submitted_twice_runs_once(tmp_path, workers):
    executors = [LocalExecutor(workers, 1), LocalExecutor(workers, 1)]
    for executor in executors:
        executor.submit(job(tmp_path, "import time; time.sleep(0.5); open('runs', 'a').write('x')"))
    assert [finish(executor, 1)[0].stopped for executor in executors] == [None, None]
    assert (tmp_path / "runs").read_text() == "x"


def test_a_worker_that_dies_is_replaced_a_few_times(tmp_path, workers):
    executor = LocalExecutor(workers, 1)
    executor.submit(
        job(tmp_path, "import os, time; open('runs', 'a').write('x'); os.kill(os.getppid(), 9); time.sleep(600)")
    )
    assert finish(executor, 1)[0].stopped == "crashed" and (tmp_path / "runs").read_text() == "xxxx"
    wait_for(lambda: not processes_in(tmp_path))
