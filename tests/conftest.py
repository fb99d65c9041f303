import os

# As the commands do; small matrices gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from tests.support import write_trial


@pytest.fixture
def trial(tmp_path):
    """A folder with base.mod, trial.csv and search.yaml."""
    return write_trial(tmp_path / "Model development (v2)")
