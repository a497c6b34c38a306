from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, final

from numpy.typing import NDArray

from ._records import Finding

class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ...

_A = TypeVar("_A", bound=_Array)
_Activation: TypeAlias = Literal["none", "relu", "gelu", "gelu-erf", "silu"] | None
_Extent: TypeAlias = int | Sequence[int]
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
    def is_gpu(self) -> bool: ...
    @property
    def fallback_reason(self) -> str: ...
    def synchronize(self) -> None: ...
    def trim_pool(self) -> None: ...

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
def bias_activation(
    x: _A,
    bias: _Array,
    activation: _Activation = None,
    *,
    out: _A | None = None,
    device: Device | str | None = None,
) -> _A: ...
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
def lint(
    text: bytes,
    name: str,
    blocks: Mapping[str, _Extent],
    shared: int | None,
    disable: Sequence[str],
) -> list[Finding]: ...
