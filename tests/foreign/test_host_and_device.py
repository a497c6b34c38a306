"""The same C++ functions, through nvcc and the interpreter and on the host."""

import ctypes

import numpy as np
import pytest
from compilers import host_library, nvcc_ptx
from launching import CUDA, launch

pytestmark = pytest.mark.slow

SOURCE = CUDA / "host_and_device.cu"
CALLS = 8192
ROOM = 96


def integers(random):
    """Runs of ones, give or take one, which carry far; and random bits."""
    ones = np.full(CALLS, 2**64 - 1, "u8")
    left, right = random.choice(
        np.array([0, 0, 0, 1, 15, 16, 31, 32, 33, 48, 63], "u8"), (2, CALLS)
    )
    edges = (ones << left >> right) + random.integers(-1, 2, CALLS).astype("u8")
    return np.where(random.random(CALLS) < 0.5, edges, random.integers(0, 2**64, CALLS, "u8"))


def floats(random, dtype):
    """Extreme values, short fractions that make ties, moderate values, and random bits."""
    limits = np.finfo(dtype)
    edges = [0, 0.5, 1, 2.5, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    edges += [448, 464, 57344, 61440, 65504]
    digits = random.integers(0, 2 ** random.choice([5, 9, 12], CALLS))
    kinds = [
        random.choice(edges, CALLS),
        np.ldexp(digits, random.integers(-28, 4, CALLS)),
        3 * random.standard_normal(CALLS),
    ]
    values = np.choose(random.integers(0, 3, CALLS), kinds) * random.choice([-1, 1], CALLS)
    bits = values.astype(dtype).view(f"u{limits.bits // 8}").astype("u8")
    return np.where(random.random(CALLS) < 0.8, bits, random.integers(0, 2**64, CALLS, "u8"))


def operand(random, kind):
    if kind == "int":
        return integers(random)
    if kind in ("f4", "f8"):
        return floats(random, kind)
    if kind == "f16x2":
        low, high = (floats(random, "f2") & 0xFFFF for _ in range(2))
    else:
        low, high = (floats(random, "f4") >> 16 & 0xFFFF for _ in range(2))
    return high << 16 | low


def on_both(function, kinds, arch, random):
    """The operands of each call, and its results from the interpreter and from the host."""
    operands = np.stack([operand(random, kind) for kind in kinds.split()], axis=1)
    got, wanted = np.zeros((2, CALLS, ROOM), "u8")
    entry = f"{function}_each"
    launch(nvcc_ptx(SOURCE, arch), operands, got, entry=entry, grid=CALLS // 256, block=256)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (operands, wanted)]
    getattr(host_library(SOURCE), entry)(*pointers, CALLS)
    assert wanted.any()
    return operands, got, wanted


def examples_of(wrong, operands, got, wanted):
    """One call for each result that is ever wrong."""
    calls = wrong.argmax(0)
    return [
        f"result {i} of {[hex(x) for x in operands[calls[i]]]}"
        f" is {got[calls[i], i]:#x}, not {wanted[calls[i], i]:#x}"
        for i in np.flatnonzero(wrong.any(0))
    ]


# Older targets lack some instructions, and get other code.
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        ("wide_integers", "int int int"),
        ("integers", "int int int"),
        ("intrinsics", "int int int"),
        ("singles", "f4 f4 f4"),
        ("doubles", "f8 f8 f8"),
        ("halves", "f16x2 f16x2 f4"),
        ("brain_floats", "bf16x2 bf16x2 f4"),
        ("eight_bit_floats", "f16x2 f4 f4"),
    ],
)
def test_exact_functions_give_the_hosts_bits(function, kinds, arch, random):
    operands, got, wanted = on_both(function, kinds, arch, random)
    assert examples_of(got != wanted, operands, got, wanted) == []


def test_the_maths_library_keeps_its_bounds(random):
    operands, got, wanted = on_both("library", "f8 f8 f8", "sm_90", random)
    # CUDA promises at most 5 units in the last place for these, and the host's library 5 more.
    doubles = np.arange(ROOM) < 13
    x, y = got.view("f8"), wanted.view("f8")
    with np.errstate(all="ignore"):
        unit = np.where(doubles, np.spacing(abs(y)), np.spacing(abs(y).astype("f4")))
        wrong = (got != wanted) & ~(abs(x - y) <= 10 * unit)
    assert examples_of(wrong, operands, got, wanted) == []
