"""Values, control flow, memory and warps in Python kernels, against Python and NumPy."""

import operator

import numpy as np
import pytest
from harness import TARGETS, require_programs
from sass import assemble

import ptxgen
from ptxgen import dsl

F, S = dsl.Buffer[dsl.f32], dsl.Buffer[dsl.s32]
ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor"]
CHECKED = ptxgen.Device("cpu", sanitize=True)


@dsl.kernel(block=1)
def apply(k, function, a: dsl.Buffer, b: dsl.Buffer, out: dsl.Buffer):
    i = k.block_x()
    out[i] = out.dtype(function(a[i], b[i]))


def applied(function, a, b, dtype):
    out = np.empty(len(a), dtype)
    apply[len(a)](function, a, b, out)
    return out


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u4", "u8"])
@pytest.mark.parametrize("name", ARITHMETIC + ["eq", "ne", "lt", "le", "gt", "ge"])
def test_integer_operators_mean_what_pythons_do(name, dtype):
    function = getattr(operator, name)
    numbers = [1, 2, 3, 8, 29] + ([-1, -2, -8, -29] if dtype[0] == "i" else [])
    a, b = (each.ravel().astype(dtype) for each in np.meshgrid([0, *numbers], numbers))
    assert (applied(function, a, b, dtype) == function(a, b)).all()
    for number in numbers:
        typed = a.dtype.type(number)
        assert (applied(lambda x, _: function(x, number), a, b, dtype) == function(a, typed)).all()  # noqa: B023
        assert (applied(lambda _, y: function(number, y), a, b, dtype) == function(typed, b)).all()  # noqa: B023


@pytest.mark.parametrize(
    "function, reference",
    [
        (lambda a, b: (a << 3) + (a >> b) + (1 << b), None),
        (lambda a, b: abs(-a) + ~a + a**3 + a**0, None),
        (lambda a, b: ((a < b) == (a < 0)) | ~(a != 5), None),
        (lambda a, b: dsl.min(a, b) - dsl.max(a, 1), lambda a, b: np.minimum(a, b) - a.clip(1)),
        (lambda a, b: dsl.where(a > b, a, -1), lambda a, b: np.where(a > b, a, -1)),
        (lambda a, b: dsl.mul_wide(a << 20, b << 20), lambda a, b: a.astype("i8") * b << 40),
        (lambda a, b: dsl.mul_high(a << 20, b << 20), lambda a, b: a * b << 8),
        (lambda a, b: dsl.bitcast(dsl.s32, dsl.f32(a)), lambda a, b: a.astype("f4").view("i4")),
    ],
)
def test_more_on_integers(function, reference):
    a, b = np.int32([-7, 5, 0, 100]), np.int32([1, 2, 3, 4])
    assert (applied(function, a, b, "i8") == (reference or function)(a, b)).all()


@pytest.mark.parametrize(
    "function, reference",
    [
        (lambda a, b: (1 - a) / b * np.float32(3) + np.float64(2) * a, None),
        (lambda a, b: a**2 + b**-2 + b**0.5 + b**1.5 + 3**a, None),
        (lambda a, b: dsl.exp(a) + dsl.exp2(a), lambda a, b: np.exp(a) + 2**a),
        (lambda a, b: dsl.log(b) + dsl.log2(b), lambda a, b: np.log(b) + np.log2(b)),
        (lambda a, b: dsl.tanh(a), lambda a, b: np.tanh(a)),
        (lambda a, b: dsl.fma(dsl.sqrt(b), 2, dsl.rsqrt(b)), lambda a, b: 2 * b**0.5 + b**-0.5),
        (lambda a, b: dsl.activate("silu", a), lambda a, b: a / (1 + np.exp(-a))),
        (lambda a, b: dsl.unpack(dsl.f16, dsl.pack(dsl.f16, a, b))[1], lambda a, b: b),
        (lambda a, b: dsl.f32(dsl.e4m3(1.3)) + dsl.f32(dsl.bf16(3)), lambda a, b: 4.25),
    ],
)
def test_floats(function, reference):
    a, b = np.float32([-3, 0.01, 2.5]), np.float32([0.25, 3, 40])
    wanted = (reference or function)(a.astype("f8"), b.astype("f8"))
    np.testing.assert_allclose(applied(function, a, b, "f4"), wanted, rtol=2e-6)


