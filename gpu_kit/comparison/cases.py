"""The problems on which ptxgen is compared with its peers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Union

Shape = tuple[int, ...]
ROW_KERNELS = ["softmax", "layernorm", "rmsnorm", "bias-gelu"]


@dataclass(frozen=True)
class Gemm:
    dtype: str
    m: int
    n: int
    k: int
    trans_b: bool = False
    """B is stored N x K, as a layer's weights are."""
    bias_gelu: bool = False

    @property
    def group(self) -> str:
        if self.bias_gelu:
            return "gemm with bias and GELU"
        return "gemm in f32" if self.dtype == "f32" else "gemm"

    @property
    def name(self) -> str:
        options = ("nt" if self.trans_b else "nn") + " bias gelu" * self.bias_gelu
        return f"gemm {self.dtype} {self.m}x{self.n}x{self.k} {options}"

    @property
    def inputs(self) -> list[Shape]:
        b = (self.n, self.k) if self.trans_b else (self.k, self.n)
        return [(self.m, self.k), b] + [(self.n,)] * self.bias_gelu

    @property
    def output(self) -> Shape:
        return (self.m, self.n)

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def tune_arguments(self) -> list[str]:
        words = f"gemm --dtype {self.dtype} --m {self.m} --n {self.n} --k {self.k}"
        words += " --trans-b" * self.trans_b + " --bias --activation gelu" * self.bias_gelu
        return words.split()


@dataclass(frozen=True)
class Attention:
    dtype: str
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_dim: int
    causal: bool = False
    """Only with as many queries as keys, where all libraries align the mask alike."""

    @property
    def group(self) -> str:
        return "decode" if self.queries == 1 else "attention"

    @property
    def name(self) -> str:
        return (
            f"{self.group} {self.dtype} {self.queries}x{self.keys}x{self.head_dim} "
            f"heads={self.batch}x{self.heads}:{self.kv_heads}{' causal' * self.causal}"
        )

    @property
    def inputs(self) -> list[Shape]:
        return [self.output] + 2 * [(self.batch, self.kv_heads, self.keys, self.head_dim)]

    @property
    def output(self) -> Shape:
        return (self.batch, self.heads, self.queries, self.head_dim)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.output) * (self.keys + 1 if self.causal else 2 * self.keys)

    def tune_arguments(self) -> list[str]:
        return (
            f"attention --dtype {self.dtype} --batch {self.batch} --heads {self.heads} "
            f"--kv-heads {self.kv_heads} --seq {self.queries} --seq-kv {self.keys} "
            f"--head-dim {self.head_dim}{' --causal' * self.causal}"
        ).split()


@dataclass(frozen=True)
class Rows:
    dtype: str
    kernel: str
    rows: int
    cols: int
    group = "rows"
    flops = 0

    @property
    def name(self) -> str:
        return f"{self.kernel} {self.dtype} {self.rows}x{self.cols}"

    @property
    def inputs(self) -> list[Shape]:
        vectors = {"softmax": 0, "layernorm": 2}.get(self.kernel, 1)
        return [self.output] + vectors * [(self.cols,)]

    @property
    def output(self) -> Shape:
        return (self.rows, self.cols)

    def tune_arguments(self) -> list[str]:
        return []


Case = Union[Gemm, Attention, Rows]


def bytes_of(case: Case) -> int:
    """Of the inputs and the output, each moved once."""
    elements = sum(math.prod(shape) for shape in [*case.inputs, case.output])
    return elements * (4 if case.dtype == "f32" else 2)


def full_cases(dtype: str) -> list[Case]:
    cases: list[Case] = []
    cases += [Gemm(dtype, size, size, size) for size in (1024, 2048, 4096, 8192)]
    # A 7B model's QKV, output, gate and up, and down projections.
    layers = [(12288, 4096), (4096, 4096), (22016, 4096), (4096, 11008)]
    cases += [Gemm(dtype, m, n, k, True) for m in (1, 16, 128, 4096) for n, k in layers]
    fused = [(4096, 4096, 1024), (4096, 16384, 4096)]
    cases += [Gemm(dtype, m, n, k, True, True) for m, n, k in fused]
    cases += [Gemm("f32", size, size, size) for size in (2048, 4096)]
    # Each has 16k tokens, in a model that is 2048 wide.
    lengths = [(128, 1024 << i) for i in range(5)] + [(64, 4096), (256, 4096)]
    cases += [
        Attention(dtype, 16384 // seq, 2048 // width, 2048 // width, seq, seq, width, causal)
        for width, seq in lengths
        for causal in (False, True)
    ]
    caches = [(1, 4096), (1, 32768), (32, 4096)]
    cases += [Attention(dtype, batch, 32, 8, 1, keys, 128) for batch, keys in caches]
    shapes = [(32768, 1024), (16384, 4096), (4096, 16384)]
    return cases + [Rows(dtype, kernel, *shape) for kernel in ROW_KERNELS for shape in shapes]


def tiny_cases(dtype: str) -> list[Case]:
    """One of each kind, small enough for the interpreter."""
    return [
        Gemm(dtype, 72, 40, 88),
        Gemm(dtype, 1, 40, 88, True),
        Gemm(dtype, 24, 40, 88, True, True),
        Gemm("f32", 24, 40, 88),
        Attention(dtype, 1, 2, 2, 140, 140, 64, True),
        Attention(dtype, 2, 4, 2, 1, 150, 64),
        *(Rows(dtype, kernel, 5, 200) for kernel in ROW_KERNELS),
    ]
