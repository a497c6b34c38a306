"""A plain Triton GEMM, the yardstick for the length of our main loop."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit  # type: ignore[untyped-decorator]
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    across = tl.arange(0, DEPTH)[None, :]
    down = tl.arange(0, DEPTH)[:, None]
    a += rows * k + across
    b += down * n + cols
    sums = tl.zeros((ROWS, COLS), tl.float32)
    for done in range(0, k, DEPTH):
        left = tl.load(a, (rows < m) & (across < k - done), 0.0)
        right = tl.load(b, (down < k - done) & (cols < n), 0.0)
        sums = tl.dot(left, right, sums)
        a += DEPTH
        b += DEPTH * n
    tl.store(c + rows * n + cols, sums.to(c.dtype.element_ty), (rows < m) & (cols < n))


def ptx_for(
    tile: tuple[int, ...], warps: int, stages: int, alignment: int, capability: int = 80
) -> str:
    """Triton's bf16 kernel. That for sm_80 has mma.sync, and later targets can assemble it too."""
    constants = dict(zip(["ROWS", "COLS", "DEPTH"], tile))
    signature = dict.fromkeys("abc", "*bf16") | dict.fromkeys("mnk", "i32")
    signature |= dict.fromkeys(constants, "constexpr")
    # Of a pointer this counts bytes, and of a size, elements.
    promises = {(i,): [["tt.divisibility", 16 if i < 3 else alignment // 2]] for i in range(6)}
    compiled = triton.compile(
        ASTSource(matmul, signature, constants, promises),
        target=GPUTarget("cuda", capability, 32),
        options={"num_warps": warps, "num_stages": stages},
    )
    return str(compiled.asm["ptx"])
