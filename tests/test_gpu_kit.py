"""The GPU kit, rehearsed on the stand-in driver and on CPU tensors."""

import csv
import gzip
import importlib.util
import json
import math
import os
import re
import select
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT, absent, call, ptxgen, stand_in
from kit import worker
from kit.cases import FULL, TINY, Backward, Gemm, Job, Product, Rows, Sweep
from kit.processes import Step, run_together
from kit.report import plot, report, tilings
from kit.results import Results

SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    if sys.version_info < (3, 12):
        absent("Python 3.12")
    made = tmp_path_factory.mktemp("kit") / "made"
    words = [BUILD, made, SHARED / "foreign", SHARED / "gpu"]
    call(ROOT / "scripts" / "make-gpu-kit", *words, env={"PYTHON": sys.executable})
    return made.rename(made.with_name("moved elsewhere"))


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        absent("PyTorch")


def run(kit, *words, **options):
    return call(sys.executable, "-B", kit / "run.py", *words, **options)


def results():
    return json.loads(Path("results/results.json").read_text())


def verdicts():
    return {name: verdict for name, (verdict, _, _) in results()["steps"].items()}


def with_tools(**scripts):
    """The stand-in's environment, with shell scripts in place of NVIDIA's tools."""
    for name, script in {"nvidia_smi": "", **scripts}.items():
        file = Path(name.replace("_", "-"))
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
    return {**stand_in(), "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}


def test_the_kit_is_small_and_stands_alone(kit):
    files = [file for file in kit.rglob("*") if not file.is_dir()]
    assert sum(file.stat().st_size for file in files) < 50e6
    assert not any(file.is_symlink() for file in files)
    programs = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    assert kit / "ptxgen" / "_core.abi3.so" in programs
    for program in programs:
        needed = set(re.findall(r"lib([\w+]+)\.so\S* =>", call("ldd", program).stdout))
        assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++"}
    Path("test_one.py").write_text("def test_one(): assert __import__('sys').flags.no_site")
    call(sys.executable, "-BS", "-m", "pytest", env={"PYTHONPATH": str(kit / "pytest")})


def test_a_faulty_call_is_refused(kit):
    assert "NO_DEVICE" in run(kit, env=stand_in(gpus=""), status=2).stderr
    assert "no step's" in run(kit, "--rehearse", "--only", "^$", status=2).stderr
    assert "unterminated" in run(kit, "--only", "(", status=2).stderr
    assert not Path("results").exists()
    Path("results").mkdir()
    for text, message in [("[]", "does not hold"), ('{"machine": "a card"}', "is of a card")]:
        Path("results/results.json").write_text(text)
        assert message in run(kit, "--rehearse", status=2).stderr
        assert Path("results/results.json").read_text() == text


def test_every_case_has_its_own_name_and_the_command_agrees():
    names = [job.name for job in FULL.jobs()]
    assert len(set(names)) == len(names)
    for case in [
        case for case in FULL.ours if not isinstance(case, (Product, Backward))
    ] + FULL.profiled:
        name = case.name
        if isinstance(case, Rows) and case.op == "bias-gelu":
            name = name.replace("gelu", "activation") + " gelu"
        assert re.match(f"// {name}( align=.)?\n", ptxgen("emit", *case.arguments()).stdout)


def test_the_report_has_ratios_rates_tilings_and_failures():
    cases = [Gemm(1000, 1000, k) for k in (1000, 2000, 3000, 4000)]
    ours = {"seconds": 1e-3, "spread": 0.25, "blocks": 7}
    scores = {
        cases[0].name: {"ptxgen": ours, "peer": {"seconds": 8e-3}},
        cases[1].name: {"ptxgen": ours, "peer": {"seconds": 0.5e-3}},
        cases[2].name: {"ptxgen": {"failure": "wrong"}, "peer": ours},
        f"tilings of {cases[0].name}": {"first": {"failure": "hung"}, "second": ours},
    }
    found, sweep = Results("a <card>", scores=scores), Sweep(cases, [])
    text = report(found, sweep)
    assert "x1000 nt | 1000.0 | 2.0 | 6 | 1000.0 second | 8000.0 (8.00×) |" in text
    assert "x3000 nt | failed | - | - | - | 1000.0 |" in text
    assert "x4000 nt | - | - | - | - | - |" in text
    assert "| 2.00×, 0.50× |" in text
    assert "x3000 nt, ptxgen: wrong" in text
    assert [line.split() for line in tilings(found, sweep, Gemm).splitlines()] == [
        ["#", "a", "<card>"],
        "m n k layout batch dtype tiling chosen blocks microseconds spread".split(),  # noqa: SIM905
        ["1000", "1000", "1000", "nt", "1", "bf16", "second", "0", "7", "1000.00", "0.250"],
    ]
    svg = ElementTree.fromstring(plot(found, cases))
    axis = {label.text: float(label.get("x")) for label in svg.findall("{*}text")}
    assert "a <card>" in axis
    dots = [float(dot.get("cx")) for dot in svg.findall("{*}circle")]
    assert dots[1:] == [axis["≥ 4×"], axis["0.5×"]]


def test_steps_run_side_by_side_and_leave_no_process():
    for name in ("meeting", "held"):
        os.mkfifo(name)
    held = os.open("held", os.O_RDONLY | os.O_NONBLOCK)
    steps = [
        Step("waits", ["sh", "-c", "cat meeting; exit 3"]),
        Step("strays", ["sh", "-c", "exec 3>held; setsid sh -c 'echo met >meeting; sleep 900' &"
                        "cat >/dev/null <left"]),
        Step("broken", ["./nothing"]),
        Step("needy", ["false"], lacks="tool"),
    ]  # fmt: skip
    os.mkfifo("left")
    outcomes = {}
    for step, outcome in run_together(steps, math.inf, [Step("idle", ["sleep", 900])]):
        outcomes[step.name] = outcome.verdict, outcome.output
        if step.name == "waits":
            Path("left").write_text("")
    assert outcomes["waits"] == ("FAILED with status 3", "met\n")
    assert outcomes["strays"] == ("passed", "")
    assert outcomes["broken"][0] == "FAILED to start"
    assert outcomes["needy"] == ("skipped: no tool", "")
    # The stray process held this open, so it ends only once that is gone.
    assert select.select([held], [], [], 600)[0] and os.read(held, 1) == b""
    os.close(held)


def test_a_run_ends_at_its_limit_and_the_next_does_what_is_missing(kit):
    words = ["--only", "^ncu (softmax|layernorm)|memcheck 203x397"]
    tools = with_tools(compute_sanitizer="exit 1", ncu="exec sleep 900")
    run(kit, "--only", "memcheck 203x397", env=tools, status=1)
    assert "2 left" in run(kit, *words, "--seconds", 3, env=tools, status=1).stdout
    assert list(verdicts().values()) == ["FAILED with status 1", "cut off"]
    tools = with_tools(compute_sanitizer="exit 0", ncu='echo "counters $*"')
    assert "memcheck 203x397: " not in run(kit, *words, env=tools, status=1).stdout
    assert Path("results/report.md").read_text().count("counters --set full") == 2
    assert run(kit, *words, "--retry", env=tools).stdout.startswith("memcheck 203x397: passed\n0 ")


def test_nothing_is_timed_beside_another_process(kit):
    tools = with_tools(nvidia_smi='case "$2" in *apps*) echo 7, trainer;; esac', ncu="")
    words = ["--only", "^ncu softmax"]
    assert "in use (7, trainer)" in run(kit, *words, "--seconds", 2, env=tools, status=1).stdout
    assert verdicts() == {}
    run(kit, *words, "--shared", env=tools)
    assert list(verdicts().values()) == ["passed"]


FICKLE_CHILD = """
import os, sys, time
from multiprocessing.connection import Connection
pipe = Connection(int(sys.argv[-1]))
pipe.send("libraries")
while True:
    job, left_out = pipe.recv()
    for name in ["crashes", "hangs"]:
        if name not in left_out:
            pipe.send(name)
            os._exit(1) if name == "crashes" else time.sleep(900 * (job.case.m == 1))
    pipe.send({name: {"seconds": 1} for name in ["crashes", "hangs", "sound"]})
"""


def test_a_contender_that_hangs_or_crashes_costs_only_itself(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "gpu_kit"))
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", FICKLE_CHILD])
    monkeypatch.setattr(worker, "SECONDS_TO_ANSWER", 2)
    with closing(worker.Worker("cpu", time.monotonic() + 900)) as racing:
        first, second, third = (racing.run(Job(Gemm(m, 8, 8))) for m in (1, 2, 3))
    assert first["hangs"] == {"failure": "hung for 2 s"}
    assert first["crashes"] == second["crashes"] == {"failure": "the process died"}
    assert "left out" in third["crashes"]["failure"]
    assert first["sound"] == second["hangs"] == third["hangs"] == {"seconds": 1}
    with pytest.raises(worker.OutOfTime):
        worker.Worker("cpu", time.monotonic()).run(Job(Gemm(2, 8, 8)))


