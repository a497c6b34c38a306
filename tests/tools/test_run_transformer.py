import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, ptxgen, refusal, rounded, saved

each_dtype = pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])


def run(kernel, *options, **arrays):
    ptxgen("run", kernel, *saved(**arrays), "-o", "y.npy", "--sanitize", *options)
    return np.load("y.npy")


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def attention(q, k, v, scale, causal):
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) if q.ndim == 4 else x for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * scale
    queries, keys = scores.shape[-2:]
    seen = np.tri(queries, keys, keys - queries, bool) | (not causal)
    return softmax(np.where(seen, scores, -1e300)) * seen @ v


@each_dtype
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "of_q, of_k",
    [((2, 6, 131, 64), (2, 2, 197, 64)), ((70, 40), (33, 40)), ((1, 4, 1, 128), (1, 1, 999, 128))],
)
def test_attention(normal, dtype, causal, of_q, of_k):
    q, k, v = normal(*of_q), normal(*of_k), normal(*of_k)
    options = ["--dtype", dtype, "--scale", 0.2, "--threads", 4] + ["--causal"] * causal
    wanted = attention(*(rounded(x, dtype) for x in (q, k, v)), 0.2, causal)
    assert_close(run("attention", *options, q=q, k=k, v=v), wanted, dtype)


@pytest.mark.parametrize("keys", [90, 0])
def test_attention_with_every_feature(normal, keys):
    shapes = [(2, 70, 32), (2, keys, 32), (2, keys, 16), (70, keys)]
    q, k, v, mask = (normal(*shape).astype("f2") for shape in shapes)
    sinks = normal(2).astype("f4")
    flags = ["--causal", "--window", 20, "--softcap", 2, "--mask", "--sinks", "--scale", 0.25]
    got = run("attention", *flags, q=q, k=k, v=v, mask=mask, sinks=sinks)
    assert got.dtype == "f2"

    scores = 2 * np.tanh(q.astype("f8") @ k.swapaxes(1, 2) / 8) + mask
    seen = np.tri(70, keys, keys - 70, bool) & ~np.tri(70, keys, keys - 90, bool)
    logits = [np.where(seen, scores, -np.inf), np.broadcast_to(sinks[:, None, None], (2, 70, 1))]
    assert_close(got, softmax(np.concatenate(logits, -1))[..., :-1] @ v, "f16")


def test_a_scale_may_be_as_large_as_the_scores_allow(normal):
    q, k, v = 3e-19 * normal(9, 8), 1e-19 * normal(9, 8), normal(9, 8)
    wanted = attention(*(rounded(x, "f32") for x in (q, k, v)), 3e38, False)
    assert_close(run("attention", "--scale", 3e38, q=q, k=k, v=v), wanted)


@each_dtype
@pytest.mark.parametrize("shape", [(1,), (2, 3, 769), (3, 4096), (1, 100003), (0, 5), (5, 0)])
def test_row_kernels(normal, dtype, shape):
    arrays = {"x": 2 * normal(*shape) + 1, "gamma": normal(shape[-1]), "beta": normal(shape[-1])}
    x, gamma, beta = (rounded(array, dtype) for array in arrays.values())

    def check(kernel, count, formula, *options):
        got = run(kernel, "--dtype", dtype, *options, **dict(list(arrays.items())[:count]))
        assert_close(got, formula() if x.size else x, dtype)

    def unit(y, eps):
        return y / np.sqrt((y * y).mean(-1, keepdims=True) + eps)

    check("softmax", 1, lambda: softmax(x))
    check("layernorm", 3, lambda: unit(x - x.mean(-1, keepdims=True), 1e-5) * gamma + beta)
    check("rmsnorm", 2, lambda: unit(x, 0.5) * gamma, "--eps", 0.5)
    check("bias-activation", 2, lambda: (x + gamma) / (1 + np.exp(-x - gamma)), "--activation=silu")


@pytest.mark.parametrize("shape", [(0, 8), (2, 0), (0, 2, 3, 8)])
def test_attention_on_nothing_is_empty(shape):
    x = np.zeros(shape, "f4")
    assert run("attention", "--check", q=x, k=x, v=x).shape == shape


def test_the_header_gives_the_workspace_of_a_decode():
    shape = ["--seq", 1, "--seq-kv", 4096, "--head-dim", 64, "--causal", "--dtype", "f16"]
    text = ptxgen("emit", "attention", *shape).stdout
    entries = ["flash_attention_causal"]
    assert (
        re.findall(r"Launch: --entry (\w+)", text) == re.findall(r"\.entry (\w+)", text) == entries
    )
    assert "@workspace+" in text
    assert "of which the first 16 must be zero" in text
    assert (
        ".entry flash_attention(" in ptxgen("emit", "attention", "--seq=9", "--head-dim=8").stdout
    )


@pytest.mark.parametrize(
    "words", ["attention --seq 40 --head-dim 16", "layernorm --rows 9 --cols 64"]
)
def test_bench_times_them(words):
    (result,) = json.loads(ptxgen("bench", *words.split(), "--json").stdout)["results"]
    assert result["run_ms"] > 0
    assert result["peer"] == (None if "attention" in words else "a copy on the device")


@pytest.mark.parametrize(
    "words, reason",
    [
        ("attention a.npy b.npy b.npy", "a.npy has shape (2, 8) and b.npy has shape (8,)"),
        ("attention a.npy a.npy b.npy", "K and V must have the same shape"),
        ("attention --seq 4 --head-dim 12", "multiple of 8 up to 256, not 12"),
        ("attention --seq 4 --head-dim 8 --heads 3 --kv-heads 2", "3 heads cannot share 2"),
        ("attention --seq 4 --head-dim 8 --scale nan", "must be finite"),
        ("attention --seq 4 --head-dim 0 --value-dim 8", "head dimension must be from 1"),
        ("attention a.npy a.npy a.npy b.npy --mask", "hold floats, with shape (2, 2)"),
        ("gemm a.npy a.npy b.npy --trans-b --residual", "residual must have shape (2, 2)"),
        ("layernorm a.npy b.npy", "X.npy GAMMA.npy BETA.npy"),
        ("rmsnorm a.npy a.npy", "the second must have shape (8,)"),
        ("rmsnorm a.npy b.npy --eps=-1", "eps must be 0 or more"),
        ("softmax a.npy --causal", "softmax does not take --causal"),
    ],
)
def test_a_bad_call_says_why(words, reason):
    saved(a=np.ones((2, 8)), b=np.ones(8))
    assert reason in refusal("run", *words.split(), "-o", "y.npy")
    assert not Path("y.npy").exists()
