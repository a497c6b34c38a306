#!/usr/bin/env python3
"""Times the generation of all of a model's kernels, and their assembly. It needs no GPU.

    PYTHONPATH=build/python:examples bench/model_kernels.py [MODEL]

The model reads a prompt and decodes a token on a driver that does nothing, as an H100 in bf16. So
the time is that of planning, generating and printing the kernels, and of queueing their launches.
"""

import argparse
import ctypes
import os
import statistics
import tempfile
import time
from pathlib import Path

from checkpoints import open_checkpoint
from llama import Llama
from sass import output_of

import ptxgen

BUILD = Path(__file__).resolve().parents[1] / "build"
PROMPT, CAPACITY, ROUNDS = 100, 2048, 7


def seconds_to_assemble(ptx: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        started = time.perf_counter()
        output_of("ptxas", "-arch=sm_90a", f"{folder}/kernel.ptx", "-o", f"{folder}/kernel.cubin")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    checkpoint = open_checkpoint(parser.parse_args().model)
    os.environ["PTXGEN_CACHE_DIR"] = ""
    ctypes.CDLL(f"{BUILD}/bench/null-driver/libcuda.so.1")
    device = ptxgen.Device("cuda")
    model = Llama(checkpoint, "bf16", device, CAPACITY)

    def run() -> None:
        for count in [PROMPT, 1]:
            numbers = ptxgen.empty(count, "s32", device)
            ptxgen.advance(numbers)
            model.read(numbers, numbers, numbers[:1])
            ptxgen.argmax(model.logits)

    times = []
    for _ in range(ROUNDS):
        ptxgen.clear_kernel_cache()
        started = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - started))
    with ptxgen.trace() as launches:
        run()
    kernels = {launch.ptx for launch in launches}
    print(f"{len(kernels)} kernels in {statistics.median(times):.1f} ms, {times[0]:.1f} at first")
    print(f"ptxas takes {sum(map(seconds_to_assemble, kernels)):.2f} s")


if __name__ == "__main__":
    main()
