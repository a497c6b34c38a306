"""The Python tutorial's programs check themselves against float64. Here they run sanitized."""

import re
from functools import partial

import pytest
from harness import require_programs
from hopper_loops import main_loop
from sass import assemble
from tutorial import kernel_of, programs, run

import ptxgen
from ptxgen import dsl

SOUND = [title for title in programs() if title != "Finding a race"]


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
@pytest.mark.parametrize("title", SOUND)
def test_a_program_is_right_and_the_checkers_are_silent(title, arch, monkeypatch, recwarn):
    device = ptxgen.Device("cpu", arch=arch, processors=4, sanitize=True)
    launch = dsl.Kernel.__getitem__
    monkeypatch.setattr(
        dsl.Kernel, "__getitem__", lambda self, grid: partial(launch(self, grid), device=device)
    )
    for op in ["attention", "linear"]:
        monkeypatch.setattr(ptxgen, op, partial(getattr(ptxgen, op), device=device))
    with ptxgen.trace() as launches:
        run(programs()[title][0])
    assert launches and not recwarn.list
    for each in launches:
        assert [found for found in ptxgen.lint(each.ptx) if found.severity != "note"] == []


def test_the_races_are_reported_as_shown(capsys):
    *sources, linted, sanitized = programs()["Finding a race"] + programs("text")["Finding a race"]
    for source, shown in zip(sources, [linted, sanitized]):
        run(source, "race.py")
        assert capsys.readouterr().out == shown


def test_the_programs_are_short():
    (hopper,) = programs()["A Hopper GEMM"]
    assert len(re.search(r"import numpy.*run_roles.*?\n", hopper, re.S)[0].splitlines()) < 60
    for title in ["Attention with ALiBi and a document mask", "An int4 gated GEMM"]:
        assert len(programs()[title][0].splitlines()) < 30


def test_the_hopper_main_loop_is_as_short_as_the_stock_one():
    require_programs("ptxas", "cuobjdump")
    ours = assemble(kernel_of("A Hopper GEMM", "hopper_gemm").ptx(), disassemble=True)
    sizes = dict.fromkeys("mnk", 8192)
    stock = ptxgen.emit("gemm", **sizes, dtype="f16", arch="sm_90a", tiling="wgmma-128x256")
    assert ours.complaints() == []
    assert len(main_loop(ours.code)) <= 1.05 * len(main_loop(assemble(stock, None, True).code))
