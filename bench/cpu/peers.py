"""The peers that compute, as workers: python -m cpu.peers PEER WORK THREADS RESULT INPUT..."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .opencl import Floats, OpenCL
from .worker import decline, serve

Ready = tuple[str, Callable[[], object]]


def openblas(work: str, threads: int, arrays: list[Floats]) -> Ready:
    # A release that is older than the processor would fall back to its SSE3 kernels.
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx2" in flags:
        core = "SkylakeX" if "avx512vl" in flags else "Zen" if "sse4a" in flags else "Haswell"
        os.environ.setdefault("OPENBLAS_CORETYPE", core)
    blas = ctypes.CDLL(os.environ.get("PTXGEN_OPENBLAS") or "libopenblas.so.0")
    blas.openblas_set_num_threads(threads)
    blas.openblas_get_config.restype = blas.openblas_get_corename.restype = ctypes.c_char_p
    release = " ".join(blas.openblas_get_config().decode().split()[:2])
    c, a, b = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
    n, one, zero = len(arrays[0]), ctypes.c_float(1), ctypes.c_float(0)
    row_major, plain = 101, 111
    return (
        f"{release}, {blas.openblas_get_corename().decode()}",
        lambda: blas.cblas_sgemm(row_major, plain, plain, n, n, n, one, a, n, b, n, zero, c, n),
    )


def pocl(work: str, threads: int, arrays: list[Floats]) -> Ready:
    os.environ["POCL_CPU_MAX_CU_COUNT"] = os.environ["POCL_MAX_PTHREAD_COUNT"] = str(threads)
    prefix = os.environ.get("PTXGEN_POCL")
    opencl = OpenCL(f"{prefix}/lib/libOpenCL.so.1" if prefix else "libOpenCL.so.1", "PoCL")
    return re.findall(r"PoCL [\d.]+", opencl.version)[0], opencl.launcher(work, arrays)


def oclgrind(work: str, threads: int, arrays: list[Floats]) -> Ready:
    """Runs under the `oclgrind` command, which preloads its library."""
    opencl = OpenCL(None, "Oclgrind")
    return re.findall(r"Oclgrind [\d.]+", opencl.version)[0], opencl.launcher(work, arrays)


def pytorch(work: str, threads: int, arrays: list[Floats]) -> Ready:
    import torch

    torch.set_num_threads(threads)
    functions = torch.nn.functional
    dtype = torch.bfloat16 if work == "decoded_row" else torch.float32
    x, *rest = (torch.from_numpy(array).to(dtype) for array in arrays[1:])
    out = torch.from_numpy(arrays[0])
    works: dict[str, Callable[[], torch.Tensor]] = {
        "attention": lambda: functions.scaled_dot_product_attention(
            x[None], rest[0][None], rest[1][None], is_causal=True
        )[0],
        "decoded_row": lambda: functions.linear(rest[0][None], x),
        "row_softmax": lambda: torch.softmax(x, -1, out=out),
        "layer_norm": lambda: functions.layer_norm(x, x.shape[-1:], *rest),
    }

    def compute() -> None:
        arrays[0] = works[work]().float().numpy()

    return f"PyTorch {torch.__version__}", compute


def aligned(array: Floats) -> Floats:
    """A copy that begins on a page."""
    memory = np.empty(array.size + 1024, np.float32)
    copy = memory[-memory.ctypes.data % 4096 // 4 :][: array.size].reshape(array.shape)
    copy[...] = array
    return copy


def main(peer: str, work: str, threads: str, result: str, *inputs: str) -> None:
    arrays = [aligned(np.load(path)) for path in (inputs[0], *inputs)]
    arrays[0].fill(np.nan)
    peers = {each.__name__: each for each in (openblas, pocl, oclgrind, pytorch)}
    try:
        name, compute = peers[peer](work, int(threads), arrays)
    except (ImportError, OSError) as error:
        decline(error)
    serve(name, compute)
    np.save(result, arrays[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
