"""The ops on NumPy arrays."""

import itertools
import sys
import threading
import weakref

import numpy as np
import pytest
from harness import TARGETS, assert_close, call, rounded
from numpy.testing import assert_array_equal

import ptxgen


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_a_mask_a_softcap_and_sinks(normal):
    q, k, v = normal(2, 5, 16), normal(2, 9, 16), normal(2, 9, 8)
    mask, sinks = normal(5, 9) > -0.5, normal(2)
    scores = np.where(mask, 2 * np.tanh(q.astype("f8") @ k.swapaxes(1, 2) / 4 / 2), -np.inf)
    logits = np.concatenate([scores, np.broadcast_to(sinks[:, None, None], (2, 5, 1))], -1)
    got = ptxgen.attention(q, k, v, mask=mask, softcap=2, sinks=sinks)
    assert_close(got, softmax(logits)[..., :-1] @ v, "f32")


def test_packed_sequences(normal):
    x, offsets = normal(12, 2, 8), np.array([0, 5, 5, 12], "i4")
    got = ptxgen.packed_attention(x, x, x, offsets, offsets, batch_invariant=True)
    for rows in slice(0, 5), slice(5, 12):
        own = x[rows].swapaxes(0, 1).astype("f8")
        wanted = softmax(own @ own.swapaxes(1, 2) / np.sqrt(8)) @ own
        assert_close(got[rows].swapaxes(0, 1), wanted, "f32")


def test_a_residual_stream_in_f32(normal):
    a, b, stream = normal(5, 16).astype("f2"), normal(16, 7).astype("f2"), normal(5, 7)
    wanted = a.astype("f8") @ b + stream
    assert ptxgen.matmul(a, b, residual=stream, out=stream) is stream
    assert_close(stream, wanted, "f32")


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f8", "c8"])
def test_a_copy_of_any_type(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype).T
    assert_array_equal(ptxgen.copy(x), x, strict=True)


def test_a_copy_converts_numbers_and_bools_but_no_other_bits():
    assert ptxgen.copy(np.array([True, False]), out=np.empty(2, "f4")).tolist() == [1, 0]
    for wide in "f2", "f4", "f8":
        assert ptxgen.copy(np.array([np.nan, -2.5], wide), out=np.ones(2, "i8")).tolist() == [0, -2]
    with pytest.raises(ptxgen.ArgumentError, match="complex64 cannot be converted to float64"):
        ptxgen.copy(np.ones(2, "c8"), out=np.empty(2, "f8"))


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        ((33, 20), (20, 17)),
        ((20,), (20, 17)),
        ((33, 20), (20,)),
        ((20,), (20,)),
        ((20,), (2, 20, 3)),
        ((2, 1, 5, 8), (3, 8, 7)),
        ((5, 0), (0, 3)),
        ((0, 1, 5, 8), (3, 8, 7)),
    ],
)
def test_matmul_has_numpys_shapes(normal, of_a, of_b):
    a, b = normal(*of_a), normal(*of_b)
    c = ptxgen.matmul(a, b)
    assert type(c) is np.ndarray and c.dtype == "f4" and c.flags.writeable
    assert_close(c, np.asarray(a.astype("f8") @ b))


@pytest.mark.parametrize("arch", TARGETS)
def test_matmul_takes_its_options_and_a_devices(normal, arch):
    a, b, bias = (normal(*shape).astype("f2") for shape in [(130, 64), (64, 72), (72,)])
    device = ptxgen.Device("cpu", arch=arch, sanitize=True)
    c = ptxgen.matmul(a, b, bias=bias, activation="relu", alpha=0.5, device=device)
    assert c.dtype == "f2"
    assert_close(c, np.maximum(0.5 * a.astype("f8") @ b + bias, 0), "f16")


def test_attention(normal):
    q, k, v = normal(2, 4, 5, 16), normal(2, 2, 9, 16), normal(2, 2, 9, 16)
    lengths, sums = np.array([9, 7], "i4"), np.empty((2, 4, 5), "f4")
    got = ptxgen.attention(
        q, k, v, causal=True, scale=0.3, window=4, key_lengths=lengths, log_sum_exp=sums
    )
    behind = (lengths[:, None, None, None] - 5 + np.arange(5)[:, None]) - np.arange(9)
    scores = 0.3 * q.astype("f8") @ k.repeat(2, 1).swapaxes(2, 3)
    scores = np.where((behind >= 0) & (behind < 4), scores, -np.inf)
    assert_close(got, softmax(scores) @ v.repeat(2, 1))
    assert_close(sums, np.log(np.exp(scores).sum(-1)))


