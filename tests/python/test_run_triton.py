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
    with pytest.raises(ptxgen.KernelFault, match="is to read-only memory"):
        ptxgen.run_triton(kernels.axpy, 1, y, x, 2.0, 100, BLOCK=256)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("first", [0, 1])
def test_our_own_tensors(kernels, dtype, first):
    x, y = ptxgen.tensor(np.arange(65), dtype, "cpu"), ptxgen.empty(64, dtype, "cpu")
    ptxgen.run_triton(kernels.increment, 1, x[first:], y, 64, num_warps=1, sanitize=True)
    assert_array_equal(y.numpy(), np.arange(64) + first + 1)


@pytest.mark.parametrize("options", [None, {"sanitize": True}], ids=["named", "opened"])
def test_an_atomic_add_into_uninitialised_memory_is_found(kernels, options):
    x, device = np.ones(256, "f4"), ptxgen.Device("cpu", **options) if options else "cpu"
    with pytest.raises(ptxgen.KernelFault, match="uninitialized-memory"):
        ptxgen.run_triton(kernels.add_up, 2, x, ptxgen.empty(1, "f32", device), 2, sanitize=True)
    total = ptxgen.zeros(1, "f32", "cpu")
    ptxgen.run_triton(kernels.add_up, 2, x, total, 2, sanitize=True)
    assert total.numpy() == 256


def test_the_seed_decides_the_order(kernels):
    def order(seed):
        counter, tickets = np.zeros(1, "i4"), np.zeros(128, "i4")
        ptxgen.run_triton(kernels.take_tickets, 1, counter, tickets, sanitize=True, seed=seed)
        return tuple(tickets)

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(8)}) > 1


def test_approximations_can_have_their_worst_error(kernels):
    x = np.ones(1, "f4")
    ptxgen.run_triton(kernels.power_of_two, 1, x, worst_error=True, seed=1)
    assert 2 < x.item() <= 2 + 2**-21


def test_a_kernel_keeps_its_own_seed(kernels):
    out = np.zeros(2, "i4")
    ptxgen.run_triton(kernels.store_seed, 1, out, seed=7)
    ptxgen.run_triton(kernels.store_seed, 1, out[1:], 9, seed=7)
    assert_array_equal(out, [7, 9])


def by_split(meta):
    return [meta["SPLIT"]]


def test_a_fault_in_any_autotune_configuration_is_found(kernels):
    x, y = np.zeros(32, "f4"), np.zeros(32, "f4")
    kernel = kernels.autotuned(kernels.increment, "BLOCK", [32, 64])
    with pytest.raises(ptxgen.KernelFault, match="autotune configuration BLOCK: 64") as raised:
        ptxgen.run_triton(kernel, 1, x, y)
    assert raised.value.finding.rule == "out-of-bounds"
    ptxgen.run_triton(kernel, 1, x, y, BLOCK=32)


def test_each_configuration_finds_memory_as_unwritten_as_it_was(kernels):
    kernel, x = kernels.autotuned(kernels.add_up, "SPLIT", [1, 2]), np.ones(256, "f4")
    totals = ptxgen.empty(100, "f32", "cpu")
    ptxgen.run_triton(kernels.add_up, 1, x, totals[70:], 1, sanitize=True)
    ptxgen.run_triton(kernel, by_split, x, totals[70:], sanitize=True)
    with pytest.raises(ptxgen.KernelFault, match="(?s)uninitialized-memory.*SPLIT: 2"):
        ptxgen.run_triton(kernel, by_split, x, totals[69:], sanitize=True)


