"""Runs the numba-cuda kernels that the arguments name, and holds them against NumPy."""

import math
import sys

import numpy as np
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal


def block_sums(waits=True, **options):
    @cuda.jit(**options)
    def kernel(x, sums):
        part = cuda.shared.array(64, np.int32)
        thread = cuda.threadIdx.x
        part[thread] = x[cuda.grid(1)]
        if waits:
            cuda.syncthreads()
        cuda.atomic.add(sums, cuda.blockIdx.x, part[63 - thread] * thread)

    x = np.arange(192, dtype="i4")
    sums = cuda.to_device(np.zeros(3, "i4"))
    kernel[3, 64](cuda.to_device(x), sums)
    assert_array_equal(sums.copy_to_host(), x.reshape(3, 64)[:, ::-1] @ np.arange(64))


def without_lto():
    block_sums(lto=False)


def racy():
    block_sums(waits=False, lineinfo=True)


def functions():
    @cuda.jit
    def kernel(x):
        row, col = cuda.grid(2)
        if row < x.shape[0] and col < x.shape[1]:
            x[row, col] = math.sin(x[row, col]) + math.exp(x[row, col])

    x = np.linspace(-3, 3, 35).reshape(5, 7)
    y = cuda.to_device(x)
    kernel[(1, 1), (8, 8)](y)
    assert_allclose(y.copy_to_host(), np.sin(x) + np.exp(x), rtol=1e-12)


def linked():
    source = 'extern "C" __device__ int triple(int* out, int x) { *out = 3 * x; return 0; }'
    triple = cuda.declare_device("triple", "int32(int32)", link=cuda.CUSource(source))

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = triple(cuda.grid(1))

    x = cuda.device_array(32, "i4")
    kernel[1, 32](x)
    assert_array_equal(x.copy_to_host(), 3 * np.arange(32))


def linked_with_ptx():
    ptx = b".version 7.0 .target sm_75 .address_size 64 .visible .func idle() { ret; }"
    block_sums(link=[cuda.PTXSource(ptx)])


def raising():
    @cuda.jit(debug=True, opt=False)
    def kernel(x):
        if x[0] == 0:
            raise ValueError("it is zero")

    with np.testing.assert_raises_regex(ValueError, "it is zero"):
        kernel[1, 1](cuda.to_device(np.zeros(1)))


for name in sys.argv[1:]:
    globals()[name]()
    print(name, "is right")
