"""linear, with plain weights and with each quantised format."""

import numpy as np
import pytest
from cards import card, normal, poisoned
from harness import TARGETS, assert_close, rounded
from weights import GGUF, INT4, gguf_blocks, gguf_package, int4_tensors, quantized

import ptxgen

FORMATS = GGUF + INT4
TOKENS = [1, 8, 64, 512]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def silu(x):
    return x / (1 + np.exp(-x))


def rms_norm(x, gamma, eps=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gamma


def depth_of(format):
    """It ends within a slice of 128, if the format allows that."""
    return {"awq": 384, "gptq": 352, "gptq-act-order": 384}.get(
        format, 512 if "_k" in format else 352
    )


def weights_of(format, rows, cols, rng, dtype, device):
    if format == "plain":
        return normal(rng, (rows, cols), dtype, device, cols**-0.5)
    return quantized(format, rows, cols, rng, device)[:2]


@pytest.mark.parametrize("format", FORMATS)
def test_in_f32_every_weight_is_exact(format, rng):
    cols = depth_of(format)
    w, values, _ = quantized(format, 24, cols, rng)
    assert (w.shape, w.format) == ((24, cols), format if format in GGUF else "int4")
    assert np.array_equal(ptxgen.linear(np.eye(cols, dtype="f4"), w), values.T.astype("f4"))
    assert np.array_equal(ptxgen.embedding(w, np.arange(24)[::-1]), values[::-1].astype("f4"))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "arch, dtype",
    [
        ("sm_90a", "bf16"),
        *(
            pytest.param(
                arch, dtype, marks=pytest.mark.slow if arch == "sm_80" else pytest.mark.wide
            )
            for arch in TARGETS
            for dtype in ["f32", "f16", "bf16"]
            if (arch, dtype) != ("sm_90a", "bf16")
        ),
    ],
)
def test_each_format_from_one_token_to_a_prefill(format, arch, dtype, rng):
    device, cols, rows = card(arch), depth_of(format), 136 if format in INT4 else 139
    w, values, _ = quantized(format, rows, cols, rng, device)
    for tokens in TOKENS:
        x, exact = normal(rng, (tokens, cols), dtype, device)
        y = ptxgen.linear(x, w, out=poisoned((tokens, rows), dtype, device))
        assert_close(y.numpy(), exact @ values.T, dtype)


@pytest.mark.parametrize("format", ["plain", *GGUF, "awq"])
@pytest.mark.parametrize("tokens, processors", [(1, 16), (8, 4), (64, 1)])
def test_the_main_loop_reads_the_weights_once_without_bank_conflicts(
    format, tokens, processors, rng
):
    device = ptxgen.Device("cpu", arch="sm_90a", processors=processors, profile=True)
    w, _ = weights_of(format, 256, 2048, rng, "bf16", device)
    x, _ = normal(rng, (tokens, 2048), "bf16", device)
    with ptxgen.trace() as launches:
        ptxgen.linear(x, w, up=w)
    text = launches[0].ptx.splitlines()
    lines = [line for line in device.profile() if line.kernel == "linear"]
    loads = [line for line in lines if "ld.shared" in line.text and ".f32" not in line.text]
    assert sum(line.bank_conflicts for line in loads) == 0
    assert (tokens == 64) == any("wgmma" in line for line in text)
    copies = [line for line in lines if "cp.async" in line.text]
    if tokens != 64:
        assert sum(line.global_bytes_used for line in copies) == 2 * w.nbytes
    if tokens == 1:
        assert sum(line.global_bytes_moved for line in copies) <= 1.05 * 2 * w.nbytes


@pytest.mark.parametrize("format", FORMATS)
def test_weights_take_about_the_bytes_of_their_file(format, rng):
    for cols, group in [(2048, 128), (2048, 32)] + [(576, 64)] * ("_k" not in format):
        w, _, in_file = quantized(format, 64, cols, rng, group=group)
        assert w.nbytes <= 1.1 * in_file


@pytest.mark.parametrize("format", ["plain", "q4_k", "gptq-act-order"])
@pytest.mark.parametrize("tokens", [1, 5, 150])
@pytest.mark.parametrize("arch, dtype", [("sm_90a", "f16"), ("sm_75", "bf16"), ("sm_86", "f32")])
def test_all_that_it_fuses(format, tokens, arch, dtype, rng):
    device = card(arch)
    (w, w_values), (up, up_values) = (weights_of(format, 72, 256, rng, dtype, device) for _ in "12")
    x, x_values = normal(rng, (tokens, 256), dtype, device)
    (gamma, gamma_values), (bias, bias_values) = (normal(rng, n, dtype, device) for n in (256, 72))
    y, y_values = normal(rng, (tokens, 72), dtype, device)
    with ptxgen.trace() as launches:
        ptxgen.linear(
            x, ptxgen.constant(w), bias, up=up, activation="silu", norm=gamma, residual=y, out=y
        )
    normed = rounded(rms_norm(x_values, gamma_values), dtype)
    gated = silu(normed @ w_values.T + bias_values) * (normed @ up_values.T)
    assert_close(y.numpy(), gated + y_values, dtype)
    # Two orders cannot share a launch.
    assert len(launches) == (1 + (tokens > 16)) * (1 + (format == "gptq-act-order"))


@pytest.mark.parametrize("depth", [0, 1, 37, 64])
@pytest.mark.parametrize("tokens", [(), (0,), (3,), (2, 20)])
def test_any_shape_and_layout_of_plain_weights(depth, tokens, rng):
    x, w, up = (
        rng.standard_normal(s, "f4") for s in [(*tokens, depth), (depth, 11), (11, depth + 1)]
    )
    w, up, gamma = w.T, up[:, 1:], rng.standard_normal(depth, "f4")
    device = card("sm_80")
    assert_close(ptxgen.linear(x, up, device=device), x.astype("f8") @ up.T)
    normed = rms_norm(x.astype("f8"), gamma) if depth else x
    y = ptxgen.linear(x, w, up=up, activation="relu", norm=gamma, device=device)
    assert_close(y, np.maximum(normed @ w.T, 0) * (normed @ up.T))


