"""What a test cluster does not do on demand, with a scheduler in memory."""

import json
import time

import pytest

from scm_cli.errors import ScmError
from scm_cli.resources import Templates
from scm_cli.runs.cluster import executor as module
from scm_cli.runs.cluster.batches import Site
from scm_cli.runs.cluster.schedulers import SCHEDULERS, SchedulerError, Task
from scm_cli.runs.jobs import Job


class Scripted:
    name = "slurm"

    def __init__(self):
        self.arrays, self.queue, self.limit, self.error, self.mute = [], {}, 10_000, None, False

    def submit(self, script, name, tasks, at_once, options):
        if len(self.queue) + tasks > self.limit:
            raise SchedulerError("QOSMaxSubmitJobPerUserLimit")
        self.arrays.append((tasks, at_once))
        self.queue |= {(name, number): "running" for number in range(1, tasks + 1)}
        if self.error:
            raise SchedulerError(self.error)

    def tasks(self, names):
        if self.mute:
            raise SchedulerError("Unable to contact slurm controller")
        return [Task(name, "1", number, state, state.upper()) for (name, number), state in self.queue.items()]

    def work(self, out, seconds=100, sizes=None):
        for name, number in self.queue:
            for job in json.loads((out / "jobs" / f"{name}.json").read_text())["tasks"][number - 1]:
                receipt = {"checksum": "", "seconds": seconds, "sizes": sizes or {}}
                (Job.from_json(job).folder / "scmplus.done").write_text(json.dumps(receipt))
        self.queue.clear()


@pytest.fixture
def scheduler(monkeypatch):
    """Time passes only by sleeping."""
    clock = [1.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    monkeypatch.setitem(SCHEDULERS, "slurm", Scripted())
    return SCHEDULERS["slurm"]


def executor_with(out, count, at_once=None):
    executor = module.ClusterExecutor(Site("slurm", Templates()), out, at_once, module.Patience(15, 600))
    add(executor, out, range(count))
    return executor


def add(executor, out, numbers):
    for number in numbers:
        (out / str(number)).mkdir()
        executor.submit(Job(out / str(number), ""))


def poll(executor, seconds):
    end, finished = time.monotonic() + seconds, []
    while time.monotonic() < end:
        finished += executor.poll()
    return finished


def test_arrays_keep_to_the_size_limit_and_the_throttle(scheduler, tmp_path):
    executor = executor_with(tmp_path, 1200, at_once=7)
    assert poll(executor, 3) == [] and scheduler.arrays == [(999, 7)]
    scheduler.work(tmp_path)
    assert len(poll(executor, 3)) == 999 and scheduler.arrays[1:] == [(201, 7)]


def test_short_fits_are_packed(scheduler, tmp_path):
    executor = executor_with(tmp_path, 1)
    poll(executor, 1)
    scheduler.work(tmp_path, seconds=0.5)
    poll(executor, 1)
    add(executor, tmp_path, range(1, 101))
    poll(executor, 1)
    assert scheduler.arrays == [(1, 1), (2, 2)]


def test_a_limit_on_queued_jobs_is_found_and_kept_to(scheduler, tmp_path):
    scheduler.limit, executor, finished = 6, executor_with(tmp_path, 40), []
    for _ in range(12):
        finished += poll(executor, 10)
        scheduler.work(tmp_path)
    assert len(finished) == sum(tasks for tasks, _ in scheduler.arrays) == 40


def test_a_submission_that_only_seemed_to_fail_is_not_repeated(scheduler, tmp_path):
    scheduler.error = "Socket timed out on send/recv operation"
    poll(executor_with(tmp_path, 3), 60)
    assert scheduler.arrays == [(3, 3)]


def test_a_failed_query_is_no_empty_queue_but_is_not_waited_for_for_ever(scheduler, tmp_path):
    executor = executor_with(tmp_path, 1)
    scheduler.mute = True
    assert poll(executor, 500) == [] and len(scheduler.arrays) == 1 and "Unable to contact" in executor.remark()
    with pytest.raises(ScmError, match="does not answer"):
        poll(executor, 200)


def test_late_files_are_waited_for(scheduler, tmp_path):
    executor = executor_with(tmp_path, 1)
    poll(executor, 2)
    queue, scheduler.queue = scheduler.queue, {}
    assert poll(executor, 10) == []
    scheduler.queue = queue
    scheduler.work(tmp_path, sizes={"model.lst": 5})
    assert poll(executor, 30) == []
    (tmp_path / "0" / "model.lst").write_text("whole")
    assert len(poll(executor, 5)) == len(scheduler.arrays) == 1


@pytest.mark.parametrize(("state", "stopped", "arrays"), [("ended", [], 2), ("timeout", ["timeout"], 1)])
def test_a_pre_empted_job_goes_again_and_one_past_its_limit_does_not(scheduler, tmp_path, state, stopped, arrays):
    executor = executor_with(tmp_path, 1)
    poll(executor, 2)
    scheduler.queue = dict.fromkeys(scheduler.queue, state)
    assert [each.stopped for each in poll(executor, 5)] == stopped and len(scheduler.arrays) == arrays
