"""ptxgen's ops on PyTorch's memory, through the C interface of binding.cpp."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

TYPES = {"torch.bfloat16": b"bf16", "torch.float16": b"f16", "torch.float32": b"f32"}


class Strided(Protocol):
    """What is asked of a tensor."""

    @property
    def dtype(self) -> object: ...
    @property
    def shape(self) -> Sequence[int]: ...
    def stride(self) -> Sequence[int]: ...
    def data_ptr(self) -> int: ...


class KitArray(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    ]


def describe(tensor: Strided) -> KitArray:
    rank = len(tensor.shape)
    sizes = ctypes.c_int64 * rank
    kind = TYPES.get(str(tensor.dtype), str(tensor.dtype).encode())
    return KitArray(tensor.data_ptr(), kind, rank, sizes(*tensor.shape), sizes(*tensor.stride()))


class Ops:
    """The ops on one device. They are queued on its default stream."""

    def __init__(self, library: Path, device: str) -> None:
        self._library = ctypes.CDLL(str(library))
        self._device = ctypes.c_void_p()
        self._invoke("open", device.encode(), ctypes.byref(self._device))

    def call(self, op: str, out: Strided, *inputs: Strided | bool) -> None:
        arguments = [
            each if isinstance(each, bool) else ctypes.byref(describe(each))
            for each in (out, *inputs)
        ]
        self._invoke(op, self._device, *arguments)

    def _invoke(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, "kit_" + name)
        function.restype = ctypes.c_char_p
        if message := function(*arguments):
            raise RuntimeError(message.decode(errors="replace"))