def test_a_gate_and_its_up_may_differ_in_format(rng):
    (w, w_values, _), (up, up_values, _) = (quantized(f, 16, 256, rng) for f in ["q6_k", "q4_0"])
    x = rng.standard_normal((2, 256), "f4")
    assert_close(ptxgen.linear(x, w, up=up), (x @ w_values.T) * (x @ up_values.T))


@pytest.mark.parametrize("size", [1e-30, 1e30, 3e38])
def test_the_norm_takes_rows_of_any_size(size, rng):
    x = (rng.uniform(-1, 1, (2, 64)) * size).astype("f4")
    w, gamma = rng.standard_normal((8, 64), "f4"), np.ones(64, "f4")
    assert_close(ptxgen.linear(x, w, norm=gamma), rms_norm(x.astype("f8"), gamma) @ w.T)


@pytest.mark.parametrize("format", ["plain", "q5_k"])
def test_batch_invariant_rows_have_the_same_bits_alone(format, rng):
    device = card(sanitize=False)
    w, _ = weights_of(format, 200, 1024, rng, "bf16", device)
    x, gamma = (normal(rng, shape, "bf16", device)[0] for shape in [(130, 1024), 1024])
    for up in [None, w]:
        options = {"norm": gamma, "up": up, "batch_invariant": True}
        results = [
            ptxgen.linear(x[:n], w, out=poisoned((n, 200), "f32", device), **options).numpy()
            for n in (1, 9, 130)
        ]
        assert all(np.array_equal(each, results[-1][: len(each)]) for each in results)


def test_only_constant_weights_are_fetched_before_the_wait(rng):
    device = card()
    x, w = (normal(rng, shape, "bf16", device)[0] for shape in [(1, 64), (16, 64)])

    def fetches_early(weights):
        with ptxgen.trace() as launches:
            ptxgen.linear(x, weights)
        return launches[0].ptx.index("cp.async") < launches[0].ptx.index("griddepcontrol.wait")

    promised = ptxgen.constant(w)
    assert fetches_early(promised) and fetches_early(ptxgen.quantize(w, "q8_0"))
    assert not fetches_early(w)
    ptxgen.linear(x, ptxgen.copy(w))
    ptxgen.linear(x, ptxgen.constant(ptxgen.copy(w)))
    ptxgen.softmax(w, out=w)
    with pytest.raises(ptxgen.KernelFault, match="missing-grid-wait"):
        ptxgen.linear(x, promised)


@pytest.mark.parametrize("format", ["q4_0", "q5_0", "q8_0"])
def test_quantize_rounds_as_gguf_does(format, rng):
    gguf = gguf_package()
    w = rng.standard_normal((50, 160), "f4")
    w[3] = 0
    kind = gguf.GGMLQuantizationType[format.upper()]
    wanted = gguf.dequantize(gguf.quantize(w, kind), kind)
    assert np.array_equal(ptxgen.embedding(ptxgen.quantize(w, format), np.arange(50)), wanted)


def test_a_repeated_call_tells_formats_of_one_size_apart(rng):
    x = rng.standard_normal((1, 128), "f4")
    for format in ["q4_0", "mxfp4", "awq", "gptq-act-order", "gptq-act-order", "q4_0"]:
        w, values, _ = quantized(format, 8, 128, rng, group=32)
        assert_close(ptxgen.linear(x, w), x @ values.T)


def test_what_is_wrong_is_named(rng):
    blocks, _ = gguf_blocks("q4_0", 8, 64, rng)
    gptq, _ = int4_tensors("gptq", 8, 256, rng)
    w, x = ptxgen.Quantized.from_gguf(blocks, "Q4_0"), np.ones((1, 64), "f4")
    from_gguf, from_gptq = ptxgen.Quantized.from_gguf, ptxgen.Quantized.from_gptq
    for words, mistake in {
        "no weight format 'iq2_xs'; GGUF's are q4_0": lambda: from_gguf(blocks, "iq2_xs"),
        "a multiple of 34 bytes. for q8_0": lambda: from_gguf(blocks, "q8_0"),
        "blocks must be u8, not f32": lambda: from_gguf(x, "q4_0"),
        "qweight must be .depth, features / 8": lambda: ptxgen.Quantized.from_awq(
            gptq["qweight"], gptq["qzeros"], gptq["scales"]
        ),
        "qzeros must have shape .2, 1": lambda: from_gptq(**{**gptq, "qzeros": gptq["qweight"]}),
        "g_idx.128. is 2, and there are 2 groups": lambda: from_gptq(
            **{**gptq, "g_idx": gptq["g_idx"] + 1}
        ),
        "a multiple of 16 columns": lambda: from_gptq(**{**gptq, "g_idx": np.arange(256) // 131}),
        "x has shape .1, 63. and w has shape .8, 64": lambda: ptxgen.linear(x[:, 1:], w),
        "up has shape .1, 64": lambda: ptxgen.linear(x, w, up=x),
        "x is f32, and w is f16": lambda: ptxgen.linear(x, x.astype("f2")),
        "a multiple of 32": lambda: ptxgen.quantize(x[:, :40], "q8_0"),
        "w holds inf": lambda: ptxgen.quantize(x * np.inf, "q8_0"),
        "for q4_k, use llama.cpp": lambda: ptxgen.quantize(x, "q4_k"),
    }.items():
        with pytest.raises(ptxgen.ArgumentError, match=words):
            mistake()
