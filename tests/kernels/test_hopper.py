"""The kernels for sm_90a: their SASS, their memory traffic, and their launch through the driver."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, assert_close, ptxgen, require_programs, saved, stand_in
from hopper_loops import ROWS
from sass import assemble

HOPPER = ["--arch", "sm_90a"]


def dumped(words):
    ptxgen("selftest", "--device", "cpu", *HOPPER, "--filter", words, "--dump", ".")
    return {path.stem: path.read_text() for path in Path().glob("*.ptx")}


def check_sass(ptx):
    """Returns its instructions."""
    assembly = assemble(ptx, disassemble=True)
    assert assembly.complaints() == []
    opcodes = [each.opcode for each in assembly.code]
    assert opcodes.count("USETMAXREG") == 2
    stores_by_tma = "c_map" in ptx or "o_map" in ptx
    assert {"UTMALDG", *(["UTMASTG", "STSM"] if stores_by_tma else ["STG"])} <= set(opcodes)
    assert not {"HMMA", "LDL", "STL", "CALL"} & set(opcodes)

    # The roles' budgets are shares of what the launch allocates.
    threads = int(re.findall(r"\.reqntid (\d+)", ptx)[0])
    producer, consumer = map(int, re.findall(r"setmaxnreg\S+ (\d+)", ptx))
    at_launch = int(re.findall(r"Used (\d+) registers", assembly.log)[0])
    assert producer <= at_launch <= consumer
    assert 128 * producer + (threads - 128) * consumer <= threads * at_launch

    # A serialised product is one that is awaited by itself.
    waits = sum(each.text.startswith("WARPGROUP.DEPBAR") for each in assembly.code)
    assert waits == ptx.count("wgmma.wait_group")
    assert opcodes.count("QGMMA" if ".e4m3" in ptx or ".e5m2" in ptx else "HGMMA") >= 4 * ptx.count(
        "wgmma.commit_group"
    )
    return [each.text for each in assembly.code]


@pytest.mark.parametrize(
    "words",
    ["nn wgmma-128x256-pairs", "causal wgmma-192", pytest.param("wgmma", marks=pytest.mark.slow)],
)
def test_the_sass_has_the_instructions_meant(words):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    for name, ptx in dumped(words).items():
        sass = check_sass(ptx)
        assert any("MULTICAST" in text for text in sass) == ("pairs" in name)
        if name.startswith("attention"):
            # Every exponential of a step runs while the step before's values are being weighed.
            step = re.findall(r"DEPBAR.LE gsb0, 0x1(.*?)DEPBAR.LE gsb0, 0x0", " ".join(sass))[0]
            keys = int(re.findall(r"wgmma-\d+x(\d+)", name)[0])
            assert step.count("MUFU.EX2") >= keys // 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "row, peers",
    list(
        zip(
            ROWS,
            [(450, 963), (468, 1020), (573, 1298), (416, 895), (427, 914), (55, 161), (364, 622)],
        )
    ),
)
def test_the_loops_are_as_short_as_flash_attentions_and_quacks(row, peers):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    instructions, stalls = row.ours(str(BUILD / "bin" / "ptxgen"))
    assert peers[0] / 2 < instructions <= peers[0]
    assert stalls <= 1.1 * peers[1]


def test_a_cluster_launch_goes_through_the_driver():
    words = ["selftest", "--device", "cuda", "--filter"]
    for cases in ["tt wgmma-128x256-pairs", "wgmma-128x80-pairs"]:
        assert re.search(r"\b[12] passed, 0 failed", ptxgen(*words, cases, env=stand_in()).stdout)


@pytest.mark.slow
def test_every_variant_goes_through_the_driver():
    done = ptxgen("selftest", "--device", "cuda", "--filter", "wgmma", env=stand_in())
    assert re.search(r"\n\d\d\d passed, 0 failed", done.stdout)


def test_emitted_ptx_runs_as_its_header_says(normal):
    shape = ["--m", 70, "--n", 136, "--k", 56, "--dtype", "f16", "--trans-b"]
    ptxgen("emit", "gemm", *shape, *HOPPER, "-o", "gemm.ptx")
    launch = " ".join(re.search(r"// Launch:(.*)\n//(.*)", Path("gemm.ptx").read_text()).groups())
    assert launch.count("tmap:") == 3
    a, b = (normal(*size).astype("f2") for size in [(70, 56), (136, 56)])
    files = saved(a=a, b=b, c=np.zeros((70, 136), "f2"))
    buffers = [f"--buffer={file[:-4]}={file}" for file in files]
    ptxgen("exec", "gemm.ptx", *launch.split(), *buffers, "--save", "c=c.npy")
    assert_close(np.load("c.npy"), a.astype("f8") @ b.T, "f16")
