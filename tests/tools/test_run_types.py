"""`ptxgen run` narrows nothing without saying so."""

from pathlib import Path

import numpy as np
import pytest
from harness import absent, ptxgen, refusal, saved


def run(kernel, *options, **arrays):
    """The result and the summary."""
    done = ptxgen("run", kernel, *saved(**arrays), "-o", "out.npy", *options)
    return np.load("out.npy"), done.stderr


def refused(kernel, *options, **arrays):
    message = refusal("run", kernel, *saved(**arrays), "-o", "out.npy", *options)
    assert not Path("out.npy").exists()
    return message


@pytest.fixture
def ml_dtypes():
    try:
        import ml_dtypes
    except ImportError:
        absent("ml_dtypes")
    return ml_dtypes


@pytest.mark.parametrize("dtype, wanted", [("f32", 180000), ("bf16", 180224)])
def test_it_saves_what_it_computed(dtype, wanted):
    a = np.full((2, 2), 300, "f2")
    out, _ = run("gemm", "--dtype", dtype, a=a, b=a)
    assert out.dtype == "f4"
    assert (out == wanted).all()


def test_float16_files_give_float16():
    out, summary = run("softmax", x=np.ones(4, "f2"))
    assert (out.dtype, out.tolist()) == ("f2", [0.25] * 4)
    assert "softmax f16" in summary
    assert "rounded" not in summary


@pytest.mark.parametrize("wide", ["f4", "f8", "i4"])
def test_it_takes_the_widest_type(wide):
    out, _ = run("gemm", a=np.full((1, 2), 2**-10, "f2"), b=np.full((2, 1), 2**17, wide))
    assert (out.dtype, out.item()) == ("f4", 256)


def test_f16_with_bf16_takes_f32(ml_dtypes):
    a, b = np.array([[1 + 2**-10]], "f2"), np.array([[2.0**20]], ml_dtypes.bfloat16)
    assert run("gemm", a=a, b=b)[0].item() == run("gemm", a=b, b=a)[0].item() == 2**20 + 2**10


@pytest.mark.parametrize("x", [[1e8, 1e8 + 1, 1e8 + 2], [1.0, 2.0]])
def test_float64_is_computed_in_f32_and_the_summary_says_so(x):
    out, summary = run("softmax", x=np.array(x))
    assert out.dtype == "f4"
    assert "x.npy was rounded from float64 to f32" in summary


@pytest.mark.parametrize("options", [[], ["--dtype", "bf16"]])
@pytest.mark.parametrize("stored", ["<", ">", "loaded and saved again"])
def test_numpys_bf16_is_read(ml_dtypes, stored, options):
    values = [[1.5, -(2.0**100)], [3, 2.0**-100]]
    eye = np.eye(2, dtype=ml_dtypes.bfloat16)
    a = np.asfortranarray(values, eye.dtype)
    a = a.astype(a.dtype.newbyteorder(stored)) if stored in "<>" else np.load(*saved(a=a))
    out, summary = run("gemm", *options, a=a, b=eye)
    assert "gemm bf16" in summary
    assert (out.dtype, out.tolist()) == ("f4", values)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "int4"])
def test_a_type_that_the_file_does_not_name_is_refused(ml_dtypes, name):
    assert "x.npy: holds a one-byte" in refused("softmax", x=np.ones(4, getattr(ml_dtypes, name)))


@pytest.mark.parametrize(
    "value, stored, dtype",
    [("70000", "f4", "f16"), ("-65520", "i4", "f16"), ("3.4e+38", "f4", "bf16")]
    + [("1e+39", "f8", None), ("-1e+300", ">f8", "f32"), ("1e+400", "g", None)],
)
def test_an_input_that_the_type_cannot_hold_is_refused(value, stored, dtype):
    bias = np.ones(100_000, stored)
    bias[-1] = np.longdouble(value)
    options = ["--dtype", dtype] if dtype else []
    message = refused("bias-activation", *options, x=np.ones(len(bias), "f4"), bias=bias)
    assert f"bias.npy: holds {value}, which does not fit {dtype or 'f32'}" in message


def test_the_largest_value_and_infinity_are_held():
    out, _ = run("softmax", "--dtype", "f16", x=np.array([65519, -np.inf], "f4"))
    assert out.tolist() == [1, 0]


@pytest.mark.parametrize("value, stored", [(2**24 + 1, "i4"), (2**60 + 1, "i8"), (2**64 - 1, "u8")])
def test_an_integer_is_rounded_only_on_request(value, stored):
    arrays = {"a": np.array([[value]], stored), "b": np.ones((1, 1), "f4")}
    assert f"a.npy: holds the integer {value}," in refused("gemm", **arrays)
    out, summary = run("gemm", "--dtype", "f32", **arrays)
    assert out.item() == np.float32(value)
    assert f"a.npy was rounded from {np.dtype(stored)} to f32" in summary


def test_values_do_not_vanish_silently():
    assert "x.npy: holds only values as small as 1e-60" in refused(
        "softmax", x=np.array([0, 1e-60])
    )
    _, summary = run("softmax", "--dtype", "f16", x=np.array([0, 1e-9, 1e-9, 1], "f4"))
    assert "2 of its values to 0" in summary


@pytest.mark.parametrize("options", [[], ["--check"]])
@pytest.mark.parametrize("value, stored, name", [(300, "f2", "f16"), (1e30, "f4", "f32")])
def test_a_result_that_overflows_is_refused(value, stored, name, options):
    b = np.full((2, 2), value, stored)
    assert f"overflows {name}" in refused("gemm", *options, a=b, b=b)
    # Another row's NaN does not excuse it.
    a = b.copy()
    a[0, 0] = np.nan
    assert f"overflows {name}" in refused("gemm", *options, a=a, b=b)


def test_scores_that_overflow_are_refused():
    x = np.full((2, 8), 1e30, "f4")
    assert "overflows f32" in refused("attention", q=x, k=x, v=x)


def test_a_norm_whose_squares_overflow_is_right():
    x, ones = np.array([[1, -1], [1e25, -1e25]], "f4"), np.ones(2, "f4")
    signs = np.sign(x)
    assert run("rmsnorm", x=x, gamma=ones)[0] == pytest.approx(signs, rel=1e-4)
    assert run("layernorm", x=x, gamma=ones, beta=2 * ones)[0] == pytest.approx(signs + 2, rel=1e-4)


def test_a_nan_that_float64_has_too_is_saved():
    out, _ = run("rmsnorm", "--eps", 0, x=np.array([[0], [4]], "f4"), gamma=np.ones(1, "f4"))
    np.testing.assert_array_equal(out, [[np.nan], [1]])


@pytest.mark.parametrize("value", ["1e39", "1e-50", "1,5"])
@pytest.mark.parametrize(
    "words", ["rmsnorm --rows 1 --cols 8 --eps", "attention --seq 1 --head-dim 8 --scale"]
)
def test_an_option_must_fit_f32(words, value):
    assert f"'{value}' is not a number that fits f32" in refusal("run", *words.split(), value)
