#!/usr/bin/env python3
"""Counts the SASS of the sm_90a kernels' main loops, beside FlashAttention-4's and quack's.

A count is of one warp's shortest path, and so skips masking and rescaling. Stalls are the sum of
the stall counts that the assembler encodes: a floor on the cycles of issue, and not a time.
It needs ptxas and cuobjdump, but no GPU.
"""

from __future__ import annotations

import argparse
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sass import Instruction, assemble, output_of

Code = list[Instruction]


def shortest_path(
    code: Code, start: int, is_end: Callable[[int], bool], whole: bool = False
) -> Code:
    """With `whole`, it takes no branch past a special function, such as an activation has."""
    came_from = {start: start}
    frontier = deque([start])
    while not is_end(at := frontier.popleft()):
        ways = [at + 1] if code[at].falls_through else []
        target = code[at].target
        if target is not None and not (
            whole and ways and any(each.opcode == "MUFU" for each in code[at:target])
        ):
            ways.append(target)
        for way in ways:
            if way < len(code) and came_from.setdefault(way, at) == at and way != start:
                frontier.append(way)
    path = [at]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return [code[each] for each in reversed(path)]


def main_loop(code: Code) -> Code:
    """The shortest turn of any innermost loop with an HGMMA."""
    loops = [
        range(each.target, each.index + 1)
        for each in code
        if each.target is not None
        and each.falls_through
        and any(other.opcode == "HGMMA" for other in code[each.target : each.index])
    ]
    innermost = [a for a in loops if not any(b != a and b[0] in a and b[-1] in a for b in loops)]
    return min((shortest_path(code, loop[0], loop[-1].__eq__) for loop in innermost), key=len)


def between_tiles(code: Code) -> Code:
    """From the end of the main loop, through the last store, to the next tile's first HGMMA."""
    last_store = max(each.index for each in code if each.opcode == "STSM")
    epilogue = shortest_path(code, main_loop(code)[-1].index + 1, last_store.__eq__, whole=True)
    return (
        epilogue + shortest_path(code, last_store + 1, lambda at: code[at].opcode == "HGMMA")[:-1]
    )


@dataclass(frozen=True)
class Row:
    title: str
    peer: str
    options: str
    stretch: Callable[[Code], Code] = main_loop

    def count(self, ptx: str) -> tuple[int, int]:
        path = self.stretch(assemble(ptx, "sm_90a", True).code)
        return len(path), sum(each.stall for each in path)

    def ours(self, ptxgen: str) -> tuple[int, int]:
        words = [*self.options.split(), "--dtype=bf16", "--arch=sm_90a"]
        return self.count(output_of(ptxgen, "emit", *words))


D128 = "attention --seq=8192 --heads=32 --head-dim=128 --tiling=wgmma-128x"
D64 = "attention --seq=8192 --heads=32 --head-dim=64 --tiling=wgmma-192x128"
GEMM = "gemm --m=8192 --n=8192 --k=8192 --trans-b --tiling=wgmma-128x256-pairs"
ROWS = [
    Row("attention, d=128, 128×128", "attn128", D128 + "128"),
    Row("the same, causal", "attn128c", D128 + "128 --causal"),
    Row("attention, d=128, 128×176", "attn128w", D128 + "176"),
    Row("attention, d=64, 192×128", "attn64", D64),
    Row("the same, causal", "attn64c", D64 + " --causal"),
    Row("a step of GEMM, 128×256 in pairs", "gemm", GEMM),
    Row("between its tiles", "gemm", GEMM, between_tiles),
    Row(
        "the same with bias and GELU",
        "gemm_gelu",
        GEMM + " --bias --activation=gelu",
        between_tiles,
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxgen", help="the built ptxgen")
    parser.add_argument("peers", type=Path, nargs="?", help="the folder that hopper_peers.py wrote")
    options = parser.parse_args()
    print("| stretch | instructions | the peer's | stalls | the peer's |")
    print("| --- | --: | --: | --: | --: |")
    for row in ROWS:
        ours = row.ours(options.ptxgen)
        theirs = options.peers and row.count((options.peers / f"{row.peer}.ptx").read_text())
        cells = [cell for pair in zip(ours, theirs or ("", ""), strict=True) for cell in pair]
        print(f"| {row.title} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
