"""The problems that the kit times: the shapes of real models, and tiny ones for a rehearsal."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple, Union

ROW_OPS = ["softmax", "layernorm", "rmsnorm", "bias-gelu"]
ELEMENT_BYTES = {"bf16": 2, "f16": 2, "f32": 4}


@dataclass(frozen=True)
class Gemm:
    m: int
    n: int
    k: int
    layout: str = "nt"
    """For A and B, t if it is stored transposed. A linear layer is nt."""
    batch: int = 1
    dtype: str = "bf16"
    group = "gemm"

    @property
    def name(self) -> str:
        batch = f" batch={self.batch}" * (self.batch != 1)
        return f"gemm {self.dtype} {self.m}x{self.n}x{self.k}{batch} {self.layout}"

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        elements = self.m * self.k + self.k * self.n + self.m * self.n
        return self.batch * elements * ELEMENT_BYTES[self.dtype]

    def arguments(self) -> list[str]:
        """For the ptxgen command."""
        words = f"gemm --dtype {self.dtype} --m {self.m} --n {self.n} --k {self.k}"
        words += " --trans-a" * (self.layout[0] == "t") + " --trans-b" * (self.layout[1] == "t")
        return f"{words} --batch {self.batch}".split()


@dataclass(frozen=True)
class Attention:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_dim: int
    causal: bool = False
    """Only with as many queries as keys, where all libraries align the mask alike."""
    dtype: str = "bf16"

    @property
    def group(self) -> str:
        return "attention, one query" if self.queries == 1 else "attention"

    @property
    def name(self) -> str:
        return (
            f"attention {self.dtype} {self.queries}x{self.keys}x{self.head_dim} "
            f"heads={self.batch}x{self.heads}:{self.kv_heads}{' causal' * self.causal}"
        )

    @property
    def flops(self) -> int:
        twice_the_scores = self.queries * (self.keys + 1 if self.causal else 2 * self.keys)
        return 2 * self.batch * self.heads * self.head_dim * twice_the_scores

    @property
    def bytes(self) -> int:
        rows = self.heads * self.queries + self.kv_heads * self.keys
        return 2 * self.batch * rows * self.head_dim * ELEMENT_BYTES[self.dtype]

    def arguments(self) -> list[str]:
        return (
            f"attention --dtype {self.dtype} --batch {self.batch} --heads {self.heads} "
            f"--kv-heads {self.kv_heads} --seq {self.queries} --seq-kv {self.keys} "
            f"--head-dim {self.head_dim}{' --causal' * self.causal}"
        ).split()


@dataclass(frozen=True)
class Rows:
    op: str
    rows: int
    cols: int
    dtype: str = "bf16"
    group = "rows"
    flops = 0

    @property
    def name(self) -> str:
        return f"{self.op} {self.dtype} {self.rows}x{self.cols}"

    @property
    def bytes(self) -> int:
        return 2 * self.rows * self.cols * ELEMENT_BYTES[self.dtype]

    def arguments(self) -> list[str]:
        kernel = "bias-activation --activation gelu" if self.op == "bias-gelu" else self.op
        return f"{kernel} --dtype {self.dtype} --rows {self.rows} --cols {self.cols}".split()


@dataclass(frozen=True)
class Product:
    """One that a language model has, with bf16 results."""

    m: int
    n: int
    k: int

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def sizes(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


@dataclass(frozen=True)
class Fp8Gemm(Product):
    scaling: str = "tensor"
    group = "fp8 gemm"

    @property
    def name(self) -> str:
        return f"{self.group} {self.sizes} {self.scaling}"

    @property
    def bytes(self) -> int:
        return (self.m + self.n) * self.k + 2 * self.m * self.n


@dataclass(frozen=True)
class Int4Gemm(Product):
    """The weights are in groups of 128."""

    group = "int4 gemm"

    @property
    def name(self) -> str:
        return f"{self.group} {self.sizes}"

    @property
    def bytes(self) -> int:
        return self.n * self.k * 67 // 128 + 2 * self.m * (self.k + self.n)


@dataclass(frozen=True)
class GroupedGemm(Product):
    experts: int
    group = "grouped gemm"

    @property
    def name(self) -> str:
        return f"{self.group} {self.sizes} in {self.experts}"

    @property
    def bytes(self) -> int:
        return 2 * (self.experts * self.n * self.k + self.m * (self.k + self.n))


@dataclass(frozen=True)
class Backward:
    """The gradients of all the forward case's inputs."""

    forward: Attention | Rows

    @property
    def group(self) -> str:
        return f"{self.forward.group} backward"

    @property
    def name(self) -> str:
        return f"backward {self.forward.name}"

    @property
    def flops(self) -> int:
        """Five MMAs for the forward pass's two, as others count them."""
        return self.forward.flops * 5 // 2

    @property
    def bytes(self) -> int:
        return self.forward.bytes * (4 if isinstance(self.forward, Attention) else 3) // 2


