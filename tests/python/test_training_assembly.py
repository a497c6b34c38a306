"""The kernels of training under the linter, ptxas and the interpreter's counters."""

from collections import Counter

import pytest
from harness import absent, require_programs
from sass import assemble

import ptxgen

try:
    import torch

    import ptxgen.torch
except ImportError:
    absent("PyTorch")

WIDE = pytest.mark.wide


def leaf(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, dtype=dtype, requires_grad=True)


def kernels_of(results):
    with ptxgen.trace() as launches:
        for each in results:
            each.backward(torch.ones_like(each))
    return {each.ptx for each in launches if "backward" in each.name}


def attentions(device, dtype):
    ends = torch.tensor([0, 3]).int()
    for width, value_width in [(64, 64), (128, 128), (192, 128), (256, 256)]:
        q, k, v = (
            leaf(*shape, dtype=dtype)
            for shape in [(3, 3, width), (3, 1, width), (3, 1, value_width)]
        )
        by_head = [each.transpose(0, 1) for each in (q, k, v)]
        for options in [
            {},
            {"causal": True, "window": 2},
            {"causal": True, "softcap": 5.0},
            {"mask": torch.ones(3, 3).bool()},
            {"mask": torch.ones(3, 3), "softcap": 5.0},
        ]:
            yield ptxgen.attention(*by_head, device=device, **options)
        yield ptxgen.packed_attention(q, k, v, ends, ends, causal=True, device=device)


def others(device, dtype):
    ids = torch.tensor([0, 1])
    for cols in [768, 4095, 8192, 8200]:
        x, gamma = leaf(2, cols, dtype=dtype), leaf(cols, dtype=torch.float32)
        sums = {"residual": leaf(2, cols, dtype=torch.float32), "sum": torch.empty(2, cols)}
        yield ptxgen.layer_norm(x, gamma, gamma, device=device, **sums) + sums["sum"]
        yield ptxgen.rms_norm(x, gamma, device=device)
        yield ptxgen.softmax(x, device=device)
        yield ptxgen.cross_entropy(x, ids, device=device)
    yield ptxgen.embedding(x, ids, device=device)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arch, dtype",
    [
        ("sm_90a", torch.bfloat16),
        *(
            pytest.param(a, torch.bfloat16, marks=WIDE)
            for a in ["sm_75", "sm_80", "sm_100", "sm_120"]
        ),
        *(pytest.param(a, torch.float32, marks=WIDE) for a in ["sm_75", "sm_120"]),
    ],
)
def test_every_variant_is_clean_and_none_spills(arch, dtype):
    require_programs("ptxas")
    device = ptxgen.Device("cpu", arch=arch)
    modules = kernels_of(others(device, dtype)) | kernels_of(attentions(device, dtype))
    parameters = [leaf(8, dtype=each) for each in (torch.float32, torch.float16, torch.bfloat16)]
    sum(each.sum() for each in parameters).backward()
    with ptxgen.trace() as launches:
        ptxgen.torch.AdamW(parameters, max_norm=1, device=device).step()
        ptxgen.cross_entropy(torch.ones(1, 50304, dtype=dtype), torch.tensor([0]), device=device)
    complaints = []
    for ptx in modules | {each.ptx for each in launches}:
        found = [str(each) for each in ptxgen.lint(ptx) if each.severity != "note"]
        if found := found + assemble(ptx).complaints():
            complaints.append(ptx[: ptx.index(".version")] + "\n".join(found))
    assert not complaints, "\n\n".join(complaints)


def counters_of(arch, forward):
    """For each kernel of a backward pass, its bank conflicts and the bytes that it moves."""
    device = ptxgen.Device("cpu", arch=arch, processors=4, profile=True)
    kernels_of([forward(device)])
    conflicts, moved = Counter(), Counter()
    for line in device.profile():
        conflicts[line.kernel] += line.bank_conflicts
        moved[line.kernel] += line.global_bytes_moved
    return conflicts, moved


@pytest.mark.parametrize("arch, kept", [("sm_80", 64), ("sm_90a", 128)])
@pytest.mark.parametrize("width", [64, 128])
def test_attention_has_no_bank_conflict_and_reads_each_tile_once_for_a_block(arch, kept, width):
    conflicts, moved = counters_of(
        arch, lambda device: ptxgen.attention(*leaf(3, 512, width), device=device)
    )
    array = 512 * width * 2
    for kernel, gradients in [("attention_backward_dq", 1), ("attention_backward_dk_dv", 2)]:
        assert conflicts[kernel] == 0
        # A thread stores 4 bytes at a time, so each sector of a gradient counts twice.
        least = array * (2 + 2 * gradients + 2 * 512 // kept)
        assert 0.9 * least < moved[kernel] < 1.3 * least


def test_the_rows_are_read_once():
    x, gamma, targets = leaf(512, 1024), leaf(1024), torch.zeros(512).long()
    array = x.numel() * 2
    _, moved = counters_of("sm_90a", lambda device: ptxgen.rms_norm(x, device=device))
    assert moved["rms_norm_backward"] == 3 * array
    _, moved = counters_of("sm_90a", lambda device: ptxgen.softmax(x, device=device))
    assert moved["softmax_backward"] == 3 * array
    # Each row also reads gamma, from the cache.
    _, moved = counters_of(
        "sm_90a", lambda device: ptxgen.layer_norm(x, gamma, gamma, device=device)
    )
    assert moved["layer_norm_backward"] < 5.1 * array
    wide = leaf(8, 65536)
    _, moved = counters_of(
        "sm_90a", lambda device: ptxgen.cross_entropy(wide, targets[:8], device=device)
    )
    assert moved["cross_entropy"] < 1.02 * wide.numel() * 2
