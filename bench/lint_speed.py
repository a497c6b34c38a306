"""Times ptx-lint beside ptxas, on each PTX file of a folder.

    python bench/lint_speed.py build/bin/ptx-lint FOLDER

Each time is that of the whole process, on one thread: the best of several rounds, in which the two
programs take turns.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import time
from pathlib import Path


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare(linter: str, path: Path, rounds: int) -> tuple[float, float]:
    """The seconds that linting takes, and those that assembling takes."""
    target = re.findall(r"^\s*\.target\s+(\w+)", path.read_text(), flags=re.M)[0]
    lint = [linter, str(path)]
    assemble = ["ptxas", f"-arch={target}", str(path), "-o", os.devnull]
    times = [(seconds_of(lint), seconds_of(assemble)) for _ in range(rounds)]
    return min(each[0] for each in times), min(each[1] for each in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("linter")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.ptx"))
    if not paths:
        parser.error(f"{options.folder} has no .ptx file")

    print("| file | ptx-lint, ms | ptxas, ms | ratio |\n| --- | --: | --: | --: |")
    results = []
    for path in paths:
        lint, assemble = compare(options.linter, path, options.rounds)
        results.append((lint, lint / assemble))
        print(f"| {path.stem} | {lint * 1e3:.1f} | {assemble * 1e3:.1f} | {lint / assemble:.2f} |")
    median = statistics.median(ratio for _, ratio in results)
    print(f"\nmedian ratio {median:.2f}; slowest lint {max(results)[0] * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
