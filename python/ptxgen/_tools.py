"""The two commands, which are programs inside the package."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from ._errors import ArgumentError, Error

_FOLDER = Path(__file__).parent / "bin"


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program that it starts would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(_FOLDER / name, [name, *sys.argv[1:]])


def ptxgen() -> NoReturn:
    _become("ptxgen")


def ptx_lint() -> NoReturn:
    _become("ptx-lint")


def emit(kernel: str, **options: str | float | bool | None) -> str:
    """A kernel's PTX, under a comment that says how to launch it.

    The options are those of `ptxgen emit`, which does the work:

        emit("gemm", m=4096, n=4096, k=4096, trans_b=True, dtype="bf16", arch="sm_90a")
    """
    words = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
    done = subprocess.run(
        [_FOLDER / "ptxgen", "emit", *words, "--", kernel],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        return done.stdout
    reason = done.stderr.partition("\n")[0].removeprefix("ptxgen: error: ")
    if done.returncode == 2:
        raise ArgumentError(reason)
    raise Error(f"ptxgen emit ended with status {done.returncode}: {reason}")
