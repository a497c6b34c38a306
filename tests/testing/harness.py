"""Where the built programs are, and how the tests call them."""

import contextlib
import os
import pty
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PTXGEN_BUILD", "build")
TARGETS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100a", "sm_120a"]
TOLERANCE = {"f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2}


def call(*words, status=0, env=None, timeout=900, **options):
    """Runs a program, checks its exit status, and returns the finished process."""
    done = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == status, f"{words}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done


def ptxgen(*words, **options):
    return call(BUILD / "bin" / "ptxgen", *words, **options)


def refusal(*words, status=2, **options):
    """The message of a command that must fail."""
    return ptxgen(*words, status=status, **options).stderr


def capped():
    """For preexec_fn: 4 GB of address space and 10 seconds of processor time."""
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def shown_on_a_terminal(*words):
    """What a ptxgen command that succeeds writes to its standard error, if that is a terminal."""
    ours, theirs = pty.openpty()
    command = [BUILD / "bin" / "ptxgen", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        # Reading fails once the other end is closed.
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert process.returncode == 0
    return shown


def stand_in(**settings):
    """The environment in which programs find the stand-in driver: stand_in(gpus="8.6")."""
    named = {f"PTXGEN_STANDIN_{name.upper()}": value for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": str(BUILD / "stand-in"), **named}


def absent(what):
    """Skips the test, unless this run requires every tool."""
    if "PTXGEN_REQUIRE_TOOLS" in os.environ:
        pytest.fail(f"no {what} here")
    pytest.skip(f"no {what} here", allow_module_level=True)


def require_programs(*names):
    for name in names:
        if not shutil.which(name):
            absent(name)


def saved(**arrays):
    """Saves arrays in the current folder, and returns their file names."""
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    return [f"{name}.npy" for name in arrays]


def rounded(array, dtype):
    """The float64 values of an array once it is rounded to one of ptxgen's types."""
    if dtype != "bf16":
        return array.astype({"f32": "f4", "f16": "f2"}[dtype]).astype("f8")
    fraction, exponent = np.frexp(array.astype("f8"))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def assert_close(got, wanted, dtype="f32"):
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max(initial=0) <= TOLERANCE[dtype] * np.abs(wanted).max(initial=0)
