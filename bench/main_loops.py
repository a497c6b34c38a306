#!/usr/bin/env python3
"""Counts SASS instructions per HMMA in the bf16 GEMM's main loop, beside Triton's at the same tile.

Needs ptxas, cuobjdump and Triton, but no GPU.
"""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass

from sass import assemble, output_of
from triton_matmul import ptx_for


@dataclass(frozen=True)
class Comparison:
    tile: str
    ours: float
    tritons: float

    @property
    def ratio(self) -> float:
        return self.ours / self.tritons


def compare(ptxgen: str, arch: str, size: str, alignment: int) -> Comparison:
    side = str(4096 + alignment // 2)
    shape = ["--m", side, "--n", side, "--k", side, "--dtype", "bf16"]
    ours = output_of(ptxgen, "emit", "gemm", *shape, "--arch", arch, "--tile", size)
    tile, stages = re.findall(r"Tiles: (\w+) in (\d+) stages", ours)[0]
    warps = int(re.findall(r"Block: (\d+)", ours)[0]) // 32
    tritons = ptx_for(tuple(map(int, tile.split("x"))), warps, int(stages), alignment)
    counts = (assemble(ptx, arch, True).instructions_per("HMMA") for ptx in (ours, tritons))
    return Comparison(tile, *counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxgen", help="the built ptxgen")
    parser.add_argument("--alignment", type=int, choices=[2, 4, 8, 16], default=16)
    options = parser.parse_args()
    print("| target | tile | ptxgen | Triton | ratio |\n| --- | --- | --- | --- | --- |")
    for arch in ["sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]:
        for size in ["small", "medium", "large"]:
            row = compare(options.ptxgen, arch, size, options.alignment)
            print(f"| {arch} | {row.tile} | {row.ours:.2f} | {row.tritons:.2f} | {row.ratio:.2f} |")


if __name__ == "__main__":
    main()
