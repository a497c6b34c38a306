"""--sanitize, --profile, --max-steps and --validate."""

import csv
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, ptxgen, refusal, saved, stand_in

CASES = ROOT / "tests" / "validator" / "cases"
# These faults are in the text, and no run is needed to show them.
STATIC = {"lost_semicolon", "function_only", "wrong_register"}
# This one only warns, and runs as it should.
HARMLESS = {"wide_offset.bad.ptx"}
NUMBERS = {"ragged_loop": 300, "async_stages": 6, "double_buffer": 5, "mbarrier_ring": 7}


def labelled_cases():
    with (CASES / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return [pytest.param(row, id=row["file"]) for row in rows]


def launch(path, block):
    """Gives each pointer a buffer of its own, of words that differ, and each number a few steps."""
    text = path.read_text()
    formals = re.search(r"\.entry \w+\((.*?)\)", text, re.S)
    words = ["exec", path, "--grid", 1, "--block", block, "--shared", 1024 * (".extern" in text)]
    for i, kind in enumerate(re.findall(r"\.param \.(\w+)", formals[1] if formals else "")):
        if kind.endswith("64"):
            values = np.random.default_rng(i).standard_normal(1 << 16).astype("f4")
            if path.name.startswith("index_table") and i == 0:
                values = np.arange(32, dtype="i4")[::-1]
            (file,) = saved(**{f"b{i}": values})
            words += ["--buffer", f"b{i}={file}", "--arg", f"@b{i}"]
        else:
            words += ["--arg", NUMBERS.get(path.name.split(".")[0], 3)]
    return words


@pytest.mark.parametrize("case", labelled_cases())
def test_each_labelled_fault_is_caught_and_its_twin_is_silent(case):
    words = launch(CASES / case["file"], case["block"])
    name = case["file"].split(".")[0]
    if name in STATIC and case["rule"] != "clean":
        assert refusal(*words, "--sanitize", status=2 if name == "function_only" else 1)
        return
    for seed in range(3):
        options = ["--sanitize", "--validate", "none", "--seed", seed]
        if case["rule"] == "clean" or case["file"] in HARMLESS:
            assert ptxgen(*words, *options).stderr == ""
        else:
            first = refusal(*words, *options, status=1).splitlines()[0]
            assert re.fullmatch(rf".*{case['file']}:\d+:\d+: error: .* \[{case['rule']}\]", first)


def kernel(body):
    Path("k.ptx").write_text(
        ".version 7.0\n.target sm_80\n.address_size 64\n"
        f".entry k(.param .u64 x) {{ .reg .b32 %t; .reg .b64 %x; .shared .u32 s;\n{body}\n}}"
    )
    saved(x=np.zeros(4, "u4"))
    buffers = ["--buffer", "x=x.npy", "--save", "x=y.npy", "--arg", "@x"]
    return ["exec", "k.ptx", "--grid", 2, "--block", 64, *buffers]


def test_validation_has_three_levels():
    racy = kernel("mov.u32 %t, %tid.x; st.shared.u32 [s], %t;")
    ptxgen(*racy)
    assert "[missing-barrier]" in refusal(*racy, "--validate", "all", status=1)
    unset = kernel("st.shared.u32 [s], %t;")
    assert "[uninitialized-register]" in refusal(*unset, status=1)
    ptxgen(*unset, "--validate", "none")


def test_an_endless_loop_can_be_bounded():
    message = refusal(*kernel("again: bra again;"), "--max-steps", 10000, status=1)
    assert "k.ptx:5:8: error:" in message and "[step-limit]" in message
    assert not Path("y.npy").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_an_interrupt_or_a_closed_pipe_leaves_no_file_half_written(tmp_path, ending):
    """The second output is a pipe, which holds the command up once the first is being written."""
    words = kernel("ret;")
    saved(x=np.zeros(1 << 20, "u4"))
    command = [str(word) for word in [BUILD / "bin" / "ptxgen", *words, "--save", "x=/dev/stdout"]]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.read(6) == b"\x93NUMPY"
        process.stdout.close() if ending == signal.SIGPIPE else process.send_signal(ending)
        assert process.wait(timeout=60) == -ending
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k.ptx", "x.npy"]


def test_the_profile_is_a_table_of_lines():
    body = "ld.param.u64 %x, [x];\nld.global.u32 %t, [%x];"
    title, _, first, second, total = ptxgen(*kernel(body), "--profile").stdout.splitlines()
    assert title == "k: 1 launch"
    assert first.split()[:8] == ["5", "4", "32.0", "-", "-", "-", "-", "-"]
    assert " ".join(second.split()) == "6 4 32.0 - - - 128 16 ld.global.u32 %t, [%x];"
    assert " ".join(total.split()) == "total 8 32.0 - - - 128 16"


@pytest.mark.parametrize(
    "option", [["--sanitize"], ["--worst-error"], ["--profile"], ["--max-steps", 9]]
)
def test_only_the_cpu_inspects(option):
    softmax = ["run", "softmax", "--rows", 2, "--cols", 8, *option]
    assert "only the cpu" in refusal(*softmax, "--device", "cuda", env=stand_in())
    assert "ran on cpu" in ptxgen(*softmax, env=stand_in()).stderr
