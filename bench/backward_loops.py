#!/usr/bin/env python3
"""Counts the SASS of causal attention's backward loops on sm_90a, beside FlashAttention-4's.

    PYTHONPATH=build/python bench/backward_loops.py [FOLDER]

The folder is the one that hopper_peers.py wrote. The counts are as in hopper_loops.py, and are
scaled to a block's 128 × 128 scores, since the tiles differ.
"""

import argparse
import re
from pathlib import Path

import torch
from hopper_loops import main_loop
from sass import assemble

import ptxgen

SCORES = 128 * 128
THREADS = 256


def counts(ptx: str) -> list[float]:
    """The instructions, stalls and MMA work of a loop. A thread has one `ex2` for each score."""
    loop = main_loop(assemble(ptx, "sm_90a", True).code)
    turns = SCORES / THREADS / sum(each.text.startswith("MUFU.EX2") for each in loop)
    columns = sum(int(n) for each in loop for n in re.findall(r"^HGMMA\.64x(\d+)x16", each.text))
    return [turns * each for each in (len(loop), sum(each.stall for each in loop), columns)]


def ours(head_dim: int) -> dict[str, str]:
    arrays = torch.ones(3, 8, head_dim, dtype=torch.bfloat16, requires_grad=True)
    result = ptxgen.attention(*arrays, causal=True, device=ptxgen.Device("cpu", arch="sm_90a"))
    with ptxgen.trace() as launches:
        result.sum().backward()
    return {each.name: each.ptx for each in launches if "wgmma" in each.ptx}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", type=Path, nargs="?")
    peers = parser.parse_args().peers
    print("| head dimension | loop | instructions | stalls | columns of 64 × 16 MMAs |")
    print("| --- | --- | --: | --: | --: |")
    for head_dim in (64, 128):
        loops = ours(head_dim)
        if peers:
            loops["FlashAttention-4"] = (peers / f"backward{head_dim}c.ptx").read_text()
        for name, ptx in loops.items():
            print(f"| {head_dim} | {name} | {' | '.join(f'{each:.0f}' for each in counts(ptx))} |")


if __name__ == "__main__":
    main()
