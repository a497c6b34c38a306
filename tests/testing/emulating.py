"""Runs Python programs, and sequences of launches, under `ptxgen emulate`."""

import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from harness import BUILD, call, ptxgen


def python_for_the_stand_in():
    """A stand-in that is built with AddressSanitizer needs that to be loaded before it."""
    needed = call("ldd", BUILD / "stand-in/libcuda.so.1").stdout
    runtimes = re.findall(r"=> (\S*/lib(?:asan|stdc\+\+)\S*)", needed)
    if "libasan" not in needed:
        return [sys.executable]
    options = "ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1"
    return ["env", f"LD_PRELOAD={':'.join(runtimes)}", options, sys.executable]


def emulate_python(*words, options=(), **more):
    return ptxgen("emulate", *options, "--", *python_for_the_stand_in(), *words, **more)


@dataclass(frozen=True)
class Launch:
    entry: str
    arguments: list
    """Integers, and the names of buffers."""
    grid: int
    block: int
    manner: str = ""
    """The attribute "cooperative" or "dependent", or the call "cuLaunchCooperativeKernel"."""
    fills_card: bool = False
    """Adds to the grid as many blocks as the driver says that the card holds."""


def emulate_launches(ptx, launches, buffers, replays=0, managed=False, **more):
    """Makes launches on one stream, or replays a graph of them, and returns the finished process.

    The arrays in the dictionary `buffers` are updated in place, unless a call fails. The output is
    then the error's name, and the status 1.
    """
    plan = {"launches": list(map(asdict, launches)), "replays": replays, "managed": managed}
    Path("plan.json").write_text(json.dumps(plan))
    Path("module.ptx").write_text(ptx)
    np.savez("buffers.npz", **buffers)
    done = emulate_python(Path(__file__).with_name("driver_client.py"), **more)
    with np.load("buffers.npz") as results:
        for name, array in buffers.items():
            array[...] = results[name]
    return done
