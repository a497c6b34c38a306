#!/usr/bin/env python3
"""Counts the SASS in the linear kernel's main loops, for each format. It needs no GPU."""

import argparse

from sass import assemble, output_of

FORMATS = ["q4_0", "q5_0", "q8_0", "q4_k", "q5_k", "q6_k", "mxfp4"]


def instructions(ptxgen: str, tokens: int, weights: str) -> int:
    words = f"emit linear --m {tokens} --n 28672 --k 4096 --dtype bf16 --arch sm_90a".split()
    ptx = output_of(ptxgen, *words, *["--format", weights] * (weights in FORMATS))
    loop = assemble(ptx, disassemble=True).main_loop("HGMMA" if "wgmma" in ptx else "HMMA")
    return sum(loop.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxgen", help="the built ptxgen")
    ptxgen = parser.parse_args().ptxgen
    columns = ["plain", *FORMATS]
    print("| tokens |", " | ".join(columns), "|\n| --- |" + " --: |" * len(columns))
    for tokens in [1, 2048]:
        counts = (str(instructions(ptxgen, tokens, weights)) for weights in columns)
        print(f"| {tokens:,} |", " | ".join(counts), "|")


if __name__ == "__main__":
    main()
