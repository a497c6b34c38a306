"""Matrix instructions against NumPy, with CuTe saying where each element belongs."""

import re

import numpy as np
import pytest
from compilers import cute_ptx
from formats import encoded, exact_values
from launching import CUDA, poisoned
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.slow

WARP_ATOMS = CUDA / "warp_atoms.cu"
ROOM = 4096


def as_bits(matrices, kind):
    """As warp_atoms.cu stores them."""
    stored = encoded(matrices.transpose(0, 2, 1), kind).ravel()
    return np.pad(stored.view(f"u{stored.itemsize}").astype("u8"), (0, ROOM - stored.size))


def problem_for(atom, random):
    """The bits of a, b, c and the result, for an atom such as SM80_16x8x8_F32F16F16F32_TN."""
    family, shape, types, *_ = atom.split("_")
    m, n, k = map(int, shape.split("x"))
    kinds = re.findall(r"e\dm\d|[a-z]+\d+", types.lower().replace("u1", "b1"))
    count = 4 if family == "SM70" else 1
    a = exact_values(random, kinds[1], count, m, k)
    b = exact_values(random, kinds[2], count, n, k)
    c = exact_values(random, kinds[3], count, m, n)
    if kinds[3] == "s32":
        c[:, 0], c[:, 1] = 2**31 - 2, 1 - 2**31
    combine = np.bitwise_xor if atom.endswith("XORPOPC") else np.multiply
    d = c + combine(a[:, :, None], b[:, None]).sum(-1)
    if atom.endswith("SATURATE"):
        d = d.clip(-(2**31), 2**31 - 1)
    return [as_bits(x, kind) for x, kind in zip((a, b, c, d), kinds[1:] + kinds[:1])]


def test_mma_of_every_shape_and_type(launch, random):
    atoms = re.findall(r"SM\d+_\d+x\d+x\d+_\w+", WARP_ATOMS.read_text())
    a, b, c, d = map(np.stack, zip(*(problem_for(atom, random) for atom in atoms)))
    launch(cute_ptx(WARP_ATOMS, "sm_90"), a, b, c, entry="products", grid=len(atoms), block=32)
    assert [atom for atom, got, wanted in zip(atoms, c, d) if (got != wanted).any()] == []


def test_ldmatrix_stmatrix_and_movmatrix(launch):
    source = np.arange(1, 257, dtype="u2")
    out = np.zeros((13, 256), "u2")
    launch(cute_ptx(WARP_ATOMS, "sm_90"), source, out, entry="copies", block=32)
    for row, tiles in zip(out, [1, 2, 4] * 4):
        assert_array_equal(row, source * (source <= 64 * tiles))
    assert_array_equal(out[12, :64].reshape(8, 8), source[:64].reshape(8, 8).T)


@pytest.mark.parametrize(
    ("entry", "n", "kinds"),
    [
        ("mn32_mn32", 64, "f16 f16"),
        ("mn64_mn64_minus_a", 96, "bf16 bf16"),
        ("mn0_k32_minus_b", 32, "f16 f16"),
        ("registers_tf32", 8, "tf32 tf32"),
        ("registers_int8", 16, "s8 u8"),
        ("registers_fp8", 32, "e4m3 e5m2"),
    ],
)
def test_wgmma_layouts_and_signs(launch, random, entry, n, kinds):
    a, b = (exact_values(random, *each, 64).astype("f4") for each in zip(kinds.split(), (64, n)))
    c = poisoned((64, n), "f4")
    launch(cute_ptx(CUDA / "warpgroup_atoms.cu", "sm_90a"), a, b, c, entry=entry, block=128)
    assert_array_equal(c, (-1 if "minus" in entry else 1) * a @ b.T)