@pytest.mark.slow
def test_the_rehearsal_passes_and_leaves_its_files(kit, torch):
    run(kit, "--rehearse")
    skipped = {name for name, verdict in verdicts().items() if verdict != "passed"}
    assert skipped <= {"checks.py", "decode.cu", "test_gpt2", "test_llama", "other compilers' PTX"}
    assert "of the memory's bandwidth" in results()["steps"]["tokens of tiny"][2]
    assert "clipping and AdamW" in results()["steps"]["training tiny"][2]
    scores = results()["scores"]
    assert len(scores) == len(TINY.jobs())
    for job, contenders in scores.items():
        assert len(contenders) >= 2
        for name, score in contenders.items():
            assert ("seconds" in score) == (name != "cuDNN"), (job, name, score)

    heading, *lines = Path("results/gemm-tilings.tsv").read_text().splitlines()
    assert heading.startswith("# A rehearsal")
    rows = [row for row in csv.DictReader(lines, delimiter="\t") if row["m"] == "72"]
    assert [row["chosen"] for row in rows] == ["1"] + ["0"] * (len(rows) - 1)
    blocks = {row["tiling"]: row["blocks"] for row in rows}
    assert (blocks["small"], blocks["medium"], blocks["wgmma-128x256-pairs"]) == ("2", "1", "2")
    assert "mma-decode" in Path("results/attention-tilings.tsv").read_text()
    vectors = gzip.decompress(Path("results/probe-vectors.txt.gz").read_bytes()).splitlines()
    assert sum(line.startswith(b"# szext") for line in vectors) * 33 == len(vectors) > 0
    assert len(list(Path("results").iterdir())) == 6
    assert run(kit, "--rehearse").stdout.startswith("0 failed\n0 left")


@pytest.mark.slow
def test_a_wrong_result_or_a_tiling_not_taken_has_no_time(kit, torch):
    copy = shutil.copytree(kit, Path("kit"), ignore=shutil.ignore_patterns("pytest", "unit_tests"))
    for file, old, new in [
        ("contenders.py", "EPS = 1e-5", "EPS = 0.5"),  # only PyTorch follows the reference
        ("tilings.py", "ptxgen-tuning 1", "another format"),
    ]:
        source = copy / "kit" / file
        source.write_text(source.read_text().replace(old, new))
    run(copy, "--rehearse", "--only", "^rmsnorm|^tilings of gemm f32", status=1)
    norm, tiled = results()["scores"].values()
    assert norm["ptxgen"]["failure"].startswith("WrongResult")
    assert "seconds" in norm["PyTorch"]
    assert {score["failure"] for score in tiled.values()} == {"the op did not take this tiling"}
