#!/usr/bin/env python3
"""Times the Python DSL: tracing the tutorial's Hopper GEMM beside Triton, and cached launches.

    PYTHONPATH=build/python bench/python_dsl.py

Launches go to the driver that does nothing, with CPU tensors that are passed off as a GPU's.
Triton is spared asking PyTorch for the current device and stream.
"""

import ctypes
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from hopper_loops import main_loop
from python_launch import BUILD, microseconds, pass_off_as_cuda
from sass import assemble
from triton.backends.nvidia.driver import CudaDriver
from triton_matmul import ptx_for
from tutorial import kernel_of

import ptxgen
from ptxgen import _bytecode, _guards, dsl

ROUNDS = 9
NULL_DRIVER = BUILD / "bench" / "null-driver" / "libcuda.so.1"
GEMM = "A Hopper GEMM", "hopper_gemm"


class HasPtx(Exception):
    pass


def triton_to_ptx() -> None:
    """The same tiles and stages, with no cache, and stopped before ptxas."""

    def stop(*_: object) -> None:
        raise HasPtx

    with triton.knobs.runtime.scope(), triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        triton.knobs.runtime.add_stages_inspection_hook = lambda _, stages, *rest: stages.update(
            cubin=stop
        )
        try:
            ptx_for((128, 256, 64), warps=8, stages=4, alignment=16, capability=90)
        except HasPtx:
            return
    raise RuntimeError("Triton did not stop at its PTX")


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def time_tracing() -> None:
    rounds = []
    for _ in range(ROUNDS):
        # As after an edit, nothing is known of the function.
        _bytecode.bytecode_of.cache_clear()
        _guards._mentions_in.cache_clear()
        kernel = kernel_of(*GEMM)
        rounds.append([milliseconds(each) for each in (kernel.ptx, kernel.lint, triton_to_ptx)])
    ours, linted, theirs = map(statistics.median, zip(*rounds))
    print(f"to PTX: {ours:.2f} ms, and Triton {triton.__version__} {theirs:.0f} ms", end="")
    print(f", {theirs / ours:.0f} times as long; with the linter, {linted:.0f} ms")


def count_instructions() -> None:
    sizes: dict[str, Any] = dict.fromkeys("mnk", 8192)
    stock = ptxgen.emit("gemm", **sizes, dtype="f16", arch="sm_90a", tiling="wgmma-128x256")
    ours, theirs = (
        len(main_loop(assemble(ptx, disassemble=True).code))
        for ptx in (kernel_of(*GEMM).ptx(), stock)
    )
    print(f"its main loop: {ours} SASS instructions, and the stock kernel's {theirs}")


@dsl.kernel(block=256)
def saxpy(
    k: dsl.Builder, a: dsl.f32, x: dsl.Buffer[dsl.f32], y: dsl.Buffer[dsl.f32], n: dsl.u32
) -> None:
    i = k.block_x() * 256 + k.thread_x()
    with k.if_(i < n):
        y[i] = a * x[i] + y[i]


@triton.jit  # type: ignore[untyped-decorator]
def triton_saxpy(a: tl.tensor, x: tl.tensor, y: tl.tensor, n: tl.tensor) -> None:
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def give_triton_the_null_driver() -> None:
    triton.knobs.nvidia.libcuda_path = str(NULL_DRIVER.parent)
    driver = CudaDriver()
    driver.get_current_device = lambda: 0
    driver.get_current_stream = lambda _: 0
    driver.get_device_capability = lambda _: (9, 0)
    triton.runtime.driver.set_active(driver)


def time_launches() -> None:
    ctypes.CDLL(str(NULL_DRIVER))
    give_triton_the_null_driver()
    device = ptxgen.Device("cuda")
    pass_off_as_cuda(torch)
    kinds: dict[str, Callable[[str], object]] = {
        "Tensor": lambda dtype: ptxgen.zeros((256, 256), dtype, device),
        "PyTorch": lambda dtype: torch.zeros(256, 256, dtype=getattr(torch, f"float{dtype[1:]}")),
    }
    calls: dict[tuple[str, str], dict[str, Any]] = {}
    for kind, zeros in kinds.items():
        names = {"saxpy": saxpy, "gemm": kernel_of(*GEMM), "triton_saxpy": triton_saxpy}
        names |= {name: zeros("f32") for name in "xy"} | {name: zeros("f16") for name in "abc"}
        calls |= {
            (call, kind): names for call in ["saxpy[256](2.0, x, y, 65536)", "gemm[2](a, b, c)"]
        }
    calls["triton_saxpy[256,](2.0, x, y, 65536)", "PyTorch"] = names

    rounds = [
        [microseconds(call, names, device.synchronize) for (call, _), names in calls.items()]
        for _ in range(ROUNDS)
    ]
    times = [statistics.median(each) for each in zip(*rounds)]
    for (call, kind), took in zip(calls, times):
        print(f"{call} on {kind}: {took:.2f} µs, {took / times[-1]:.2f} of Triton's")


def main() -> None:
    os.environ["PTXGEN_CACHE_DIR"] = ""
    time_tracing()
    count_instructions()
    time_launches()


if __name__ == "__main__":
    main()
