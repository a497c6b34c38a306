"""The kernels for sm_100a and sm_120a: their SASS, and their launch through the driver."""

import re
from pathlib import Path

import pytest
from harness import ptxgen, require_programs, stand_in
from sass import assemble

SLOW = pytest.mark.slow


def dumped(arch, words):
    ptxgen("selftest", "--device", "cpu", "--arch", arch, "--filter", words, "--dump", ".")
    modules = {path.stem: path.read_text() for path in Path().glob("*.ptx")}
    assert modules
    return modules


@pytest.mark.parametrize(
    "arch, words",
    [
        ("sm_100a", "tn tcgen05-128x256-pairs bias"),
        ("sm_120a", "tn tma-128x128-pingpong"),
        pytest.param("sm_100a", "tcgen05", marks=SLOW),
        pytest.param("sm_120a", "tma-", marks=SLOW),
        *(
            pytest.param(arch, words, marks=SLOW)
            for arch in ["sm_100f", "sm_103a", "sm_103f", "sm_120f"]
            for words in ["536 tn t", "397x128 heads=1x2:2 causal t"]
        ),
    ],
)
def test_the_sass_has_the_instructions_meant(arch, words):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    for name, ptx in dumped(arch, words).items():
        assembly = assemble(ptx, disassemble=True)
        assert assembly.complaints() == [], name
        opcodes = {each.opcode for each in assembly.code}
        assert {"UTMALDG", "USETMAXREG"} <= opcodes
        is_fp8 = "scaled" in name
        if arch.startswith("sm_12"):
            assert ("QMMA" if is_fp8 else "HMMA") in opcodes
            assert "CALL" not in opcodes and "multicast" not in ptx
            continue
        mmas = [each.text for each in assembly.code if each.opcode.endswith("MMA")]
        assert len(mmas) == ptx.count("tcgen05.mma") and "LDTM" in opcodes
        wanted = ("UTCQMMA" if is_fp8 else "UTCHMMA") + ".2CTA" * ("pairs" in name)
        assert {text.split()[0] for text in mmas} == {wanted}


def test_the_issuers_loop_is_far_shorter_than_its_mmas():
    """Each of its four MMAs takes 128 cycles."""
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    shape = ["--m=8192", "--n=8192", "--k=8192", "--dtype=bf16", "--arch=sm_100a"]
    ptx = ptxgen("emit", "gemm", *shape, "--processors=148").stdout
    assert "tcgen05-128x256-pairs" in ptx
    loop = assemble(ptx, disassemble=True).main_loop("UTCHMMA")
    assert loop["UTCHMMA"] == 4 and sum(loop.values()) <= 56


@pytest.mark.parametrize(
    "capability, words",
    [
        ("10.0", "tt tcgen05-128x256-pairs"),
        ("12.0", "tt tma-128x128-pingpong"),
        pytest.param("10.0", "tcgen05", marks=SLOW),
        pytest.param("12.0", "tma-", marks=SLOW),
    ],
)
def test_a_card_gets_them_through_the_driver(capability, words):
    done = ptxgen("selftest", "--device", "cuda", "--filter", words, env=stand_in(gpus=capability))
    assert re.search(r"\n[1-9]\d* passed, 0 failed", done.stdout)
