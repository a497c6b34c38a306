"""How numbers travel in the element types that NumPy lacks, and in those that it has."""

import numpy as np

PLAIN = {"f16": "f2", "f32": "f4", "tf32": "f4", "f64": "f8", "s8": "i1", "u8": "u1", "s32": "i4"}
INTEGER_RANGES = {
    "b1": (0, 2),
    "s4": (-8, 8),
    "u4": (0, 16),
    "s8": (-128, 128),
    "u8": (0, 256),
    "s32": (-1000, 1000),
}


def fp8_values(kind):
    """The value of each of the 256 codes."""
    codes = np.arange(256, dtype="u2")
    if kind == "e5m2":
        return (codes << 8).view("f2").astype("f8")
    exponent, fraction = (codes >> 3 & 15).astype(int), (codes & 7) / 8
    size = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    return np.where(codes & 127 == 127, np.nan, np.where(codes < 128, size, -size))


def encoded(values, kind):
    """Values that `kind` holds exactly, in its storage type. Sub-byte types take a byte each."""
    if kind in PLAIN:
        return values.astype(PLAIN[kind])
    if kind == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    if kind in INTEGER_RANGES:
        return (values & (1 if kind == "b1" else 15)).astype("u1")
    return (values[..., None] == fp8_values(kind)).argmax(-1).astype("u1")


def exact_values(random, kind, *shape):
    """Random values whose products add up without rounding, in any order and even in f16."""
    if kind in INTEGER_RANGES:
        return random.integers(*INTEGER_RANGES[kind], shape)
    return random.integers(-4, 5, shape) / 2
