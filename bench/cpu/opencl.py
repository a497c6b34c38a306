"""As much of OpenCL as textbook.cl needs, with no package or header."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
CL_PLATFORM_VERSION = 0x901
CL_DEVICE_TYPE_CPU = 2
CL_MEM_USE_HOST_PTR = 8


class OpenCL:
    """The CPU device of the platform whose version has `maker` in it. Raises OSError."""

    def __init__(self, library: str | None, maker: str) -> None:
        self._api = ctypes.CDLL(library)
        platforms, count = (c_void_p * 16)(), c_int()
        self._call("clGetPlatformIDs", len(platforms), platforms, byref(count))
        for platform in map(c_void_p, platforms[: count.value]):
            text = ctypes.create_string_buffer(1024)
            self._call(
                "clGetPlatformInfo", platform, CL_PLATFORM_VERSION, c_size_t(1024), text, None
            )
            self.version = text.value.decode()
            if maker in self.version:
                break
        else:
            raise OSError(f"OpenCL has no {maker} platform")
        device = c_void_p()
        self._call("clGetDeviceIDs", platform, c_uint64(CL_DEVICE_TYPE_CPU), 1, byref(device), None)
        self._context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._create("clCreateCommandQueue", self._context, device, c_uint64(0))
        source = c_char_p(Path(__file__).with_name("textbook.cl").read_bytes())
        self._program = self._create(
            "clCreateProgramWithSource", self._context, 1, byref(source), None
        )
        self._call("clBuildProgram", self._program, 0, None, None, None, None)

    def launcher(self, name: str, arrays: Sequence[Floats]) -> Callable[[], None]:
        """The kernel works in the arrays' own memory. The first is its result."""
        kernel = self._create("clCreateKernel", self._program, name.encode())
        rows, cols = arrays[0].shape
        arguments: list[c_void_p | c_int] = [*map(self._buffer, arrays), c_int(cols)]
        for index, value in enumerate(arguments):
            self._call(
                "clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(value)), byref(value)
            )
        pair = c_size_t * 2
        items = pair(rows * 256, 1) if name == "softmax" else pair(cols, rows)
        group = pair(16, 16) if name == "tiled_sgemm" else pair(256, 1)

        def launch() -> None:
            self._call(
                "clEnqueueNDRangeKernel", self._queue, kernel, 2, None, items, group, 0, None, None
            )
            self._call("clFinish", self._queue)

        return launch

    def _buffer(self, array: Floats) -> c_void_p:
        flags, size = c_uint64(CL_MEM_USE_HOST_PTR), c_size_t(array.nbytes)
        return self._create(
            "clCreateBuffer", self._context, flags, size, c_void_p(array.ctypes.data)
        )

    def _call(self, function: str, *arguments: object) -> None:
        if status := self._api[function](*arguments):
            raise OSError(f"{function} failed with status {status}")

    def _create(self, function: str, *arguments: object) -> c_void_p:
        create, status = self._api[function], c_int()
        create.restype = c_void_p
        handle = c_void_p(create(*arguments, byref(status)))
        if status.value != 0:
            raise OSError(f"{function} failed with status {status.value}")
        return handle
