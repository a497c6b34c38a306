"""Every gradient against float64 autograd, on the sanitizing interpreter, as three cards."""

import pytest
from harness import TOLERANCE, absent

import ptxgen

try:
    import torch
except ImportError:
    absent("PyTorch")

F = torch.nn.functional
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
CARDS = {"sm_75": 40, "sm_80": 108, "sm_90a": 132}
ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "gelu-erf": F.gelu,
    "silu": F.silu,
}


class Judge:
    def __init__(self, arch, dtype):
        self.device = ptxgen.Device("cpu", arch=arch, processors=CARDS[arch], sanitize=True)
        self.dtype = dtype

    def normal(self, *shape, scale=1):
        return (torch.randn(shape) * scale).to(TYPES[self.dtype])

    def __call__(self, ours, reference, *inputs):
        """`ours` takes the device and the inputs. Both may give several results."""
        own = [each.detach().requires_grad_() for each in inputs]
        wide = [each.detach().double().requires_grad_() for each in inputs]
        results, wanted = (
            each if isinstance(each, tuple) else (each,)
            for each in (ours(self.device, *own), reference(*wide))
        )
        slopes = [torch.randn_like(each) for each in results]
        with ptxgen.trace() as launches:
            gradients = torch.autograd.grad(results, own, slopes)
        truths = torch.autograd.grad(wanted, wide, [each.double() for each in slopes])
        for got, truth in zip([*results, *gradients], [*wanted, *truths]):
            assert got.shape == truth.shape
            if got.numel():
                error = (got.double() - truth).abs().max()
                assert error <= TOLERANCE[self.dtype] * truth.abs().max()
        return launches


@pytest.fixture(
    params=[
        pytest.param(
            (arch, dtype), id=f"{arch}-{dtype}", marks=[] if is_quick else pytest.mark.slow
        )
        for arch in CARDS
        for dtype in TYPES
        for is_quick in [(arch, dtype) in [("sm_80", "f32"), ("sm_90a", "bf16")]]
    ]
)
def judge(request, monkeypatch):
    torch.manual_seed(0)
    # Whatever a backward pass leaves unwritten shows.
    empty_like = torch.empty_like
    monkeypatch.setattr(torch, "empty_like", lambda *a, **k: empty_like(*a, **k).fill_(torch.nan))
    return Judge(*request.param)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_matmul_with_its_epilogue(judge, activation):
    def ours(device, a, b, bias, residual):
        options = {"activation": activation, "alpha": 0.25, "residual": residual}
        return ptxgen.matmul(a, b, bias=bias, device=device, **options)

    def reference(a, b, bias, residual):
        return ACTIVATIONS[activation](0.25 * a @ b + bias) + residual

    shapes = [(2, 35, 40), (72, 40), (72,), (2, 35, 72)]
    a, b, *rest = (judge.normal(*shape) for shape in shapes)
    judge(ours, reference, a, b.T, *rest)


