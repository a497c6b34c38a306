"""The programs that go through the whole instruction table."""

import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, call, require_programs, stand_in

PROBE = BUILD / "bin" / "instruction_probe"


def test_the_coverage_page_is_current():
    page = (ROOT / "docs" / "instructions.md").read_text()
    assert call(BUILD / "bin" / "instruction_coverage").stdout == page


@pytest.mark.parametrize("target", ["75", "80", "90a", "100a", "120a"])
def test_ptxas_takes_the_probes(target):
    require_programs("ptxas")
    Path("probes.ptx").write_text(call(PROBE, "--print", f"sm_{target}").stdout)
    call("ptxas", "-arch", f"compute_{target}", "probes.ptx")


@pytest.mark.slow
def test_every_spelling_runs_and_the_vector_kernels_agree():
    summary = call(PROBE, "cpu", 400).stdout
    assert int(re.match(r"(\d+)/\1 instructions agree", summary)[1]) > 10_000


@pytest.mark.parametrize("failure", ["cuLaunchKernel=719", "cuModuleLoadDataEx=218"])
def test_the_probe_goes_on_after_a_failure(failure):
    report = call(PROBE, "cuda", 9, "bmsk", env=stand_in(fail=failure), status=1).stdout
    assert "bmsk.clamp.b32: " in report
    assert "bmsk.wrap.b32: " in report
    assert "0/2 instructions agree" in report


@pytest.mark.parametrize("words", [[], ["cpu", "many"], ["cpu", "1", "no such name"]])
def test_the_probe_refuses_a_bad_call(words):
    assert call(PROBE, *words, status=2).stderr.startswith("instruction_probe: ")
