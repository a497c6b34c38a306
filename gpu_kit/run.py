#!/usr/bin/env python3
"""Checks ptxgen on this machine's GPU, then times it beside PyTorch, within a fixed time.

Results are saved as they come. Run again with the same folder, it does only what is missing.
Exit status: 0 if all is done and right, 1 if something of ours failed or was not reached, 2 if
nothing can run.
"""

from __future__ import annotations

import argparse
import gzip
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from kit import KIT, PTXGEN
from kit.cases import FULL, TINY, Job
from kit.processes import Step, run_alone, run_together
from kit.report import RESULTS, save, write_whole
from kit.results import Outcome, Results
from kit.steps import PROBE, PROBE_VECTORS, Steps, missing
from kit.worker import OutOfTime, Worker, WorkerError, compiling

SHARE_OF_CHECKS = 1 / 3
SECONDS_TO_DRAIN = 10

Item = TypeVar("Item", bound="Step | Job")


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._deadline = time.monotonic() + options.seconds
        self._sweep = TINY if options.rehearse else FULL
        self._place = "cpu" if options.rehearse else "cuda"
        machine, capability = self._identify()
        self._results = Results.load(options.output / RESULTS, machine)

        self._steps = Steps(capability, options.rehearse)
        self._checks = self._chosen(self._steps.checks())
        self._jobs = self._chosen(self._sweep.jobs())
        profiles = self._chosen([self._steps.profile(case) for case in self._sweep.profiled])
        self._decode = self._chosen([self._steps.decode()])
        models = self._chosen(self._steps.models())
        # The most valuable first.
        self._timed: list[Step | Job] = [*models, *self._jobs, *profiles, *self._decode]
        if not self._checks and not self._timed:
            raise ValueError(f"no step's or case's name matches '{options.only.pattern}'")

    def perform(self) -> bool:
        """Whether all is done and right."""
        everything: list[Step | Job] = [*self._checks, *self._timed]
        if self._options.retry:
            for item in filter(self._has_failed, everything):
                self._results.steps.pop(item.name, None)
                self._results.scores.pop(item.name, None)
        self._save()
        self._check()
        try:
            self._time()
        except OutOfTime:
            print("the time is up")
        except WorkerError as error:
            print(f"nothing more can be timed: {error}")
        failed = [item.name for item in everything if self._has_failed(item)]
        left = [item for item in self._pending(everything) if not lack_of(item)]
        print(f"{len(failed)} failed{': ' * bool(failed)}{'; '.join(failed)}")
        print(f"{len(left)} left for another run; see {self._options.output / 'report.md'}")
        return not failed and not left

    def _check(self) -> None:
        checks, timed = self._pending(self._checks), self._pending(self._timed)
        meanwhile = compiling(self._pending(self._jobs), self._place)
        if self._pending(self._decode):
            meanwhile.append(self._steps.decode(only_build=True))
        seconds = self._options.seconds * (SHARE_OF_CHECKS if timed else 1)
        for step, outcome in run_together(checks, self._in(seconds), meanwhile):
            if step.name == PROBE and Path(PROBE_VECTORS).exists():
                vectors = gzip.compress(Path(PROBE_VECTORS).read_bytes(), compresslevel=1)
                write_whole(self._options.output / f"{PROBE_VECTORS}.gz", vectors)
            self._record(step.name, outcome)

    def _time(self) -> None:
        """One thing at a time, with the GPU to itself."""
        timed = self._pending(self._timed)
        if not all(map(lack_of, timed)) and not self._options.shared and not self._options.rehearse:
            self._await_idle_gpu()
        with closing(Worker(self._place, self._deadline)) as worker:
            for item in timed:
                if time.monotonic() >= self._deadline:
                    raise OutOfTime
                if isinstance(item, Step):
                    self._record(item.name, run_alone(item, self._deadline))
                elif lack := lack_of(item):
                    self._record("timing", Outcome(f"skipped: no {lack}"))
                else:
                    self._results.scores[item.name] = worker.run(item)
                    self._results.libraries = worker.libraries
                    self._results.steps.pop("timing", None)
                    print(f"{item.name}: {self._summary(item)}", flush=True)
                    self._save()

    def _identify(self) -> tuple[str, int]:
        """A description of the build and the card, and the card's compute capability."""
        devices = run_alone(Step("devices", [PTXGEN, "devices"]), self._deadline).output
        gpu = re.search(r"^cuda:0 +(.*capability (\d+)\.(\d).* multiprocessors)", devices, re.M)
        if not gpu:
            raise ValueError(f"there is no GPU to test:\n{devices}")
        machine = f"ptxgen {(KIT / 'revision').read_text().strip()}, on {gpu[1]}"
        if self._options.rehearse:
            machine = f"A rehearsal of {machine}"
        elif driver := self._ask_smi("--query-gpu=driver_version"):
            machine += f", driver {driver}"
        return machine, int(gpu[2] + gpu[3])

    def _await_idle_gpu(self) -> None:
        patience = self._in(SECONDS_TO_DRAIN)
        while others := self._ask_smi("--query-compute-apps=pid,process_name"):
            if time.monotonic() > patience:
                raise WorkerError(f"the GPU is in use ({others}); --shared times it all the same")
            time.sleep(0.2)

    def _ask_smi(self, query: str) -> str:
        """Empty where nvidia-smi has no answer."""
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        command = ["nvidia-smi", f"--id={gpu}", query, "--format=csv,noheader"]
        outcome = run_alone(Step("nvidia-smi", command, seconds=10), self._deadline)
        return "; ".join(outcome.output.splitlines()) if outcome.verdict == "passed" else ""

    def _in(self, seconds: float) -> float:
        """No wait ends later than the run's deadline."""
        return min(time.monotonic() + seconds, self._deadline)

    def _chosen(self, items: list[Item]) -> list[Item]:
        return [item for item in items if self._options.only.search(item.name)]

    def _pending(self, items: list[Item]) -> list[Item]:
        return [item for item in items if not self._results.is_done(item.name)]

    def _has_failed(self, item: Step | Job) -> bool:
        if isinstance(item, Job):
            return self._results.has_failed(item)
        return item.name in self._results.steps and self._results.steps[item.name].has_failed

    def _summary(self, job: Job) -> str:
        times = self._results.times(job)
        fastest = sorted(times, key=times.__getitem__)[:3]
        words = [f"{name} {times[name] * 1e6:.1f} us" for name in fastest]
        return ", ".join(["FAILED"] * self._results.has_failed(job) + words)

    def _record(self, name: str, outcome: Outcome) -> None:
        if self._results.steps.get(name) != outcome:
            print(f"{name}: {outcome.verdict}", flush=True)
            self._results.steps[name] = outcome
            self._save()

    def _save(self) -> None:
        save(self._results, self._sweep, self._options.output)