@pytest.mark.parametrize(
    "left, right",
    [
        ((33, 7), (7, 19)),
        ((7,), (3, 7, 5)),
        ((3, 5, 7), (7,)),
        ((7,), (7,)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((5, 7), (2, 7, 4)),
        ((0, 7), (7, 4)),
        ((5, 0), (0, 4)),
    ],
)
def test_matmul_broadcasts(judge, left, right):
    inputs = judge.normal(*left), judge.normal(*right)
    judge(lambda device, a, b: ptxgen.matmul(a, b, device=device), torch.matmul, *inputs)


@pytest.mark.parametrize("rows", [(), (3, 23)])
def test_the_gated_form_with_its_norm(judge, rows):
    def ours(device, x, w, up, bias, norm, residual):
        options = {"up": up, "norm": norm, "residual": residual, "activation": "silu"}
        return ptxgen.linear(x, w, bias, device=device, **options)

    def reference(x, w, up, bias, norm, residual):
        x = F.rms_norm(x, (64,), norm, 1e-5)
        return F.silu(F.linear(x, w, bias)) * F.linear(x, up) + residual

    w, up = judge.normal(2, 40, 64, scale=1 / 8)
    rest = judge.normal(40), judge.normal(64), judge.normal(*rows, 40)
    judge(ours, reference, judge.normal(*rows, 64), w, up, *rest)


def test_linear_and_bias_activation(judge):
    def ours(device, x, w, bias, of_rows):
        y = ptxgen.linear(x, w, bias, activation="gelu", device=device)
        return ptxgen.bias_activation(y, of_rows, "silu", device=device)

    def reference(x, w, bias, of_rows):
        return F.silu(ACTIVATIONS["gelu"](F.linear(x, w, bias)) + of_rows)

    shapes = [(3, 9, 13), (21, 13), (21,), (9, 1)]
    judge(ours, reference, *(judge.normal(*shape, scale=0.5) for shape in shapes))


ROWS = [(5, 3), (2, 3, 77), (2500, 24), (9, 768), (3, 4099), (5, 8200), (0, 8)]


@pytest.mark.parametrize("shape", ROWS)
def test_softmax(judge, shape):
    ours = lambda device, x: ptxgen.softmax(x, device=device)  # noqa: E731
    judge(ours, lambda x: x.softmax(-1), judge.normal(*shape))


@pytest.mark.parametrize("shape", [*ROWS, (300, 8200)])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_norms(judge, name, shape):
    def ours(device, x, gamma, beta):
        return getattr(ptxgen, name)(x, gamma, beta, device=device)

    def reference(x, gamma, beta):
        return getattr(F, name)(x, shape[-1:], gamma, eps=1e-5) + beta

    judge(ours, reference, judge.normal(*shape) + 2, *judge.normal(2, shape[-1]))


@pytest.mark.parametrize("keeps_sum", [False, True])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_norms_with_a_residual(judge, name, keeps_sum):
    def ours(device, x, residual):
        sums = (torch.empty_like(residual),) * keeps_sum
        keywords = dict(zip(["sum"], sums))
        return getattr(ptxgen, name)(x, residual=residual, device=device, **keywords), *sums

    def reference(x, residual):
        return getattr(F, name)(x + residual, (200,), eps=1e-5), *[x + residual] * keeps_sum

    judge(ours, reference, judge.normal(200, 7).T, torch.randn(7, 200))


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("shape", [(19, 5), (3, 4, 5, 7)])
def test_batch_norm(judge, shape, is_given):
    statistics = torch.rand(2, shape[1]) + 0.5 if is_given else [None] * 2

    def ours(device, x, gamma, beta):
        keywords = dict(zip(["mean", "variance"], statistics))
        return ptxgen.batch_norm(x, gamma, beta, device=device, **keywords)

    def reference(x, gamma, beta):
        wide = statistics.double() if is_given else statistics
        return F.batch_norm(x, *wide, gamma, beta, training=not is_given)

    judge(ours, reference, judge.normal(*shape), *judge.normal(2, shape[1]))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(judge, interleaved):
    positions = torch.tensor([0, 5, 100_000, 3, 77])

    def reference(x):
        angles = positions[:, None, None] * 500.0 ** -(torch.arange(0, 24, 2).double() / 24)
        pairs = x.unflatten(-1, (12, 2)) if interleaved else x.unflatten(-1, (2, 12)).mT
        turned = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * (1j * angles).exp())
        return (turned if interleaved else turned.mT).flatten(-2)

    def ours(device, x):
        return ptxgen.rope(x, positions, 500, interleaved, device=device)

    judge(ours, reference, judge.normal(5, 3, 24))


@pytest.mark.parametrize("shape, depth", [((3, 500), 20), ((7,), 777), ((0,), 4)])
def test_the_embedding(judge, shape, depth):
    ids = (torch.rand(shape) ** 6 * 3000).long()
    ours = lambda device, table: ptxgen.embedding(table, ids, device=device)  # noqa: E731
    judge(ours, lambda table: table[ids], judge.normal(3000, depth))


def targets_for(shape, classes):
    targets = torch.randint(classes, shape)
    targets.view(-1)[1::3] = -100
    return targets


@pytest.mark.parametrize("shape", [(7, 5), (2, 3, 1000), (3, 50257), (2, 16384)])
def test_cross_entropy(judge, shape):
    targets = targets_for(shape[:-1], shape[-1] - 1)
    logits = judge.normal(*shape, scale=3)
    logits[..., -1] = -torch.inf
    judge(
        lambda device, x: ptxgen.cross_entropy(x, targets, device=device),
        lambda x: F.cross_entropy(x.flatten(0, -2), targets.flatten()),
        logits,
    )


@pytest.mark.parametrize("budget", [1 << 30, 20_000, 0])
def test_linear_cross_entropy(judge, budget):
    targets = targets_for((2, 13), 301).int()
    judge(
        lambda device, x, w: ptxgen.linear_cross_entropy(
            x, w, targets, budget=budget, device=device
        ),
        lambda x, w: F.cross_entropy(F.linear(x, w).flatten(0, 1), targets.flatten().long()),
        judge.normal(2, 13, 24),
        judge.normal(301, 24, scale=0.5),
    )


