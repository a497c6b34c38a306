"""Triton's kernels, as their authors would test them."""

import importlib

import numpy as np
import pytest
from compilers import require_triton
from harness import assert_close
from numpy.testing import assert_array_equal

import ptxgen


@pytest.fixture
def kernels():
    require_triton()
    return importlib.import_module("triton_samples")


@pytest.mark.parametrize("count", [0, 1, 1000, 1024])
def test_arguments_are_specialised_as_on_a_gpu(kernels, normal, count):
    x, y = normal(1 + count)[count % 16 // 8 :][:count], np.zeros(count, "f2")
    ptxgen.run_triton(
        kernels.axpy,
        lambda meta: [-(-meta["count"] // meta["BLOCK"])],
        x,
        y,
        -1.5,
        count,
        BLOCK=256,
        sanitize=True,
    )
    assert_array_equal(y, (x * np.float32(-1.5)).astype("f2"))


def test_an_overrun_is_a_fault_at_its_python_line(kernels, normal):
    with pytest.raises(ptxgen.KernelFault, match="triton_samples.py"):
        ptxgen.run_triton(kernels.axpy, [1], normal(100), normal(100), 1.0, count=101, BLOCK=256)


def test_a_race_between_programs_is_found(kernels):
    total = np.zeros(1, "i4")
    with pytest.raises(ptxgen.KernelFault) as raised:
        ptxgen.run_triton(kernels.count_programs, [8], total, sanitize=True)
    assert raised.value.finding.rule == "global-race"


def test_tuples_none_and_narrow_scalars(kernels):
    out = np.zeros(4, "f8")
    ptxgen.run_triton(kernels.scalars, [1], (out, (2**40, np.int32(-3))), None, 0.5, 1.5, True)
    assert_array_equal(out, [2**40 - 3, 0.5, 1.5, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "instruction"), [("sm_80", "mma.sync"), ("sm_90", "wgmma")])
def test_an_autotuned_matmul(kernels, normal, arch, instruction):
    a, b = normal(128, 96).astype("f2"), normal(96, 64).astype("f2")
    c = np.empty((128, 64), "f4")
    compiled = ptxgen.run_triton(
        kernels.matmul, lambda meta: [128 // meta["ROWS"]], a, b, c, 96, arch=arch, sanitize=True
    )
    assert instruction in compiled.asm["ptx"]
    assert_close(c, a.astype("f8") @ b)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_descriptors_from_the_host_and_the_device(kernels, normal, arch):
    x, y = normal(40, 48), np.zeros((40, 32), "f4")
    source = kernels.TensorDescriptor(x.view(kernels.WithPointer), [40, 32], [48, 1], [16, 32])
    ptxgen.run_triton(kernels.double_rows, [3], source, y, 40, arch=arch, sanitize=True)
    assert_array_equal(y, 2 * x[:, :32])


@pytest.mark.slow
def test_a_program_over_a_cluster(kernels, normal):
    x, y = normal(4096), np.zeros(4096, "f4")
    ptxgen.run_triton(kernels.axpy, [2], x, y, 2.0, 4096, BLOCK=2048, num_ctas=2, arch="sm_90")
    assert_array_equal(y, 2 * x)


def test_read_only_arrays_are_read_and_not_written(kernels, normal):
    x, y = np.frombuffer(normal(100).tobytes(), "f4"), np.zeros(100, "f4")
    ptxgen.run_triton(kernels.axpy, 1, x, y, 2.0, 100, BLOCK=256)
    assert_array_equal(y, 2 * x)
    with pytest.raises(ptxgen.ArgumentError, match="axpy wrote to a read-only array"):
        ptxgen.run_triton(kernels.axpy, 1, y, x, 2.0, 100, BLOCK=256)


def test_misuse(kernels):
    with pytest.raises(TypeError, match="@triton.jit"):
        ptxgen.run_triton(print, [1])
    with pytest.raises(ptxgen.ArgumentError, match="hopper"):
        ptxgen.run_triton(kernels.count_programs, [1], np.zeros(1, "i4"), arch="hopper")