@pytest.mark.parametrize("library", ["numpy", "torch", "ptxgen"])
def test_configurations_run_on_copies_that_overlap_as_the_arrays_do(kernels, library):
    def values_of(array):
        return np.asarray(array).tolist()

    x = np.arange(130, dtype="f4")
    if library != "numpy":
        x = pytest.importorskip(library).tensor(x, device="cpu")
    calls = []
    kernel = kernels.autotuned(kernels.increment, "BLOCK", [32, 64, 128], pre_hook=calls.append)
    compiled = ptxgen.run_triton(kernel, 1, x[1:], y=x[1:])
    assert compiled.src.constants == {(2,): 32}
    for call, block in zip(calls, [32, 64, 128], strict=True):
        assert type(call["x"]) is type(x)
        assert values_of(call["x"]) == [i + (i <= block) for i in range(1, 130)]
    assert values_of(x[1:]) == values_of(calls[0]["x"])


def test_a_configurations_hook_prepares_its_own_copy(kernels):
    totals = []

    def clear(arguments):
        totals.append(arguments["total"])
        arguments["total"].fill(len(totals))

    kernel = kernels.autotuned(kernels.add_up, "SPLIT", [2, 4], pre_hook=clear)
    total = np.zeros(1, "f4")
    ptxgen.run_triton(kernel, by_split, np.ones(256, "f4"), total)
    assert (total, totals) == (257, [257, 258])


def test_configurations_that_triton_passes_over_are_passed_over(kernels):
    def fitting(configs, arguments, **named):
        return [each for each in configs if each.kwargs["BLOCK"] <= len(arguments["x"])]

    pruning = {"early_config_prune": fitting}
    kernel = kernels.autotuned(kernels.increment, "BLOCK", [64, 16, 32], prune_configs_by=pruning)
    x = np.zeros(32, "f4")
    ptxgen.run_triton(kernel, 1, x, x)
    assert_array_equal(x, 1)
    with pytest.raises(ptxgen.ArgumentError, match="(?s)no autotune configuration.*static_assert"):
        ptxgen.run_triton(kernel, 1, x[:16], x)


@pytest.mark.slow
def test_a_configuration_with_too_much_shared_memory_is_passed_over(kernels, normal):
    a, b, c = normal(64, 32).astype("f2"), normal(32, 64).astype("f2"), np.empty((64, 64), "f4")
    configs = [kernels.triton.Config({"ROWS": 64}, num_stages=stages) for stages in (16, 2)]
    kernel = kernels.triton.autotune(configs, key=[])(kernels.matmul.fn)
    assert ptxgen.run_triton(kernel, 1, a, b, c, 32, arch="sm_86").metadata.num_stages == 2
    assert_close(c, a.astype("f8") @ b)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_descriptor_that_rounds_to_tf32(kernels, arch):
    if not hasattr(kernels.TensorDescriptor, "round_f32_to_tf32"):
        pytest.skip("Triton 3.7 added it")
    x, y = np.arange(2048, 2304, dtype="f4").view(kernels.WithPointer), np.zeros(256, "f4")
    source = kernels.TensorDescriptor(x, [8, 32], [32, 1], [8, 32], round_f32_to_tf32=True)
    ptxgen.run_triton(kernels.copy_block, 1, source, y, arch=arch)
    assert_array_equal(y, x.astype("f2"))  # which has as many digits


def test_a_descriptor_is_copied_for_each_configuration(kernels, normal):
    x, y = normal(256), np.zeros(256, "f4")
    source = kernels.TensorDescriptor(x.view(kernels.WithPointer), [8, 32], [32, 1], [8, 32])
    calls = []
    configs = [kernels.triton.Config({}, num_warps=n, pre_hook=calls.append) for n in (4, 2)]
    kernel = kernels.triton.autotune(configs, key=[])(kernels.copy_block)
    ptxgen.run_triton(kernel, 1, source, y, arch="sm_90")
    assert not np.shares_memory(calls[1]["source"].base, x)
    assert_array_equal([y, calls[1]["y"]], [x, x])


def test_misuse(kernels):
    with pytest.raises(TypeError, match="@triton.jit"):
        ptxgen.run_triton(print, [1])
    with pytest.raises(ptxgen.ArgumentError, match="hopper"):
        ptxgen.run_triton(kernels.count_programs, [1], np.zeros(1, "i4"), arch="hopper")
