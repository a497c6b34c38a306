"""The two commands, which are programs inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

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