def test_paged_attention(normal):
    q, k, v = normal(1, 1, 3, 16), normal(4, 1, 8, 16), normal(4, 1, 8, 16)
    got = ptxgen.attention(q, k, v, block_table=np.array([[3, 1]], "i4"))
    keys, values = (pool[[3, 1]].reshape(16, 16).astype("f8") for pool in (k, v))
    assert_close(got, softmax(q @ keys.T / 4) @ values)


def test_row_ops(normal):
    x, residual, gamma, beta = normal(3, 5, 70), normal(3, 5, 70), normal(70), normal(70)
    wide = x.astype("f8")
    assert_close(ptxgen.softmax(x), softmax(wide))
    assert_close(
        ptxgen.rms_norm(x, gamma), wide / np.sqrt((wide**2).mean(-1)[..., None] + 1e-5) * gamma
    )
    assert_close(
        ptxgen.bias_activation(x, beta, "silu"), (wide + beta) / (1 + np.exp(-wide - beta))
    )

    total = wide + residual
    got = ptxgen.layer_norm(x, gamma, beta, eps=0.1, residual=residual, sum=residual)
    centred = total - total.mean(-1)[..., None]
    assert_close(got, centred / np.sqrt(total.var(-1)[..., None] + 0.1) * gamma + beta)
    assert_close(residual, total)


def test_bf16_from_ml_dtypes(normal):
    bf16 = pytest.importorskip("ml_dtypes").bfloat16
    a, b = normal(9, 32), normal(7, 32)
    c = ptxgen.matmul(a.astype(bf16), b.astype(bf16).T)
    assert c.dtype == bf16
    assert_close(c.astype("f8"), rounded(a, "bf16") @ rounded(b, "bf16").T, "bf16")


def misaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


