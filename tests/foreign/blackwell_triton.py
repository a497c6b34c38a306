"""Triton kernels that take the tensor cores of sm_100, in each way that its compiler has."""

import triton
import triton.language as tl


@triton.jit
def gemm(a, b, c, k, a_row, a_col, b_row, b_col, c_row,
         M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):  # fmt: skip
    rows = tl.program_id(0) * M + tl.arange(0, M)
    cols = tl.program_id(1) * N + tl.arange(0, N)
    depth = tl.arange(0, K)
    a += rows[:, None] * a_row + depth * a_col
    b += depth[:, None] * b_row + cols * b_col
    sums = tl.zeros((M, N), c.dtype.element_ty)
    for _ in range(0, k, K):
        sums = tl.dot(tl.load(a), tl.load(b), sums, out_dtype=c.dtype.element_ty)
        a += K * a_col
        b += K * b_row
    tl.store(c + rows[:, None] * c_row + cols, sums)


@triton.jit
def tma_gemm(a, b, c, k, M: tl.constexpr, N: tl.constexpr, SPECIALIZE: tl.constexpr):
    """B is stored N×K."""
    row, col = tl.program_id(0) * M, tl.program_id(1) * N
    sums = tl.zeros((M, N), tl.float32)
    for depth in tl.range(0, k, 64, warp_specialize=SPECIALIZE):
        sums = tl.dot(a.load([row, depth]), b.load([col, depth]).T, sums)
    c.store([row, col], sums)


@triton.jit
def persistent_gemm(
    a, b, c, k, across, tiles, M: tl.constexpr, N: tl.constexpr, SPECIALIZE: tl.constexpr
):
    first, step = tl.program_id(0), tl.num_programs(0)
    for tile in tl.range(first, tiles, step, flatten=True, warp_specialize=SPECIALIZE):
        row, col = tile // across * M, tile % across * N
        sums = tl.zeros((M, N), tl.float32)
        for depth in range(0, k, 64):
            sums = tl.dot(a.load([row, depth]), b.load([col, depth]).T, sums)
        c.store([row, col], sums)


@triton.jit
def scales_of(scales, turn, LENGTH: tl.constexpr, BLOCKS: tl.constexpr, TILED: tl.constexpr):
    """One turn's, stored as [turn, row, block], or in the tiles that tcgen05.cp copies."""
    scales += turn * LENGTH * BLOCKS
    if TILED:
        tile = tl.arange(0, LENGTH // 128)[:, None] * (BLOCKS // 4) + tl.arange(0, BLOCKS // 4)
        row = tile[:, :, None] * 32 + tl.arange(0, 32)
        word = row[:, :, :, None] * 4 + tl.arange(0, 4)
        stored = tl.load(scales + word[:, :, :, :, None] * 4 + tl.arange(0, 4))
        own = stored.trans(0, 3, 2, 1, 4).reshape(LENGTH, BLOCKS)
    else:
        own = tl.load(scales + tl.arange(0, LENGTH)[:, None] * BLOCKS + tl.arange(0, BLOCKS))
    return own


@triton.jit
def scaled_gemm(a, a_scales, b, b_scales, c, turns, A: tl.constexpr, B: tl.constexpr,
                N: tl.constexpr, K: tl.constexpr,
                BLOCK: tl.constexpr, TILED: tl.constexpr):  # fmt: skip
    """One tile of 128 rows. A and B are stored as [turn, row, K], with two fp4 in a byte."""
    A_BYTES: tl.constexpr = K // 2 if A == "e2m1" else K
    B_BYTES: tl.constexpr = K // 2 if B == "e2m1" else K
    rows, cols = tl.arange(0, 128)[:, None], tl.arange(0, N)
    sums = tl.zeros((128, N), tl.float32)
    for turn in range(turns):
        left = tl.load(a + (turn * 128 + rows) * A_BYTES + tl.arange(0, A_BYTES))
        right = tl.load(b + (turn * N + cols) * B_BYTES + tl.arange(0, B_BYTES)[:, None])
        of_left = scales_of(a_scales, turn, 128, K // BLOCK, TILED)
        of_right = scales_of(b_scales, turn, N, K // BLOCK, TILED)
        sums = tl.dot_scaled(left, of_left, A, right, of_right, B, sums)
    tl.store(c + rows * N + cols, sums)


@triton.jit
def attention(q, k, v, out, keys, SPECIALIZE: tl.constexpr):
    first = tl.program_id(0) * q.block_shape[0]
    queries = q.load([first, 0])
    peak = tl.full((q.block_shape[0],), -float("inf"), tl.float32)
    total = tl.zeros_like(peak)
    results = tl.zeros(queries.shape, tl.float32)
    for key in tl.range(0, keys, k.block_shape[0], warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([key, 0]).T) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        results = tl.dot(weights.to(tl.float16), v.load([key, 0]), results * shrink[:, None])
        total, peak = total * shrink + tl.sum(weights, 1), higher
    out.store([first, 0], results / total[:, None])
