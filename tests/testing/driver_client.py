"""A Driver API program: it makes the launches of plan.json, on module.ptx and buffers.npz.

emulating.py writes those files. It saves the buffers again, or prints the name of an error.
"""

import ctypes
import json
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

ATTRIBUTES = {"cooperative": 2, "dependent": 6}
MULTIPROCESSOR_COUNT = 16
ATTACH_GLOBAL = 1

cu = ctypes.CDLL("libcuda.so.1")


class Attribute(ctypes.Structure):
    _fields_ = [("id", c_int), ("padding", c_int), ("value", c_int * 16)]


class Config(ctypes.Structure):
    _fields_ = [
        ("shape", c_uint * 6),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(Attribute)),
        ("attribute_count", c_uint),
    ]


def call(name, *arguments):
    if status := cu[name](*arguments):
        text = c_char_p()
        cu.cuGetErrorName(status, byref(text))
        print(text.value.decode())
        sys.exit(1)


def made(name, *arguments, kind=c_void_p):
    result = kind()
    call(name, byref(result), *arguments)
    return result


def blocks_that_fit(function, threads):
    occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
    each = made(occupancy, function, threads, c_size_t(0), kind=c_int)
    return each.value * made("cuDeviceGetAttribute", MULTIPROCESSOR_COUNT, 0, kind=c_int).value


def launch(module, stream, buffers, entry, arguments, grid, block, manner, fills_card):
    function = made("cuModuleGetFunction", module, entry.encode())
    values = [buffers[each] if isinstance(each, str) else c_uint64(each) for each in arguments]
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    shape = (grid + (blocks_that_fit(function, block) if fills_card else 0), 1, 1, block, 1, 1)
    if manner == "cuLaunchCooperativeKernel":
        call(manner, function, *shape, 0, stream, pointers)
        return
    attributes = [Attribute(ATTRIBUTES[manner], 0, (1,))] if manner else []
    config = Config(shape, 0, stream, (Attribute * 1)(*attributes), len(attributes))
    call("cuLaunchKernelEx", byref(config), function, pointers, None)


def main():
    plan, arrays = json.loads(Path("plan.json").read_text()), dict(np.load("buffers.npz"))
    call("cuInit", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    module = made("cuModuleLoadData", Path("module.ptx").read_bytes())
    stream = made("cuStreamCreate", 0)
    buffers = {}
    for name, array in arrays.items():
        size = c_size_t(array.nbytes)
        if plan["managed"]:
            buffers[name] = made("cuMemAllocManaged", size, ATTACH_GLOBAL)
        else:
            buffers[name] = made("cuMemAlloc_v2", size)
        call("cuMemcpyHtoD_v2", buffers[name], c_void_p(array.ctypes.data), size)
    call("cuCtxSynchronize")

    if plan["replays"]:
        call("cuStreamBeginCapture_v2", stream, 0)
    for each in plan["launches"]:
        launch(module, stream, buffers, **each)
    if plan["replays"]:
        graph = c_void_p()
        call("cuStreamEndCapture", stream, byref(graph))
        executable = made("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        for _ in range(plan["replays"]):
            call("cuGraphLaunch", executable, stream)
    call("cuCtxSynchronize")

    for name, array in arrays.items():
        call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), buffers[name], c_size_t(array.nbytes))
    np.savez("buffers.npz", **arrays)


if __name__ == "__main__":
    main()
