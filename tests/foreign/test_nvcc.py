"""nvcc's kernels against NumPy."""

import re

import numpy as np
import pytest
from compilers import nvcc_ptx
from formats import PLAIN, encoded, exact_values
from launching import CUDA, poisoned
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.slow

WMMA_ENTRIES = re.findall(
    r"^ENTRY\((\w+), (\d+), (\d+), (\d+)", (CUDA / "wmma.cu").read_text(), re.MULTILINE
)


def wmma_bytes(values, kind):
    if kind == "b1":
        return np.packbits(values, axis=1, bitorder="little")
    stored = encoded(values, kind)
    return stored[:, ::2] | stored[:, 1::2] << 4 if kind in ("s4", "u4") else stored


@pytest.mark.parametrize("entry", ["_".join(each) for each in WMMA_ENTRIES])
def test_wmma(launch, random, entry):
    element, total, *shape = entry.split("_")
    m, n, k = map(int, shape)
    bits = int(re.search(r"\d+", element)[0])
    a, b = exact_values(random, element, 2, 32, 8 * 192 // bits)
    c = exact_values(random, total, 32, 192 // np.dtype(PLAIN[total]).itemsize)
    d = np.zeros((8, *c.shape), PLAIN[total])
    inputs = wmma_bytes(a, element), wmma_bytes(b, element), encoded(c, total)
    launch(nvcc_ptx(CUDA / "wmma.cu", "sm_80"), *inputs, d, entry=entry, grid=8, block=32)

    for block in range(8) if bits >= 8 else (2, 6):
        left, right = (a.T if block & 1 else a)[:m, :k], (b.T if block & 2 else b)[:k, :n]
        addend, got = (c.T, d[block].T) if block & 4 else (c, d[block])
        product = (left[:, :, None] ^ right).sum(1) if element == "b1" else left @ right
        wanted = np.zeros_like(got)
        wanted[:m, :n] = product + addend[:m, :n]
        assert_array_equal(got, wanted)


@pytest.fixture(params=["sm_75", "sm_90"])
def cooperate(request, launch):
    """The older target has no mbarriers or asynchronous copies, so the libraries stand in."""
    ptx = nvcc_ptx(CUDA / "cooperation.cu", request.param)
    return lambda entry, *arguments, grid=1: launch(
        ptx, *arguments, entry=entry, grid=grid, block=128
    )


def test_cooperative_groups(cooperate, random):
    x = random.integers(0, 1000, 128, "i4")
    out = poisoned((6, 128), "i4")
    cooperate("groups", x, out)
    thread = np.arange(128)

    def alike(labels):
        return labels[:, None] == labels

    warp, earlier = alike(thread // 32), thread[:, None] > thread
    assert_array_equal(out[0], (warp * x).max(1))
    assert_array_equal(out[1], (alike(thread // 8) & earlier) @ x + x)
    assert_array_equal(out[2], alike(thread // 64) @ x)
    assert_array_equal(out[3], (warp & alike(x % 3)) @ x)
    assert_array_equal(out[4], (warp & alike(x % 2) & earlier) @ x)
    assert_array_equal(out[5], thread // 32 != 1)


def test_cub(cooperate, random):
    x = random.integers(-200, 200, 512) / 8
    ordered, sums, runs = poisoned((3, 512), "f8")
    places = poisoned(512, "i4")
    cooperate("sort_and_scan", x, ordered, places, sums, runs)
    assert_array_equal(places, np.argsort(-x, kind="stable"))
    assert_array_equal(ordered, x[places])
    assert_array_equal(sums, x.cumsum() - x)
    assert_array_equal(runs, np.sort(x.reshape(8, 64)).ravel())


@pytest.mark.parametrize("way", ["pipeline", "barrier", "group_copy"])
def test_asynchronous_copies(cooperate, random, way):
    x = random.integers(-999, 999, (11, 128), "i4")
    out = poisoned(128, "i4")
    cooperate(f"through_{way}", x, out, len(x))
    assert_array_equal(out, x.sum(0)[::-1])


def test_partial_copies_pad_with_zeros(cooperate, random):
    x = random.integers(1, 256, (128, 16), "u1")
    out = poisoned(x.shape, "u1")
    cooperate("partial_copies", x, out)
    assert_array_equal(out, x * (np.arange(16) < 16 - np.arange(128)[:, None] % 16))


def test_spin_locks(cooperate, random):
    x = random.integers(0, 2**30, (9, 128), "i4")
    total = np.zeros(1, "i8")
    cooperate("locked_sum", x, np.zeros(2, "i4"), total, grid=len(x))
    assert total[0] == x.sum(dtype="i8")


def test_the_last_block_sees_the_others_results(cooperate, random):
    x = random.integers(0, 99, (40, 128), "i4")
    total = np.zeros(1, "i4")
    cooperate("last_block_adds", x, poisoned(len(x), "i4"), total, grid=len(x))
    assert total[0] == (x % 2).sum()


@pytest.fixture(params=["-O3", "-G"])
def calls(request):
    return nvcc_ptx(CUDA / "calls.cu", "sm_80", request.param)


def test_virtual_and_recursive_calls(launch, random, calls):
    x = random.integers(0, 30000, 70, "i4")
    out = poisoned((70, 2), "i8")
    launch(calls, x, out, entry="dispatch", block=70)
    assert_array_equal(out[:, 0], np.where(x % 2 == 0, 3 * x.astype("i8") ** 2, 3 + x))
    assert_array_equal(out[:, 1], np.rint(((1 + 5**0.5) / 2) ** (x % 12) / 5**0.5))


def test_printf_and_assert(launch, calls):
    assert sorted(launch(calls, 3, entry="report", block=3).stdout.splitlines()) == [
        "one |+00|0x20000000000|  0.33|b|1e-07%",
        "two |+01|0x40000000000|  0.67|c|1e-07%",
        "zero|-01|0x10000000000|  0.00|a|1e-07%",
    ]
    failed = launch(calls, 2, entry="report", block=3, status=1)
    assert "threadIdx.x < limit" in failed.stdout + failed.stderr


def test_distributed_shared_memory(launch, random):
    x = random.integers(0, 256, (8, 64), "i4")
    counts = np.zeros(256, "i4")
    ptx = nvcc_ptx(CUDA / "clusters.cu", "sm_90a")
    launch(ptx, x, counts, entry="histogram", grid="4,2", block=64)
    assert_array_equal(counts, np.bincount(x.ravel(), minlength=256))


def test_bulk_copies_between_blocks(launch, random):
    x = random.integers(-999, 999, (4, 64), "i4")
    out = np.ones_like(x)
    launch(nvcc_ptx(CUDA / "clusters.cu", "sm_90a"), x, out, entry="relay", grid="2,2", block=64)
    assert_array_equal(out, 1 + np.outer([3, 0, 1, 2], x.sum(0)))
