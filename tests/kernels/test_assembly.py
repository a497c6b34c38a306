"""What NVIDIA's assembler makes of the kernels."""

import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, TARGETS, absent, call, ptxgen, require_programs
from sass import assemble


def gemm(arch, dtype, *options, side=4096):
    shape = ["--m", side, "--n", side, "--k", side]
    return ptxgen("emit", "gemm", *shape, "--arch", arch, "--dtype", dtype, *options).stdout


def complaints_about(modules):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda ptx: assemble(ptx).complaints(), modules.values())
    return {name: lines for name, lines in zip(modules, found) if lines}


@pytest.mark.parametrize("arch", TARGETS)
def test_gemm_has_the_instructions_meant(arch):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    options = ["--variant", "tensor-core", "--bias", "--activation", "gelu"]
    halves = assemble(gemm(arch, "f16", *options), disassemble=True)
    singles = assemble(gemm(arch, "f32"), disassemble=True)
    assert halves.complaints() == singles.complaints() == []

    loop = halves.main_loop("HMMA")
    assert loop["HMMA"] >= 64
    assert 0 < loop["LDSM"] <= loop["HMMA"] / 4
    assert loop["BAR"] == 1
    assert (loop["LDGSTS"] > 0) == (arch != "sm_75")
    assert singles.main_loop("FFMA")["FFMA"] == 512
    assert any(each.text.startswith("STG.E.128") for each in halves.code)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_the_other_kernels_have_the_instructions_meant(arch):
    require_programs("ptxas", "cuobjdump", "nvdisasm")

    def built(*words):
        assembly = assemble(
            ptxgen("emit", *words, "--dtype=f16", "--arch", arch).stdout, None, True
        )
        assert assembly.complaints() == []
        return assembly

    loop = built("attention", "--seq=4096", "--head-dim=128", "--causal").main_loop("HMMA")
    assert loop["HMMA"] > loop["LDSM"] > 0
    assert loop["STG"] == 0
    for kernel in ["softmax", "layernorm", "rmsnorm", "bias-activation"]:
        code = built(kernel, "--rows=999", "--cols=4096").code
        for access in ["LDG.E.128", "STG.E.128"]:
            assert sum(each.text.startswith(access) for each in code) >= 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "arch",
    [pytest.param(a, marks=() if a in ("sm_80", "sm_90a") else pytest.mark.wide) for a in TARGETS],
)
def test_no_variant_spills(arch):
    require_programs("ptxas")
    ptxgen("selftest", "--device", "cpu", "--arch", arch, "--dump", ".")
    call(BUILD / "bin" / "serving_variants", arch, ".")
    modules = {path.stem: path.read_text() for path in Path().glob("*.ptx")}
    assert len(modules) > 300
    # The heaviest epilogue, while the most sums are live.
    for dtype in ["f32", "f16", "bf16"]:
        for tile in ["medium", "large"]:
            options = ["--tile", tile, "--bias", "--activation", "gelu-erf"]
            modules[f"{dtype} {tile} gelu-erf"] = gemm(arch, dtype, *options)
    assert complaints_about(modules) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arch, alignment", [(arch, 16) for arch in TARGETS[1:]] + [("sm_80", n) for n in (2, 4, 8)]
)
@pytest.mark.parametrize("size", ["small", "medium", "large"])
def test_the_main_loop_is_about_as_short_as_tritons(arch, alignment, size):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    if not importlib.util.find_spec("triton"):
        absent("Triton")
    from main_loops import compare

    assert compare(str(BUILD / "bin" / "ptxgen"), arch, size, alignment).ratio <= 1.25
