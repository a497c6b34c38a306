import math

import numpy as np
import pytest
from harness import assert_close, ptxgen, refusal, rounded, saved, stand_in

DTYPES = ["f32", "f16", "bf16"]


def gemm(*options, env=None, **arrays):
    checking = [] if env else ["--sanitize"]
    ptxgen("run", "gemm", *saved(**arrays), "-o", "c.npy", *options, *checking, env=env)
    return np.load("c.npy")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "m, n, k",
    [(1, 1, 1), (2, 3, 5), (1, 509, 127), (257, 1, 263), (131, 257, 67), (64, 72, 4099)]
    + [(256, 256, 256)]
    + [pytest.param(*shape, marks=pytest.mark.sweep) for shape in [(1021, 1019, 31), [1024] * 3]],
)
def test_matches_numpy(normal, dtype, m, n, k):
    a, b = normal(m, k), normal(k, n)
    c = gemm("--dtype", dtype, a=a, b=b)
    assert c.dtype == np.float32
    assert_close(c, rounded(a, dtype) @ rounded(b, dtype), dtype)


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90a", "sm_100a", "sm_120a"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_transposed_batches_with_bias_and_activation(normal, arch, dtype):
    a, b, bias = normal(3, 40, 70), normal(3, 90, 40) / 6, normal(90)
    options = ["--trans-a", "--trans-b", "--activation", "gelu-erf", "--device", "cpu"]
    c = gemm(*options, "--arch", arch, "--dtype", dtype, a=a, b=b, bias=bias)
    x = np.einsum("bkm,bnk->bmn", rounded(a, dtype), rounded(b, dtype)) + rounded(bias, dtype)
    assert_close(c, x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))), dtype)


@pytest.mark.parametrize(
    "left, right",
    [((4, 5, 6), (6, 7)), ((5, 6), (4, 6, 7)), ((1, 5, 6), (4, 6, 7)), ((1, 5, 6), (6, 7))]
    + [((0, 6), (6, 7)), ((5, 0), (0, 7)), ((5, 6), (6, 0)), ((0, 5, 6), (1, 6, 7))],
)
def test_shapes_broadcast_and_vanish_as_in_numpy(normal, left, right):
    a, b = normal(*left), normal(*right)
    assert_close(gemm(a=a, b=b), a.astype("f8") @ b)


def test_f32_is_not_tf32():
    a = np.full((16, 16), 1 + 2.0**-20, "f4")
    assert (gemm(a=a, b=np.eye(16, dtype="f4")) == a).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_infinities_and_nans_stay_in_their_rows(dtype):
    a = np.ones((3, 9), "f4")
    a[0, 8], a[1, 0] = np.inf, np.nan
    c = gemm("--dtype", dtype, "--check", a=a, b=np.ones((9, 2), "f4"))
    np.testing.assert_array_equal(c, [[np.inf] * 2, [np.nan] * 2, [9, 9]])


@pytest.mark.parametrize("capability", ["7.5", "8.9", "9.0", "12.1"])
def test_runs_through_the_driver(normal, capability):
    a, b = normal(200, 64), normal(64, 136)
    c = gemm("--dtype", "bf16", "--device", "cuda", env=stand_in(gpus=capability), a=a, b=b)
    assert_close(c, rounded(a, "bf16") @ rounded(b, "bf16"), "bf16")


def test_random_data_follows_the_seed_and_not_the_threads():
    def result(*options):
        shape = ["--m", 150, "--n", 140, "--k", 33, "--device", "cpu"]
        assert "passed" in ptxgen("run", "gemm", *shape, "--check", "-o", "c.npy", *options).stdout
        return np.load("c.npy")

    assert (result("--threads", 1) == result("--threads", 3)).all()
    assert (result() != result("--seed", 1)).any()


def test_a_failed_check_exits_1_and_writes_nothing(tmp_path):
    files = saved(a=np.array([[2.0**24, 1, -(2.0**24)]]), b=np.ones((3, 1)))
    done = ptxgen("run", "gemm", *files, "--check", "-o", "c.npy", status=1)
    assert "FAILED" in done.stdout
    assert not (tmp_path / "c.npy").exists()


@pytest.mark.parametrize(
    "shapes, options",
    [
        ([(2, 3), (4, 5)], []),
        ([(2, 3), (3, 5)], ["--trans-b"]),
        ([(3,), (3, 5)], []),
        ([(2, 2, 3), (3, 3, 5)], []),
        ([(2, 3), (3, 5), (4,)], []),
    ],
)
def test_a_mismatch_names_both_shapes(shapes, options):
    files = saved(**{f"x{i}": np.ones(shape) for i, shape in enumerate(shapes)})
    message = refusal("run", "gemm", *files, "-o", "c.npy", *options)
    for file, shape in list(zip(files, shapes))[-2:]:
        assert f"{file} has shape {shape}" in message


@pytest.mark.parametrize(
    "words, reason",
    [
        ("gemm a.npy", "was given 1"),
        ("gemm a.npy a.npy --bias", "BIAS.npy"),
        ("gemm a.npy a.npy --m 2", "--m cannot be given too"),
        ("gemm a.npy a.npy --variant tensor-core", "no tensor-core variant for f32"),
        ("gemm a.npy a.npy --device tpu", "no device 'tpu'"),
        ("gemm a.npy a.npy --dtype f64", "not one of f32|f16|bf16"),
        ("gemm --m 2 --n 2", "needs --k"),
        ("gemm --m=-2 --n 2 --k 2", "not a whole number"),
        ("gemm --m 2147483648 --n 2 --k 2", "m must be from 0 to 2147483647"),
        ("gemm --m 2000000 --n 2000000 --k 2", "out of memory"),
        ("conv a.npy", "no kernel 'conv'"),
    ],
)
def test_a_bad_call_says_why(words, reason):
    saved(a=np.ones((2, 2)))
    assert reason in refusal("run", *words.split())


def test_the_residual_is_added_last(normal):
    a, b, bias, residual = normal(9, 20), normal(20, 33), normal(33), normal(9, 33)
    flags = ["--residual", "--alpha", -0.5, "--activation", "relu", "--batch-invariant"]
    c = gemm(*flags, a=a, b=b, bias=bias, residual=residual)
    assert_close(c, np.maximum(a @ b * -0.5 + bias, 0) + residual)
