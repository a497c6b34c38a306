"""numba-cuda's kernels under `ptxgen emulate`. `make test-numba` installs it."""

import importlib.util
import sys
from pathlib import Path

import pytest
from harness import ptxgen

PROGRAM = Path(__file__).parent / "programs/numba_kernels.py"

if not importlib.util.find_spec("numba_cuda"):
    pytest.skip("no numba-cuda here", allow_module_level=True)
pytestmark = pytest.mark.slow


def emulate(*kernels, options=(), **more):
    return ptxgen("emulate", *options, "--", sys.executable, PROGRAM, *kernels, **more)


@pytest.mark.parametrize("options", [[], ["--sanitize", "--arch", "sm_80"]])
def test_kernels_give_what_numpy_does(options):
    kernels = ["block_sums", "without_lto", "functions", "linked", "raising"]
    assert emulate(*kernels, options=options).stdout.splitlines() == [
        f"{name} is right" for name in kernels
    ]


def test_a_race_is_reported_at_its_line_of_python():
    report = emulate("racy", options=["--sanitize"], status=1).stderr
    assert "[missing-barrier]" in report
    assert "numba_kernels.py:" in report


def test_a_link_with_more_ptx_is_refused():
    assert "a single PTX module, not ltoir, ptx" in emulate("linked_with_ptx", status=1).stderr