def test_packed_halves():
    def fused(a, b):
        x, y = dsl.Packed(dsl.f16, a), dsl.Packed(dsl.f16, b)
        return (x.fma(y, x) - y * y + x).max(y).word

    a, b = np.float16([1, 2, -3, 4]), np.float16([2, 1, 2, 3])
    got = applied(fused, a.view("u4"), b.view("u4"), "u4").view("f2")
    assert (got == np.maximum(a * b + 2 * a - b * b, b)).all()


def test_control_flow():
    @dsl.kernel(block=32)
    def collatz(k, steps: S, sums: S):
        i = k.thread_x()
        k.return_if(i == 0)
        n, count = k.var(i), k.var(0)
        with k.while_(lambda: n != 1):
            with k.if_(n % 2 == 0):
                n //= 2
            with k.else_():
                n.assign(3 * n + 1)
            count += 1
        steps[i] = count
        with k.for_(-4, dsl.s32(i), 3) as j:
            k.continue_if(j == 2)
            k.break_if(j > 20)
            sums[i] += j

    def steps_of(n):
        return 0 if n <= 1 else 1 + steps_of(3 * n + 1 if n % 2 else n // 2)

    steps, sums = np.zeros((2, 32), "i4")
    collatz[1](steps, sums, device=CHECKED)
    assert steps.tolist() == [steps_of(n) for n in range(32)]
    assert sums.tolist()[1:] == [sum(set(range(-4, min(i, 21), 3)) - {2}) for i in range(1, 32)]


def test_ordinary_python_in_a_block_is_left_alone():
    def add_where(k, condition, x, amount):
        with k.if_(condition):
            x[0] += amount

    @dsl.kernel(block=1)
    def kernel(k, x: S, flag):
        for j in range(3):
            with k.for_(2) as i, k.if_(i == 0):
                v = x[0]
                for j in range(2):  # noqa: B007
                    v = v + j
                    if flag:
                        break
                x[0] = v + sum([j for j in range(3)])
        v = x[0]
        if flag:
            with k.if_(v > 0):
                v = x[0] * 2
                x[0] = v
        else:
            add_where(k, v > 0, x, 100)
        while True:
            with k.if_(False):
                x[0] = -1
            break

    for flag, wanted in [(True, 18), (False, 112)]:
        x = np.zeros(1, "i4")
        kernel[1](x, flag)
        assert x == wanted


def test_a_transpose_through_shared_memory(normal):
    @dsl.kernel(block=(32, 8))
    def transpose(k, x: dsl.View, y: dsl.View):
        rows, cols = x.shape
        top, left = k.block_y() * 32, k.block_x() * 32
        with k.shared_scope():
            tile = k.shared(x.dtype, (32, 33))
            with k.for_(k.thread_y(), 32, 8) as i:
                row, col = top + i, left + k.thread_x()
                tile[i, k.thread_x()] = dsl.load(x.at(row, col), (row < rows) & (col < cols))
            k.barrier()
            with k.for_(k.thread_y(), 32, 8) as i:
                row, col = top + k.thread_x(), left + i
                with k.if_((row < rows) & (col < cols)):
                    y[col, row] = tile[k.thread_x(), i]

    for x in [normal(45, 70), normal(70, 90).astype("f2").T[::2], np.ones((45, 70), bool)]:
        y = np.zeros((70, 45), x.dtype)
        transpose[3, 2](x, y, device=CHECKED)
        assert (y == x.T).all()


def test_warps_atomics_and_vectors(normal):
    @dsl.kernel(block=64)
    def kernel(k, x: F, halves: dsl.Buffer[dsl.f16], out: dsl.View[dsl.f32], counts: S):
        i = k.thread_x()
        own = dsl.load_vector(x + 4 * i, 4)
        dsl.store_floats(halves + 4 * i, own)
        dsl.store_vector(x + 4 * i, dsl.load_floats(halves + 4 * i, 4)[::-1])
        out[0, i] = dsl.warp_reduce("max", own[0], lanes=8)
        out[1, i] = dsl.shuffle("xor", own[0], 1)
        out[2, i] = dsl.f32(k.op("popc.b32", k.ballot(own[0] > 0), result=dsl.u32))
        dsl.atomic("add", counts + i % 3, 1)
        dsl.compare_and_swap(counts + 3, 0, 9)

    x, out, counts = normal(64, 4), np.zeros((3, 64), "f4"), np.zeros(4, "i4")
    before = x.copy()
    kernel[1](x, np.zeros(256, "f2"), out, counts, device=CHECKED)
    first = before[:, 0]
    assert (x == before.astype("f2")[:, ::-1]).all()
    assert (out[0] == first.reshape(8, 8).max(1).repeat(8)).all()
    assert (out[1] == first[np.arange(64) ^ 1]).all()
    assert (out[2] == (first > 0).reshape(2, 32).sum(1).repeat(32)).all()
    assert counts.tolist() == [22, 21, 21, 9]


def test_a_cluster_reduces(normal):
    @dsl.kernel(block=64, cluster=2, arch="sm_90")
    def total(k, x: F, y: F):
        k.await_earlier_kernel()
        k.cluster_barrier()
        i = k.cluster_rank() * k.threads + k.thread_x()
        y[i] = k.cluster_reduce("max", x[i])

    x, y = normal(128), np.zeros(128, "f4")
    total[2](x, y, device=CHECKED)
    assert (y == x.max()).all()


@dsl.kernel(block=2)
def chatty(k, x: dsl.Buffer[dsl.f16], big: dsl.s64):
    i = k.thread_x()
    k.assert_(i < 2, "two threads")
    k.printf("%d: %5.2f %d %d %x 100%% é\n", i, x[i], big, ~i, i == 1)
    k.printf("end\n")


def test_printf(capsys):
    chatty[1](np.float16([1.5, -2]), -(2**40), device=CHECKED)
    assert capsys.readouterr().out.splitlines() == [
        f"0:  1.50 {-(2**40)} {2**32 - 1} 0 100% é",
        f"1: -2.00 {-(2**40)} {2**32 - 2} 1 100% é",
        "end",
        "end",
    ]


@pytest.mark.parametrize("arch", TARGETS)
def test_printf_and_assertions_assemble(arch):
    require_programs("ptxas")
    assert "warning" not in assemble(chatty.ptx(arch)).log
    assert [each for each in chatty.lint(arch) if each.severity != "note"] == []
    assert ptxgen.load(chatty.ptx(arch), "cpu").entries == ["chatty"]


def test_the_profile_names_lines_of_python():
    @dsl.kernel(block=32)
    def conflicted(k, y: F):
        tile = k.shared(dsl.f32, 1024)
        tile[k.thread_x() * 32] = 1
        y[k.thread_x()] = 2

    device = ptxgen.Device("cpu", profile=True)
    conflicted[1](np.zeros(32, "f4"), device=device)
    (worst,) = [line for line in device.profile() if line.bank_conflicts]
    assert worst.source_text == "tile[k.thread_x() * 32] = 1" and worst.source_file == __file__
    (note,) = [each for each in conflicted.lint() if each.rule == "bank-conflict"]
    assert (note.file, note.line) == (__file__, worst.source_line)


def test_what_a_trace_made_is_refused_afterwards():
    kept = {}

    @dsl.kernel(block=32)
    def first(k, x: F):
        tile = dsl.SharedTile(k, dsl.TileFormat(dsl.f32, (8, 8)))
        kept.update(k=k, x=x, i=k.thread_x(), tile=tile, block=k.if_(True))
        with kept["block"]:
            x[k.thread_x()] = 0

    first.ptx()
    uses = [
        lambda: kept["k"].barrier(),
        lambda: kept["k"].threads,
        lambda: kept["x"][0],
        lambda: kept["i"] + 1,
        lambda: kept["tile"].at(0, 0),
        lambda: kept["block"].__enter__(),
    ]
    for use in uses:
        for run in [use, dsl.kernel(block=1)(lambda k: use()).ptx]:  # noqa: B023
            with pytest.raises(ptxgen.BuildError, match="from an earlier trace"):
                run()
