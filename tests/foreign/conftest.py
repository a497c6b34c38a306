from functools import partial

import launching
import numpy as np
import pytest


@pytest.fixture(params=["plain", "sanitized"])
def launch(request):
    """launching.launch(), once as it is and once under the sanitizer."""
    return partial(launching.launch, sanitize=request.param == "sanitized")


@pytest.fixture
def random():
    return np.random.default_rng(0)
