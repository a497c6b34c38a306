#!/usr/bin/env python3
"""Times the Python DSL: tracing the tutorial's Hopper GEMM beside Triton, and cached launches.

    PYTHONPATH=build/python bench/python_dsl.py

Launches go to the driver that does nothing. Triton's cannot, since it asks PyTorch for a GPU.
"""

import ctypes
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
from hopper_loops import main_loop
from python_launch import BUILD, microseconds, pass_off_as_cuda
from sass import assemble
from triton_matmul import ptx_for
from tutorial import kernel_of

import ptxgen
from ptxgen import _blocks, _guards, dsl

ROUNDS = 9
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
        _blocks._code_of.cache_clear()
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


def time_launches() -> None:
    device = ptxgen.Device("cuda")
    pass_off_as_cuda(torch)
    kinds: dict[str, Callable[[str], object]] = {
        "Tensor": lambda dtype: ptxgen.zeros((256, 256), dtype, device),
        "PyTorch": lambda dtype: torch.zeros(256, 256, dtype=getattr(torch, f"float{dtype[1:]}")),
    }
    for kind, zeros in kinds.items():
        names = {"saxpy": saxpy, "gemm": kernel_of(*GEMM)}
        names |= {name: zeros("f32") for name in "xy"} | {name: zeros("f16") for name in "abc"}
        for call in ["saxpy[256](2.0, x, y, 65536)", "gemm[2](a, b, c)"]:
            print(f"{call}, {kind}: {microseconds(call, names, device.synchronize):.2f} µs")


def main() -> None:
    os.environ["PTXGEN_CACHE_DIR"] = ""
    time_tracing()
    count_instructions()
    ctypes.CDLL(f"{BUILD}/bench/null-driver/libcuda.so.1")
    time_launches()


if __name__ == "__main__":
    main()
