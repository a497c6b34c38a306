"""e4m3 and e5m2: conversions, products, the tensor cores' accumulator, and a KV cache."""

import numpy as np
import pytest
from cards import card, normal, poisoned
from harness import absent, assert_close

import ptxgen

try:
    import ml_dtypes
except ImportError:
    absent("ml_dtypes")

TYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("arch", ["sm_75", "sm_89"])
@pytest.mark.parametrize("step", [1, 3])
def test_conversions_round_to_nearest_and_saturate(name, arch, step):
    device, kind = card(arch), TYPES[name]
    every = np.arange(256, dtype="u1").view(kind)
    wide = ptxgen.copy(every[::step], out=np.empty(len(every[::step]), "f4"), device=device)
    assert np.array_equal(wide, every[::step].astype("f4"), equal_nan=True)

    finite = np.sort(every.astype("f4")[np.isfinite(every.astype("f4"))])
    ties = (finite[1:] + finite[:-1]) / 2
    values = np.r_[
        finite, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), 1e30, -np.inf, np.nan
    ].astype("f4")[::step]
    narrow = ptxgen.copy(values, out=np.empty(len(values), kind), device=device)
    wanted = np.clip(values, finite[0], finite[-1]).astype(kind)
    assert np.array_equal(narrow.astype("f4"), wanted.astype("f4"), equal_nan=True)


def test_tensors_hold_fp8():
    made = ptxgen.tensor([1, 17, 1000], "e4m3", "cpu")
    assert (made.dtype, made.nbytes, made.numpy().tolist()) == ("e4m3", 3, [1, 16, 448])
    assert ptxgen.tensor(np.array([3, 5], TYPES["e5m2"]), device="cpu").dtype == "e5m2"
    assert ptxgen.zeros(2, "e5m2", "cpu").numpy().tolist() == [0, 0]
    assert ptxgen.copy(made, out=np.empty(3, "i4")).tolist() == [1, 16, 448]


