#!/usr/bin/env python3
"""Times the CPU path beside its peers, and prints each ratio with its target.

    bench/cpu_table.py
    bench/cpu_table.py --only 'wgmma|softmax' --ours

The two sides of a match run in turns, each in a process of its own, on the same inputs and as many
threads. Each one's best time counts, and both results are checked.

The peers are optional: libopenblas.so.0 (or the file that PTXGEN_OPENBLAS names), PoCL (in the
prefix PTXGEN_POCL, or the system's), oclgrind, PyTorch and transformers (in PTXGEN_TORCH_PYTHON,
or this Python), ptxas and Triton.
"""

from __future__ import annotations

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cpu.contenders import ROOT, Contenders
from cpu.rows import Match, Row, all_rows
from cpu.worker import Absent, Timer
from cpu.works import WrongResult

TURN_SECONDS = 0.4


class Best(NamedTuple):
    name: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.seconds * 1e3:,.2f} ms" + (f" ({self.name})" if self.name else "")


def best_of_turn(timer: Timer, options: argparse.Namespace) -> float:
    time.sleep(0.15)  # a peer's idle threads spin for a while
    end, best = time.perf_counter() + TURN_SECONDS, math.inf
    while best == math.inf or time.perf_counter() < end:
        times = timer.once()
        best = min(best, times.cpu if options.cpu_time else times.wall)
    return best


def play(match: Match, options: argparse.Namespace) -> list[Best]:
    """Ours, and then the peer's unless it is left out."""
    with ExitStack() as stack:
        # The peer starts first, in case it is absent.
        sides = [match.ours] if options.ours else [match.theirs, match.ours]
        timers = [stack.enter_context(side) for side in sides][::-1]
        turns = [[best_of_turn(each, options) for each in timers] for _ in range(options.rounds)]
    return [Best(timer.name, min(times)) for timer, times in zip(timers, zip(*turns))]


def play_row(row: Row, options: argparse.Namespace) -> str:
    """Prints each match's times, and gives the row's last two cells."""
    print(row.work, flush=True)
    ratios = []
    for match in row.matches:
        try:
            ours, *peer = play(match, options)
        except Absent as reason:
            print(f"  no peer: {reason}", flush=True)
            return "no peer | unknown"
        line = f"  {match.label}: {ours}"
        for theirs in peer:
            ratios.append(ours.seconds / theirs.seconds)
            line += f" against {theirs}: {row.ratio(ratios[-1])}"
        print(line, flush=True)
    if not ratios:
        return ""
    mean = statistics.geometric_mean(ratios)
    return f"{row.ratio(mean)} | {'yes' if row.is_met(mean) else 'no'}"


def chosen(rows: list[Row], pattern: re.Pattern[str]) -> list[Row]:
    def narrowed(row: Row) -> Row:
        some = [each for each in row.matches if pattern.search(f"{row.work}: {each.label}")]
        return row if some == row.matches else replace(row, work=f"{row.work} (part)", matches=some)

    return [row for row in map(narrowed, rows) if row.matches]


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", type=re.compile, default="", metavar="REGEX", help="sought in 'ROW: MATCH'")
    add("--ours", action="store_true", help="leave the peers out")
    add("--threads", type=count, default=1, help="for both sides (default: 1)")
    add("--rounds", type=count, default=3, help="turns for each side (default: 3)")
    add("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    options = parser.parse_args()
    programs = options.build / "bin"
    if not all((programs / name).exists() for name in ("cpu_worker", "ptxgen")):
        parser.error(f"{programs} lacks cpu_worker or ptxgen: run make bench")
    os.environ["PTXGEN_TUNING_FILE"] = ""

    with tempfile.TemporaryDirectory() as folder:
        rows = chosen(all_rows(Contenders(programs, Path(folder)), options.threads), options.only)
        if not rows:
            parser.error(f"no row matches {options.only.pattern}")
        outcomes = [play_row(row, options) for row in rows]
    if not options.ours:
        print("\n| work | peer | target | ratio | met |\n| --- | --- | --- | --: | --- |")
        for row, outcome in zip(rows, outcomes):
            print(f"| {row.work} | {row.peer} | {row.target} | {outcome} |")


if __name__ == "__main__":
    try:
        main()
    except WrongResult as error:
        sys.exit(f"cpu_table.py: wrong result: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"cpu_table.py: {error}\n{error.stderr or ''}")
