"""Checks and times all the contenders for a case, in turns, in this process."""

from __future__ import annotations

import math
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

import torch
import triton
from torch import Tensor

from .binding import Ops
from .cases import Case, Gemm, bytes_of
from .contenders import Contender, contenders, reference
from .report import Score

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
TOLERANCE = {"bf16": 1.6e-2, "f16": 2e-3, "f32": 2e-5}
ROUNDS = 7
ROUND_SECONDS = 0.02
# Few enough for the driver to queue without waiting.
MOST_CALLS = 100


class Cpu:
    """For rehearsals. Its times say nothing of a GPU."""

    device = "cpu"

    def describe(self) -> str:
        return "the CPU, as a rehearsal"

    def cache_bytes(self) -> int:
        return 0

    def time(self, work: Callable[[], None], head_start: float) -> tuple[float, bool]:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started, False


class Gpu:
    """All that the comparison asks of CUDA."""

    device = "cuda"

    def describe(self) -> str:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        try:
            driver = subprocess.check_output(query, text=True).split()[0]
        except (OSError, IndexError, subprocess.CalledProcessError):
            driver = "unknown"
        return (
            f"{torch.cuda.get_device_name()}, driver {driver}, CUDA {torch.version.cuda}, "
            f"cuDNN {torch.backends.cudnn.version()}"
        )

    def cache_bytes(self) -> int:
        return int(torch.cuda.get_device_properties(0).L2_cache_size)

    def time(self, work: Callable[[], None], head_start: float) -> tuple[float, bool]:
        """The device's seconds, and whether it may have had to wait for the host.

        The device spins while the host gets ahead, so that the cost of Python is left out.
        """
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(int(head_start * 2e9))
        start.record()
        work()
        end.record()
        has_caught_up = start.query()
        end.synchronize()
        return start.elapsed_time(end) / 1e3, has_caught_up


class Buffers:
    """Sets of an output and inputs, so many that none is still in the cache at its next turn."""

    def __init__(self, case: Case, machine: Cpu | Gpu) -> None:
        kind = {"dtype": DTYPES[case.dtype], "device": machine.device}
        self.sets = []
        for _ in range(2 + 2 * machine.cache_bytes() // bytes_of(case)):
            inputs = [torch.randn(shape, **kind) for shape in case.inputs]
            if isinstance(case, Gemm):
                inputs[1] *= case.k**-0.5  # the sums stay where GELU bends
            self.sets.append([torch.empty(case.output, **kind), *inputs])
        # Outputs that a library allocates are kept for a turn, so that they rotate too.
        self._results = [None] * len(self.sets)
        self._turn = 0

    def run(self, contender: Contender, calls: int) -> None:
        for _ in range(calls):
            self._turn = (self._turn + 1) % len(self.sets)
            self._results[self._turn] = contender.run(*self.sets[self._turn])


@dataclass
class Heat:
    """One contender's rounds."""

    contender: Contender
    calls: int = 1
    host_seconds: float = 0
    """To queue one call."""
    rounds: list[tuple[float, bool]] = field(default_factory=list)

    def run_round(self, machine: Cpu | Gpu, buffers: Buffers) -> None:
        def work() -> None:
            started = time.perf_counter()
            buffers.run(self.contender, self.calls)
            self.host_seconds = (time.perf_counter() - started) / self.calls

        head_start = min(1e-3 + 2 * self.calls * self.host_seconds, 0.05)
        seconds, waited = machine.time(work, head_start)
        self.rounds.append((seconds / self.calls, waited))
        self.calls = min(math.ceil(ROUND_SECONDS * self.calls / seconds), MOST_CALLS)

    def score(self) -> Score:
        # The rounds before the last few warm up, and find how many calls make one.
        seconds, waits = zip(*self.rounds[-ROUNDS:])
        return {"seconds": statistics.median(seconds), "waits": statistics.median(waits) > 0}


def error_of(result: Tensor, wanted: Tensor) -> float:
    """The worse of the largest and the mean-square error, each relative. NaN if there is a NaN."""
    difference = result.double() - wanted
    largest = difference.abs().max() / wanted.abs().max()
    return float(torch.maximum(largest, difference.norm() / wanted.norm()))


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Comparison:
    def __init__(self, library: Path, device: str) -> None:
        torch.manual_seed(0)
        torch.set_float32_matmul_precision("highest")
        self._machine = Gpu() if device == "cuda" else Cpu()
        self._ops = Ops(library, device)

    def describe(self) -> str:
        versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
        return f"{self._machine.describe()}; {versions}"

    def measure(self, case: Case) -> dict[str, Score]:
        """Each library's best time with a right result, or else why it has none."""
        buffers = Buffers(case, self._machine)
        scores: dict[str, Score] = {}
        heats = []
        for contender, failure in self._check(case, *buffers.sets[0]):
            scores.setdefault(contender.library, {"failure": failure})
            if not failure:
                heats.append(Heat(contender))
        for _ in range(2 + ROUNDS):
            for heat in heats:
                heat.run_round(self._machine, buffers)
        for heat in sorted(heats, key=lambda heat: -heat.score()["seconds"]):
            scores[heat.contender.library] = heat.score()
        return scores

    def _check(self, case: Case, out: Tensor, *inputs: Tensor) -> Iterator[tuple[Contender, str]]:
        wanted = reference(case, *inputs)
        for contender in contenders(case, self._ops):
            # After a kernel's fault this throws, and the case is given up.
            out.fill_(math.nan)
            try:
                error = error_of(contender.run(out, *inputs), wanted)
                failure = "" if error <= TOLERANCE[case.dtype] else f"WRONG: error {error:.1e}"
            except Exception as refusal:
                failure = first_line(refusal)
            yield contender, failure
