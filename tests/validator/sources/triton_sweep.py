"""Sound Triton kernels that use shared memory in as many ways as its compiler knows."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Persistent, with an epilogue that reduces."""
    across = tl.cdiv(n, BN)
    for tile in range(tl.program_id(0), tl.cdiv(m, BM) * across, tl.num_programs(0)):
        rows = tile // across * BM + tl.arange(0, BM)
        cols = tile % across * BN + tl.arange(0, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            depth = start + tl.arange(0, BK)
            left = tl.load(a + rows[:, None] * k + depth, (rows[:, None] < m) & (depth < k), 0.0)
            right = tl.load(b + depth[:, None] * n + cols, (depth[:, None] < k) & (cols < n), 0.0)
            total = tl.dot(left, right, total)
        total -= tl.max(total, 1)[:, None]
        tl.store(c + rows[:, None] * n + cols, total, (rows[:, None] < m) & (cols < n))


@triton.jit
def matmul_by_descriptors(a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    for row in range(tl.program_id(0) * BM, k, tl.num_programs(0) * BM):
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            total = tl.dot(a.load([row, start]), b.load([0, start]).T, total)
        c.store([row, 0], total.to(tl.float16))


@triton.jit
def attention(q, k, v, o, length, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BQ + tl.arange(0, BQ)
    dims = tl.arange(0, D)
    queries = tl.load(q + rows[:, None] * D + dims)
    peak = tl.full((BQ,), -1e30, tl.float32)
    weight = tl.zeros((BQ,), tl.float32)
    total = tl.zeros((BQ, D), tl.float32)
    for start in range(0, length, BK):
        keys = start + tl.arange(0, BK)
        scores = tl.dot(queries, tl.load(k + keys[:, None] * D + dims).T)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares = tl.exp(scores - higher[:, None])
        decay = tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        values = tl.load(v + keys[:, None] * D + dims)
        total = tl.dot(shares.to(values.dtype), values, total * decay[:, None])
        peak = higher
    tl.store(o + rows[:, None] * D + dims, total / weight[:, None])


@triton.jit
def reductions(x, y, steps, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows, cols = tl.arange(0, ROWS), tl.arange(0, COLS)
    for step in range(steps):
        tile = tl.load(x + step * ROWS * COLS + rows[:, None] * COLS + cols)
        tl.store(y + rows, tl.sum(tile, 1))
        tl.store(y + ROWS + cols, tl.max(tile, 0))
        tl.store(y + ROWS + COLS + rows, tl.argmin(tile, 1))


@triton.jit
def transpose(x, y, width, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows, cols = tl.arange(0, ROWS), tl.arange(0, COLS)
    tile = tl.load(x + rows[:, None] * width + cols)
    tl.store(y + cols[:, None] * width + rows, tile.T)


@triton.jit
def scan_and_sort(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    places = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)
    tile = tl.load(x + places)
    tl.store(y + places, tl.cumsum(tl.sort(tile), 0) + tl.cumsum(tile, 1, reverse=True))


@triton.jit
def count_and_gather(keys, values, counter, out, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    own = tl.load(keys + places)
    ticket = tl.atomic_add(counter, 1)
    tl.store(keys + ticket + tl.arange(0, 64), tl.histogram(own, 64))
    tl.store(out + places, tl.gather(tl.load(values + places), own, 0))
    while tl.atomic_cas(counter + 1, 0, 1) == 1:
        pass
    tl.atomic_xchg(counter + 1, 0)
