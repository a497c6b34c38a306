"""The GPU kit's comparison, rehearsed without a GPU."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from comparison.binding import Ops
from comparison.cases import Attention, Gemm, full_cases, tiny_cases
from comparison.report import Results, plot, table
from compilers import require_triton, triton_ptx
from harness import BUILD, ROOT, assert_close, call, stand_in

REHEARSAL = ["--tiny", "--dtype", "f16", "--device", "cpu"]


@pytest.fixture
def compare():
    call(ROOT / "scripts" / "make-gpu-kit", BUILD, "kit")
    return Path("kit/compare.py")


def results():
    return json.loads(Path("results/results.json").read_text())


class Borrowed:
    """A NumPy array with the manners of a PyTorch tensor."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, f"torch.{array.dtype}"

    def stride(self):
        return [stride // self.array.itemsize for stride in self.array.strides]

    def data_ptr(self):
        return self.array.ctypes.data


def test_the_binding_takes_strides_and_reports_errors():
    ops = Ops(BUILD / "bin" / "libkit_binding.so", "cpu")
    a, b = np.random.default_rng(0).standard_normal((2, 9, 20), "f4")
    c = np.full((9, 9), np.nan, "f4")
    ops.call("matmul", Borrowed(c), Borrowed(a), Borrowed(b.T))
    assert_close(c, a.astype("f8") @ b.T)
    with pytest.raises(RuntimeError, match="columns of a"):
        ops.call("matmul", Borrowed(c), Borrowed(a), Borrowed(b))
    with pytest.raises(RuntimeError, match="float64"):
        ops.call("softmax", Borrowed(c), Borrowed(c.astype("f8")))


def test_every_case_has_its_own_name_and_a_kernel():
    cases = full_cases("bf16")
    assert len({case.name for case in cases}) == len(cases)
    for case in cases:
        if words := case.tune_arguments():
            header = call(BUILD / "bin/ptxgen", "emit", *words, "--arch", "sm_90a").stdout
            assert header.startswith(f"// {case.name.replace('decode', 'attention')}\n")


def test_the_report_has_ratios_rates_and_failures():
    cases = [Gemm("f16", 1000, 1000, k) for k in (1000, 2000, 3000, 4000)]
    ours = {"seconds": 1e-3, "waits": False}
    scores = [
        {"ptxgen": ours, "peer": {"seconds": 8e-3, "waits": True}},
        {"ptxgen": ours, "peer": {"seconds": 0.5e-3, "waits": False}},
        {"ptxgen": {"failure": "WRONG"}, "peer": ours},
    ]
    found = Results("a <card>", {}, {case.name: each for case, each in zip(cases, scores)})
    text = table(found, cases)
    assert "x1000 nn | 1000.0 | 2.0 | 6 | 8000.0† (8.00×) |" in text
    assert "x3000 nn | failed | - | - | 1000.0 |" in text
    assert "x4000 nn | - | - | - | - |" in text
    assert "| 2.00×, 0.50× |" in text
    assert "x3000 nn, ptxgen: WRONG" in text
    svg = ElementTree.fromstring(plot(found, cases))
    axis = {label.text: float(label.get("x")) for label in svg.findall("{*}text")}
    assert "a <card>" in axis
    dots = [float(dot.get("cx")) for dot in svg.findall("{*}circle")]
    assert dots[1:] == [axis["≥ 4×"], axis["0.5×"]]


def test_a_sweep_goes_on_after_a_failure_and_resumes(compare):
    words = [compare, "verify", "tune", "--tiny", "--only", "f32|decode", "--filter", "32 140x268x"]
    call(
        sys.executable,
        *words,
        env=stand_in(fail="cuLaunchKernel=719,cuLaunchKernelEx=719"),
        status=1,
    )
    assert [verdict[:6] for verdict in results()["steps"].values()] == ["FAILED"] * 3
    call(sys.executable, *words, env=stand_in())
    assert list(results()["steps"].values()) == ["passed"] * 3
    assert len(Path("results/tuning.tsv").read_text().splitlines()) == 3
    assert "passed" not in call(sys.executable, *words, env=stand_in()).stdout


def test_a_faulty_call_is_refused(compare):
    assert "not one of" in call(sys.executable, compare, "fly", status=2).stderr
    assert "no case" in call(sys.executable, compare, "--only", "^$", status=2).stderr


@pytest.fixture
def torch_python():
    if "PTXGEN_TORCH_PYTHON" not in os.environ and not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch here; PTXGEN_TORCH_PYTHON can name a Python that has it")
    return os.environ.get("PTXGEN_TORCH_PYTHON", sys.executable)


@pytest.mark.slow
def test_every_contender_is_right_on_the_cpu(compare, torch_python):
    call(torch_python, compare, "tune", "measure", *REHEARSAL)
    scores = results()["scores"]
    assert list(scores) == [case.name for case in tiny_cases("f16")]
    for name, libraries in scores.items():
        assert len(libraries) >= 3
        for library, score in libraries.items():
            assert ("seconds" in score) == (library != "cuDNN"), (name, library, score)
    assert "the CPU, as a rehearsal; PyTorch" in Path("results/comparison.svg").read_text()


@pytest.mark.slow
def test_a_case_that_is_wrong_or_cut_off_has_no_time(compare, torch_python):
    words = [torch_python, compare, "measure", *REHEARSAL, "--only", "norm"]
    call(*words, "--case-seconds", 0, status=1)
    assert Path("results/comparison.md").read_text().count("cut off") == 2
    # With another epsilon in the reference, only PyTorch agrees with it.
    source = Path("kit/comparison/contenders.py")
    source.write_text(source.read_text().replace("EPS = 1e-5", "EPS = 0.1"))
    call(*words, status=1)
    for scores in results()["scores"].values():
        assert scores["ptxgen"]["failure"].startswith("WRONG")
        assert "seconds" in scores["PyTorch"]


def triton_builds(case):
    """The kernel, its types and its options, for each tiling that a case tries."""
    from comparison import triton_kernels as kernels

    pointers = ["*fp32:16" if case.dtype == "f32" else "*bf16:16"] * 4
    if isinstance(case, Gemm):
        for tile, warps, stages in kernels.matmul_tilings(case):
            constants = dict(zip(["ROWS", "COLS", "DEPTH"], tile))
            constants |= {"TRANS_B": case.trans_b, "BIAS_GELU": case.bias_gelu}
            yield kernels.matmul, (*pointers, *["i32:16"] * 3), warps, stages, *constants.items()
    elif isinstance(case, Attention):
        for tile, warps, stages in kernels.attention_tilings(case):
            constants = dict(zip(["ROWS", "STEP"], tile))
            constants |= {"CAUSAL": case.causal, "WIDTH": case.head_dim}
            yield kernels.attention, (*pointers, "i32", "i32:16"), warps, stages, *constants.items()
    else:
        constants = {"KERNEL": case.kernel, "PADDED": 4096}
        yield kernels.over_rows, (*pointers, "i32:16"), 4, 1, *constants.items()


@pytest.mark.slow
def test_the_triton_peers_compile_for_sm_90_and_fit():
    require_triton()
    builds = dict.fromkeys(build for case in full_cases("bf16") for build in triton_builds(case))
    for kernel, types, warps, stages, *pairs in builds:
        constants = dict(pairs)
        built = triton_ptx(kernel, 90, types, warps, stages, **constants)
        assert built.shared_bytes <= 227 * 1024, constants
        uses_wgmma = "bf16" in types[0] and constants.get("ROWS", 0) >= 64
        assert ("wgmma.mma_async" in built.ptx) == uses_wgmma, constants
