from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, final

from numpy.typing import NDArray

from ._records import Constant, Finding, ProfileLine

class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ...

_A = TypeVar("_A", bound=_Array)
_Activation: TypeAlias = Literal["none", "relu", "gelu", "gelu-erf", "silu"] | None
_Weights: TypeAlias = _Array | Quantized | Constant
_Extent: TypeAlias = int | Sequence[int]
_Hook: TypeAlias = Callable[..., Any]
_Index: TypeAlias = int | slice | EllipsisType

__version__: str

@final
class Device:
    def __init__(
        self,
        name: str = "auto",
        *,
        arch: str | None = None,
        threads: int = 0,
        processors: int = 0,
        sanitize: bool = False,
        worst_error: bool = False,
        seed: int = 0,
        profile: bool = False,
    ) -> None: ...
    @property
    def label(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def processors(self) -> int: ...
    @property
    def bandwidth(self) -> float: ...
    @property
    def is_gpu(self) -> bool: ...
    @property
    def fallback_reason(self) -> str: ...
    def synchronize(self) -> None: ...
    def capture(self) -> Graph: ...
    def profile(self) -> list[ProfileLine]: ...
    def trim_pool(self) -> None: ...

@final
class Graph:
    def __init__(self, device: Device) -> None: ...
    def __enter__(self) -> Graph: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    def replay(self, stream: int | None = None) -> None: ...

@final
class Quantized:
    @staticmethod
    def from_gguf(
        blocks: _Array, format: str, *, device: Device | str | None = None
    ) -> Quantized: ...
    @staticmethod
    def from_awq(
        qweight: _Array, qzeros: _Array, scales: _Array, *, device: Device | str | None = None
    ) -> Quantized: ...
    @staticmethod
    def from_gptq(
        qweight: _Array,
        qzeros: _Array,
        scales: _Array,
        g_idx: _Array | None = None,
        *,
        device: Device | str | None = None,
    ) -> Quantized: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def format(self) -> str: ...
    @property
    def device(self) -> Device: ...
    @property
    def nbytes(self) -> int: ...

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> Device: ...
    @property
    def nbytes(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: _Index | tuple[_Index, ...]) -> Tensor: ...
    def view(self, *shape: _Extent) -> Tensor: ...
    def transpose(self, axis: int = -2, other: int = -1) -> Tensor: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Program:
    @property
    def entries(self) -> list[str]: ...
    def launch(
        self,
        *arguments: object,
        grid: _Extent,
        block: _Extent | None = None,
        cluster: _Extent = 1,
        shared: int = 0,
        entry: str = "",
        stream: int | None = None,
        sanitize: bool = False,
        seed: int = 0,
        disable: Sequence[str] = (),
        max_steps: int = 0,
        worst_error: bool = False,
    ) -> None: ...

@final
class Launch:
    @property
    def name(self) -> str: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @property
    def block(self) -> tuple[int, int, int]: ...
    @property
    def cluster(self) -> tuple[int, int, int]: ...
    @property
    def shared(self) -> int: ...
    @property
    def ptx(self) -> str: ...

def matmul(
    a: _A,
    b: _Array,
    *,
    bias: _Array | None = None,
    activation: _Activation = None,
    alpha: float = 1.0,
    residual: _Array | None = None,
    batch_invariant: bool = False,
    inputs: Sequence[_Array] | None = None,
    epilogue: _Hook | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def attention(
    q: _A,
    k: _Array,
    v: _Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    log_sum_exp: _Array | None = None,
    softcap: float | None = None,
    sinks: _Array | None = None,
    batch_invariant: bool = False,
    key_lengths: _Array | None = None,
    block_table: _Array | None = None,
    mask: _Array | None = None,
    inputs: Sequence[_Array] | None = None,
    score_mod: _Hook | None = None,
    mask_mod: _Hook | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def packed_attention(
    q: _A,
    k: _Array,
    v: _Array,
    query_offsets: _Array,
    key_offsets: _Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    log_sum_exp: _Array | None = None,
    softcap: float | None = None,
    sinks: _Array | None = None,
    batch_invariant: bool = False,
    inputs: Sequence[_Array] | None = None,
    score_mod: _Hook | None = None,
    mask_mod: _Hook | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def softmax(x: _A, *, out: _A | None = None, device: Device | str | None = None) -> _A: ...
def layer_norm(
    x: _A,
    gamma: _Array | None = None,
    beta: _Array | None = None,
    *,
    eps: float = 1e-5,
    residual: _Array | None = None,
    sum: _Array | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def rms_norm(
    x: _A,
    gamma: _Array | None = None,
    beta: _Array | None = None,
    *,
    eps: float = 1e-5,
    residual: _Array | None = None,
    sum: _Array | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def batch_norm(
    x: _A,
    gamma: _Array | None = None,
    beta: _Array | None = None,
    *,
    mean: _Array | None = None,
    variance: _Array | None = None,
    eps: float = 1e-5,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def cross_entropy(
    logits: _A,
    targets: _Array,
    ignore_index: int = -100,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def linear_cross_entropy(
    x: _A,
    w: _Array,
    targets: _Array,
    ignore_index: int = -100,
    *,
    budget: int = 1073741824,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def bias_activation(
    x: _A,
    bias: _Array,
    activation: _Activation = None,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def scaled_matmul(
    a: _A,
    b: _Array,
    a_scale: _Array,
    b_scale: _Array,
    *,
    bias: _Array | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def grouped_matmul(
    a: _A,
    b: _Array,
    offsets: _Array,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def linear(
    x: _A,
    w: _Weights,
    bias: _Array | None = None,
    *,
    activation: _Activation = None,
    residual: _Array | None = None,
    up: _Weights | None = None,
    norm: _Array | None = None,
    eps: float = 1e-5,
    batch_invariant: bool = False,
    inputs: Sequence[_Array] | None = None,
    prologue: _Hook | None = None,
    epilogue: _Hook | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def map(
    function: _Hook, *arrays: _A, out: _A | None = None, device: Device | str | None = None
) -> _A: ...
def rope(
    x: _A,
    positions: _Array,
    base: float = 10000.0,
    interleaved: bool = False,
    frequencies: _Array | None = None,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def project_qkv(
    x: _A,
    wq: _Weights,
    wk: _Weights,
    wv: _Weights,
    positions: _Array,
    k_cache: _Array,
    v_cache: _Array,
    *,
    norm: _Array | None = None,
    eps: float = 1e-5,
    q_bias: _Array | None = None,
    k_bias: _Array | None = None,
    v_bias: _Array | None = None,
    q_norm: _Array | None = None,
    k_norm: _Array | None = None,
    base: float = 10000.0,
    interleaved: bool = False,
    frequencies: _Array | None = None,
    slots: _Array | None = None,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def embedding(
    table: _Weights, ids: _A, *, out: _A | None = None, device: Device | str | None = None
) -> _A: ...
def argmax(x: _A, *, out: _A | None = None, device: Device | str | None = None) -> _A: ...
def sample(
    logits: _A,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    seed: int = 0,
    offset: _Array | None = None,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
def advance(counters: _Array, by: int = 1, *, device: Device | str | None = None) -> None: ...
def await_writes(w: _Array) -> None: ...
def quantize(w: _Array, format: str, *, device: Device | str | None = None) -> Quantized: ...
def copy(x: _A, *, out: _A | None = None, device: Device | str | None = None) -> _A: ...
def cached_kernels() -> list[str]: ...
def clear_kernel_cache() -> None: ...
def reload_tuning() -> None: ...
def devices() -> list[Device]: ...

# The package wraps the rest.

@final
class Recorder:
    def __init__(self, launches: list[Launch]) -> None: ...
    def stop(self) -> None: ...

def empty(shape: Sequence[int], dtype: str, device: Device) -> Tensor: ...
def zeros(shape: Sequence[int], dtype: str, device: Device) -> Tensor: ...
def upload(array: NDArray[Any], device: Device) -> Tensor: ...
def address_of(tensor: Tensor) -> int: ...
def copy_span(source: Tensor, to: Tensor) -> None: ...
def shared_bytes_limit(capability: int) -> int: ...
def load(text: bytes, name: str, device: Device | None) -> Program: ...
def emit(words: Sequence[str]) -> str: ...
def lint(
    text: bytes,
    name: str,
    blocks: Mapping[str, _Extent],
    shared: int | None,
    disable: Sequence[str],
) -> list[Finding]: ...

@final
class Launcher:
    def __init__(
        self,
        function: Callable[..., None],
        name: str,
        parameters: list[tuple[object, ...]],
        positional: int,
        block: _Extent,
        cluster: int,
        arch: str | None,
        disable: Sequence[str],
    ) -> None: ...
    def launch(
        self, _grid: _Extent, *positional: Any, device: Device | str | None = None, **keywords: Any
    ) -> None: ...
    def ptx(self, _arch: str | None, **examples: Any) -> str: ...
    def lint(self, _arch: str | None, **examples: Any) -> list[Finding]: ...

def _bind_dsl(module: object) -> None: ...
def _is_usable(value: object) -> bool | None: ...
def _gradient_norm(gradients: list[_A], device: Device | str | None) -> _A: ...
def _adamw(
    rows: list[Sequence[_Array]],
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    norm: _Array | None,
    max_norm: float,
    device: Device | str | None,
) -> None: ...
