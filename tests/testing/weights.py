"""Random quantised matrices, with the values that they stand for."""

import numpy as np
from harness import absent

import ptxgen

GGUF = ["q4_0", "q5_0", "q8_0", "q4_k", "q5_k", "q6_k", "mxfp4"]
INT4 = ["awq", "gptq", "gptq-act-order"]


def gguf_package():
    try:
        import gguf
    except ImportError:
        absent("gguf")
    return gguf


def gguf_blocks(format, rows, cols, rng):
    """Random bits, but for scales that keep a weight near 1/√cols; and gguf's own values."""
    gguf = gguf_package()
    kind = gguf.GGMLQuantizationType[format.upper()]
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (rows, cols // weights, size), np.uint8)
    gain = {"q4_0": 4, "q5_0": 8, "q8_0": 64, "q4_k": 256, "q5_k": 512, "q6_k": 1024}.get(format)
    if gain:
        count, first = (2, 0) if format in ["q4_k", "q5_k"] else (1, 208 * (format == "q6_k"))
        scales = rng.standard_normal((*blocks.shape[:2], count)) / gain / cols**0.5
        blocks[..., first : first + 2 * count] = scales.astype("f2").view("u1")
    else:
        blocks[..., 0] = rng.integers(119, 123, blocks.shape[:2])
    blocks = blocks.reshape(rows, -1)
    return blocks, gguf.dequantize(blocks, kind).astype("f8")


def words(nibbles, order=range(8)):
    """Each eight along the last axis as an int32, whose nibble i is their `order[i]`th."""
    eights = (nibbles & 15).astype("u4").reshape(*nibbles.shape[:-1], -1, 8)[..., list(order)]
    return (eights << np.arange(0, 32, 4, dtype="u4")).sum(-1, dtype="u4").view("i4")


def int4_tensors(format, rows, cols, rng, group=128):
    """As the checkpoint holds them, by name; and the [rows, cols] values."""
    groups = np.arange(cols, dtype="i4") // group
    if format == "gptq-act-order":
        groups = rng.permutation(groups)
    count = groups.max() + 1
    codes, zeros = rng.integers(0, 16, (cols, rows)), rng.integers(0, 16, (count, rows))
    scales = (rng.uniform(0.1, 0.3, (count, rows)) / cols**0.5).astype("f2")
    values = (scales.astype("f8")[groups] * (codes - zeros[groups])).T
    if format == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        return {
            "qweight": words(codes, order),
            "qzeros": words(zeros, order),
            "scales": scales,
        }, values
    packed = np.ascontiguousarray(words(codes.T).T)
    return {
        "qweight": packed,
        "qzeros": words(zeros - 1),
        "scales": scales,
        "g_idx": groups,
    }, values


def quantized(format, rows, cols, rng, device="cpu", group=128):
    """A Quantized, its values, and the bytes that a file takes for it."""
    if format in GGUF:
        blocks, values = gguf_blocks(format, rows, cols, rng)
        return ptxgen.Quantized.from_gguf(blocks, format, device=device), values, blocks.nbytes
    tensors, values = int4_tensors(format, rows, cols, rng, group)
    make = ptxgen.Quantized.from_awq if format == "awq" else ptxgen.Quantized.from_gptq
    return make(**tensors, device=device), values, sum(each.nbytes for each in tensors.values())
