"""Python functions as hooks, and `map`, against float64."""

import re

import numpy as np
import pytest
from harness import assert_close

import ptxgen
from ptxgen import dsl

ARCHS = ["sm_75", "sm_80", "sm_90a", "sm_100a", "sm_120a"]


def card(arch, **options):
    return ptxgen.Device("cpu", arch=arch, processors=4, **options)


def test_map_broadcasts(normal, device):
    gate, up = normal(5, 1, 33).astype("f2"), normal(7, 1).astype("f2")
    wanted = gate.astype("f8") / (1 + np.exp(-gate.astype("f8"))) * up

    def swiglu(g, u):
        return g / (1 + dsl.exp(-g)) * u

    got = ptxgen.map(swiglu, gate, up)
    assert got.dtype == "f2"
    assert_close(got, wanted, "f16")
    assert_close(ptxgen.map(swiglu, gate, up, out=np.empty(wanted.shape, "f4")), wanted)
    own = ptxgen.map(swiglu, *(ptxgen.tensor(each, "f32", device) for each in (gate, up)))
    assert_close(own.numpy(), wanted)
    assert ptxgen.map(swiglu, gate[:0], up).shape == (0, 7, 33)
    with pytest.raises(ptxgen.ShapeError, match="does not broadcast"):
        ptxgen.map(swiglu, gate, normal(5))


