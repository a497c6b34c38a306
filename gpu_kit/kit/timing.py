"""Checks the contenders of a job, and times the right ones in turns."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Callable

import torch
from torch import Tensor

import ptxgen

from . import OURS
from .cases import TILED_KINDS, Job
from .contenders import COPY, Contest, Contests, Run
from .results import Score
from .tilings import each_tiling

TOLERANCE = {torch.bfloat16: 1.6e-2, torch.float16: 2e-3, torch.float32: 2e-5}
ROUNDS = 7
ROUND_SECONDS = 4e-3
MOST_CALLS = 200

Work = Callable[[], None]
Timer = Callable[[], float]


class Cpu:
    """For rehearsals. Its times say nothing of a GPU."""

    options = ("--device", "cpu", "--arch", "sm_90a")
    cache_bytes = 0

    def __init__(self) -> None:
        self.contests = Contests("cpu", ptxgen.Device("cpu", arch="sm_90a"))

    def time(self, work: Work) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    def record(self, work: Work) -> Timer:
        seconds = self.time(work)
        return lambda: seconds

    def settle(self) -> None:
        pass


class Gpu:
    """All that the timing asks of CUDA."""

    options = ("--device", "cuda")

    def __init__(self) -> None:
        self.contests = Contests("cuda", None)
        self.cache_bytes: int = torch.cuda.get_device_properties(0).L2_cache_size
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured

    def time(self, work: Work) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(400_000)  # cycles, in which the host queues the work
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def record(self, work: Work) -> Timer:
        """Does the work once as a graph, and returns what times a replay."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            work()
        finally:
            graph.capture_end()
        graph.replay()
        return lambda: self.time(graph.replay)

    def settle(self) -> None:
        """Raises if a kernel has faulted."""
        torch.cuda.synchronize()


def error_of(result: Tensor, wanted: Tensor) -> float:
    """The worse of the largest and the mean-square error, each relative. NaN if there is a NaN."""
    difference = result.double() - wanted
    largest = difference.abs().max() / wanted.abs().max()
    return float(torch.maximum(largest, difference.norm() / wanted.norm()))


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class WrongResult(Exception):
    pass


class Race:
    """One job, on sets of buffers so many that none is still in the L2 cache at its next turn."""

    def __init__(self, machine: Cpu | Gpu, job: Job) -> None:
        torch.cuda.empty_cache()  # of the last job's graphs
        self._machine = machine
        self._job = job
        self._contest = machine.contests.of(job.case)
        first = self._contest.make()
        count = 2 + 2 * machine.cache_bytes // job.case.bytes
        self._sets = [first, *(self._contest.make() for _ in range(min(count, MOST_CALLS) - 1))]
        reference = self._contest.reference
        inputs = (each.double() for each in first[1:] if isinstance(each, Tensor))
        self._wanted = reference(*inputs) if reference else None

    def run(self, left_out: Collection[str], blame: Callable[[str], None]) -> dict[str, Score]:
        """`blame` is told each contender before it runs, in case that is the process's end."""
        scores: dict[str, Score] = {}
        timers: dict[str, Timer] = {}
        kernels = set()
        for name, run in entrants(self._machine, self._job, self._contest):
            if name in left_out:
                scores[name] = {"failure": "left out"}
                continue
            blame(name)
            try:
                with ptxgen.trace() as launches:
                    run(*self._sets[0])
                timers[name] = self._qualify(run, is_checked=name != COPY)
                scores[name] = {"blocks": math.prod(launches[0].grid)} if launches else {}
                kernels.add(tuple((each.ptx, each.grid) for each in launches))
            except Exception as error:
                scores[name] = {"failure": first_line(error)}
            self._machine.settle()
        if self._job.of_tilings and len(timers) > 2 and len(kernels) == 1:
            return {name: {"failure": "the op did not take this tiling"} for name in scores}

        rounds: dict[str, list[float]] = {name: [] for name in timers}
        for turn in range(1 + ROUNDS):
            # The clock falls as the card heats, so the order alternates.
            for name in list(timers)[:: -1 if turn % 2 else 1]:
                blame(name)
                rounds[name].append(timers[name]())
        for name, (_, *times) in rounds.items():
            median = scores[name]["seconds"] = statistics.median(times)
            scores[name]["spread"] = (max(times) - min(times)) / median
        return scores

    def _qualify(self, run: Run, is_checked: bool) -> Timer:
        """What times one call. The result that is checked is that of the graph that is timed."""
        # Outputs that a library allocates are kept for a turn, so that they rotate too.
        results: dict[int, Tensor] = {}

        def take_turns(turns: int) -> None:
            for index, tensors in turns * list(enumerate(self._sets)):
                results[index] = run(*tensors)

        turns = round(ROUND_SECONDS / self._machine.time(lambda: take_turns(1)))
        turns = max(min(turns, MOST_CALLS // len(self._sets)), 1)
        if self._wanted is not None:
            self._sets[0][0].fill_(math.nan)
        timer = self._machine.record(lambda: take_turns(turns))
        if is_checked and self._wanted is not None:
            error = error_of(results[0], self._wanted)
            if not error <= TOLERANCE[results[0].dtype]:
                raise WrongResult(f"the relative error is {error:.1e}")
        return lambda: timer() / (turns * len(self._sets))


def entrants(machine: Cpu | Gpu, job: Job, contest: Contest) -> Iterator[tuple[str, Run]]:
    if job.of_tilings:
        assert isinstance(job.case, TILED_KINDS)
        for tiling in each_tiling(job.case, machine.options):
            yield tiling, contest.contenders[OURS]
    else:
        yield from contest.contenders.items()


def compile_ahead(machine: Cpu | Gpu, job: Job) -> None:
    """Leaves our kernels in the disk cache. The race will report whatever fails here."""
    contest = machine.contests.of(job.case)
    tensors = contest.make()
    for name, run in entrants(machine, job, contest):
        if job.of_tilings or name == OURS:
            with suppress(ptxgen.Error):
                run(*tensors)
    machine.settle()
    torch.cuda.empty_cache()
