import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

__all__ = ["TensorDescriptor"]


class WithPointer(np.ndarray):
    """A TensorDescriptor asks this of its base."""

    def data_ptr(self):
        return self.ctypes.data


@triton.jit
def axpy(x, y, factor, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, factor * tl.load(x + at, at < count), at < count)


@triton.jit
def count_programs(total):
    tl.store(total, tl.load(total) + 1)


@triton.jit
def scalars(nested, absent, half: tl.float16, brain: tl.bfloat16, flag):
    out = nested[0]
    tl.store(out, nested[1][0] + nested[1][1])
    tl.store(out + 1, half)
    tl.store(out + 2, brain)
    if absent is None:
        tl.store(out + 3, flag)


@triton.autotune([triton.Config({"ROWS": rows}, num_warps=4) for rows in (64, 128)], key=["k"])
@triton.heuristics({"DEPTH": lambda meta: 32 if meta["k"] % 32 == 0 else 16})
@triton.jit
def matmul(a, b, c, k, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.arange(0, 64)[None, :]
    total = tl.zeros((ROWS, 64), tl.float32)
    for first in range(0, k, DEPTH):
        steps = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + steps[None, :])
        total = tl.dot(left, tl.load(b + steps[:, None] * 64 + cols), total)
    tl.store(c + rows * 64 + cols, total)


@triton.jit
def double_rows(source, y, rows):
    target = tl.make_tensor_descriptor(y, [rows, 32], [32, 1], [16, 32])
    corner = [16 * tl.program_id(0), 0]
    target.store(corner, 2 * source.load(corner))


@triton.jit
def add_up(x, total, SPLIT: tl.constexpr):
    """The sum of 256 numbers, by SPLIT programs."""
    part = tl.sum(tl.load(x + tl.program_id(0) * (256 // SPLIT) + tl.arange(0, 256 // SPLIT)))
    if SPLIT == 1:
        tl.store(total, part)
    else:
        tl.atomic_add(total, part)


@triton.jit
def take_tickets(counter, tickets):
    at = tl.arange(0, 128)
    tl.store(tickets + at, tl.atomic_add(counter + at // 128, 1))


@triton.jit
def store_seed(out, seed):
    tl.store(out, seed)


@triton.jit
def increment(x, y, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 32)
    at = tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) + 1)


@triton.jit
def copy_block(source, y):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(y + at, source.load([0, 0]))


def autotuned(kernel, name, values, pre_hook=None, **options):
    configs = [triton.Config({name: each}, num_warps=1, pre_hook=pre_hook) for each in values]
    return triton.autotune(configs, key=[], **options)(kernel)


@triton.jit
def power_of_two(x):
    tl.store(x, tl.exp2(tl.load(x)))
