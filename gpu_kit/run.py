#!/usr/bin/env python3
"""Checks and times ptxgen on this machine's GPU, and writes one report.

It needs the NVIDIA driver and Python 3.9; NumPy, cuBLAS and compute-sanitizer are used if present.
Exit status: 0 if no step failed, 1 if one did, 2 if there is no GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
PTXGEN = str(KIT / "bin" / "ptxgen")
# Enough for every spelling in most rows of the instruction table.
PROBES_PER_ROW = 64
# compute-sanitizer is slow, so each tool gets some of selftest's cases.
SANITIZED = [
    ("memcheck", "bf16 137"),
    ("racecheck", "nn tensor-core medium"),
    ("racecheck", "x128 heads"),
    ("racecheck", "layernorm f16"),
]


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    seconds: float
    """Its share of the time, which adds up to under eight minutes. What is left over passes on."""
    skipped_because: str | None = None


@dataclass(frozen=True)
class Outcome:
    step: Step
    verdict: str
    seconds: float = 0
    output: str = ""


def run_step(step: Step, environment: dict[str, str], seconds: float) -> Outcome:
    """Runs a step in a process group of its own, so that a hung one can be ended whole."""
    if step.skipped_because:
        return Outcome(step, f"skipped: {step.skipped_because}")
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            step.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
            verdict = "passed" if status == 0 else f"FAILED with status {status}"
        except subprocess.TimeoutExpired:
            verdict = f"FAILED: cut off after {seconds:.0f} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        text = output.read().decode(errors="replace")
    return Outcome(step, verdict, time.monotonic() - started, text)


def find_cublas() -> str | None:
    """The copy that comes with PyTorch, which is not on the loader's path."""
    for folder in sys.path:
        for library in sorted(Path(folder).glob("nvidia/*/lib/libcublas.so.*"), reverse=True):
            return str(library)
    return None


def runs_on(module: Path, capability: int) -> bool:
    target = re.search(r"^\.target sm_(\d+)(a?)", module.read_text(), re.MULTILINE)
    if not target:
        return True
    return int(target[1]) == capability if target[2] else int(target[1]) <= capability


def foreign_step(pattern: str, capability: int) -> Step:
    folder = KIT / "foreign"
    cases = [ptx.stem for ptx in sorted(folder.glob(f"{pattern}.ptx")) if runs_on(ptx, capability)]
    command = [sys.executable, str(folder / "check.py"), PTXGEN, "--device", "cuda"]
    absent = None
    if not cases:
        absent = "the kit has no such cases for this GPU"
    elif not importlib.util.find_spec("numpy"):
        absent = "NumPy is not installed"
    return Step("other compilers' PTX", [*command, "--timeout", "15", *cases], 40, absent)


def plan_steps(options: argparse.Namespace, capability: int) -> list[Step]:
    selftest = [PTXGEN, "selftest", "--device", "cuda"]
    probe = [str(KIT / "bin" / "instruction_probe"), "cuda", str(PROBES_PER_ROW)]
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(
        "/usr/local/cuda/bin/compute-sanitizer"
    )
    return [
        Step(
            "selftest",
            [*selftest, "--timeout", str(options.case_seconds), "--filter", options.filter],
            120,
        ),
        Step("library tests", [str(KIT / "bin" / "unit_tests"), "[device]~[slow]"], 70),
        Step("instruction probe", [*probe, options.probe], 50),
        foreign_step(options.foreign, capability),
        Step("bench", [PTXGEN, "bench", "--device", "cuda", *options.bench.split()], 80),
        *(
            Step(
                f"compute-sanitizer {tool}, {cases}",
                [sanitizer or "", "--tool", tool, "--error-exitcode", "1", *selftest]
                + ["--timeout", "0", "--filter", cases],
                20,
                None if sanitizer else "it is not installed",
            )
            for tool, cases in SANITIZED
        ),
    ]


def render(outcomes: list[Outcome]) -> str:
    revision = (KIT / "revision").read_text().strip()
    lines = [f"# ptxgen {revision} on a GPU, {time.strftime('%Y-%m-%d')}", ""]
    lines += ["| step | result | seconds |", "| --- | --- | --- |"]
    lines += [f"| {o.step.name} | {o.verdict} | {o.seconds:.0f} |" for o in outcomes]
    for outcome in outcomes:
        if outcome.output:
            lines += ["", f"## {outcome.step.name}", "", "```", outcome.output.rstrip(), "```"]
    return "\n".join(lines) + "\n"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("report.md"), help="default: report.md")
    add("--filter", default="", help="only the selftest cases whose names contain this")
    add("--case-seconds", type=float, default=20, help="the limit on each (default: 20)")
    add("--probe", default="", help="only the instructions whose names contain this")
    add("--foreign", default="*", metavar="GLOB", help="which of other compilers' cases to run")
    add("--bench", default="", metavar="WORDS", help="a kernel and shape for ptxgen bench")
    options = parser.parse_args()
    if not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write to {options.output.parent}")
    return options


def main() -> int:
    options = parse_options()
    environment = {**os.environ, "PTXGEN_TEST_DEVICE": "cuda"}
    if cublas := find_cublas():
        environment.setdefault("PTXGEN_CUBLAS", cublas)
    outcomes: list[Outcome] = []

    def perform(step: Step) -> Outcome:
        spare = sum(outcome.step.seconds - outcome.seconds for outcome in outcomes)
        outcomes.append(run_step(step, environment, step.seconds + spare))
        print(f"{step.name}: {outcomes[-1].verdict}", flush=True)
        # After every step, so that a run which is cut off still leaves a report.
        partial = options.output.with_name(f".{options.output.name}.tmp")
        partial.write_text(render(outcomes))
        partial.replace(options.output)
        return outcomes[-1]

    smi = ["nvidia-smi", "--query-gpu=name,driver_version,power.limit", "--format=csv"]
    perform(Step("card and driver", smi, 10, None if shutil.which(smi[0]) else "no nvidia-smi"))
    devices = perform(Step("devices", [PTXGEN, "devices"], 20)).output
    gpu = re.search(r"^cuda:0 .*compute capability (\d+)\.(\d)", devices, re.MULTILINE)
    if not gpu:
        print(f"there is no GPU to test:\n{devices}", file=sys.stderr)
        return 2
    for step in plan_steps(options, int(gpu[1] + gpu[2])):
        perform(step)
    print(f"the report is in {options.output}")
    return int(any(outcome.verdict.startswith("FAILED") for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