INPUTS_ONLY = {
    "read-only": lambda x: np.broadcast_to(x[0], x.shape),
    "negative stride": lambda x: x[::-1, ::-1],
    "not aligned": misaligned,
    "byte order": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", [np.transpose, lambda x: x[1::2, ::3], *INPUTS_ONLY.values()])
def test_any_layout_can_be_read(normal, layout):
    x = layout(normal(12, 30))
    assert_close(ptxgen.softmax(x), softmax(x.astype("f8")))


@pytest.mark.parametrize("reason", INPUTS_ONLY)
def test_no_copy_stands_in_for_an_output(normal, reason):
    with pytest.raises(ptxgen.ArgumentError, match=f"softmax: out cannot be passed.*{reason}"):
        ptxgen.softmax(normal(4, 8), out=INPUTS_ONLY[reason](normal(4, 8)))


def test_a_view_is_written_in_place(normal):
    a, b, whole = normal(4, 8), normal(8, 5), np.zeros((8, 12), "f4")
    view = whole[::2, 3:8]
    assert ptxgen.matmul(a, b, out=view) is view
    assert_close(view, a.astype("f8") @ b)
    view[...] = 0
    assert not whole.any()


def test_inputs_are_not_copied():
    # The elements of this view would fill 4 TiB.
    row = np.ones(8, "f4")
    keys = np.lib.stride_tricks.as_strided(row, (2**30 - 1, 128, 8, 8), (0, 0, 0, 4))
    q, table = np.ones((1, 128, 1, 8), "f4"), np.zeros((1, 1), "i4")
    assert_close(ptxgen.attention(q, keys, keys, block_table=table), q)


def test_arrays_are_let_go(normal):
    x = normal(3, 8)
    y = ptxgen.softmax(x)
    with pytest.raises(ptxgen.ShapeError):
        ptxgen.matmul(x, y)
    references = [weakref.ref(x), weakref.ref(y)]
    del x, y
    assert [each() for each in references] == [None, None]


ONES = np.ones((3, 4), "f4")


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda: ptxgen.matmul(ONES, ONES), ptxgen.ShapeError, r"\[3, 4\].*columns of a"),
        (lambda: ptxgen.matmul(ONES[0, 0, ...], ONES), ValueError, "at least one axis"),
        (
            lambda: ptxgen.matmul(np.ones((2, 1, 1), "f4"), np.ones((3, 1, 1), "f4")),
            ValueError,
            "do not broadcast",
        ),
        (lambda: ptxgen.matmul(ONES, ONES.T.astype("f2")), ValueError, "a is f32, and b is f16"),
        (lambda: ptxgen.matmul(ONES, [[1.0]]), TypeError, "b must be a NumPy.*not list"),
        (lambda: ptxgen.matmul(ONES, None), TypeError, "matmul"),
        (lambda: ptxgen.softmax(ONES.astype("f8")), ptxgen.ArgumentError, "not f64"),
        (lambda: ptxgen.softmax(ONES.astype("c16")), ptxgen.ArgumentError, "1, 2, 4 or 8 bytes"),
        (lambda: ptxgen.softmax(ONES.astype(object)), ptxgen.ArgumentError, "x cannot be passed"),
        (lambda: ptxgen.softmax(np.ma.array(ONES)), ptxgen.ArgumentError, "mask"),
        (lambda: ptxgen.softmax(ONES, out=ONES[0]), ptxgen.ShapeError, "out must have shape"),
        (
            lambda: ptxgen.bias_activation(ONES, ONES, "elu"),
            ValueError,
            "gelu-erf, silu, not 'elu'",
        ),
        (lambda: ptxgen.Device("tpu"), ptxgen.NoDevice, "tpu"),
        (lambda: ptxgen.Device("cpu", arch="sm_1"), ValueError, "sm_75.*not 'sm_1'"),
        (lambda: ptxgen.Device("cpu", threads=-1), ValueError, "threads"),
    ],
)
def test_misuse(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()


def test_kernels_are_compiled_once(normal):
    ptxgen.clear_kernel_cache()
    for rows in range(1, 5):
        ptxgen.softmax(normal(rows, 64))
        ptxgen.layer_norm(normal(rows, 64))
    assert ptxgen.cached_kernels() == ["softmax", "layernorm"]


def test_threads_share_the_ops(normal):
    a, b = normal(8, 40, 32), normal(32, 24)
    got = np.empty((8, 40, 24), "f4")
    ptxgen.clear_kernel_cache()

    def work(i):
        for _ in range(5):
            ptxgen.matmul(a[i], b, out=got[i])

    threads = [threading.Thread(target=work, args=[i]) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(got, [ptxgen.matmul(each, b) for each in a])


def test_an_op_lets_other_threads_run(normal):
    # With no switching by time, the watcher runs only while the op has let go of the GIL.
    x, out = normal(2048, 1024), np.zeros((2048, 1024), "f4")
    seen, is_over = set(), threading.Event()

    def watch():
        while not is_over.wait(1e-5):
            seen.add((bool(out[0, 0]), bool(out[-1, -1])))

    watcher, interval = threading.Thread(target=watch), sys.getswitchinterval()
    device = ptxgen.Device("cpu", threads=1)
    sys.setswitchinterval(1000)
    watcher.start()
    try:
        for _ in range(100):
            out[0, 0] = out[-1, -1] = 0
            ptxgen.softmax(x, out=out, device=device)
            if (True, False) in seen:
                break
    finally:
        is_over.set()
        sys.setswitchinterval(interval)
        watcher.join()
    assert (True, False) in seen


def test_a_forked_child_goes_on():
    script = """
import os, sys, numpy as np, ptxgen
device = ptxgen.Device("cpu", threads=4)
x = np.ones((512, 64), "f4")
def work():
    return all((ptxgen.softmax(x, device=device) == 1 / 64).all() for _ in range(50))
assert work()
if os.fork() == 0:
    import signal
    signal.alarm(60)
    sys.exit(not work())
sys.exit(os.wait()[1] != 0)
"""
    call(sys.executable, "-W", "ignore", "-c", script)


def test_python_can_exit_while_daemon_threads_work():
    script = """
import threading, numpy as np, ptxgen
x, has_begun = np.ones((64, 64), "f4"), threading.Barrier(5)
def work():
    ptxgen.softmax(x)
    has_begun.wait()
    while True:
        ptxgen.softmax(x)
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
has_begun.wait()
"""
    assert call(sys.executable, "-c", script).stderr == ""


def test_importing_loads_no_framework_and_no_driver():
    script = """
import sys, ptxgen
assert not {"torch", "triton", "cupy"} & set(sys.modules)
assert "libcuda" not in open("/proc/self/maps").read()
"""
    done = call(sys.executable, "-c", script)
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
@pytest.mark.parametrize("of_b", [(), (1,), (3,), (2, 1), (2, 3)])
def test_matmul_takes_a_batch_whose_axes_are_stored_in_any_order(order, of_b, normal):
    def stored(*shape):
        axes = [axis for axis in order if axis < len(shape)]
        return normal(*np.take(shape, axes)).transpose(np.argsort(axes))

    a, b = stored(2, 3, 4, 5), stored(*of_b, 5, 6)
    assert_close(ptxgen.matmul(a, b), a.astype("f8") @ b)