def attend(q, k, v, causal=False, window=0, softcap=None, mask=None, sinks=None, scale=None):
    """Gives the result and the log-sum-exp."""
    k, v = (each.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
    queries, keys = scores.shape[-2:]
    behind = torch.arange(queries)[:, None] + keys - queries - torch.arange(keys)
    if causal:
        scores = scores.where((behind >= 0) & (behind < (window or keys)), -torch.inf)
    # A query that sees no key gives zeros.
    sinks = torch.full((q.shape[-3],), -1e300, dtype=q.dtype) if sinks is None else sinks
    scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    return scores.softmax(-1)[..., :-1] @ v, scores.logsumexp(-1)


def qkv(judge, heads, kv_heads, queries, keys, width, value_width=None, batch=1):
    """They lie as a model's projections leave them."""
    shapes = [
        (queries, heads, width),
        (keys, kv_heads, width),
        (keys, kv_heads, value_width or width),
    ]
    return [judge.normal(batch, *shape).transpose(1, 2) for shape in shapes]


@pytest.mark.parametrize(
    "sizes, options",
    [
        ((2, 2, 150, 201, 64, 64, 2), {}),
        ((4, 2, 201, 201, 128), {"causal": True}),
        ((1, 1, 300, 70, 40), {"causal": True}),
        ((3, 1, 1, 333, 8), {"causal": True}),
        ((2, 1, 290, 330, 32), {"causal": True, "window": 70}),
        ((1, 1, 140, 140, 96), {"causal": True, "softcap": 2.0}),
        ((1, 1, 70, 130, 192, 128), {"scale": -0.05}),
        ((1, 1, 70, 130, 64, 160), {}),
        ((1, 1, 40, 50, 256), {"causal": True}),
        ((2, 2, 5, 0, 16), {}),
        ((2, 2, 0, 5, 16), {}),
    ],
)
def test_attention(judge, sizes, options):
    launches = judge(
        lambda device, *arrays: ptxgen.attention(*arrays, device=device, **options),
        lambda *arrays: attend(*arrays, **options)[0],
        *qkv(judge, *sizes),
    )
    if judge.device.arch == "sm_90a" and judge.dtype != "f32" and "causal" in options:
        assert sum("wgmma" in each.ptx for each in launches) == len(launches) - 1


@pytest.mark.parametrize("kind", ["flags", "terms", "huge"])
def test_attention_with_a_mask_sinks_and_the_log_sum_exp(judge, kind):
    hidden = torch.rand(2, 1, 77, 150) < 0.4
    hidden[:, :, 3] = True
    terms = torch.randn(hidden.shape).masked_fill(hidden, -torch.inf)
    mask = {"flags": ~hidden, "terms": terms, "huge": hidden * -1e30}[kind]
    options = {"mask": mask, "softcap": 9.0}

    def ours(device, q, k, v, sinks=None):
        levels = torch.empty(q.shape[:-1])
        result = ptxgen.attention(
            q, k, v, sinks=sinks, log_sum_exp=levels, device=device, **options
        )
        return result if sinks is None else (result, levels)

    def reference(q, k, v, sinks=None):
        both = attend(q, k, v, sinks=sinks, **options)
        return both[0] if sinks is None else both

    arrays = qkv(judge, 4, 2, 77, 150, 64, batch=2)
    judge(ours, reference, *arrays)
    judge(ours, reference, *arrays, torch.randn(4))


def test_attention_with_key_lengths(judge):
    lengths = [130, 0, 71]
    q, k, v = qkv(judge, 2, 1, 50, 150, 64, batch=3)
    for item, length in enumerate(lengths):
        k[item, :, length:] = v[item, :, length:] = torch.nan

    def ours(device, *arrays):
        own = torch.tensor(lengths).int()
        return ptxgen.attention(*arrays, causal=True, key_lengths=own, device=device)

    def reference(q, k, v):
        items = zip(q, k, v, lengths)
        return torch.stack([attend(q, k[:, :n], v[:, :n], causal=True)[0] for q, k, v, n in items])

    judge(ours, reference, q, k, v)


@pytest.mark.parametrize("options", [{}, {"causal": True, "window": 40}])
def test_packed_attention(judge, options):
    queries, keys = [0, 70, 70, 71, 200, 210], [0, 90, 100, 229, 360, 360]

    def ours(device, q, k, v, sinks):
        offsets = [torch.tensor(each).int() for each in (queries, keys)]
        return ptxgen.packed_attention(q, k, v, *offsets, sinks=sinks, device=device, **options)

    def reference(q, k, v, sinks):
        parts = [
            each.transpose(0, 1).tensor_split(ends[1:], 1)
            for each, ends in [(q, queries), (k, keys), (v, keys)]
        ]
        *whole, (rest, _, _) = zip(*parts)
        results = [attend(*each, sinks=sinks, **options)[0] for each in whole]
        return torch.cat([*results, rest * 0], 1).transpose(0, 1)

    arrays = judge.normal(215, 4, 32), judge.normal(370, 2, 32), judge.normal(370, 2, 32)
    judge(ours, reference, *arrays, torch.randn(4))


def test_gradients_have_the_same_bits_in_any_order_of_blocks():
    torch.manual_seed(0)
    ids = torch.randint(9, (300,))
    leaves = [torch.randn(shape).half().requires_grad_() for shape in [(9, 64), (64,), (64, 64)]]

    def gradients(seed):
        device = ptxgen.Device("cpu", arch="sm_90a", processors=132, sanitize=True, seed=seed)
        table, gamma, w = leaves
        x = ptxgen.layer_norm(ptxgen.embedding(table, ids, device=device), gamma, device=device)
        x = ptxgen.attention(x, ptxgen.linear(x, w / 8, gamma, device=device), x, device=device)
        return torch.autograd.grad(
            ptxgen.linear_cross_entropy(x, table, ids, device=device), leaves
        )

    assert all(map(torch.equal, gradients(1), gradients(2)))
