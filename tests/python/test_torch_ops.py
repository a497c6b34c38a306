"""The ops as PyTorch's own: opcheck, compile, export, autocast, checkpoints and DDP."""

import copy
import sys
from pathlib import Path

import pytest
from harness import absent, call

import ptxgen

try:
    import torch
    from torch.utils.checkpoint import checkpoint

    import ptxgen.torch
except ImportError:
    absent("PyTorch")

F = torch.nn.functional


@pytest.fixture(autouse=True)
def afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def normal(*shape):
    return torch.randn(shape, requires_grad=True)


def fixed(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


FP8 = torch.float8_e4m3fn
SAMPLES = {
    "matmul": lambda: (normal(2, 3, 8), normal(5, 8).T, normal(5), "gelu"),
    "linear": lambda: (normal(3, 8), normal(4, 8), None, "silu", None, normal(4, 8), normal(8)),
    "bias_activation": lambda: (normal(3, 8), normal(8), "relu"),
    "attention": lambda: (normal(1, 2, 5, 8), normal(1, 1, 7, 8), normal(1, 1, 7, 16), True),
    "packed_attention": lambda: (*(normal(5, 2, 8) for _ in "qkv"), ints(0, 2, 5), ints(0, 3, 5)),
    "softmax": lambda: (normal(3, 8),),
    "layer_norm": lambda: (normal(3, 8), normal(8), normal(8), 1e-5, normal(3, 8), torch.float32),
    "rms_norm": lambda: (normal(3, 8), normal(8)),
    "batch_norm": lambda: (normal(3, 2, 4), normal(2), normal(2)),
    "rope": lambda: (normal(3, 2, 8), ints(0, 4, 9)),
    "embedding": lambda: (normal(5, 8), ints(4, 0, 4)),
    "cross_entropy": lambda: (normal(3, 8), ints(7, -100, 2)),
    "linear_cross_entropy": lambda: (normal(3, 8), normal(5, 8), ints(4, -100, 2)),
    "copy": lambda: (normal(3, 8).T, torch.float16),
    "scaled_matmul": lambda: (fixed(3, 16, dtype=FP8), fixed(8, 16, dtype=FP8).T, fixed(), fixed()),
    "grouped_matmul": lambda: (fixed(5, 8), fixed(2, 8, 4), ints(2, 5)),
    "project_qkv": lambda: (
        fixed(2, 8),
        *fixed(3, 8, 8),
        ints(0, 2),
        fixed(3, 1, 8),
        fixed(3, 1, 8),
    ),
    "argmax": lambda: (fixed(3, 8),),
    "sample": lambda: (fixed(3, 8), 1.0, 0, 1.0, 0, ints(0)),
    "advance": lambda: (ints(1, 2), 3),
}


def test_every_op_has_a_sample():
    ops = {
        name
        for name, each in vars(ptxgen._ops).items()
        if name in ptxgen.__all__ and not isinstance(each, type)
    }
    assert set(SAMPLES) == ops == set(ptxgen._torch_ops.OPS)


@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name, monkeypatch):
    # It compares the inputs before and after, which the CPU cannot do in fp8.
    allclose = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **k: allclose(a.double(), b.double(), **k))
    arguments = [
        each.detach().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each
        for each in SAMPLES[name]()
    ]
    torch.library.opcheck(getattr(torch.ops.ptxgen, name).default, tuple(arguments))


class Block(torch.nn.Module):
    def __init__(self, device=None):
        super().__init__()
        self.device = device
        self.gamma = torch.nn.Parameter(torch.rand(16) + 1)
        self.w = torch.nn.Parameter(torch.randn(48, 16) / 4)

    def forward(self, x, targets):
        normed = ptxgen.rms_norm(x, self.gamma, device=self.device)
        q, k, v = ptxgen.linear(normed, self.w, device=self.device).chunk(3, -1)
        x = x + ptxgen.attention(q, k, v, causal=True, device=self.device)
        return ptxgen.cross_entropy(x, targets, device=self.device)

    def reference(self, x, targets):
        q, k, v = F.linear(F.rms_norm(x, (16,), self.gamma, 1e-5), self.w).chunk(3, -1)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return F.cross_entropy(x.flatten(0, 1), targets.flatten())


