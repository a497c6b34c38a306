"""rope, project_qkv, embedding, argmax and sample; and grouped_matmul, for the experts."""

import numpy as np
import pytest
from cards import card, normal, poisoned
from harness import assert_close, rounded
from weights import quantized

import ptxgen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def turned(x, positions, frequencies, interleaved):
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2])
        if interleaved
        else (np.s_[..., : len(frequencies)], np.s_[..., len(frequencies) :])
    )
    pairs = (x[first] + 1j * x[second]) * np.exp(
        1j * positions[:, None, None] * frequencies.astype("f8")
    )
    y = np.empty_like(x)
    y[first], y[second] = pairs.real, pairs.imag
    return y


def rms_norm(x, gamma):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gamma


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype, width", [("f32", 128), ("bf16", 64), ("f16", 10)])
def test_rope_is_right_at_far_positions(interleaved, dtype, width, rng):
    device = card(worst_error=True)
    positions = np.array([0, 1, 131071, 2**31 - 1, -5])
    x, exact = normal(rng, (5, 7, width), dtype, device)
    usual = 5e5 ** (-np.arange(0, width, 2) / width)
    y = ptxgen.rope(x, positions, 5e5, interleaved, out=poisoned(x.shape, dtype, device))
    assert_close(y.numpy(), turned(exact, positions, usual, interleaved), dtype)
    given = rng.random(width // 2, "f4")
    ptxgen.rope(
        x[:, 1:], positions.astype("i4"), frequencies=given, interleaved=interleaved, out=x[:, 1:]
    )
    exact[:, 1:] = turned(exact[:, 1:], positions, given, interleaved)
    assert_close(x.numpy(), exact, dtype)


@pytest.mark.parametrize(
    "formats, width, interleaved, has_norms",
    [
        (["plain"] * 3, 64, False, False),
        (["plain"] * 3, 128, False, True),
        (["plain"] * 3, 80, True, False),
        (["q4_k", "q4_k", "q6_k"], 32, True, True),
        (["q8_0"] * 3, 256, False, False),
        (["q4_0", "plain", "gptq-act-order"], 8, False, False),
    ],
)
@pytest.mark.parametrize(
    "arch, dtype, tokens", [("sm_90a", "bf16", 1), ("sm_75", "f32", 3), ("sm_90a", "f16", 140)]
)
def test_project_qkv(formats, width, interleaved, has_norms, arch, dtype, tokens, rng):
    device = card(arch) if tokens < 100 else ptxgen.Device("cpu", arch=arch, sanitize=True)
    x, exact = normal(rng, (tokens, 256), dtype, device)
    vectors = (
        {"norm": 256, "q_bias": 3 * width, "v_bias": width} | {"q_norm": width, "k_norm": width}
        if has_norms
        else {"norm": 256}
    )
    options, given = {}, {}
    for name, size in vectors.items():
        options[name], given[name] = normal(rng, size, dtype, device)
    positions, slots = rng.integers(0, 131072, tokens), rng.permutation(150)[:tokens].astype("i4")
    weights, wanted = [], []
    for name, format, heads in zip("qkv", formats, [3, 1, 1]):
        shape = heads * width, 256
        w, values = (
            normal(rng, shape, dtype, device, 1 / 16)
            if format == "plain"
            else quantized(format, *shape, rng, device)[:2]
        )
        y = rounded(rms_norm(exact, given["norm"]), dtype) @ values.T + given.get(f"{name}_bias", 0)
        y = y.reshape(tokens, heads, width)
        y = rms_norm(y, given[f"{name}_norm"]) if f"{name}_norm" in given else y
        frequencies = 1e4 ** (-np.arange(0, width, 2) / width)
        weights.append(ptxgen.constant(w))
        wanted.append(y if name == "v" else turned(y, positions, frequencies, interleaved))

    cache = poisoned((150, 2, 1, width), dtype, device)
    with ptxgen.trace() as launches:
        q = ptxgen.project_qkv(
            x,
            *weights,
            positions,
            cache[:, 0],
            cache[:, 1],
            slots=slots,
            interleaved=interleaved,
            **options,
        )
    assert len(launches) == (3 if "gptq-act-order" in formats else 1) * (1 + (tokens > 16))
    stored = cache.numpy()
    for got, each in zip([q.numpy(), stored[slots, 0], stored[slots, 1]], wanted):
        assert_close(got, each, dtype)
    assert np.isnan(np.delete(stored, slots, 0)).all()


def test_project_qkv_stores_fp8_at_its_positions(rng):
    device = card()
    (x, exact), (w, values) = (normal(rng, shape, "bf16", device) for shape in [(2, 64), (32, 64)])
    keys, stored = (ptxgen.zeros((4, 2, 16), "e4m3", device) for _ in "kv")
    ptxgen.project_qkv(x, w, w, w, np.array([3, 0]), keys, stored)
    assert np.allclose(stored.numpy()[[3, 0]].reshape(2, 32), exact @ values.T, 1 / 16, 2**-9)
    assert not stored.numpy()[1:3].any()
    with pytest.raises(ptxgen.ArgumentError, match=r"positions\[1\] is 4, and k_cache has 4 rows"):
        ptxgen.project_qkv(x, w, w, w, np.array([3, 4]), keys, stored)
    with device.capture() as graph:
        ptxgen.project_qkv(x, w, w, w, np.array([3, 2**32]), keys, stored)
    with pytest.raises(ptxgen.KernelFault, match="trap"):
        graph.replay()


@pytest.mark.parametrize("width", [1, 33, 4096])
def test_embedding(width, rng):
    table, ids = rng.standard_normal((9, width)).astype("f2"), rng.integers(0, 9, (2, 3))
    assert np.array_equal(ptxgen.embedding(table, ids, device=card()), table[ids])
    wide = ptxgen.embedding(table, ids.astype("i4").T, out=np.empty((3, 2, width), "f4"))
    assert np.array_equal(wide, table[ids.T])
    with pytest.raises(ptxgen.ArgumentError, match=r"ids\[1\] is -1, and the table has 9 rows"):
        ptxgen.embedding(table, np.array([0, -1]))


@pytest.mark.parametrize("cols", [1, 33, 1000, 50257])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_argmax_takes_the_first_of_equals_and_any_nan(cols, dtype, rng):
    x = rng.integers(-9, 9, (6, cols)).astype(dtype)
    x[1], x[2], x[3, cols // 2 :], x[4, -1] = -np.inf, rng.choice([0.0, -0.0], cols), np.nan, np.inf
    found = ptxgen.argmax(x.reshape(2, 3, cols), device=card())
    assert found.dtype == "i4" and found.ravel().tolist() == x.argmax(-1).tolist()
    assert ptxgen.argmax(x[5]).shape == ()


@pytest.mark.parametrize(
    "options, kept",
    [
        ({}, 7),
        ({"temperature": 3}, 7),
        ({"top_k": 3}, 3),
        ({"top_p": 0.8}, 4),
        ({"top_k": 3, "top_p": 0.8}, 2),
        ({"top_p": 1e-9}, 1),
    ],
)
def test_sample_follows_the_distribution(options, kept):
    shares = np.array([0.06, 0.42, 0.03, 0, 0.25, 0.12, 0.1, 0.02])
    with np.errstate(divide="ignore"):
        logits = (np.log(shares) + 1000).astype("f4")
    wanted = shares ** (1 / options.get("temperature", 1)) * (shares >= np.sort(shares)[-kept])
    wanted /= wanted.sum()
    draws = 8000
    counts = np.bincount(
        ptxgen.sample(np.broadcast_to(logits, (draws, 8)), seed=1, **options), minlength=8
    )
    assert (np.abs(counts - draws * wanted) <= 4 * np.sqrt(draws * wanted * (1 - wanted))).all()


def test_sample_depends_on_its_seed_and_advances_its_offset():
    logits, offset = np.zeros((4, 50000), "f2"), np.zeros(1, "i8")

    def draw(**options):
        return tuple(ptxgen.sample(logits, device=card(), **options))

    first = draw(offset=offset)
    assert len({first, draw(offset=offset), draw(seed=1), draw(seed=2**64 - 1)}) == 4
    assert offset == 2 and draw() == first and len(set(first)) == 4
    assert draw(temperature=0) == (0, 0, 0, 0)
    odd = np.array([[0, np.nan], [-np.inf, -np.inf], [5, np.inf], [1, 2]], "f4")
    assert ptxgen.sample(odd, temperature=1e-40, top_p=0.5).tolist() == [-1, -1, 1, 1]
    for mistake in [{"temperature": -1}, {"top_k": -1}, {"top_p": 0}, {"offset": logits}]:
        with pytest.raises(ptxgen.ArgumentError, match=next(iter(mistake))):
            draw(**mistake)


@pytest.mark.parametrize("arch, dtype", [("sm_75", "f32"), ("sm_80", "f16"), ("sm_90a", "bf16")])
@pytest.mark.parametrize("groups, rows", [(1, 5), (5, 400), (100, 30), (1024, 9)])
def test_one_graph_serves_every_routing(arch, dtype, groups, rows, rng):
    device = card(arch)
    (a, left), (b, right) = (normal(rng, s, dtype, device) for s in [(rows, 72), (groups, 40, 72)])
    offsets, c = np.zeros(groups, "i4"), poisoned((rows, 40), dtype, device)
    with ptxgen.trace() as launches, device.capture() as graph:
        ptxgen.grouped_matmul(a, b.transpose(), offsets, out=c)
    assert len(launches) == 1
    for last in [rows, rows // 2, 0]:
        offsets[:] = np.sort(np.r_[rng.integers(0, last + 1, groups - 1), last])
        graph.replay()
        wanted = np.zeros((rows, 40))
        for group, (start, end) in enumerate(zip([0, *offsets], offsets)):
            wanted[start:end] = left[start:end] @ right[group].T
        assert_close(c.numpy(), wanted, dtype)
    offsets[-1] = rows + 1
    with pytest.raises(ptxgen.KernelFault, match="trap"):
        graph.replay()
    with pytest.raises(ptxgen.ArgumentError, match=f"is {rows + 1}, and offsets must rise"):
        ptxgen.grouped_matmul(a, b.transpose(), offsets)


def test_caches_may_interleave_but_not_overlap():
    x, caches = np.ones((4, 16), "f4"), np.zeros((5, 2, 1, 16), "f4")
    start = x, *[np.eye(16, dtype="f4")] * 3, np.arange(4), caches[:4, 0]
    ptxgen.project_qkv(*start, caches[:4, 1])
    assert (caches[:4, 1] == 1).all()
    with pytest.raises(ptxgen.ArgumentError, match="may share memory"):
        ptxgen.project_qkv(*start, caches[1:, 0])
