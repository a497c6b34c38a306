"""An ordinary CUDA program, which knows nothing of ptxgen: NVRTC, then the Driver API.

With the argument "racy" its kernel lacks a barrier, and with "careless" it also ignores errors.
"""

import ctypes
import sys

import numpy as np
from cuda.bindings import driver, nvrtc

SOURCE = rb"""
extern "C" __global__ void block_sums(const int* values, int* sums) {
  __shared__ int partial[128];
  partial[threadIdx.x] = values[blockIdx.x * 128 + threadIdx.x];
  for (int half = 64; half > 0; half /= 2) {
#ifndef RACY
    __syncthreads();
#endif
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
  if (threadIdx.x == 0 && blockIdx.x == 0) printf("block 0 has %d\n", partial[0]);
}
"""


def checked(answer):
    if int(answer[0]) != 0 and "careless" not in sys.argv:
        sys.exit(f"failed: {answer[0].name}")
    return answer[-1]


def compile_to_ptx():
    options = [b"-arch=compute_80", b"-lineinfo", *([b"-DRACY"] if "racy" in sys.argv else [])]
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE, b"block_sums.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, len(options), options))
    ptx = b" " * checked(nvrtc.nvrtcGetPTXSize(program))
    checked(nvrtc.nvrtcGetPTX(program, ptx))
    return ptx


checked(driver.cuInit(0))
context = checked(driver.cuCtxCreate(None, 0, checked(driver.cuDeviceGet(0))))
module = checked(driver.cuModuleLoadData(compile_to_ptx()))
kernel = checked(driver.cuModuleGetFunction(module, b"block_sums"))
stream = checked(driver.cuStreamCreate(0))

values = np.arange(3 * 128, dtype=np.int32)
sums = np.zeros(3, np.int32)
buffers = [checked(driver.cuMemAlloc(array.nbytes)) for array in (values, sums)]
checked(driver.cuMemcpyHtoDAsync(buffers[0], values, values.nbytes, stream))
arguments = (tuple(int(buffer) for buffer in buffers), (ctypes.c_void_p, ctypes.c_void_p))
checked(driver.cuLaunchKernel(kernel, 3, 1, 1, 128, 1, 1, 0, stream, arguments, 0))
checked(driver.cuMemcpyDtoHAsync(sums, buffers[1], sums.nbytes, stream))
checked(driver.cuStreamSynchronize(stream))
print("sums:", *sums)
checked(driver.cuCtxDestroy(context))