def lack_of(item: Step | Job) -> str:
    return item.lacks if isinstance(item, Step) else missing("torch")


def seconds(word: str) -> float:
    if not 0 < float(word) < 1e6:
        raise ValueError(word)
    return float(word)


def regex(word: str) -> re.Pattern[str]:
    try:
        return re.compile(word)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{word}': {error}") from None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("results"), help="a folder (default: results)")
    add("--seconds", type=seconds, default=570, help="the limit on the whole run (default: 570)")
    add("--only", type=regex, default="", metavar="REGEX", help="the steps and cases so named")
    add("--retry", action="store_true", help="also do again what has failed")
    add("--shared", action="store_true", help="time even if other processes use the GPU")
    add("--rehearse", action="store_true", help="a brief run on the stand-in and CPU tensors")
    options = parser.parse_args()
    options.output = options.output.resolve()
    return options


def search_first(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def prepare_environment(scratch: str, is_rehearsal: bool) -> None:
    """Children get the kit's package, and neither the user's tuning file nor their kernels."""
    for name in ("PTXGEN_DEVICE", "PTXGEN_REQUIRE_TOOLS"):
        os.environ.pop(name, None)
    os.environ.update(
        PYTHONUNBUFFERED="1",
        PTXGEN_TEST_DEVICE="cuda",
        PTXGEN_TUNING_FILE="",
        PTXGEN_CACHE_DIR=f"{scratch}/kernels",
        CUDA_DEVICE_ORDER="PCI_BUS_ID",  # as nvidia-smi numbers them
    )
    search_first("PYTHONPATH", KIT)
    if is_rehearsal:
        search_first("LD_LIBRARY_PATH", KIT / "ptxgen" / "lib" / "ptxgen" / "stand-in")
    os.chdir(scratch)


def main() -> int:
    options = parse_options()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, frame: sys.exit(128 + number))  # ends the children
    scratch = tempfile.mkdtemp(prefix="gpu-kit-")
    try:
        if sys.version_info < (3, 12):
            raise ValueError("the kit's package needs Python 3.12 or later")
        prepare_environment(scratch, options.rehearse)
        run = Run(options)
        options.output.mkdir(parents=True, exist_ok=True)
        return 0 if run.perform() else 1
    except (OSError, ValueError) as error:
        print(f"run.py: error: {error}", file=sys.stderr)
        return 2
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
