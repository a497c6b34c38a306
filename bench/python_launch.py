#!/usr/bin/env python3
"""Times what a cached op costs the host when Python calls it.

    PYTHONPATH=build/python bench/python_launch.py          # against the driver that does nothing
    bench/python_launch.py --gpu                            # against the real one, beside PyTorch

Against the null driver, PyTorch's tensors are CPU tensors that are passed off as a GPU's.
"""

import argparse
import ctypes
import importlib.util
import os
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ptxgen

BUILD = Path(__file__).resolve().parents[1] / "build"
CALLS, ROUNDS = 200, 200

SHAPES = {
    "x": (16, 256),
    "w": (256, 256),
    "row": (256,),
    "y": (16, 256),
    "q": (1, 4, 16, 64),
    "o": (1, 4, 16, 64),
}
# Our call, with a place for its output, the name of that output, and PyTorch's own call.
OPS = {
    "matmul": ("ptxgen.matmul(x, w{})", "y", "torch.matmul(x, w)"),
    "attention": (
        "ptxgen.attention(q, q, q, causal=True{})",
        "o",
        "F.scaled_dot_product_attention(q, q, q, is_causal=True)",
    ),
    "softmax": ("ptxgen.softmax(x{})", "y", "torch.softmax(x, -1)"),
    "layer_norm": ("ptxgen.layer_norm(x, row, row{})", "y", "F.layer_norm(x, (256,), row, row)"),
    "rms_norm": ("ptxgen.rms_norm(x, row{})", "y", "F.rms_norm(x, (256,), row)"),
    "bias_activation": ("ptxgen.bias_activation(x, row, 'relu'{})", "y", "torch.add(x, row)"),
}


def pass_off_as_cuda(torch: Any) -> None:
    name, pointer = b"dlpack_exchange_api", ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.c_char_p, pointer)
    relabel = ctypes.CFUNCTYPE(pointer, pointer)
    table = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        torch.Tensor.__dlpack_c_exchange_api__, name
    )
    table = relabel(("as_if_cuda", ctypes.CDLL(f"{BUILD}/python/libas_if_cuda.so")))(table)
    capsule = wrap(("PyCapsule_New", ctypes.pythonapi))(table, name, None)
    torch.Tensor.__dlpack_c_exchange_api__ = capsule


def microseconds(statement: str, names: dict[str, Any], wait: Callable[[], None]) -> float:
    """The median round's time for a call. A round is too short to fill a GPU's queue."""
    timer = timeit.Timer(statement, setup=wait, globals=names)
    return 1e6 * sorted(timer.repeat(ROUNDS, CALLS))[ROUNDS // 2] / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpu", action="store_true", help="use the real driver")
    is_real = parser.parse_args().gpu
    if not is_real:
        os.environ["PTXGEN_CACHE_DIR"] = ""
        ctypes.CDLL(f"{BUILD}/bench/null-driver/libcuda.so.1")
    device = ptxgen.Device("cuda")

    kinds: dict[str, dict[str, Any]] = {
        "ptxgen": {name: ptxgen.zeros(shape, "bf16", device) for name, shape in SHAPES.items()}
    }
    if importlib.util.find_spec("torch"):
        import torch

        if not is_real:
            pass_off_as_cuda(torch)
        options = {"dtype": torch.bfloat16, "device": "cuda" if is_real else "cpu"}
        kinds["PyTorch"] = {name: torch.zeros(shape, **options) for name, shape in SHAPES.items()}
        kinds["PyTorch"] |= {"torch": torch, "F": torch.nn.functional}

    print(f"µs for a call on {device.name}, the median of {ROUNDS} rounds of {CALLS}")
    for row, (op, (call, out, peer)) in enumerate(OPS.items()):
        columns = {}
        for kind, names in kinds.items():
            columns[f"{kind}, out="] = call.format(f", out={out}"), names
            columns[f"{kind}, new"] = call.format(""), names
        if is_real and "PyTorch" in kinds:
            columns["PyTorch's op"] = peer, kinds["PyTorch"]
        if row == 0:
            print(" " * 16 + "".join(f"{title:>15}" for title in columns))
        times = (
            microseconds(statement, {"ptxgen": ptxgen, **names}, device.synchronize)
            for statement, names in columns.values()
        )
        print(f"{op:16}" + "".join(f"{time:15.2f}" for time in times))


if __name__ == "__main__":
    main()
