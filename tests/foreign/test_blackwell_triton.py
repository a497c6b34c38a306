"""The interpreter gets right what Triton compiles for Blackwell, and the checkers follow it."""

import importlib
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from blackwell import assert_linter_understands
from compilers import require_triton
from harness import ROOT, assert_close
from numpy.testing import assert_array_equal

import ptxgen

pytestmark = pytest.mark.slow

TYPES = {
    "f16": "f2",
    "bf16": ml_dtypes.bfloat16,
    "tf32": "f4",
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


@pytest.fixture
def kernels():
    require_triton()
    return importlib.import_module("blackwell_triton")


@pytest.fixture
def tiles(kernels, monkeypatch):
    """A tensor descriptor, from an array and its box."""
    monkeypatch.syspath_prepend(ROOT / "tests" / "python")
    samples = importlib.import_module("triton_samples")
    return lambda array, *box: samples.TensorDescriptor(
        array.view(samples.WithPointer), array.shape, [array.shape[1], 1], list(box)
    )


def run(kernel, grid, *arguments, arch="sm_100", **options):
    """Leaves the results in the arguments, and gives the PTX."""
    compiled = ptxgen.run_triton(kernel, grid, *arguments, arch=arch, sanitize=True, **options)
    if arch == "sm_100":
        assert_linter_understands(compiled.asm["ptx"])
    return compiled.asm["ptx"]


def exact(random, kind, *shape):
    """Their products add up without rounding."""
    return (random.integers(-4, 5, shape) / 2).astype(TYPES[kind])


@pytest.mark.parametrize(
    "kind, orders, tile, warps, result",
    [
        ("f16", "CF", (128, 128, 64), 4, "f4"),
        ("f16", "FC", (128, 256, 64), 8, "f4"),
        ("f16", "CC", (128, 64, 16), 4, "f2"),
        ("bf16", "CC", (64, 64, 32), 4, "f4"),
        ("bf16", "FF", (64, 128, 64), 8, "f4"),
        ("tf32", "CF", (128, 32, 32), 4, "f4"),
        ("e4m3", "CF", (256, 128, 128), 8, "f4"),
        ("e5m2", "FC", (128, 64, 64), 4, "f4"),
    ],
)
def test_gemm(kernels, random, kind, orders, tile, warps, result):
    m, n, k = 2 * tile[0], 2 * tile[1], 5 * tile[2]
    a, b = (
        np.asarray(exact(random, kind, *shape), order=order)
        for shape, order in zip([(m, k), (k, n)], orders)
    )
    c = np.full((m, n), 99, result)
    strides = [each // a.itemsize for each in (*a.strides, *b.strides)]
    run(kernels.gemm, (2, 2), a, b, c, k, *strides, n, *tile, num_warps=warps)
    assert_array_equal(c, a.astype("f8") @ b.astype("f8"))


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("is_persistent", [False, True])
def test_gemm_through_tma(kernels, tiles, random, specialize, is_persistent):
    a, b = exact(random, "f16", 300, 328), exact(random, "f16", 200, 328)
    c = np.full((300, 200), np.nan, "f4")
    operands = tiles(a, 128, 64), tiles(b, 128, 64), tiles(c, 128, 128), 328
    if is_persistent:
        ptx = run(kernels.persistent_gemm, (2,), *operands, 2, 6, 128, 128, specialize)
    else:
        ptx = run(kernels.tma_gemm, (3, 2), *operands, 128, 128, specialize)
    assert ("setmaxnreg" in ptx) == specialize
    assert_array_equal(c, a.astype("f8") @ b.astype("f8").T)


def scaled_operand(random, kind, rows, depth, block, is_tiled):
    """Three turns of it as the kernel takes them, with their scales; and its values."""
    values = exact(random, kind, 3, rows, depth)
    shape = 3, rows, depth // block
    if block == 32:
        stored = random.integers(125, 130, shape).astype("u1")
        factors = 2.0 ** (stored.astype(int) - 127)
    else:
        factors = random.integers(1, 8, shape) / 4
        stored = factors.astype(TYPES["e4m3"])
    if is_tiled:
        stored = stored.reshape(3, rows // 128, 4, 32, -1, 4).transpose(0, 1, 4, 3, 2, 5).copy()
    codes = values.view("u1")
    packed = codes[..., ::2] | codes[..., 1::2] << 4 if kind == "e2m1" else values
    return packed, stored, np.hstack(values.astype("f8") * factors.repeat(block, -1))


@pytest.mark.parametrize(
    "arch, left, right, n, block, is_tiled, instruction",
    [
        ("sm_100", "e4m3", "e4m3", 128, 32, False, "kind::mxf8f6f4"),
        ("sm_100", "e5m2", "e4m3", 256, 32, True, "kind::mxf8f6f4"),
        ("sm_100", "e4m3", "e2m1", 128, 32, True, "kind::mxf8f6f4"),
        ("sm_100", "e2m1", "e2m1", 256, 32, True, "kind::mxf4."),
        ("sm_100", "e2m1", "e2m1", 128, 16, True, "kind::mxf4nvf4"),
        ("sm_100", "e2m1", "e2m1", 256, 16, False, "kind::mxf4nvf4"),
        ("sm_120", "e4m3", "e5m2", 64, 32, False, "kind::mxf8f6f4"),
        ("sm_120", "e2m1", "e2m1", 64, 32, False, "scale_vec::2X"),
        ("sm_120", "e2m1", "e2m1", 64, 16, False, "scale_vec::4X"),
    ],
)
def test_block_scales(kernels, random, arch, left, right, n, block, is_tiled, instruction):
    operand = partial(scaled_operand, random, depth=128, block=block, is_tiled=is_tiled)
    (*a, wide_a), (*b, wide_b) = operand(left, 128), operand(right, n)
    c = np.full((128, n), np.nan, "f4")
    constants = left, right, n, 128, block, is_tiled
    assert instruction in run(kernels.scaled_gemm, (1,), *a, *b, c, 3, *constants, arch=arch)
    assert_array_equal(c, wide_a @ wide_b.T)


@pytest.mark.parametrize("rows, specialize", [(64, False), (128, False), (128, True)])
def test_attention(kernels, tiles, random, rows, specialize):
    q, k, v = (random.standard_normal((n, 64)).astype("f2") for n in (2 * rows, 320, 320))
    out = np.full(q.shape, np.nan, "f4")
    operands = tiles(q, rows, 64), tiles(k, 64, 64), tiles(v, 64, 64), tiles(out, rows, 64)
    run(kernels.attention, (2,), *operands, 320, specialize, num_stages=2)
    weights = np.exp(q.astype("f8") @ k.astype("f8").T / 8)
    assert_close(out, weights @ v / weights.sum(1, keepdims=True), "f16")
