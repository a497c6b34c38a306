"""What DLPack leaves to each array library: its limits, its allocator and its current stream.

The compiled module calls `framework_of` once for each type of array that it meets. No library is
imported here that the program has not imported already.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

NUMPY_NAMES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
"""For each PTX type, what NumPy with ml_dtypes calls it, and PyTorch too."""
PTX_NAMES = {numpy: ptx for ptx, numpy in NUMPY_NAMES.items()}
_RESULT_NAMES = {**NUMPY_NAMES, "b8": "bool"}

Exported = tuple[object, str, bool]
"""A DLPack capsule, its PTX type if the capsule has only the bits, and whether it is read-only."""

READ, POINTER, WRITTEN = range(3)
"""What a call does with an array. A kernel that is given a pointer may or may not write."""


class Framework(ABC):
    name: str
    mark_written: Callable[[Any], object] | None = None
    """Tells the library that an array has changed, if it keeps track."""

    @abstractmethod
    def empty(self, like: Any, *shape: int) -> Any:
        """A new row-major array, with the type and device of another."""

    @abstractmethod
    def empty_of(self, like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
        """The same, of a PTX type."""

    @abstractmethod
    def export(self, array: Any, use: int) -> Exported:
        """The array's own memory, or if it is only read and needs one, a copy.

        It waits for no stream. An exception says why the array cannot be passed.
        """

    # DLPack's C exchange API, if the type has it, takes the place of export() where both of these
    # find nothing that it would miss. The first is asked once for each call.

    def is_watched(self) -> bool:
        return False

    def is_plain(self, array: Any) -> bool:
        return False

    # Only a library with arrays on a GPU needs the rest.

    def stream(self, gpu: int) -> int:
        """The current CUstream."""
        raise NotImplementedError

    def scratch(self, like: Any, size: int) -> tuple[object, int]:
        """An array of that many bytes on the GPU of another, and its address."""
        raise NotImplementedError

    def gpu_of(self, array: Any) -> int:
        """The GPU of an array in managed memory."""
        raise NotImplementedError


class NumPy(Framework):
    name = "NumPy"

    def empty(self, like: Any, *shape: int) -> Any:
        return np.empty(shape, like.dtype.newbyteorder("="))

    def empty_of(self, like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
        return np.empty(shape, _RESULT_NAMES[dtype])

    def export(self, array: Any, use: int) -> Exported:
        if isinstance(array, np.ma.MaskedArray):
            raise BufferError("it has a mask, which kernels cannot follow")
        if use == WRITTEN and not array.flags.writeable:
            raise BufferError("a kernel writes to it, and it is read-only")
        if obstacle := self._obstacle(array):
            if use != READ:
                raise BufferError(f"a kernel may write to it, and it {obstacle}")
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        # NumPy exports none of the types that ml_dtypes adds, so they go as their bits.
        dtype = array.dtype
        is_added = dtype.isbuiltin == 2
        name = PTX_NAMES.get(dtype.name, f"b{8 * dtype.itemsize}") if is_added else ""
        if is_added:
            array = array.view(f"u{dtype.itemsize}")
        is_read_only = not array.flags.writeable
        if is_read_only:
            array = self._writable_view(array)
        return array.__dlpack__(), name, is_read_only

    def _writable_view(self, array: Any) -> Any:
        """Before 2.1, NumPy exports no read-only array. The interpreter keeps kernels off it."""
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))

    def _obstacle(self, array: Any) -> str | None:
        if min(array.strides, default=0) < 0:
            return "has a negative stride"
        if not array.flags.aligned:
            return "is not aligned"
        return None if array.dtype.isnative else "is not in this machine's byte order"


class PyTorch(Framework):
    name = "PyTorch"

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._is_grad_enabled = self._torch.is_grad_enabled
        self._is_tracing = getattr(self._torch._C, "_is_tracing", lambda: False)
        self._is_in_mode = self._torch.utils._python_dispatch.is_in_torch_dispatch_mode
        self._forward_ad = self._torch.autograd.forward_ad
        self.mark_written = self._torch.autograd.graph.increment_version

    def empty(self, like: Any, *shape: int) -> Any:
        # PyTorch reads sizes one by one in two thirds of the time that it takes for a tuple.
        return like.new_empty(*shape) if shape else like.new_empty(())

    def empty_of(self, like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
        return like.new_empty(shape, dtype=getattr(self._torch, _RESULT_NAMES[dtype]))

    def is_watched(self) -> bool:
        has_duals: bool = self._forward_ad._current_level >= 0
        return has_duals or self._is_tracing() or self._is_in_mode()

    def is_plain(self, array: Any) -> bool:
        return not (array.requires_grad and self._is_grad_enabled() or array.is_neg())

    def has_tangent(self, array: Any) -> bool:
        return self._forward_ad.unpack_dual(array).tangent is not None

    def follower_of(self, array: Any) -> str | None:
        """What would miss a kernel that did not go through PyTorch's dispatcher, if anything."""
        if array.requires_grad and self._is_grad_enabled():
            return (
                "it requires a gradient, and this call has no derivative; use detach() or "
                "torch.no_grad()"
            )
        tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
        is_subclass = type(array).__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__
        if self._is_tracing() or (tracer and tracer.get_proxy_mode()) or is_subclass:
            return "a trace would miss the call; wrap it in torch.library.custom_op"
        return "it has no data" if array.is_meta else None

    def export(self, array: Any, use: int) -> Exported:
        if self.has_tangent(array):
            raise BufferError("it has a tangent, which would be lost")
        if reason := self.follower_of(array):
            raise BufferError(reason)
        if array.is_neg() and use != READ:
            raise BufferError("a kernel may write to it, and it is a negated view")
        # Weights that are mapped from a file lie wherever its header leaves them.
        if array.data_ptr() % array.element_size():
            if use != READ:
                raise BufferError("a kernel may write to it, and it is not aligned; clone() it")
            array = array.detach().clone()
        return self._torch.utils.dlpack.to_dlpack(array.detach().resolve_neg()), "", False

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def scratch(self, like: Any, size: int) -> tuple[object, int]:
        array = like.new_empty(size, dtype=self._torch.uint8)
        return array, array.data_ptr()


class CuPy(Framework):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def empty(self, like: Any, *shape: int) -> Any:
        with like.device:
            return self._cupy.empty(shape, like.dtype)

    def empty_of(self, like: Any, dtype: str, shape: tuple[int, ...]) -> Any:
        with like.device:
            return self._cupy.empty(shape, _RESULT_NAMES[dtype])

    def export(self, array: Any, use: int) -> Exported:
        if min(array.strides, default=0) < 0:
            if use != READ:
                raise BufferError("a kernel may write to it, and it has a negative stride")
            with array.device:
                array = array.copy()
        return array.__dlpack__(stream=-1), "", False

    def stream(self, gpu: int) -> int:
        with self._cupy.cuda.Device(gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)

    def scratch(self, like: Any, size: int) -> tuple[object, int]:
        with like.device:
            array = self._cupy.empty(size, "u1")
        return array, array.data.ptr

    def gpu_of(self, array: Any) -> int:
        return int(array.device.id)


FRAMEWORKS: dict[tuple[str, str], Callable[[], Framework]] = {
    ("numpy", "ndarray"): NumPy,
    ("torch", "Tensor"): PyTorch,
    ("cupy", "ndarray"): CuPy,
}
"""By the module and the name of the array's class."""


def framework_of(kind: type) -> Framework | None:
    for (module, name), framework in FRAMEWORKS.items():
        base = getattr(sys.modules.get(module), name, None)
        if base is not None and issubclass(kind, base):
            return framework()
    return None
