"""What Blackwell's instructions compute, in the forms that no other compiler's kernel has."""

import numpy as np
import pytest
from blackwell_ptx import EIGHT, STORE, aligned, in_tensor_memory, kernel, mma
from harness import absent
from numpy.testing import assert_array_equal

import ptxgen

try:
    import ml_dtypes
except ImportError:
    absent("ml_dtypes")

NARROW = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
}
RANDOM = np.random.default_rng(0)


def run(ptx, x, y, grid=1, cluster=1):
    """Gives y, which must be the same with the sanitizer and without."""
    assert [str(each) for each in ptxgen.lint(ptx) if each.severity != "note"] == []
    results = []
    for sanitize in [False, True]:
        both = aligned(x), aligned(y)
        ptxgen.load(ptx, "cpu").launch(*both, grid=grid, cluster=cluster, sanitize=sanitize)
        results.append(both[1].numpy().view(y.dtype))
    assert_array_equal(*results)
    return results[0]


def columns_after(body, x, dtype):
    return run(in_tensor_memory(body), x.view("u4"), np.zeros((128, 8), "u4")).view(dtype)


def halves(*shape):
    return RANDOM.integers(-4, 5, shape) / 2


@pytest.mark.parametrize(
    "shape, rows",
    [
        ("128x128b", np.arange(128)),
        ("64x128b.warpx2::02_13", np.r_[:64, :64]),
        ("64x128b.warpx2::01_23", np.r_[:32, :32, 32:64, 32:64]),
        ("32x128b.warpx4", np.r_[:32, :32, :32, :32]),
    ],
)
def test_a_copy_spreads_its_rows(shape, rows):
    x = np.arange(1024, dtype="u4").reshape(128, 8)
    copy = "@%is_first tcgen05.cp.cta_group::1."
    y = columns_after(f"{copy}128x256b [%columns], %a; {copy}{shape} [%columns], %a;", x, "u4")
    assert_array_equal(y, np.c_[x[rows, :4], x[:, 4:]])


def test_a_store_unpacks_halves_and_a_load_packs_them():
    x = RANDOM.integers(0, 2**16, (128, 16), "u2")
    store = f"""tcgen05.st.sync.aligned.32x32b.x8.unpack::16b.b32 [%own], {EIGHT};
        tcgen05.wait::st.sync.aligned;"""
    assert_array_equal(columns_after(store, x, "u4") & 0xFFFF, x[:, :8])
    packing = in_tensor_memory(store).replace(
        "ld.sync.aligned.32x32b.x8", "ld.sync.aligned.32x32b.x8.pack::16b"
    )
    assert_array_equal(run(packing, x.view("u4"), np.zeros((128, 8), "u4")).view("u2"), x)


def test_signs_lanes_left_out_and_scaled_accumulators():
    x = halves(128, 16).astype("f2")
    product = x.astype("f8") @ x[:8].T
    left_out = np.array([0, 0xFFFF0000, 1, 0x80000001], "u4")
    body = "".join(f"mov.b32 %r{8 + i}, {word};" for i, word in enumerate(left_out))
    body += mma("f16", (1, 0, 0), "0")
    body += mma("f16", (1, 0, 0), "{%r8, %r9, %r10, %r11}, 1, 2", flags=1 << 14)
    is_kept = np.unpackbits(left_out.view("u1"), bitorder="little")[:, None] == 1
    assert_array_equal(columns_after(body, x, "f4"), np.where(is_kept, 1, 1 / 4 - 1) * product)


def test_integers():
    x = RANDOM.integers(-128, 128, (128, 32), "i1")
    y = columns_after(mma("i8", (2, 1, 0), "0"), x, "i4")
    assert_array_equal(y, x.astype(int) @ x[:8].view("u1").T)


@pytest.mark.parametrize("name, number", [("e2m3", 3), ("e3m2", 4), ("e2m1", 5)])
def test_narrow_floats_are_packed_in_shared_memory_and_padded_in_tensor_memory(name, number):
    x = RANDOM.integers(0, 256, (128, 32), "u1")
    width = 4 if name == "e2m1" else 6
    bits = np.unpackbits(x.reshape(128, 2, 16), axis=2, bitorder="little")[..., : 16 * width]
    packed = np.packbits(bits.reshape(128, 32, width), axis=2, bitorder="little")[..., 0]
    padded = x >> 2 & 15 if name == "e2m1" else x & 63
    a, b, in_bytes = (each.view(NARROW[name]).astype("f8") for each in (packed, packed[:8], padded))
    types = 1, number, number
    assert_array_equal(columns_after(mma("f8f6f4", types, "0"), x, "f4"), a @ b.T)
    from_tensor_memory = STORE + "\n" + mma("f8f6f4", types, "0", a="[%columns+8]")
    assert_array_equal(columns_after(from_tensor_memory, x, "f4"), in_bytes @ b.T)


