"""Each library's way to compute a case, and the float64 answer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Callable, NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import triton_kernels
from .binding import Ops
from .cases import Attention, Case, Gemm, Rows
from .report import OURS
from .triton_kernels import Tiling

EPS = 1e-5


class Contender(NamedTuple):
    library: str
    run: Callable[..., Tensor]
    """Takes an output, which it may ignore, and the inputs. Returns the result."""


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def gemm_contenders(case: Gemm, ops: Ops) -> Iterator[Contender]:
    def upright(b: Tensor) -> Tensor:
        return b.T if case.trans_b else b

    def ours(c: Tensor, a: Tensor, b: Tensor, *bias: Tensor) -> Tensor:
        ops.call("matmul_bias_gelu" if bias else "matmul", c, a, upright(b), *bias)
        return c

    def plain(c: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return torch.mm(a, upright(b), out=c)

    def in_two_kernels(c: Tensor, a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return gelu(torch.addmm(bias, a, upright(b), out=c))

    def fused(c: Tensor, a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return torch._addmm_activation(bias, a, upright(b), use_gelu=True)

    def in_triton(tiling: Tiling, c: Tensor, a: Tensor, b: Tensor, *bias: Tensor) -> Tensor:
        tiles = triton.cdiv(case.m, tiling.tile[0]) * triton.cdiv(case.n, tiling.tile[1])
        launch = triton_kernels.matmul[(tiles,)]
        sizes = (case.m, case.n, case.k)
        constants = (case.trans_b, case.bias_gelu, *tiling.tile)
        launch(c, a, b, bias[0] if bias else c, *sizes, *constants, **tiling.options())
        return c

    yield Contender(OURS, ours)
    if case.bias_gelu:
        yield Contender("cuBLAS + GELU", in_two_kernels)
        yield Contender("cuBLASLt", fused)
    else:
        yield Contender("cuBLAS", plain)
    for tiling in triton_kernels.matmul_tilings(case):
        yield Contender("Triton", partial(in_triton, tiling))


def attention_contenders(case: Attention, ops: Ops) -> Iterator[Contender]:
    def ours(o: Tensor, *qkv: Tensor) -> Tensor:
        ops.call("attention", o, *qkv, case.causal)
        return o

    def in_torch(backend: SDPBackend, o: Tensor, *qkv: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(
                *qkv, is_causal=case.causal, enable_gqa=case.heads != case.kv_heads
            )

    def in_triton(tiling: Tiling, o: Tensor, *qkv: Tensor) -> Tensor:
        # The heads of a group are taken as more queries, so it must have no mask.
        queries = case.queries * case.heads // case.kv_heads
        grid = (triton.cdiv(queries, tiling.tile[0]), case.batch * case.kv_heads)
        constants = (case.causal, case.head_dim, *tiling.tile)
        triton_kernels.attention[grid](o, *qkv, queries, case.keys, *constants, **tiling.options())
        return o

    yield Contender(OURS, ours)
    yield Contender("cuDNN", partial(in_torch, SDPBackend.CUDNN_ATTENTION))
    yield Contender("flash", partial(in_torch, SDPBackend.FLASH_ATTENTION))
    for tiling in triton_kernels.attention_tilings(case):
        yield Contender("Triton", partial(in_triton, tiling))


def rows_in_torch(case: Rows, x: Tensor, *vectors: Tensor) -> Tensor:
    if case.kernel == "softmax":
        return torch.softmax(x, -1)
    if case.kernel == "bias-gelu":
        return gelu(x + vectors[0])
    norm = functional.layer_norm if case.kernel == "layernorm" else functional.rms_norm
    return norm(x, (case.cols,), *vectors, eps=EPS)


def row_contenders(case: Rows, ops: Ops) -> Iterator[Contender]:
    def ours(y: Tensor, *inputs: Tensor) -> Tensor:
        ops.call(case.kernel.replace("-", "_"), y, *inputs)
        return y

    def in_triton(warps: int, y: Tensor, x: Tensor, *vectors: Tensor) -> Tensor:
        first, second, *_ = *vectors, x, x
        launch = triton_kernels.over_rows[(case.rows,)]
        padded = triton.next_power_of_2(case.cols)
        launch(y, x, first, second, case.cols, case.kernel, padded, num_warps=warps)
        return y

    yield Contender(OURS, ours)
    yield Contender("PyTorch", lambda y, *inputs: rows_in_torch(case, *inputs))
    for warps in (4, 16):
        yield Contender("Triton", partial(in_triton, warps))


def contenders(case: Case, ops: Ops) -> Iterator[Contender]:
    """A library may enter several times, and then its best counts."""
    if isinstance(case, Gemm):
        return gemm_contenders(case, ops)
    if isinstance(case, Attention):
        return attention_contenders(case, ops)
    return row_contenders(case, ops)


def attend(case: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """One head at a time, since all the scores together would not fit."""
    o = torch.empty_like(q)
    for head in range(case.heads):
        shared = head * case.kv_heads // case.heads
        scores = q[:, head] @ k[:, shared].mT * case.head_dim**-0.5
        if case.causal:
            positions = torch.arange(case.keys, device=q.device)
            scores.masked_fill_(positions[None, :] > positions[:, None], -torch.inf)
        o[:, head] = torch.softmax(scores, -1) @ v[:, shared]
    return o


def reference(case: Case, *inputs: Tensor) -> Tensor:
    exact = [tensor.double() for tensor in inputs]
    if isinstance(case, Gemm):
        product = exact[0] @ (exact[1].T if case.trans_b else exact[1])
        return gelu(product + exact[2]) if case.bias_gelu else product
    if isinstance(case, Attention):
        return attend(case, *exact)
    return rows_in_torch(case, *exact)
