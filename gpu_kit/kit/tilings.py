"""Makes the package's ops take one tiling after another, through a tuning file."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import ptxgen

from . import PTXGEN
from .cases import CommandCase
from .report import write_whole


def entries_of(case: CommandCase, device_options: Sequence[str]) -> list[str]:
    """Kept in the scratch folder, since asking takes as long as opening the GPU."""
    listing = Path(f"{case.name}.tilings")
    if not listing.exists():
        command = [str(PTXGEN), "tune", "--list", *case.arguments(), *device_options]
        write_whole(listing, subprocess.check_output(command))
    return listing.read_text().splitlines()


def each_tiling(case: CommandCase, device_options: Sequence[str]) -> Iterator[str]:
    """Each is in force until the next is asked for. The heuristic's choice is first."""
    file = Path(f"tuning-{os.getpid()}.tsv").resolve()
    try:
        for entry in entries_of(case, device_options):
            file.write_text(f"ptxgen-tuning 1\n{entry}\n")
            os.environ["PTXGEN_TUNING_FILE"] = str(file)
            ptxgen.reload_tuning()
            yield entry.rpartition("\t")[2]
    finally:
        os.environ["PTXGEN_TUNING_FILE"] = ""
        ptxgen.reload_tuning()