def batch(length=9):
    return torch.randn(2, length, 16), torch.randint(16, (2, length))


def assert_trains_alike(function, block, inputs, tolerance=1e-5):
    def results(forward):
        loss = forward(*inputs)
        return loss, torch.autograd.grad(loss, [*block.parameters()])

    torch.testing.assert_close(results(function), results(block.reference), atol=tolerance, rtol=0)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile_has_one_graph_for_any_length(backend):
    block = Block()
    compiled = torch.compile(block, fullgraph=True, backend=backend, dynamic=True)
    assert_trains_alike(compiled, block, batch())
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_trains_alike(compiled, block, batch(13))


def test_compile_needs_no_import_and_no_earlier_call():
    script = """
import ptxgen, torch
x, out = torch.randn(3, 8), torch.empty(3, 8)
torch.compile(lambda: ptxgen.softmax(x, out=out), fullgraph=True, backend="aot_eager")()
torch.testing.assert_close(out, x.softmax(-1))
"""
    call(sys.executable, "-c", script, env={"PYTHONPATH": str(Path(ptxgen.__file__).parents[1])})


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    block, inputs = Block(), batch()
    program = torch.export.export(block, inputs, strict=strict)
    assert "ptxgen.attention" in str(program.graph)
    torch.export.save(program, "block.pt2")
    other = batch()
    torch.testing.assert_close(
        torch.export.load("block.pt2").module()(*other), block.reference(*other)
    )


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast(is_compiled):
    block = Block()
    linear = lambda x: ptxgen.linear(x, block.w)  # noqa: E731
    forward = torch.compile(block, fullgraph=True, backend="aot_eager") if is_compiled else block
    with torch.autocast("cpu"):
        assert linear(fixed(3, 16)).dtype == torch.bfloat16
        with torch.no_grad():
            assert linear(fixed(3, 16)).dtype == torch.bfloat16
    assert_trains_alike(torch.autocast("cpu")(forward), block, batch(), tolerance=0.01)


def test_activation_checkpointing():
    block = Block()
    assert_trains_alike(
        lambda *inputs: checkpoint(block, *inputs, use_reentrant=False), block, batch()
    )


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_backward_pass_has_its_forward_calls_device(is_compiled):
    block = Block()
    forward = torch.compile(block, fullgraph=True, backend="aot_eager") if is_compiled else block
    for arch in ["sm_75", "sm_90a"]:
        block.device = ptxgen.Device("cpu", arch=arch)
        loss = forward(*batch())
        with ptxgen.trace() as launches:
            loss.backward()
        assert "attention_backward_dq" in [each.name for each in launches]
        assert all(f".target {arch}" in each.ptx for each in launches)


def test_what_has_no_derivative_raises():
    x, w = normal(4, 32), fixed(4, 32)
    (slope,) = torch.autograd.grad(ptxgen.softmax(x).square().sum(), x, create_graph=True)
    for result in [
        slope,
        ptxgen.grouped_matmul(x, w.T[None], ints(4)),
        ptxgen.attention(w, w, w, mask=x[:, :4]),
    ]:
        with pytest.raises((RuntimeError, ptxgen.ArgumentError), match="no autograd|no derivative"):
            result.sum().backward()
    for attempt in [
        lambda: ptxgen.matmul(x, w.T, epilogue=lambda y, row, col: y),
        lambda: ptxgen.matmul(w, w.T, inputs=[x], epilogue=lambda y, row, col, x: y),
        lambda: ptxgen.linear(x, ptxgen.quantize(w, "q8_0")),
        lambda: ptxgen.map(lambda y: y, x),
    ]:
        with pytest.raises(ptxgen.ArgumentError, match="no derivative"):
            attempt()


def test_a_bad_target_is_named():
    with pytest.raises(ptxgen.ArgumentError, match="target 1 is 8, and there are 8 classes"):
        ptxgen.cross_entropy(normal(2, 8), ints(0, 8))


def stepped(optimizer, parameters, gradients, after=lambda: None):
    for each in gradients:
        for parameter, gradient in zip(parameters, each):
            parameter.grad = None if gradient is None else gradient.to(parameter.dtype)
        after()
        optimizer.step()


