"""Making the module's own tensors, which put data on a GPU without any framework."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._core import Device, Quantized, Tensor
from ._devices import as_device
from ._errors import ArgumentError
from ._frameworks import NUMPY_NAMES, PTX_NAMES
from ._records import Constant


def _checked(dtype: str) -> str:
    if dtype not in NUMPY_NAMES:
        raise ArgumentError(f"a tensor holds one of {', '.join(NUMPY_NAMES)}, not {dtype}")
    return dtype


def _axes(shape: int | Sequence[int]) -> Sequence[int]:
    return [shape] if isinstance(shape, int) else shape


def empty(shape: int | Sequence[int], dtype: str = "f32", device: Device | str = "auto") -> Tensor:
    """A row-major tensor that holds anything. `dtype` is a PTX type: "f16", "bf16", "s32"."""
    return _core.empty(_axes(shape), _checked(dtype), as_device(device))


def zeros(shape: int | Sequence[int], dtype: str = "f32", device: Device | str = "auto") -> Tensor:
    """A row-major tensor of zeros."""
    return _core.zeros(_axes(shape), _checked(dtype), as_device(device))


def tensor(values: ArrayLike, dtype: str | None = None, device: Device | str = "auto") -> Tensor:
    """A row-major copy of host data, in its own type or converted as NumPy would."""
    if dtype is None:
        values = np.asarray(values)
        dtype = PTX_NAMES.get(values.dtype.name, values.dtype.name)
    if _checked(dtype) in ("bf16", "e4m3", "e5m2"):
        # NumPy has such types only from ml_dtypes, so the device rounds.
        values = np.asarray(values)
        if values.dtype.name == NUMPY_NAMES[dtype]:
            return _core.upload(np.asarray(values, order="C"), as_device(device))
        wide = tensor(values, "f32", device)
        return _core.copy(wide, out=empty(wide.shape, dtype, device))
    return _core.upload(np.asarray(values, NUMPY_NAMES[dtype], order="C"), as_device(device))


def constant(w: Any) -> Constant | Quantized:
    """Waits for the device, and promises that no later kernel writes to these weights.

    `linear` and `project_qkv` then fetch them while the kernel before is ending.
    """
    if isinstance(w, Constant | Quantized):
        return w
    _core.await_writes(w)
    return Constant(w)
