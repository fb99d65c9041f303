import os

# As the commands do; small matrices gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from contextlib import closing

import pytest

from scm_cli.runs.local import Workers
from tests.support import write_trial


@pytest.fixture(scope="module")
def workers():
    with closing(Workers()) as idle:
        yield idle


@pytest.fixture
def trial(tmp_path):
    """A folder with base.mod, trial.csv and search.yaml."""
    return write_trial(tmp_path / "Model development (v2)")