TILED_KINDS = (Gemm, Attention)
CommandCase = Union[Gemm, Attention, Rows]
Case = Union[CommandCase, Fp8Gemm, Int4Gemm, GroupedGemm, Backward]


class Job(NamedTuple):
    """One race: ptxgen against its peers, or else its tilings against each other."""

    case: Case
    of_tilings: bool = False

    @property
    def name(self) -> str:
        return "tilings of " * self.of_tilings + self.case.name


class Sweep(NamedTuple):
    ours: list[Case]
    profiled: list[CommandCase]
    """One for each main kernel."""

    def jobs(self) -> list[Job]:
        """The most valuable first."""
        tiled = [case for case in self.ours if isinstance(case, TILED_KINDS)]
        return [*map(Job, self.ours), *(Job(case, of_tilings=True) for case in tiled)]


def in_turns(*groups: Iterable[Case]) -> list[Case]:
    """So that a run which is cut short has some of each group."""
    return [case for case in chain(*zip_longest(*groups)) if case]


def gemms() -> list[Gemm]:
    # The projections of an 8B Llama, of a 1B one, and of GPT-2.
    layers = [(6144, 4096), (28672, 4096), (4096, 14336), (3072, 2048), (2048, 8192), (2304, 768)]
    vocabularies = [(1, 128256, 2048), (32, 128256, 4096), (1024, 50257, 768)]
    uneven = [(8192, 768, 3072), (3000, 5000, 2000), (777, 3584, 18944), (4097, 4097, 4097)]
    weight_gradients = [(768, 768, 32768), (4096, 4096, 8192), (2048, 512, 16384)]
    return [
        Gemm(4096, 4096, 4096, dtype="f16"),
        *(Gemm(m, n, k) for n, k in layers for m in (2048, 1, 64, 512, 8, 256, 32, 4)),
        *(Gemm(*shape) for shape in vocabularies + uneven),
        *(Gemm(*shape, "tn") for shape in weight_gradients),
        *(Gemm(size, size, size, "nn") for size in (256, 512, 1536, 3072, 5120)),
        Gemm(1, 4096, 4096, "nn"),
        Gemm(512, 512, 64, batch=64),
        Gemm(512, 4096, 1024, "nn", batch=8),
        Gemm(1024, 1024, 1024, "nn", dtype="f32"),
        *(Gemm(m, 4096, 4096, dtype="f32") for m in (4096, 1)),
    ]


def prefills() -> list[Attention]:
    return [
        *(Attention(1, 32, 8, seq, seq, 128, True) for seq in (8192, 2048, 512, 128)),
        Attention(1, 32, 8, 2048, 2048, 64, True),
        Attention(16, 12, 12, 1024, 1024, 64, True),
        # Encoders and diffusion models.
        Attention(64, 12, 12, 197, 197, 64),
        Attention(32, 16, 16, 512, 512, 64),
        Attention(2, 24, 24, 4608, 4608, 128),
        Attention(2, 8, 8, 4096, 77, 40),
        *(Attention(4, 32, 32, 2048, 2048, width, True) for width in (32, 80, 96, 192)),
    ]


