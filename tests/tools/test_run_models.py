"""The language model's kernels, from files."""

import numpy as np
from harness import assert_close, ptxgen, refusal, saved
from weights import gguf_blocks


def run(kernel, *options, **arrays):
    ptxgen("run", kernel, *saved(**arrays), "-o", "y.npy", "--sanitize", "--check", *options)
    return np.load("y.npy")


def test_quantised_weights_come_as_gguf_blocks(normal):
    blocks, values = gguf_blocks("q5_k", 24, 256, np.random.default_rng(0))
    x, ids = normal(3, 256), np.array([23, 0])
    assert_close(run("linear", "--format=q5_k", "--tiling=warps-2x32", x=x, w=blocks), x @ values.T)
    assert_close(run("embedding", "--format=q5_k", w=blocks, ids=ids), values[ids])
    assert "warps-4x16" in refusal("emit", "linear", "--m=3", "--n=8", "--k=64", "--tiling=any")


def test_groups_scales_and_choices(normal):
    a, b = normal(5, 16).round(), normal(2, 16, 8).round()
    grouped = run("grouped-gemm", a=a, b=b, ends=np.array([2, 5]))
    assert_close(grouped, np.concatenate([a[:2] @ b[0], a[2:] @ b[1]]))
    half = np.full((1, 1), 0.5, "f4")
    assert_close(run("scaled-gemm", a=a, b=b[0], s=half, t=half), a @ b[0] / 4)
    assert np.array_equal(run("argmax", x=a), a.argmax(-1))