def scales_for(kind, m, n, k, rng):
    """The two scales, and the same spread over a and over b."""
    covered = {
        "tensor": [(m, k), (k, n)],
        "rows": [(1, k), (k, 1)],
        "blocks": [(1, 128), (128, 128)],
    }
    scales, spread = [], []
    for (rows, cols), (tall, wide) in zip([(m, k), (k, n)], covered[kind]):
        scales.append(rng.uniform(0.5, 2, (-(-rows // tall), -(-cols // wide))).astype("f4"))
        spread.append(scales[-1].repeat(tall, 0).repeat(wide, 1)[:rows, :cols].astype("f8"))
    return [each.reshape(1) if kind == "tensor" else each for each in scales], spread


@pytest.mark.parametrize("kind", ["tensor", "rows", "blocks"])
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a"])
@pytest.mark.parametrize(
    "m, n, k, of_b", [(1, 200, 384, "e4m3"), (70, 136, 272, "e5m2"), (9, 13, 131, "e4m3")]
)
def test_scaled_matmul(kind, arch, m, n, k, of_b, rng):
    a = rng.standard_normal((m, k)).astype(TYPES["e4m3"])
    b = rng.standard_normal((n, k)).astype(TYPES[of_b]).T
    scales, (a_spread, b_spread) = scales_for(kind, m, n, k, rng)
    wanted = (a.astype("f8") * a_spread) @ (b.astype("f8") * b_spread)
    with ptxgen.trace() as launches:
        c = ptxgen.scaled_matmul(a, b, *scales, device=card(arch))
    assert c.dtype == ml_dtypes.bfloat16
    assert_close(c.astype("f8"), wanted, "bf16")
    (launch,) = launches
    is_in_tensor_memory = "kind::f8f6f4" in launch.ptx
    assert is_in_tensor_memory == (arch == "sm_100a" and m > 64)
    assert (f".e4m3.{of_b}" in launch.ptx or is_in_tensor_memory) == (
        arch not in ["sm_75", "sm_80"]
    )
    assert ("wgmma" in launch.ptx) == (arch == "sm_90a" and k % 16 == 0)

    bias, out = rng.standard_normal(n, "f4"), np.full((m, n), np.nan, "f4")
    ptxgen.scaled_matmul(a, np.ascontiguousarray(b), *scales, bias=bias, out=out, device=card(arch))
    assert_close(out, wanted + bias, "f16")


@pytest.mark.parametrize("arch", ["sm_89", "sm_90a"])
def test_promotion_keeps_the_small_terms_of_a_long_sum(arch):
    """Left in the tensor cores, this sum would stop growing at 2^14."""
    a, one = np.ones((1, 32768), TYPES["e4m3"]), np.ones(1, "f4")
    c = ptxgen.scaled_matmul(
        a, a.T, one, one, out=np.empty((1, 1), "f4"), device=card(arch, sanitize=False)
    )
    assert c.item() == 32768


def test_pytorch_tensors_give_bf16(rng):
    torch = pytest.importorskip("torch")
    a = torch.randn(5, 32).to(torch.float8_e4m3fn)
    c = ptxgen.scaled_matmul(a, a.T, torch.tensor(2.0), torch.tensor([0.25]))
    assert c.dtype == torch.bfloat16
    assert_close(c.double().numpy(), (a.double() @ a.double().T).numpy() / 2, "bf16")


def test_what_is_wrong_is_named():
    a, one = np.ones((4, 256), TYPES["e4m3"]), np.ones(1, "f4")
    for words, operands in {
        "must be e4m3 or e5m2, not f32 and e4m3": (a.astype("f4"), a.T, one, one),
        "they must be .m, k. and .k, n.": (a, a, one, one),
        "a_scale must be f32, not f16": (a, a.T, one.astype("f2"), one),
        r"or \[4, 2\] and \[2, 1\]": (a, a.T, np.ones(4, "f4"), one),
    }.items():
        with pytest.raises(ptxgen.ArgumentError, match=words):
            ptxgen.scaled_matmul(*operands)


@pytest.mark.parametrize("arch, dtype", [("sm_75", "f16"), ("sm_80", "f32"), ("sm_90a", "bf16")])
@pytest.mark.parametrize(
    "name, queries, width", [("e4m3", 1, 128), ("e5m2", 70, 64), ("e4m3", 3, 24)]
)
def test_attention_reads_an_fp8_cache(arch, dtype, name, queries, width, rng):
    device = card(arch)
    q, exact = normal(rng, (2, 4, queries, width), dtype, device)
    k, v = (rng.standard_normal((2, 2, 600, width)).astype(TYPES[name]) for _ in "kv")
    lengths = np.array([600, 75], "i4")
    o = poisoned(q.shape, dtype, device)
    ptxgen.attention(q, k, v, causal=True, key_lengths=lengths, out=o)
    scores = exact @ k.astype("f8").repeat(2, 1).swapaxes(2, 3) / width**0.5
    last_seen = lengths[:, None, None, None] - queries + np.arange(queries)[:, None]
    weights = np.exp(scores) * (np.arange(600) <= last_seen)
    assert_close(
        o.numpy(), weights / weights.sum(-1, keepdims=True) @ v.astype("f8").repeat(2, 1), dtype
    )


def one_mma(arch, shape, a, b, d):
    """A kernel of one instruction, for row-major A, Bᵀ and C. It overwrites C."""
    is_hopper, halves = arch == "sm_90a", d == "f16"
    size, count = 2 if halves else 4, 2 if halves else 4
    sums = ", ".join(f"%d{i}" for i in range(count))
    places = [f"[%c+{i // (count // 2) * 64 * size + i % (count // 2) * 4}]" for i in range(count)]
    operands = f"{{{sums}}}, {{%a0, %a1, %a2, %a3}}"
    multiply = f"""
        mma.sync.aligned.{shape}.row.col.{d}.{a}.{b}.{d} {operands}, {{%b0, %b1}}, {{{sums}}};"""
    if is_hopper:
        multiply = f"""
            mov.u32 %t, tile; mad.lo.u32 %u, %lane, 4, %t;
            setp.lt.u32 %p, %thread, 32;
            @%p st.shared.b32 [%u], %b0; @%p st.shared.b32 [%u+128], %b1;
            fence.proxy.async.shared::cta; bar.sync 0;
            shr.u32 %t, %t, 4; cvt.u64.u32 %descriptor, %t;
            or.b64 %descriptor, %descriptor, 0x80000;
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.{shape}.{d}.{a}.{b} {operands}, %descriptor, 1, 1, 1;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    return f"""
        .version 8.7
        .target {arch}
        .address_size 64
        .entry one(.param .u64 a, .param .u64 b, .param .u64 c) {{
            .shared .align 128 .b8 tile[256];
            .reg .b32 %a<4>, %b<2>, %d<4>, %thread, %lane, %row, %quad, %t, %u;
            .reg .b64 %x, %y, %c, %descriptor;
            .reg .pred %p;
            mov.u32 %thread, %tid.x; and.b32 %lane, %thread, 31; and.b32 %quad, %thread, 3;
            shr.u32 %u, %lane, 2; shr.u32 %row, %thread, 5; mad.lo.u32 %row, %row, 16, %u;
            ld.param.u64 %x, [a]; mad.wide.u32 %x, %row, 32, %x; mad.wide.u32 %x, %quad, 4, %x;
            ld.param.u64 %y, [b]; mad.wide.u32 %y, %u, 32, %y; mad.wide.u32 %y, %quad, 4, %y;
            ld.param.u64 %c, [c]; mad.wide.u32 %c, %row, {8 * size}, %c;
            mad.wide.u32 %c, %quad, {2 * size}, %c;
            ld.global.b32 %a0, [%x]; ld.global.b32 %a1, [%x+256];
            ld.global.b32 %a2, [%x+16]; ld.global.b32 %a3, [%x+272];
            ld.global.b32 %b0, [%y]; ld.global.b32 %b1, [%y+16];
            {" ".join(f"ld.global.b32 %d{i}, {place};" for i, place in enumerate(places))}
            {multiply}
            {" ".join(f"st.global.b32 {place}, %d{i};" for i, place in enumerate(places))}
            ret;
        }}"""


@pytest.mark.parametrize("arch, rows", [("sm_89", 16), ("sm_90a", 64)])
@pytest.mark.parametrize(
    "a, b, d", [("e4m3", "e4m3", "f32"), ("e5m2", "e4m3", "f32"), ("e4m3", "e5m2", "f16")]
)
def test_the_accumulator_has_the_bits_that_mmasim_gives(arch, rows, a, b, d, rng):
    try:
        import torch
        from mmasim.nv_ptx import sim
    except ImportError:
        absent("mmasim")
    shape = f"m{rows}n8k32"
    model = (
        sim.WGMMA("Hopper", f"{shape}.{d}.{a}.{b}")
        if rows == 64
        else sim.MMA("Ada Lovelace", f"{shape}.{d}.{a}.{b}.{d}")
    )
    program = ptxgen.load(one_mma(arch, shape, a, b, d), ptxgen.Device("cpu", arch=arch))
    kinds = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
    has_lost_bits = False
    for trial in range(40):
        # Any bits at all; then fewer and fewer that are large, infinite or NaN; and many zeros.
        x, y = (
            rng.integers(0, 256, (n, 32), "u1") & [0xFF, 0xBF, 0xB7, 0x87][trial % 4]
            for n in (rows, 8)
        )
        x *= rng.random(x.shape) < [1, 0.1][trial // 4 % 2]
        c = (
            rng.standard_normal((rows, 8))
            * 2.0 ** rng.integers(-16, 12, (rows, 8))
            * (trial % 3 != 0)
        )
        c = c.astype({"f32": "f4", "f16": "f2"}[d])
        left, right = torch.from_numpy(x).view(kinds[a]), torch.from_numpy(y).view(kinds[b]).T
        wanted = model(left, right, torch.from_numpy(c)).numpy()
        exact = (left.double() @ right.double()).numpy() + c
        program.launch(x, y, c, grid=1, block=2 * rows)
        assert np.array_equal(c, wanted, equal_nan=True)
        has_lost_bits |= not np.allclose(c, exact, 1e-5, 0, equal_nan=True)
    assert has_lost_bits


@pytest.mark.parametrize("name", ["float8_e4m3", "float8_e4m3fnuz", "float8_e8m0fnu"])
def test_another_fp8_is_not_taken_for_its_bits(name):
    x = np.ones(2, getattr(ml_dtypes, name))
    assert (ptxgen.copy(x) == x).all()
    with pytest.raises(ptxgen.ArgumentError, match=f"{name} cannot be converted"):
        ptxgen.copy(x, out=np.zeros(2, "f4"))
