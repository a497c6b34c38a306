"""The kernels of test_triton.py."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    TRANS_A: tl.constexpr,
    TRANS_B: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    sums = tl.zeros((ROWS, COLS), c.dtype.element_ty)
    for done in range(0, k, DEPTH):
        across = done + tl.arange(0, DEPTH)[None, :]
        down = done + tl.arange(0, DEPTH)[:, None]
        left = a + (across * m + rows if TRANS_A else rows * k + across)
        right = b + (cols * k + down if TRANS_B else down * n + cols)
        sums = tl.dot(
            tl.load(left, (rows < m) & (across < k), 0.0),
            tl.load(right, (down < k) & (cols < n), 0.0),
            sums,
            out_dtype=c.dtype.element_ty,
        )
    tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))


@triton.jit
def descriptor_matmul(a, b, c, k, ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr):
    """Adds one slice of k's share of a @ b.T to c."""
    row, col = tl.program_id(0) * ROWS, tl.program_id(1) * COLS
    sums = tl.zeros((ROWS, COLS), c.dtype)
    for done in range(tl.program_id(2) * DEPTH, k, tl.num_programs(2) * DEPTH):
        sums = tl.dot(a.load([row, done]), b.load([col, done]).T, sums, out_dtype=c.dtype)
    c.atomic_add([row, col], sums)


@triton.jit
def shift_box(source, target, RANK: tl.constexpr):
    """Copies one box that hangs over the source's near corner to the target's far one."""
    if RANK == 1:
        target.store([32], source.load([-16]) + 1)
    elif RANK == 2:
        target.store([3, 32], source.load([-1, -16]) + 1)
    elif RANK == 3:
        target.store([1, 3, 32], source.load([-1, -1, -16]) + 1)
    elif RANK == 4:
        target.store([1, 1, 3, 32], source.load([-1, -1, -1, -16]) + 1)
    else:
        target.store([1, 1, 1, 3, 32], source.load([-1, -1, -1, -1, -16]) + 1)


@triton.jit
def transpose(x, y, rows, cols, SIDE: tl.constexpr):
    """Makes its tensor maps itself."""
    source = tl.make_tensor_descriptor(x, [rows, cols], [cols, 1], [SIDE, SIDE])
    target = tl.make_tensor_descriptor(y, [cols, rows], [rows, 1], [SIDE, SIDE])
    row, col = tl.program_id(0) * SIDE, tl.program_id(1) * SIDE
    target.store([col, row], source.load([row, col]).T)


@triton.jit
def centre(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = rows * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(x + at)
    tl.store(y + at, values - tl.max(values, 1)[:, None])


@triton.jit
def compose(scale_1, shift_1, scale_2, shift_2):
    return scale_1 * scale_2, shift_1 * scale_2 + shift_2


@triton.jit
def scans(x, y, down, across, recurrence, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(x + at)
    tl.store(down + at, tl.cumsum(values, 0))
    tl.store(across + at, tl.cumsum(values, 1, reverse=True))
    tl.store(recurrence + at, tl.associative_scan((tl.load(y + at), values), 1, compose)[1])


@triton.jit
def sorts(x, ordered, places, sums, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    at = rows[:, None] * COLS + tl.arange(0, COLS)[None, :]
    values = tl.load(x + at)
    tl.store(ordered + at, tl.sort(values, 1, descending=True))
    tl.store(places + rows, tl.argmin(values, 1))
    tl.store(sums + rows, tl.sum(values.to(tl.float32), 1))


@triton.jit
def gather_and_count(x, index, gathered, counts, SIZE: tl.constexpr, BINS: tl.constexpr):
    at = tl.arange(0, SIZE)
    places = tl.load(index + at)
    tl.store(gathered + at, tl.gather(tl.load(x + at), places, 0))
    tl.store(counts + tl.arange(0, BINS), tl.histogram(places % BINS, BINS))


@triton.jit
def atomics(x, halves, brains, singles, peaks, bits, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    values = tl.load(x + tl.program_id(0) * SIZE + at)
    tl.atomic_add(halves + at, values.to(tl.float16))
    tl.atomic_add(brains + at, values.to(tl.bfloat16), sem="relaxed")
    tl.atomic_add(singles + at, values)
    tl.atomic_max(peaks + at, values)
    tl.atomic_xor(bits + at, values.to(tl.int64) << tl.program_id(0))


@triton.jit
def locked_sum(x, total, lock, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    values = tl.load(x + tl.program_id(0) * SIZE + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + values)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def random_words(out, seed, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(out + at, tl.randint(seed, at))


@triton.jit
def convert(x, y, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty))
