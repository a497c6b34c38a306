"""Triton's kernels against NumPy."""

import numpy as np
import pytest
from compilers import require_triton, triton_ptx
from formats import PLAIN, encoded, exact_values, fp8_values
from launching import TensorMap, poisoned
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.slow

NAMES = {
    "s8": "i8",
    "u8": "u8",
    "s32": "i32",
    "e4m3": "fp8e4nv",
    "e5m2": "fp8e5",
    "f16": "fp16",
    "bf16": "bf16",
    "f32": "fp32",
    "f64": "fp64",
}


@pytest.fixture
def kernels():
    require_triton()
    import triton_kernels

    return triton_kernels


@pytest.fixture
def run(launch):
    def run(kernel, *arguments, scratch="null", **options):
        """An array that stands for a tensor descriptor is given in a list."""
        maps = iter(kernel.tensor_maps)
        lowered = []
        for each in arguments:
            if isinstance(each, list):
                (array,) = each
                strides = [stride // array.itemsize for stride in array.strides]
                lowered += [TensorMap(array, next(maps)), *array.shape, *strides]
            else:
                lowered.append(each)
        geometry = {"block": kernel.threads, "shared": kernel.shared_bytes, **options}
        launch(kernel.ptx, *lowered, scratch, "null", **geometry)

    return run


def pointers(*kinds):
    return [f"*{NAMES.get(kind, kind)}:16" for kind in kinds]


@pytest.mark.parametrize(
    ("capability", "kinds", "stored", "tile", "warps", "instruction"),
    [
        (80, "s8 s8 s32", "nt", (64, 32, 64), 4, "m16n8k32.row.col.satfinite.s32.s8.s8"),
        (80, "f16 f16 f16", "tn", (32, 64, 16), 2, "m16n8k16.row.col.f16.f16.f16.f16"),
        (80, "f64 f64 f64", "nn", (32, 32, 16), 4, "f64.f64.f64.f64"),
        (89, "e4m3 e5m2 f32", "nt", (32, 32, 32), 4, "f32.e4m3.e5m2.f32"),
        (90, "s8 s8 s32", "nt", (64, 64, 128), 4, "m64n64k32.s32.s8.s8"),
        (90, "e5m2 e4m3 f32", "nt", (128, 32, 64), 8, "m64n32k32.f32.e5m2.e4m3"),
        (90, "f16 f16 f16", "tn", (64, 256, 16), 4, "m64n256k16.f16.f16.f16"),
    ],
)
def test_matmul(kernels, run, random, capability, kinds, stored, tile, warps, instruction):
    kinds = kinds.split()
    kernel = triton_ptx(
        kernels.matmul,
        capability,
        pointers(*kinds) + ["i32:16"] * 3,
        warps,
        TRANS_A=stored[0] == "t",
        TRANS_B=stored[1] == "t",
        **dict(zip(["ROWS", "COLS", "DEPTH"], tile)),
    )
    assert instruction in kernel.ptx
    m, n, k = 144, 80, 208
    a, b = exact_values(random, kinds[0], m, k), exact_values(random, kinds[1], k, n)
    inputs = [
        encoded(x.T if way == "t" else x, kind) for x, way, kind in zip((a, b), stored, kinds)
    ]
    c = poisoned((m, n), PLAIN[kinds[2]])
    run(kernel, *inputs, c, m, n, k, grid=f"{-(-m // tile[0])},{-(-n // tile[1])}")
    assert_array_equal(c, a @ b)


@pytest.mark.parametrize(
    ("source", "result", "tile"), [("s8", "s32", (64, 32, 32)), ("e4m3", "f32", (64, 16, 128))]
)
def test_split_matmul_reduces_through_tensor_maps(kernels, run, random, source, result, tile):
    rows, cols, depth = tile
    boxes = [(source, [rows, depth]), (source, [cols, depth]), (result, [rows, cols])]
    types = [f"tensordesc<{NAMES[kind]}{box}>" for kind, box in boxes] + ["i32"]
    kernel = triton_ptx(kernels.descriptor_matmul, 90, types, ROWS=rows, COLS=cols, DEPTH=depth)
    assert "cp.reduce.async.bulk.tensor" in kernel.ptx
    m, n, k = 100, 40, 656
    a, b = exact_values(random, source, m, k), exact_values(random, source, n, k)
    c = np.ones((m, n), PLAIN[result])
    inputs = [[encoded(x, source).view("u1")] for x in (a, b)]
    run(kernel, *inputs, [c], k, grid=f"2,{-(-n // cols)},2")
    assert_array_equal(c, 1 + a @ b.T)


@pytest.mark.parametrize(
    ("kind", "box"),
    [
        ("f32", [64]),
        ("f64", [8, 32]),
        ("u8", [2, 8, 32]),
        ("f16", [2, 2, 8, 32]),
        ("s32", [2, 2, 2, 8, 32]),
    ],
)
def test_tensor_copies_of_every_rank(kernels, run, random, kind, box):
    rank = len(box)
    kernel = triton_ptx(kernels.shift_box, 90, [f"tensordesc<{NAMES[kind]}{box}>"] * 2, RANK=rank)
    assert f"tensor.{rank}d" in kernel.ptx
    shape = [3, 2, 4, 9, 48][-rank:]
    source = random.integers(0, 100, shape).astype(PLAIN[kind])
    target = np.zeros_like(source)
    run(kernel, [source], [target])

    before, corner = [1, 1, 1, 1, 16][-rank:], [1, 1, 1, 3, 32][-rank:]
    loaded = np.pad(source, list(zip(before, box)))[tuple(map(slice, box))]
    wanted = np.pad(loaded + 1, list(zip(corner, shape)))[tuple(map(slice, shape))]
    assert_array_equal(target, wanted)


@pytest.mark.parametrize(("kind", "side"), [("f16", 32), ("f32", 64)])
def test_tensor_maps_made_on_the_device(kernels, run, random, kind, side):
    kernel = triton_ptx(kernels.transpose, 90, pointers(kind, kind) + ["i32:16"] * 2, SIDE=side)
    assert "tensormap.replace" in kernel.ptx
    x = random.standard_normal((80, 112)).astype(PLAIN[kind])
    y = poisoned(x.T.shape, x.dtype)
    down, across = (-(-size // side) for size in x.shape)
    maps = poisoned((down * across, 2, 128), "u1")
    run(kernel, x, y, *x.shape, scratch=maps, grid=f"{down},{across}")
    assert_array_equal(y, x.T)


def test_a_program_spread_over_a_cluster(kernels, run, random):
    kernel = triton_ptx(kernels.centre, 90, pointers("f32", "f32"), blocks=2, ROWS=64, COLS=128)
    assert "%cluster" in kernel.ptx
    x = random.standard_normal((192, 128)).astype("f4")
    y = poisoned(x.shape, "f4")
    run(kernel, x, y, grid=6, cluster=2)
    assert_array_equal(y, x - x.max(1, keepdims=True))


@pytest.mark.parametrize(("capability", "shape"), [(80, (16, 64)), (90, (4, 256))])
def test_scans(kernels, run, random, capability, shape):
    types = pointers(*["i64"] * 5)
    kernel = triton_ptx(kernels.scans, capability, types, ROWS=shape[0], COLS=shape[1])
    x, y = random.integers(-(2**62), 2**62, (2, *shape))
    down, across, recurrence = poisoned((3, *shape), "i8")
    run(kernel, x, y, down, across, recurrence)
    assert_array_equal(down, x.cumsum(0))
    assert_array_equal(across, x[:, ::-1].cumsum(1)[:, ::-1])
    state = np.zeros(shape[0], "i8")
    for col in range(shape[1]):
        state = state * y[:, col] + x[:, col]
        assert_array_equal(recurrence[:, col], state)


@pytest.mark.parametrize(
    ("capability", "kind", "shape"), [(80, "f32", (32, 32)), (90, "f16", (2, 256))]
)
def test_sorts_and_reductions(kernels, run, random, capability, kind, shape):
    types = pointers(kind, kind, "s32", "f32")
    kernel = triton_ptx(kernels.sorts, capability, types, ROWS=shape[0], COLS=shape[1])
    x = (random.integers(-500, 500, shape) / 4).astype(PLAIN[kind])
    ordered = poisoned(shape, x.dtype)
    places, sums = poisoned(shape[0], "i4"), poisoned(shape[0], "f4")
    run(kernel, x, ordered, places, sums)
    assert_array_equal(ordered, np.sort(x)[:, ::-1])
    assert_array_equal(places, x.argmin(1))
    assert_array_equal(sums, x.sum(1, "f8"))


def test_gather_and_histogram(kernels, run, random):
    types = pointers("f64", "s32", "f64", "s32")
    kernel = triton_ptx(kernels.gather_and_count, 80, types, SIZE=512, BINS=64)
    x, index = random.random(512), random.integers(0, 512, 512, "i4")
    gathered, counts = poisoned(512, "f8"), poisoned(64, "i4")
    run(kernel, x, index, gathered, counts)
    assert_array_equal(gathered, x[index])
    assert_array_equal(counts, np.bincount(index % 64, minlength=64))


@pytest.mark.parametrize("capability", [80, 90])
def test_atomics(kernels, run, random, capability):
    types = pointers("f32", "f16", "bf16", "f32", "f32", "i64")
    kernel = triton_ptx(kernels.atomics, capability, types, SIZE=1024)
    x = random.integers(-9, 10, (12, 1024)).astype("f4")
    halves, brains, singles, bits = (np.zeros(1024, kind) for kind in ("f2", "u2", "f4", "i8"))
    peaks = np.full(1024, -np.inf, "f4")
    run(kernel, x, halves, brains, singles, peaks, bits, grid=12)
    assert_array_equal(halves, x.sum(0))
    assert_array_equal(brains, encoded(x.sum(0), "bf16"))
    assert_array_equal(singles, x.sum(0))
    assert_array_equal(peaks, x.max(0))
    assert_array_equal(bits, np.bitwise_xor.reduce(x.astype("i8") << np.arange(12)[:, None]))


def test_a_lock_between_blocks(kernels, run, random):
    kernel = triton_ptx(kernels.locked_sum, 80, pointers("s32", "s32", "s32"), SIZE=256)
    x = random.integers(-999, 999, (24, 256), "i4")
    total = np.zeros(256, "i4")
    run(kernel, x, total, np.zeros(1, "i4"), grid=24)
    assert_array_equal(total, x.sum(0))


def test_philox(kernels, run):
    kernel = triton_ptx(kernels.random_words, 80, ["*u32:16", "u64"], SIZE=256)
    seed = 0x0123_4567_89AB_CDEF
    out = poisoned(256, "u4")
    run(kernel, out, seed)

    low = 0xFFFF_FFFF
    words = [np.arange(256, dtype="u8"), *np.zeros((3, 256), "u8")]
    keys = [seed & low, seed >> 32]
    for _ in range(10):
        p, q = words[0] * 0xD251_1F53, words[2] * 0xCD9E_8D57
        words = [q >> 32 ^ words[1] ^ keys[0], q & low, p >> 32 ^ words[3] ^ keys[1], p & low]
        keys = [keys[0] + 0x9E37_79B9 & low, keys[1] + 0xBB67_AE85 & low]
    assert_array_equal(out, words[0])


@pytest.mark.parametrize("kind", ["e4m3", "e5m2"])
def test_fp8_conversions(kernels, run, kind):
    values = fp8_values(kind)
    widened = poisoned(256, "f4")
    widen = triton_ptx(kernels.convert, 90, pointers(kind, "f32"), SIZE=256)
    run(widen, np.arange(256, dtype="u1"), widened)
    assert_array_equal(widened, values)

    # Halfway between two neighbours, the even code wins.
    codes = np.arange(256) % (np.isfinite(values[:128]).sum() - 1)
    narrowed = poisoned(256, "u1")
    narrow = triton_ptx(kernels.convert, 90, pointers("f32", kind), SIZE=256)
    run(narrow, ((values[codes] + values[codes + 1]) / 2).astype("f4"), narrowed)
    assert_array_equal(narrowed, codes + codes % 2)