@pytest.mark.parametrize(
    "function",
    [
        lambda i, w, x, b: i * x + w,
        lambda i, w, x, b: i / 2 + w * 0.5,
        lambda i, w, x, b: (i // 4) * (i % -3),
        lambda i, w, x, b: w // i + 2**40,
        lambda i, w, x, b: ~b & (i < x),
        lambda i, w, x, b: b * x - b * i,
    ],
)
def test_an_integer_meets_a_float_as_in_pytorch(function):
    torch = pytest.importorskip("torch")
    arrays = [
        torch.tensor([-7, 2, 9], dtype=torch.int32),
        torch.tensor([2**33 + 1, -5, 3]),
        torch.tensor([0.5, 2.5, -1]),
        torch.tensor([False, False, True]),
    ]
    torch.testing.assert_close(ptxgen.map(function, *arrays), function(*arrays))


def test_map_loses_nothing_silently():
    with pytest.raises(ptxgen.ArgumentError, match="gives f32, which out's s32 cannot hold"):
        ptxgen.map(lambda i: i / 2, np.ones(3, "i4"), out=np.ones(3, "i4"))
    with pytest.raises(ptxgen.ArgumentError, match="not complex64"):
        ptxgen.map(lambda z: z, np.ones(3, "c8"))
    half, byte = np.float16([100]), np.int8([100])
    assert ptxgen.map(lambda h, f: h * f, half, np.float32([1000])) == 1e5
    assert ptxgen.map(lambda h: dsl.f32(h) * 1000, half) == 1e5
    assert ptxgen.map(lambda b, n: b * 100 << n, byte, np.int64([40])) == 10000 << 40
    assert ptxgen.map(lambda a, b: a > b, np.uint64([2**63 + 5]), np.uint32([1]))
    with pytest.raises(ptxgen.BuildError, match="must be f32, not f64"):
        ptxgen.map(lambda x: dsl.exp(x), np.ones(1))
    assert ptxgen.map(lambda x: x + 1e-12, np.ones(1)) == 1 + 1e-12


def test_a_hook_follows_its_closure():
    x = np.ones(4, "f4")
    for factor in [2, 3, 2]:
        assert (ptxgen.map(lambda v: v * factor, x) == factor).all()  # noqa: B023
        assert ptxgen.matmul(x, x, epilogue=lambda v, *_: v * factor) == 4 * factor  # noqa: B023


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("rows", [1, 300])
def test_an_epilogue_is_part_of_the_one_launch(arch, rows, normal):
    a, b = normal(rows, 72).astype("f2"), normal(72, 264).astype("f2")
    bias, s, t = normal(264), normal(rows), normal(264, rows).astype("f2").T
    with ptxgen.trace() as launches:
        got = ptxgen.matmul(
            a,
            b,
            bias=bias,
            activation="relu",
            inputs=[s, t],
            epilogue=lambda x, row, col, s, t: x * s[row] + t[row, col],
            device=card(arch, sanitize=True),
        )
    assert len(launches) == 1
    assert_close(got, np.maximum(a.astype("f8") @ b + bias, 0) * s[:, None] + t, "f16")


def test_linear_gives_a_hook_only_its_own_inputs(normal):
    x, w, gamma, s = normal(5, 64), normal(24, 64), normal(64), normal(64)
    got = ptxgen.linear(
        x,
        w,
        norm=gamma,
        inputs=[s],
        prologue=lambda x, rms, row, col, s: x * s[col] * rms,
        epilogue=lambda y, row, col, s: y + col,
    )
    assert_close(got, (x.astype("f8") * gamma * s) @ w.T + np.arange(24))


def test_a_wide_index_cannot_wrap_into_range():
    x, places = np.ones(4, "f4"), np.int64([2**32])
    with pytest.raises(ptxgen.KernelFault, match="an index is outside"):
        ptxgen.matmul(x, x, inputs=[places, x], epilogue=lambda v, r, c, at, x: x[at[r]])


def masked(q, k, v, mask):
    weights = np.exp(q.astype("f8") @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) * mask
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def mmas_of(device):
    lines = device.profile()
    return sum(
        each.instructions for each in lines if re.search(r"mma(_async|\.sync|\.cta)", each.text)
    )


@pytest.mark.parametrize("arch", ARCHS)
def test_a_hidden_tile_costs_no_mma(arch, normal):
    q, k, v = normal(3, 2, 1536, 64).astype("f2")

    def count(**options):
        device = card(arch, profile=True)
        with ptxgen.trace() as launches:
            ptxgen.attention(q, k, v, device=device, **options)
        assert len(launches) == 1 and ("wgmma" in launches[0].ptx) == (arch == "sm_90a")
        return mmas_of(device)

    everything = count(mask_mod=lambda batch, head, query, key: query >= 0)
    assert (
        count(mask_mod=lambda batch, head, query, key: query // 384 == key // 384) * 4 == everything
    )
    assert count(mask_mod=lambda batch, head, query, key: False) == 0 < everything


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("queries, causal", [(1, False), (333, False), (333, True)])
def test_scattered_tiles(arch, dtype, queries, causal, normal):
    """Runs of every length, consumers that disagree, and rows that see nothing."""
    q, (k, v) = normal(2, 2, queries, 64).astype(dtype), normal(2, 2, 2, 900, 64).astype(dtype)
    hidden = np.kron(normal(2, 6, 5) > 0, np.ones((64, 192), bool))[:, :queries, :900]
    hidden |= normal(*hidden.shape) > 1
    lengths = np.int32([900, 701])
    v[1, :, 701:] = np.nan
    got = ptxgen.attention(
        q,
        k,
        v,
        causal=causal,
        key_lengths=lengths,
        inputs=[hidden],
        mask_mod=lambda batch, head, query, key, hidden: ~hidden[head, query, key],
        device=card(arch, sanitize=True),
    )
    query, key = np.ogrid[:queries, :900]
    for item, length in enumerate(lengths):
        seen = ~hidden & (key <= (query + length - queries if causal else length))
        wanted = masked(q[item], k[item, :, :length], v[item, :, :length], seen[..., :length])
        assert_close(got[item], wanted, "f16" if dtype == "f2" else "f32")


@pytest.mark.parametrize("arch", ARCHS)
def test_a_mask_over_pages_and_a_window(arch, normal):
    q, (k, v) = normal(1, 2, 300, 64).astype("f2"), normal(2, 1, 2, 800, 64).astype("f2")
    order = np.random.default_rng(0).permutation(50).astype("i4")
    pools = np.empty((2, 50, 2, 16, 64), "f2")
    pools[:, order] = np.stack([k, v]).reshape(2, 2, 50, 16, 64).swapaxes(1, 2)
    got = ptxgen.attention(
        q,
        *pools,
        causal=True,
        window=411,
        block_table=order[None],
        key_lengths=np.int32([790]),
        mask_mod=lambda batch, head, query, key: (query // 64 + key // 150) % 3 != 0,
        device=card(arch, sanitize=True),
    )
    query, key = np.ogrid[:300, :800]
    behind = query + 490 - key
    seen = (behind >= 0) & (behind < 411) & ((query // 64 + key // 150) % 3 != 0)
    assert_close(got, masked(q, k, v, seen), "f16")
