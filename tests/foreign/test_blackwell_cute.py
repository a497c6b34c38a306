"""The same for CuTe DSL's GEMMs, on one block and on a pair. `make test-cute` installs it."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from blackwell import assert_linter_understands
from formats import encoded
from harness import call
from launching import TensorMap, launch, poisoned
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("cutlass"), reason="`make test-cute` runs these"
)


def mapped(values, kind, is_k_major, rows):
    """A box has 128 bytes a line, and one block's rows of one stage, or 128 bytes of them."""
    stored = encoded(values if is_k_major else values.T, kind)
    bits = np.ascontiguousarray(stored).view(f"u{stored.itemsize}")
    line = 128 // bits.itemsize
    return TensorMap(bits, f"box={line}x{rows if is_k_major else line},swizzle=128")


@pytest.mark.parametrize(
    "kind, majors, m, n, blocks, load",
    [
        ("f16", "kk", 128, 256, 1, "32x32b"),
        ("bf16", "mn", 64, 64, 1, "16x256b"),
        ("tf32", "kk", 128, 64, 1, "16x128b"),
        ("e4m3", "mn", 128, 128, 1, "16x64b"),
        ("f16", "kk", 256, 256, 2, "16x256b"),
        ("bf16", "kn", 256, 128, 2, "32x32b"),
        ("e4m3", "kk", 128, 128, 2, "32x32b"),
    ],
)
def test_gemm(random, kind, majors, m, n, blocks, load):
    program = Path(__file__).with_name("cute_gemm.py")
    ptx = call(sys.executable, program, kind, majors, m, n, blocks, load).stdout
    assert f"tcgen05.mma.cta_group::{blocks}" in ptx and f".{load}." in ptx
    assert_linter_understands(ptx)

    k = 5 * 128 // {"tf32": 4, "e4m3": 1}.get(kind, 2)
    a, b = (random.integers(-4, 5, (rows, k)) / 2 for rows in (m, n))
    maps = [mapped(x, kind, major == "k", len(x) // blocks) for x, major in zip((a, b), majors)]
    shared = 1024 + 2 * 128 * (m + n) // blocks
    for sanitize in [False, True]:
        c = poisoned((m, n), "f4")
        launch(
            ptx, *maps, c, block=128, grid=blocks, cluster=blocks, shared=shared, sanitize=sanitize
        )
        assert_array_equal(c, a @ b.T)
