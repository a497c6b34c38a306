"""The Triton peers: plain kernels with pointer loads, each with a few tilings to try."""

# mypy: disable-error-code="untyped-decorator"
from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

from .cases import Attention, Gemm


class Tiling(NamedTuple):
    tile: tuple[int, ...]
    warps: int
    stages: int

    def options(self) -> dict[str, int]:
        return {"num_warps": self.warps, "num_stages": self.stages}


def matmul_tilings(case: Gemm) -> list[Tiling]:
    """Rows, columns and depth."""
    if case.dtype == "f32":
        return [Tiling((128, 128, 16), 8, 3), Tiling((64, 64, 32), 4, 3)]
    if case.m <= 16:
        return [Tiling((16, 32, 256), 4, 4), Tiling((16, 64, 128), 4, 4)]
    return [Tiling((128, 256, 64), 8, 3), Tiling((128, 128, 64), 4, 4), Tiling((64, 64, 128), 4, 4)]


def attention_tilings(case: Attention) -> list[Tiling]:
    """Queries and keys."""
    if case.queries == 1:
        return [Tiling((16, 128), 4, 3)]
    if case.head_dim > 128:
        return [Tiling((128, 64), 8, 2)]
    return [Tiling((128, 128), 8, 2), Tiling((128, 64), 8, 3)]


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    # The tanh form, as (1 + tanh u) / 2 is the sigmoid of 2u.
    return x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))


@triton.jit
def matmul(
    c: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    bias: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TRANS_B: tl.constexpr,
    BIAS_GELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    # Tiles go down bands of eight, so that neighbours in time share operands in L2.
    in_band = 8 * tl.cdiv(n, COLS)
    top = tl.program_id(0) // in_band * 8
    height = tl.minimum(tl.cdiv(m, ROWS) - top, 8)
    place = tl.program_id(0) % in_band
    rows = (top + place % height) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = place // height * COLS + tl.arange(0, COLS)[None, :]
    across = tl.arange(0, DEPTH)[None, :]
    down = tl.arange(0, DEPTH)[:, None]
    a += rows * k + across
    b += cols * k + down if TRANS_B else down * n + cols
    sums = tl.zeros((ROWS, COLS), tl.float32)
    for done in range(0, k, DEPTH):
        left = tl.load(a, (rows < m) & (across < k - done), 0.0)
        right = tl.load(b, (down < k - done) & (cols < n), 0.0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
        a += DEPTH
        b += DEPTH if TRANS_B else DEPTH * n
    if BIAS_GELU:
        sums = gelu(sums + tl.load(bias + cols, cols < n, 0.0).to(tl.float32))
    tl.store(c + rows * n + cols, sums.to(c.dtype.element_ty), (rows < m) & (cols < n))


@triton.jit
def attention(
    o: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    CAUSAL: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """A block takes ROWS of the queries that share one head of keys, the last tiles first."""
    top = (tl.num_programs(0) - 1 - tl.program_id(0)) * ROWS
    rows = top + tl.arange(0, ROWS)[:, None]
    dims = tl.arange(0, WIDTH)[None, :]
    mine = (tl.program_id(1) * queries + rows) * WIDTH + dims
    query = tl.load(q + mine, rows < queries, 0.0)
    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, WIDTH), tl.float32)
    whole = (top if CAUSAL else keys) // STEP * STEP
    end = tl.minimum(top + ROWS, keys) if CAUSAL else keys
    # First the steps that need no mask, then the rest.
    for masked in tl.static_range(2):
        for first in range(whole if masked else 0, end if masked else whole, STEP):
            seen = first + tl.arange(0, STEP)
            theirs = (tl.program_id(1) * keys + seen[:, None]) * WIDTH + dims
            key = tl.load(k + theirs, seen[:, None] < keys, 0.0) if masked else tl.load(k + theirs)
            scores = tl.dot(query, tl.trans(key)) * (1.4426950408889634 / WIDTH**0.5)
            if masked:
                is_visible = seen[None, :] <= rows if CAUSAL else seen[None, :] < keys
                scores = tl.where(is_visible, scores, -float("inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
            weights = tl.exp2(scores - higher[:, None])
            decay = tl.exp2(peak - higher)
            total = total * decay + tl.sum(weights, 1)
            value = (
                tl.load(v + theirs, seen[:, None] < keys, 0.0) if masked else tl.load(v + theirs)
            )
            sums = tl.dot(weights.to(value.dtype), value, sums * decay[:, None])
            peak = higher
    tl.store(o + mine, (sums / total[:, None]).to(o.dtype.element_ty), rows < queries)


@triton.jit
def over_rows(
    y: tl.tensor,
    x: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    cols: tl.tensor,
    KERNEL: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """A block takes a row. `first` and `second` are the vectors that the kernel has, if any."""
    col = tl.arange(0, PADDED)
    is_inside = col < cols
    row = tl.load(x + tl.program_id(0) * cols + col, is_inside, 0.0).to(tl.float32)
    if KERNEL == "softmax":
        row = tl.where(is_inside, row, -float("inf"))
        row = tl.exp(row - tl.max(row, 0))
        row *= 1 / tl.sum(row, 0)
    elif KERNEL == "bias-gelu":
        row = gelu(row + tl.load(first + col, is_inside).to(tl.float32))
    else:
        if KERNEL == "layernorm":
            row = tl.where(is_inside, row - tl.sum(row, 0) / cols, 0.0)
        row *= tl.rsqrt(tl.sum(row * row, 0) / cols + 1e-5)
        row *= tl.load(first + col, is_inside).to(tl.float32)
        if KERNEL == "layernorm":
            row += tl.load(second + col, is_inside).to(tl.float32)
    tl.store(y + tl.program_id(0) * cols + col, row.to(y.dtype.element_ty), is_inside)