def decodes() -> list[Attention]:
    caches = [(1, 8192), (8, 2048), (64, 1024), (1, 1024), (4, 65536)]
    wide = [Attention(batch, 32, 8, 1, keys, 128) for batch, keys in caches]
    return [*wide, Attention(1, 32, 8, 1, 256, 64)]


def rows() -> list[Rows]:
    tall = [(16384, 4096), (65536, 768), (262144, 128), (12288, 5120), (8192, 8192)]
    wide = [(2048, 32768), (1024, 50257), (512, 131072), (1, 128256), (1, 4096)]
    return [Rows(op, *shape) for shape in tall + wide for op in ROW_OPS]


def fp8_gemms() -> list[Fp8Gemm]:
    tall = [(4096, 4096, 4096), (4096, 28672, 4096), (8192, 8192, 8192)]
    short = [(16, 28672, 4096), (16, 4096, 14336), (128, 6144, 4096)]
    scaled = [Fp8Gemm(*tall[0], scaling) for scaling in ("rows", "blocks")]
    return [*(Fp8Gemm(*shape) for shape in tall + short), *scaled]


def int4_gemms() -> list[Int4Gemm]:
    layers = [(28672, 4096), (4096, 14336)]
    return [Int4Gemm(m, n, k) for m in (1, 16, 128, 2048) for n, k in layers]


def grouped_gemms() -> list[GroupedGemm]:
    # The experts of Mixtral, and of Qwen3-30B.
    layers = [(14336, 4096, 8), (1536, 2048, 128)]
    return [GroupedGemm(m, *layer) for m in (8192, 256) for layer in layers]


def backward_passes() -> list[Backward]:
    # Each has 16k tokens, in a model that is 2048 wide.
    trained = [(4096, 128, False), (4096, 128, True), (16384, 128, True)]
    trained += [(4096, 64, True), (1024, 64, True)]
    of_rows = [Rows(op, *shape) for shape in [(16384, 4096), (65536, 768)] for op in ROW_OPS]
    return [*map(Backward, of_rows)] + [
        Backward(Attention(16384 // seq, 2048 // width, 2048 // width, seq, seq, width, causal))
        for seq, width, causal in trained
    ]


FULL = Sweep(
    ours=in_turns(
        gemms(),
        prefills(),
        decodes(),
        rows(),
        int4_gemms(),
        fp8_gemms(),
        grouped_gemms(),
        backward_passes()[::-1],
    ),
    profiled=[
        Gemm(4096, 4096, 4096),
        Attention(1, 32, 8, 4096, 4096, 128, True),
        Gemm(1, 6144, 4096),
        Attention(1, 32, 8, 1, 8192, 128),
        Gemm(2048, 2048, 2048, dtype="f32"),
        *(Rows(op, 8192, 4096) for op in ("softmax", "layernorm")),
    ],
)

TINY = Sweep(
    ours=in_turns(
        [Gemm(72, 40, 88), Gemm(1, 40, 88, "nn"), Gemm(24, 40, 16, "tn", 2, "f32")],
        [Attention(1, 2, 2, 70, 70, 64, True), Attention(2, 4, 2, 1, 150, 64)],
        [Rows(op, 5, 200) for op in ROW_OPS],
        [Int4Gemm(3, 32, 256), Fp8Gemm(16, 32, 128), GroupedGemm(40, 32, 64, 4)],
        [Backward(Attention(1, 2, 2, 8, 8, 64, True)), Backward(Rows("layernorm", 5, 200))],
    ),
    profiled=[Gemm(72, 40, 88)],
)
