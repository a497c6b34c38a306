import os

import numpy as np
import pytest

# No test reads or writes the user's tuning file.
os.environ["PTXGEN_TUNING_FILE"] = ""
os.environ["PTXGEN_CACHE_DIR"] = ""
os.environ.pop("PTXGEN_DEVICE", None)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def normal():
    """normal(rows, cols) gives seeded, normally distributed float32 values."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape).astype("f4")
