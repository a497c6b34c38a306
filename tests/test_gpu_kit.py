"""The GPU kit, rehearsed against the stand-in driver."""

import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, call, stand_in

FOREIGN = ROOT.parent / "shared" / "foreign"
BRIEF = [
    "--filter",
    "f32 140x268x284 tt",
    "--probe",
    "szext",
    "--bench",
    "gemm --m 64 --n 64 --k 64",
]


@pytest.fixture
def kit():
    call(ROOT / "scripts" / "make-gpu-kit", BUILD, "made", FOREIGN)
    return Path("made").rename("moved elsewhere")


def test_the_kit_is_small_and_needs_only_the_c_and_cpp_runtimes(kit):
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 40e6
    for program in (kit / "bin").iterdir():
        needed = set(re.findall(r"lib([\w+]+)\.so\S* =>", call("ldd", program).stdout))
        assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++"}


def test_the_kit_needs_a_gpu(kit):
    done = call(sys.executable, kit / "run.py", env=stand_in(gpus=""), status=2)
    assert "NO_DEVICE" in done.stderr


@pytest.mark.slow
def test_the_kit_passes_and_reports(kit):
    env = {**stand_in(), "PTXGEN_CUBLAS": str(BUILD / "tests" / "libfake_cublas.so")}
    options = ["--bench", "gemm --m 64 --n 64 --k 64"]
    # A real compute-sanitizer would not take to the stand-in.
    sanitizer = Path("compute-sanitizer")
    sanitizer.write_text('#!/bin/sh\nshift 4\nexec "$@"\n')
    sanitizer.chmod(0o755)
    call(sys.executable, kit / "run.py", *options, env={**env, "PATH": str(Path.cwd())})
    report = Path("report.md").read_text()
    steps = ["selftest", "library tests", "instruction probe", "bench"]
    for step in [*steps, "compute-sanitizer memcheck, bf16 137"]:
        assert f"| {step} | passed |" in report
    assert "x  cuBLAS" in report
    assert ("22/22 cases right" in report) == FOREIGN.is_dir()


@pytest.mark.slow
def test_a_failing_gpu_fails_the_kit_but_leaves_a_report(kit):
    env = {**stand_in(fail="cuLaunchKernel=719,cuLaunchKernelEx=719"), "PATH": ""}
    call(sys.executable, kit / "run.py", *BRIEF, "--foreign", "none", env=env, status=1)
    report = Path("report.md").read_text()
    assert "| selftest | FAILED with status 1 |" in report
    assert "0/4 instructions agree" in report
    assert "## bench" in report
