#!/usr/bin/env python3
"""Verifies, tunes, and times ptxgen beside PyTorch and Triton, and writes a table and a plot.

The stages' time limits add up to under 20 minutes, and each is under 10. Run again with the same
folder, it does only what is still missing or has failed.
Exit status: 0 if all is done and right, 1 if something of ours failed or was not reached, 2 if
the call is at fault.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from comparison.cases import Case, full_cases, tiny_cases
from comparison.report import OURS, Results
from comparison.worker import Worker, WorkerError
from run import KIT, PTXGEN, Step, run_step

STAGE_SECONDS = {"verify": 120, "tune": 500, "measure": 540}


class Sweep:
    """Each stage returns whether all of it was done and right."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.all_cases = (tiny_cases if options.tiny else full_cases)(options.dtype)
        self.cases = [case for case in self.all_cases if re.search(options.only, case.name)]
        self.results = Results.load(options.output)

    def verify(self) -> bool:
        if self.results.steps.get("verify") != "passed":
            words = ["selftest", "--filter", self.options.filter, "--timeout", "20"]
            self._run_ptxgen("verify", words, STAGE_SECONDS["verify"])
        return self.results.steps["verify"] == "passed"

    def tune(self) -> bool:
        def pending() -> list[Case]:
            return [
                case
                for case in self.cases
                if case.tune_arguments() and self.results.steps.get(f"tune {case.name}") != "passed"
            ]

        for case, seconds in self._in_time("tune", pending()):
            self.results.scores.pop(case.name, None)  # they may be of another tiling
            self._run_ptxgen(f"tune {case.name}", ["tune", *case.tune_arguments()], seconds)
        return not pending()

    def measure(self) -> bool:
        def pending() -> list[Case]:
            return [case for case in self.cases if not self.results.is_measured(case)]

        worker = None
        for case, seconds in self._in_time("measure", pending()):
            worker = worker or self._start_worker()
            try:
                scores = worker.measure(case, seconds)
            except WorkerError as error:
                scores, worker = {OURS: {"failure": f"the case was given up: {error}"}}, None
            self.results.scores[case.name] = scores
            ratios = [f"{ratio:.2f}x {peer}" for peer, ratio in self.results.speedups(case).items()]
            self._record(case.name, scores[OURS].get("failure") or ", ".join(ratios))
        if worker:
            worker.close()
        return not pending()

    def _in_time(self, stage: str, cases: list[Case]) -> Iterator[tuple[Case, float]]:
        """The cases for which the stage has time, each with its limit."""
        end = time.monotonic() + STAGE_SECONDS[stage]
        for done, case in enumerate(cases):
            if (left := end - time.monotonic()) <= 0:
                print(f"{stage}: out of time; run it again for {len(cases) - done} more cases")
                return
            yield case, min(left, self.options.case_seconds)

    def _start_worker(self) -> Worker:
        worker = Worker(KIT / "bin" / "libkit_binding.so", self.options.device)
        machine = f"ptxgen {(KIT / 'revision').read_text().strip()} on {worker.machine}"
        if self.results.machine not in ("", machine):
            worker.close()
            raise WorkerError(f"{self.options.output} has results of {self.results.machine}")
        self.results.machine = machine
        return worker

    def _run_ptxgen(self, name: str, words: list[str], seconds: float) -> None:
        step = Step(name, [PTXGEN, *words, "--device", self.options.device], seconds)
        outcome = run_step(step, dict(os.environ), seconds)
        with open(self.options.output / "ptxgen.log", "a") as log:
            log.write(f"== {name}\n{outcome.output}\n")
        self.results.steps[name] = outcome.verdict
        self._record(name, outcome.verdict)

    def _record(self, name: str, verdict: str) -> None:
        print(f"{name}: {verdict}", flush=True)
        self.results.save(self.options.output, self.all_cases)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help="verify, tune or measure (default: all three)")
    add("-o", "--output", type=Path, default=Path("results"), help="a folder (default: results)")
    add("--only", default="", metavar="REGEX", help="only the cases whose names match")
    add("--dtype", choices=["bf16", "f16"], default="bf16", help="default: bf16")
    add("--filter", default="wgmma", help="the selftest cases that verify (default: wgmma)")
    add("--case-seconds", type=float, default=60, help="the limit on each (default: 60)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is for a rehearsal")
    add("--tiny", action="store_true", help="a few small shapes, for a rehearsal")
    options = parser.parse_args()
    for stage in options.stages:
        if stage not in STAGE_SECONDS:
            parser.error(f"'{stage}' is not one of {', '.join(STAGE_SECONDS)}")
    return options


def main() -> int:
    options = parse_options()
    # The winners stay with the results, and the user's own are left alone.
    os.environ["PTXGEN_TUNING_FILE"] = str(options.output.resolve() / "tuning.tsv")
    if options.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    try:
        sweep = Sweep(options)
        if not sweep.cases:
            raise ValueError(f"no case's name matches '{options.only}'")
        options.output.mkdir(parents=True, exist_ok=True)
        stages = {"verify": sweep.verify, "tune": sweep.tune, "measure": sweep.measure}
        passed = [run() for name, run in stages.items() if name in (options.stages or stages)]
    except (OSError, ValueError, re.error, WorkerError) as error:
        print(f"compare.py: error: {error}", file=sys.stderr)
        return 2
    print(f"the table and the plot are in {options.output}")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
