"""Prints the size of each library that can be linked alone, and of the tools, once stripped.

    python bench/size.py build

A library's size is that of a shared object with all of its code and of the libraries under it,
which is the most that it can add to a program.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

LIBRARIES = {
    "ptxgen::generator": ["kernels", "language"],
    "ptxgen::validator": ["validator", "language"],
    "ptxgen::ptxgen": ["ops", "runtime", "kernels", "validator", "language"],
}
TOOLS = ["bin/ptxgen", "bin/ptx-lint", "stand-in/libcuda.so.1"]


def size_of_output(*command: str | Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        subprocess.run([*command, "-o", output], check=True)
        return output.stat().st_size


def sizes_in(build: Path) -> dict[str, int]:
    sizes = {}
    for name, parts in LIBRARIES.items():
        archives = [next(build.glob(f"*/libptxgen_{part}.a")) for part in parts]
        whole: list[str | Path] = ["-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"]
        sizes[name] = size_of_output(os.environ.get("CXX", "c++"), "-shared", "-s", *whole)
    return sizes | {Path(tool).name: size_of_output("strip", build / tool) for tool in TOOLS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--json", action="store_true", help="print bytes, as one JSON object")
    options = parser.parse_args()
    if not all((options.build / tool).exists() for tool in TOOLS):
        parser.error(f"{options.build} does not hold the tools: run make")
    sizes = sizes_in(options.build)
    table = "\n".join(f"{name:20}{size / 1e6:6.2f} MB" for name, size in sizes.items())
    print(json.dumps(sizes) if options.json else table)


if __name__ == "__main__":
    main()
