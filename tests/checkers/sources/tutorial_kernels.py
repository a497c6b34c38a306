"""The kinds of kernel that Triton's tutorials teach, and that the other tests lack."""

import triton
import triton.language as tl


@triton.jit
def add_in_place(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit
def softmax(x, y, rows, cols, BLOCK: tl.constexpr):
    """Persistent, with its loads pipelined."""
    at = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=3):
        scores = tl.load(x + row * cols + at, at < cols, -float("inf"))
        weights = tl.exp(scores - tl.max(scores))
        tl.store(y + row * cols + at, weights / tl.sum(weights), at < cols)


@triton.jit
def dropout_in_place(x, draws, count, share, key, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    draw = tl.rand(key, at)
    tl.store(draws + at, draw, at < count)
    kept = tl.load(x + at, at < count) / (1 - share)
    tl.store(x + at, tl.where(draw > share, kept, 0.0), at < count)


@triton.jit
def layer_norm(x, gain, bias, y, means, scales, cols, BLOCK: tl.constexpr):
    """Takes a row in pieces."""
    row = tl.program_id(0)
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + row * cols + at, at < cols, 0.0)
        sums += values
        squares += values * values
    mean = tl.sum(sums) / cols
    scale = tl.rsqrt(tl.sum(squares) / cols - mean * mean)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        normal = (tl.load(x + row * cols + at, at < cols) - mean) * scale
        result = normal * tl.load(gain + at, at < cols) + tl.load(bias + at, at < cols)
        tl.store(y + row * cols + at, result, at < cols)


@triton.jit
def layer_norm_backward(
    x, gain, means, scales, dy, dx, parts, locks, cols, GROUPS: tl.constexpr, BLOCK: tl.constexpr
):
    """Rows take turns to add the gain's gradient to a row of `parts`, which starts unwritten.

    `locks` has a lock for each group, and then a word for each that says if its row is written.
    """
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    inside, scale = at < cols, tl.load(scales + row)
    normal = (tl.load(x + row * cols + at, inside, 0.0) - tl.load(means + row)) * scale
    incoming = tl.load(dy + row * cols + at, inside, 0.0)
    pulled = incoming * tl.load(gain + at, inside, 0.0)
    drift = (normal * tl.sum(normal * pulled) + tl.sum(pulled)) / cols
    tl.store(dx + row * cols + at, (pulled - drift) * scale, inside)

    lock, part = locks + row % GROUPS, parts + row % GROUPS * cols + at
    total = incoming * normal
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    is_written = tl.load(lock + GROUPS)
    # Every warp must have read the word before one thread sets it.
    tl.debug_barrier()
    if is_written == 0:
        tl.atomic_xchg(lock + GROUPS, 1)
    else:
        total += tl.load(part, inside)
    tl.store(part, total, inside)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def sum_of_parts(parts, total, groups, cols, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = tl.program_id(0) * COLS + tl.arange(0, COLS)
    sums = tl.zeros((ROWS, COLS), tl.float32)
    for first in range(0, groups, ROWS):
        rows = first + tl.arange(0, ROWS)[:, None]
        sums += tl.load(parts + rows * cols + at, (rows < groups) & (at < cols), 0.0)
    tl.store(total + at, tl.sum(sums, 0), at < cols)


@triton.jit
def split_k(a, b, c, m, n, k, ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    sums = tl.zeros((ROWS, COLS), tl.float32)
    for first in range(tl.program_id(2) * DEPTH, k, tl.num_programs(2) * DEPTH):
        depth = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        right = tl.load(b + depth[:, None] * n + cols, (depth[:, None] < k) & (cols < n), 0.0)
        sums = tl.dot(left, right, sums)
    tl.atomic_add(c + rows * n + cols, sums, (rows < m) & (cols < n), sem="relaxed")
