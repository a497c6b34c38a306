"""What the linter and ptxas make of a large model's kernels."""

import numpy as np
import pytest
from cards import card
from harness import TARGETS, require_programs
from sass import assemble
from weights import GGUF, INT4, quantized

import ptxgen

pytestmark = pytest.mark.slow
TOKENS = [1, 8, 64, 512]
EACH_TARGET = [pytest.param(a, marks=() if a == "sm_90a" else pytest.mark.wide) for a in TARGETS]


def weights_of(format, rows, dtype, device):
    if format == "plain":
        return ptxgen.constant(ptxgen.empty((rows, 1024), dtype, device))
    return quantized(format, rows, 1024, np.random.default_rng(0), device)[0]


def clean_kernels(device, work):
    """A capture generates the kernels for each number of tokens, and runs none."""
    require_programs("ptxas")
    with ptxgen.trace() as launches, device.capture():
        for tokens in TOKENS:
            work(tokens)
    for ptx in {launch.ptx for launch in launches}:
        assert [str(each) for each in ptxgen.lint(ptx) if each.severity != "note"] == []
        assert assemble(ptx).complaints() == [], ptx[:400]
    return [launch.ptx for launch in launches]


@pytest.mark.parametrize("format", ["plain", *GGUF, *INT4])
@pytest.mark.parametrize(
    "arch, dtype", [("sm_90a", "bf16"), pytest.param("sm_80", "f16", marks=pytest.mark.wide)]
)
def test_a_gated_product(format, arch, dtype):
    device = card(arch, sanitize=False)
    w = weights_of(format, 4096, dtype, device)
    kernels = clean_kernels(
        device,
        lambda n: ptxgen.linear(ptxgen.empty((n, 1024), dtype, device), w, up=w, activation="silu"),
    )
    assert ("wgmma" in kernels[-1]) == (arch == "sm_90a")


@pytest.mark.parametrize("formats", [["plain"] * 3, ["q4_k", "q4_k", "q6_k"]])
@pytest.mark.parametrize("arch", EACH_TARGET)
def test_the_way_to_attention_and_an_fp8_cache(arch, formats):
    device = card(arch, sanitize=False)
    all = [weights_of(f, rows, "f16", device) for f, rows in zip(formats, [4096, 1024, 1024])]
    k, v = (ptxgen.empty((4096, 8, 128), "e4m3", device) for _ in "kv")
    gamma, length = ptxgen.empty(1024, "f16", device), ptxgen.empty(1, "s32", device)
    norms = {"norm": gamma, "q_norm": gamma[:128], "k_norm": gamma[:128]}

    def work(tokens):
        x, at = ptxgen.empty((tokens, 1024), "f16", device), ptxgen.empty(tokens, "s32", device)
        q = ptxgen.project_qkv(x, *all, at, k, v, **norms)
        heads = (each.transpose(0, 1) for each in (q, k, v))
        ptxgen.attention(*heads, causal=True, key_lengths=length)

    assert sum("flash_attention" in ptx for ptx in clean_kernels(device, work)) == len(TOKENS)
