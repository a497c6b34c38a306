"""The Python package as a user gets it: by pip, into a new environment, in an empty folder."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
from harness import call

pytestmark = pytest.mark.packaging

GEMM = """
import sys, numpy as np, ptxgen
assert ptxgen.__file__.startswith(sys.prefix)
a, b = np.arange(12, dtype="f4").reshape(3, 4), np.arange(20, dtype="f4").reshape(4, 5)
assert (ptxgen.matmul(a, b) == a @ b).all()
c = ptxgen.matmul(ptxgen.tensor(a), ptxgen.tensor(b))
assert (c.numpy() == a @ b).all()
assert ptxgen.load(ptxgen.emit("gemm", m=3, n=5, k=4)).entries == ["gemm"]

@ptxgen.dsl.kernel(block=12)
def double(k, x: ptxgen.dsl.Buffer[ptxgen.dsl.f32]):
    with k.if_(k.thread_x() != 0):
        x[k.thread_x()] *= 2

d = ptxgen.tensor(a)
double[1](d)
assert (d.numpy() == ptxgen.map(lambda x: x + x, a)).all()
print(c.device.label)
"""

TYPED = """
import numpy as np, ptxgen
reveal_type(ptxgen.softmax(np.ones(3, np.float32)))
reveal_type(ptxgen.softmax(ptxgen.zeros([3])))
ptxgen.bias_activation(ptxgen.zeros([3]), ptxgen.zeros([3]), "elu")
def kernel(k: ptxgen.dsl.Builder, x: ptxgen.dsl.Buffer[ptxgen.dsl.f32]) -> None:
    reveal_type(2 * x[k.lane() + 1])
"""


@pytest.fixture
def run(cached_build, monkeypatch):
    """Runs a program of a new environment."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    call(sys.executable, "-m", "venv", "venv")

    def run(program, *words, **options):
        return call(
            Path("venv/bin", program).absolute(), *words, env=cached_build, **options
        ).stdout

    return run


def check_installation(run):
    run("python", "-c", GEMM)
    assert run("ptxgen", "emulate", "--", "venv/bin/python", "-c", GEMM) == "cuda:0\n"
    assert "stand-in" in run("ptxgen", "emulate", "--", "venv/bin/ptxgen", "devices")
    run("ptx-lint", "-", input=run("ptxgen", "emit", "softmax", "--rows", 1, "--cols", 64))
    assert run("ptx-lint", "-", input="not PTX", status=1)


def test_a_wheel(run, git_url):
    # This makes the wheel from an sdist, and so tries that too.
    run("pip", "install", "build", "mypy")
    run("python", "-m", "build", "--outdir", "dist", git_url.removeprefix("file://"))
    (wheel,) = Path("dist").glob("*.whl")
    assert wheel.stat().st_size < 10e6
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if not name.startswith("ptxgen")]
    run("pip", "install", wheel)
    check_installation(run)

    (module,) = Path("venv/lib").glob("*/site-packages/ptxgen/_core*.so")
    needed = {line.split()[0].split(".")[0] for line in call("ldd", module).stdout.splitlines()}
    system = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "libstdc++", "linux-vdso"}
    assert {name for name in needed if not os.path.isabs(name)} <= system
    exported = call("nm", "--dynamic", "--defined-only", "--just-symbols", module).stdout
    assert exported.split() == ["PyInit__core"]

    array, tensor, mistake, traced, _ = run("mypy", "-c", TYPED, status=1).splitlines()
    assert "numpy.ndarray" in array and "Tensor" in tensor and "elu" in mistake and "f32" in traced


def test_a_git_url(run, git_url):
    run("pip", "install", "--no-cache-dir", f"git+{git_url}")
    check_installation(run)