@pytest.mark.parametrize("max_norm", [None, 3.0])
@pytest.mark.parametrize("sizes", [(3, 9001, 1, 0), (8, 20000, 64, 4)])
def test_adamw_follows_pytorchs_in_float64(sizes, max_norm):
    dtypes = [torch.float32, torch.bfloat16, torch.float16, torch.float32]
    ours = [fixed(size, dtype=dtype) for size, dtype in zip(sizes, dtypes)]
    ours += [fixed(4, 6).T, *(fixed(4) for _ in range(70))]
    wide = [each.double() for each in ours]
    gradients = [[torch.randn_like(each) for each in ours] for _ in range(4)]
    gradients[1][0] = None
    options = {"lr": 0.01, "betas": (0.8, 0.95), "weight_decay": 0.1}
    device = ptxgen.Device("cpu", sanitize=True)
    optimizer = ptxgen.torch.AdamW(ours, max_norm=max_norm, device=device, **options)
    with ptxgen.trace() as launches:
        stepped(optimizer, ours, gradients[:1])
    assert [each.name for each in launches].count("adamw") == 1
    saved = copy.deepcopy(optimizer.state_dict())
    optimizer = ptxgen.torch.AdamW(ours, device=device)
    optimizer.load_state_dict(saved)
    stepped(optimizer, ours, gradients[1:])

    norms = []
    clip = lambda: norms.append(torch.nn.utils.clip_grad_norm_(wide, max_norm or torch.inf))  # noqa: E731
    stepped(torch.optim.AdamW(wide, **options), wide, gradients, clip)
    for parameter, truth in zip(ours, wide):
        master = optimizer.state[parameter].get("master", parameter)
        torch.testing.assert_close(master.double(), truth, atol=2e-6, rtol=0)
        assert torch.equal(parameter, master.to(parameter.dtype))
    assert max_norm is None or optimizer.norm == pytest.approx(norms[-1].item(), rel=1e-5)


def test_adamw_keeps_what_others_write_to_a_parameter():
    parameter = torch.ones(4, dtype=torch.bfloat16)
    optimizer = ptxgen.torch.AdamW([parameter], lr=1e-4, weight_decay=0)
    stepped(optimizer, [parameter], [[torch.ones(4)]])
    parameter[0] = 5
    stepped(optimizer, [parameter], [[torch.ones(4)]])
    assert optimizer.state[parameter]["master"].tolist() == pytest.approx([4.9999] + [0.9998] * 3)


def test_accelerate_keeps_the_parameters_and_their_names():
    class Doubling(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    layers = [torch.nn.Linear(8, 16), torch.nn.LayerNorm(16), Doubling(16, 8), torch.nn.RMSNorm(8)]
    model, x = torch.nn.Sequential(*layers), torch.randn(2, 3, 8)
    before, wanted = model.state_dict(keep_vars=True), model(x)
    assert ptxgen.torch.accelerate(model) is model
    after = model.state_dict(keep_vars=True)
    assert [*before] == [*after] and all(before[name] is after[name] for name in before)
    twin = copy.deepcopy(model)
    model[0].weight.data.zero_()
    with ptxgen.trace() as launches:
        torch.testing.assert_close(twin(x), wanted)
    assert len(launches) == 3


@pytest.mark.slow
def test_two_processes_train_as_one():
    script = Path(__file__).with_name("two_processes.py")
    call(sys.executable, script, env={"PYTHONPATH": str(Path(ptxgen.__file__).parents[1])})


def test_weights_that_a_file_leaves_unaligned():
    def unaligned(values):
        stored = bytearray(b"\0" + values.numpy().tobytes())
        return torch.frombuffer(stored, dtype=values.dtype, offset=1).view(values.shape)

    x, w = torch.randn(3, 8), torch.randn(5, 8)
    assert torch.equal(ptxgen.linear(x, unaligned(w)), ptxgen.linear(x, w))
    with pytest.raises(ptxgen.ArgumentError, match="not aligned"):
        ptxgen.softmax(w, out=unaligned(w))
    ours, twin = (torch.nn.Parameter(each) for each in (unaligned(w), w.clone()))
    for each in (ours, twin):
        ptxgen.linear(x, each).sum().backward()
        ptxgen.torch.AdamW([each]).step()
    assert torch.equal(ours, twin) and not torch.equal(ours, w)
