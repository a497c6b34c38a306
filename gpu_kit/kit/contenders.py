"""Each library's way to compute a case, and the float64 answer."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import ptxgen

from . import OURS
from .cases import Attention, Backward, Case, Fp8Gemm, Gemm, GroupedGemm, Int4Gemm, Rows

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
EPS = 1e-5
COPY = "copy"

Run = Callable[..., Tensor]
"""Takes an output, which it may ignore, and the inputs. Returns the result."""


class Contest(NamedTuple):
    make: Callable[[], list[Any]]
    """A new output and new inputs."""
    contenders: dict[str, Run]
    reference: Run | None = None
    """Takes those inputs that are PyTorch's, in float64."""


class Contests:
    def __init__(self, place: str, device: ptxgen.Device | None) -> None:
        self._place = place
        self._device = device

    def of(self, case: Case) -> Contest:
        if isinstance(case, Gemm):
            return self._gemm(case)
        if isinstance(case, Attention):
            return self._attention(case)
        if isinstance(case, Rows):
            return self._rows(case)
        if isinstance(case, Backward):
            return self._backward(case.forward)
        if isinstance(case, GroupedGemm):
            return self._grouped(case)
        return self._fp8(case) if isinstance(case, Fp8Gemm) else self._int4(case)

    def _normal(self, dtype: str, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=DTYPES[dtype], device=self._place)

    def _gemm(self, case: Gemm) -> Contest:
        normal = partial(self._normal, case.dtype, *[case.batch] * (case.batch != 1))

        def matrix(rows: int, cols: int, layout: str) -> Tensor:
            return normal(cols, rows).mT if layout == "t" else normal(rows, cols)

        def make() -> list[Tensor]:
            a, b = matrix(case.m, case.k, case.layout[0]), matrix(case.k, case.n, case.layout[1])
            return [normal(case.m, case.n), a, b]

        contenders: dict[str, Run] = {
            OURS: lambda c, a, b: ptxgen.matmul(a, b, out=c, device=self._device),
            "cuBLAS": lambda c, a, b: torch.matmul(a, b, out=c),
        }
        return Contest(make, contenders, torch.matmul)

    def _attention(self, case: Attention) -> Contest:
        def make() -> list[Tensor]:
            sizes = [(case.heads, case.queries)] * 2 + [(case.kv_heads, case.keys)] * 2
            return [self._normal(case.dtype, case.batch, *size, case.head_dim) for size in sizes]

        def ours(o: Tensor, *qkv: Tensor) -> Tensor:
            return ptxgen.attention(*qkv, causal=case.causal, out=o, device=self._device)

        peers = {name: partial(sdpa, case, backend) for name, backend in BACKENDS.items()}
        return Contest(make, {OURS: ours, **peers}, partial(attend, case))

    def _rows(self, case: Rows) -> Contest:
        vectors = {"softmax": 0, "layernorm": 2}.get(case.op, 1)
        shapes = [(case.rows, case.cols)] * 2 + [(case.cols,)] * vectors
        ops: dict[str, Run] = {
            "softmax": ptxgen.softmax,
            "layernorm": ptxgen.layer_norm,
            "rmsnorm": ptxgen.rms_norm,
            "bias-gelu": partial(ptxgen.bias_activation, activation="gelu"),
        }
        contenders: dict[str, Run] = {
            OURS: lambda y, *inputs: ops[case.op](*inputs, out=y, device=self._device),
            "PyTorch": lambda y, *inputs: rows_in_torch(case, *inputs),
            COPY: lambda y, x, *vectors: y.copy_(x),
        }
        return Contest(
            lambda: [self._normal(case.dtype, *shape) for shape in shapes],
            contenders,
            partial(rows_in_torch, case),
        )

    def _backward(self, case: Attention | Rows) -> Contest:
        """The forward pass runs once. All the gradients are timed, and the first is checked."""
        contest = self.of(case)
        peers = {name: run for name, run in contest.contenders.items() if name != COPY}

        @cache
        def forward(name: str, *inputs: Tensor) -> Tensor:
            return peers[name](None, *(each.requires_grad_() for each in inputs))

        def backward(name: str, _: Tensor, gradient: Tensor, *inputs: Tensor) -> Tensor:
            return torch.autograd.grad(forward(name, *inputs), inputs, gradient, retain_graph=True)[
                0
            ]

        def first_gradient(gradient: Tensor, first: Tensor, *others: Tensor) -> Tensor:
            first = first.detach().requires_grad_()
            result = (
                attend(case, first, *others)
                if isinstance(case, Attention)
                else rows_in_torch(case, first, *others)
            )
            return torch.autograd.grad(result, first, gradient)[0]

        def reference(*tensors: Tensor) -> Tensor:
            if isinstance(case, Rows):
                return first_gradient(*tensors)
            heads = zip(*(each.split(1, 1) for each in tensors))
            return torch.cat([first_gradient(*each) for each in heads], 1)

        contenders: dict[str, Run] = {name: partial(backward, name) for name in peers}
        return Contest(
            lambda: [self._normal(case.dtype, 1), *contest.make()], contenders, reference
        )

    def _fp8(self, case: Fp8Gemm) -> Contest:
        m, n, k = case.m, case.n, case.k
        shapes: dict[str, list[tuple[int, ...]]] = {
            "tensor": [(), ()],
            "rows": [(m, 1), (1, n)],
            "blocks": [(m, k // 128), (k // 128, n // 128)],
        }

        def make() -> list[Tensor]:
            a, b = (self._normal("bf16", rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
            scales = [torch.rand(shape, device=self._place) + 1 for shape in shapes[case.scaling]]
            if case.scaling == "blocks":  # cuBLAS wants them column-major
                scales = [each.T.contiguous().T for each in scales]
            return [self._normal("bf16", m, n), a, b.T, *scales]

        def peer(fast: bool, c: Tensor, *inputs: Tensor) -> Tensor:
            return torch._scaled_mm(*inputs, out_dtype=torch.bfloat16, use_fast_accum=fast)

        contenders: dict[str, Run] = {
            OURS: lambda c, *inputs: ptxgen.scaled_matmul(*inputs, out=c, device=self._device),
            "cuBLAS": partial(peer, False),
            "fast accumulation": partial(peer, True),
        }
        return Contest(make, contenders, lambda a, b, s, t: scaled(a, s) @ scaled(b, t))

    def _int4(self, case: Int4Gemm) -> Contest:
        m, n, k = case.m, case.n, case.k
        is_gpu = self._place == "cuda"

        def make() -> list[Any]:
            pairs = torch.randint(256, (n, k // 2), dtype=torch.uint8, device=self._place)
            # With powers of two for scales, the weights are exact in bf16 too.
            scales = (2.0 ** -torch.randint(5, 9, (k // 128, n), device=self._place)).bfloat16()
            codes = torch.stack([pairs & 15, pairs >> 4], -1).view(n, k)
            dense = scaled(codes.bfloat16() - 8, scales.T)
            zeros = torch.full((k // 128, n // 8), 0x7777_7777, dtype=torch.int32)
            ours = ptxgen.Quantized.from_gptq(
                pairs.cpu().view(torch.int32).T, zeros, scales.cpu(), device=self._place
            )
            theirs = is_gpu and (
                torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, 8),
                128,
                torch.stack([scales, torch.zeros_like(scales)], -1),
            )
            return [self._normal("bf16", m, n), self._normal("bf16", m, k), dense, ours, theirs]

        contenders: dict[str, Run] = {
            OURS: lambda c, a, dense, w, _: ptxgen.linear(a, w, out=c, device=self._device),
            "cuBLAS in bf16": lambda c, a, dense, w, _: torch.matmul(a, dense.T, out=c),
        }
        if is_gpu:
            contenders["PyTorch"] = lambda c, a, dense, w, own: torch._weight_int4pack_mm(a, *own)
        return Contest(make, contenders, lambda a, dense: a @ dense.T)

    def _grouped(self, case: GroupedGemm) -> Contest:
        def make() -> list[Tensor]:
            counts = torch.randint(case.experts, (case.m,)).bincount(minlength=case.experts)
            shapes = [(case.m, case.n), (case.m, case.k), (case.experts, case.n, case.k)]
            c, a, b = (self._normal("bf16", *shape) for shape in shapes)
            return [c, a, b.mT, counts.cumsum(0).to(self._place, torch.int32)]

        def reference(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
            groups = a.tensor_split(ends[:-1].long().tolist())
            return torch.cat([rows @ b[expert] for expert, rows in enumerate(groups)])

        contenders: dict[str, Run] = {
            OURS: lambda c, *inputs: ptxgen.grouped_matmul(*inputs, out=c, device=self._device),
            "PyTorch": lambda c, *inputs: torch._grouped_mm(*inputs),
        }
        return Contest(make, contenders, reference)


def scaled(matrix: Tensor, scales: Tensor) -> Tensor:
    """Each scale covers an equal block."""
    scales = torch.atleast_2d(scales)
    blocks = matrix.reshape(len(scales), len(matrix) // len(scales), scales.shape[1], -1)
    return (blocks * scales[:, None, :, None]).view(matrix.shape)


def sdpa(case: Attention, backend: SDPBackend, o: Tensor | None, *qkv: Tensor) -> Tensor:
    q, k, v = qkv
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=case.causal, enable_gqa=case.heads != case.kv_heads
        )


def rows_in_torch(case: Rows, x: Tensor, *vectors: Tensor) -> Tensor:
    if case.op == "softmax":
        return torch.softmax(x, -1)
    if case.op == "bias-gelu":
        return functional.gelu(x + vectors[0], approximate="tanh")
    if case.op == "layernorm":
        return functional.layer_norm(x, (case.cols,), vectors[0], vectors[1], EPS)
    return functional.rms_norm(x, (case.cols,), vectors[0], EPS)


def attend(case: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """One head at a time, since all the scores together would not fit."""
    o = torch.empty_like(q)
    for head in range(q.shape[1]):
        shared = head * case.kv_heads // case.heads
        scores = q[:, head] @ k[:, shared].mT * case.head_dim**-0.5
        if case.causal:
            positions = torch.arange(case.keys, device=q.device)
            scores.masked_fill_(positions[None, :] > positions[:, None], -torch.inf)
        o[:, head] = torch.softmax(scores, -1) @ v[:, shared]
    return o
