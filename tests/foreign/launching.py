"""Runs other compilers' PTX with `ptxgen exec`, on NumPy arrays."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from harness import BUILD, call, ptxgen

CUDA = Path(__file__).parent / "cuda"


@dataclass(frozen=True)
class TensorMap:
    array: np.ndarray
    options: str
    """As in "box=64x8,swizzle=128"."""


@cache
def assert_lints_clean(ptx):
    """These kernels are sound. Only addressing shared memory with 64 bits may draw a warning."""
    report = call(BUILD / "bin" / "ptx-lint", "--format", "json", "-", input=ptx).stdout
    findings = [each for each in json.loads(report)["diagnostics"] if each["severity"] != "note"]
    assert [each for each in findings if each["rule"] != "shared-u64-address"] == []


def launch(ptx, *arguments, block, grid=1, shared=0, sanitize=False, status=0, **options):
    """Arrays become buffers, and are updated in place. Returns the finished process.

    `options` are further options of the command: entry="scan", cluster="2,2".
    """
    assert_lints_clean(ptx)
    Path("kernel.ptx").write_text(ptx)
    words = ["--device", "cpu", *(["--sanitize"] if sanitize else [])]
    for option, value in {"block": block, "grid": grid, "shared": shared, **options}.items():
        words += [f"--{option}", value]

    buffers = {}
    for argument in arguments:
        array = argument.array if isinstance(argument, TensorMap) else argument
        if isinstance(array, np.ndarray):
            name = f"buffer{len(buffers)}"
            buffers[name] = array
            np.save(f"{name}.npy", np.ascontiguousarray(array))
            words += ["--buffer", f"{name}={name}.npy", "--save", f"{name}={name}.out.npy"]
            if isinstance(argument, TensorMap):
                element = {"i": "s"}.get(array.dtype.kind, array.dtype.kind)
                dims = "x".join(map(str, reversed(array.shape)))
                argument = (
                    f"tmap:{name},type={element}{8 * array.itemsize},dims={dims},{argument.options}"
                )
            else:
                argument = f"@{name}"
        words.append(f"--arg={argument}")

    done = ptxgen("exec", "kernel.ptx", *words, status=status)
    if status == 0:
        for name, array in buffers.items():
            array[...] = np.load(f"{name}.out.npy")
    return done


def poisoned(shape, dtype):
    """An output. As floats its elements are NaNs."""
    array = np.empty(shape, dtype)
    array.view("u1").fill(0xFF)
    return array