def each_pair(body, x):
    """`body` takes two words in %r0 and %r1, or both in %d0, and leaves two in the same."""
    ptx = kernel(
        f"""mov.u32 %r8, %ctaid.x; mad.lo.u32 %r8, %r8, 32, %t;
        mad.wide.u32 %x, %r8, 8, %x; mad.wide.u32 %y, %r8, 8, %y;
        ld.global.v2.b32 {{%r0, %r1}}, [%x]; mov.b64 %d0, {{%r0, %r1}};
        {body}
        st.global.v2.b32 [%y], {{%r0, %r1}};""",
        threads=32,
    )
    x = np.resize(x, (-(-len(x) // 64) * 32, 2)).astype("f4")
    return x, run(ptx, x, np.zeros_like(x), grid=len(x) // 32)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_conversions_round_to_nearest_and_saturate(name):
    every = np.sort(
        np.arange(64, dtype="u1")[: 16 if name == "e2m1" else 64].view(NARROW[name]).astype("f4")
    )
    ties = (every[1:] + every[:-1]) / 2
    values = np.r_[every, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), 1e9, -np.inf]
    x, y = each_pair(
        f"""{{ .reg .b{8 if name == "e2m1" else 16} %pair;
        cvt.rn.satfinite.{name}x2.f32 %pair, %r1, %r0; cvt.rn.f16x2.{name}x2 %r2, %pair; }}
        mov.b32 {{%h0, %h1}}, %r2; cvt.f32.f16 %r0, %h0; cvt.f32.f16 %r1, %h1;""",
        values,
    )
    assert_array_equal(y, x.clip(every[0], every[-1]).astype(NARROW[name]).astype("f4"))


@pytest.mark.parametrize("rounding, to_integer", [("rz", np.floor), ("rp", np.ceil)])
def test_scales_round_to_powers_of_two(rounding, to_integer):
    x, y = each_pair(
        f"""cvt.{rounding}.satfinite.ue8m0x2.f32 %h0, %r1, %r0; cvt.rn.bf16x2.ue8m0x2 %r2, %h0;
        shl.b32 %r0, %r2, 16; and.b32 %r1, %r2, 0xffff0000;""",
        np.outer([1, 1.01, 1.99], 2.0 ** np.arange(-130, 128)).ravel(),
    )
    assert_array_equal(y, 2.0 ** to_integer(np.log2(x.astype("f8"))).clip(-127, 127))


def test_pairs_of_floats_and_three_inputs():
    x, y = each_pair(
        "fma.rn.f32x2 %d1, %d0, %d0, %d0; sub.f32x2 %d1, %d1, %d0; mov.b64 {%r0, %r1}, %d1;",
        halves(64),
    )
    assert_array_equal(y, x * x)
    x, y = each_pair(
        "max.abs.f32 %r2, %r0, %r1, 1.0; min.f32 %r1, %r0, %r1, -0.5; mov.b32 %r0, %r2;",
        halves(64),
    )
    assert_array_equal(y, np.c_[abs(x).max(1).clip(1, None), x.min(1).clip(None, -0.5)])


def test_a_bulk_store_clears_just_its_range():
    ptx = kernel(
        """mad.lo.u32 %r0, %t, 4, %tile; st.shared.b32 [%r0], 7; bar.sync 0;
        @%is_first_warp st.bulk.weak.shared::cta [%tile+40], 200, 0; bar.sync 0;
        ld.shared.b32 %r1, [%r0]; mad.wide.u32 %y, %t, 4, %y; st.global.b32 [%y], %r1;"""
    )
    y = run(ptx, np.zeros(1, "u4"), np.ones(128, "u4"))
    assert_array_equal(y, np.r_[[7] * 10, [0] * 50, [7] * 68])


@pytest.mark.parametrize("blocks", [1, 2])
def test_clusters_take_over_those_that_they_cancel(blocks):
    """y counts how often each block's work is done, and x the blocks that began."""
    request = "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
    request += ".multicast::cluster::all" * (blocks - 1)
    ptx = kernel(
        f""".reg .b128 %answer; .reg .pred %asks;
        mov.u32 %r1, %cluster_ctarank; mov.u32 %r0, %ctaid.x; mov.u32 %r2, 0;
        setp.eq.u32 %asks, %r1, 0;
        mbarrier.init.shared.b64 [mbarrier], 1;
        red.global.add.u32 [%x], 1;
    $work:
        mad.wide.u32 %d0, %r0, 4, %y; red.global.add.u32 [%d0], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [mbarrier], 16;
        fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;
        @%asks {request}.b128 [tile], [mbarrier];
    $wait:
        mbarrier.try_wait.parity.shared.b64 %p, [mbarrier], %r2; @!%p bra $wait;
        xor.b32 %r2, %r2, 1;
        ld.shared.v2.b64 {{%d0, %d1}}, [tile]; mov.b128 %answer, {{%d0, %d1}};
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, %answer;
        @%p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r0, %answer;
        add.u32 %r0, %r0, %r1;
        @%p bra $work;
        barrier.cluster.arrive; barrier.cluster.wait;""",
        threads=1,
        cluster=blocks,
    )
    assert [each.rule for each in ptxgen.lint(ptx)] == []
    for sanitize in [False, True]:
        begun, done = np.zeros(1, "u4"), np.zeros(1000, "u4")
        ptxgen.load(ptx, "cpu").launch(begun, done, grid=1000, cluster=blocks, sanitize=sanitize)
        assert_array_equal(done, 1)
        assert 0 < begun < 1000


@pytest.mark.parametrize(
    "body, what",
    [
        ("tcgen05.shift.cta_group::1.down [%columns];", "tcgen05.shift"),
        ("or.b64 %b, %b, 1 << 61;" + mma("tf32", (1, 2, 2), "0"), "32-byte atoms"),
    ],
)
def test_what_does_not_run_is_not_called_a_fault(body, what):
    ptx = in_tensor_memory(body)
    assert {each.severity for each in ptxgen.lint(ptx)} == {"note"}
    with pytest.raises(ptxgen.Unsupported, match=what):
        ptxgen.load(ptx, "cpu").launch(*map(aligned, np.zeros((2, 128, 8), "u4")), grid=1)
