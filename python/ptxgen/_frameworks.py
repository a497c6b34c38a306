"""What DLPack leaves to each array library: its limits, its allocator and its current stream.

The compiled module calls `framework_of` once for each type of array that it meets. No library is
imported here that the program has not imported already.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

Exported = tuple[object, bool]
"""A DLPack capsule, and whether its 16-bit elements are really bf16."""


class Framework(ABC):
    name: str

    @abstractmethod
    def empty(self, like: Any, *shape: int) -> Any:
        """A new row-major array, with the type and device of another."""

    @abstractmethod
    def export(self, array: Any, is_written: bool) -> Exported:
        """The array's own memory, or if it is only read and needs one, a copy.

        It waits for no stream. An exception says why the array cannot be passed.
        """

    # DLPack's C exchange API, if the type has it, takes the place of export() where both of these
    # find nothing that it would miss. The first is asked once for each call.

    def is_watched(self) -> bool:
        return False

    def is_plain(self, array: Any) -> bool:
        return False

    def stream(self, gpu: int) -> int:
        """The current CUstream."""
        return 0


class NumPy(Framework):
    name = "NumPy"

    def __init__(self) -> None:
        self._exports_read_only = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

    def empty(self, like: Any, *shape: int) -> Any:
        return np.empty(shape, like.dtype.newbyteorder("="))

    def export(self, array: Any, is_written: bool) -> Exported:
        if isinstance(array, np.ma.MaskedArray):
            raise BufferError("it has a mask, which kernels cannot follow")
        if obstacle := self._obstacle(array, is_written):
            if is_written:
                raise BufferError(f"a kernel may write to it, and it {obstacle}")
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        # NumPy exports none of the types that ml_dtypes adds, so they go as their bits.
        dtype = array.dtype
        is_added = dtype.isbuiltin == 2
        if is_added:
            array = array.view(f"u{dtype.itemsize}")
        versions = {"max_version": (1, 0)} if self._exports_read_only else {}
        return array.__dlpack__(**versions), is_added and dtype.name == "bfloat16"

    def _obstacle(self, array: Any, is_written: bool) -> str | None:
        if not array.flags.writeable and (is_written or not self._exports_read_only):
            return "is read-only"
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

    def empty(self, like: Any, *shape: int) -> Any:
        # PyTorch reads sizes one by one in two thirds of the time that it takes for a tuple.
        return like.new_empty(*shape) if shape else like.new_empty(())

    def is_watched(self) -> bool:
        has_duals: bool = self._forward_ad._current_level >= 0
        return has_duals or self._is_tracing() or self._is_in_mode()

    def is_plain(self, array: Any) -> bool:
        return not (array.requires_grad and self._is_grad_enabled() or array.is_neg())

    def export(self, array: Any, is_written: bool) -> Exported:
        if array.requires_grad and self._is_grad_enabled():
            raise BufferError(
                "it requires a gradient, which would be lost; use detach() or torch.no_grad()"
            )
        if self._forward_ad.unpack_dual(array).tangent is not None:
            raise BufferError("it has a tangent, which would be lost")
        tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
        if self._is_tracing() or (tracer and tracer.get_proxy_mode()):
            raise BufferError("a trace would miss the call; wrap it in torch.library.custom_op")
        if array.is_neg() and is_written:
            raise BufferError("a kernel may write to it, and it is a negated view")
        return self._torch.utils.dlpack.to_dlpack(array.detach().resolve_neg()), False

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)


class CuPy(Framework):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def empty(self, like: Any, *shape: int) -> Any:
        with like.device:
            return self._cupy.empty(shape, like.dtype)

    def export(self, array: Any, is_written: bool) -> Exported:
        if min(array.strides, default=0) < 0:
            if is_written:
                raise BufferError("a kernel may write to it, and it has a negative stride")
            array = array.copy()
        return array.__dlpack__(stream=-1), False

    def stream(self, gpu: int) -> int:
        with self._cupy.cuda.Device(gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)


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
