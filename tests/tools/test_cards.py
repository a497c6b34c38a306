"""--processors and --trace, and that selftest runs what real cards would pick."""

import json
import re
from pathlib import Path

import pytest
from harness import BUILD, ptxgen, refusal, stand_in

CARDS = {
    "A100": ("sm_80", 108),
    "RTX 4090": ("sm_89", 128),
    "H100": ("sm_90a", 132),
    "B200": ("sm_100a", 148),
    "RTX 5090": ("sm_120a", 170),
}
DEEP = ["gemm", "--m=8", "--n=64", "--k=4096", "--dtype=f16"]


def gemm(m, n, k, layout="nt", dtype="bf16", batch=1):
    transposed = [f"--trans-{name}" for name, letter in zip("ab", layout) if letter == "t"]
    return f"gemm --m={m} --n={n} --k={k} --batch={batch} --dtype={dtype} " + " ".join(transposed)


def attention(batch, heads, kv_heads, queries, keys, width, causal=False):
    return (
        f"attention --batch={batch} --heads={heads} --kv-heads={kv_heads} --seq={queries} "
        f"--seq-kv={keys} --head-dim={width} --dtype=bf16" + " --causal" * causal
    )


def model_calls():
    layers = [(6144, 4096), (28672, 4096), (4096, 14336), (3072, 2048), (2048, 8192), (2304, 768)]
    for n, k in layers:
        yield from (gemm(m, n, k) for m in (1, 3, 4, 8, 32, 64, 256, 512, 2048))
    yield from (gemm(m, 512, 2048) for m in (1, 2, 4, 16))
    yield from (gemm(*size) for size in [(1, 128256, 2048), (32, 128256, 4096), (1024, 50257, 768)])
    yield from (gemm(*size) for size in [(8192, 768, 3072), (3000, 5000, 2000), (777, 3584, 18944)])
    for size in [(768, 768, 32768), (4096, 4096, 8192), (2048, 512, 16384)]:
        yield gemm(*size, "tn")
    yield from (gemm(side, side, side, "nn") for side in (256, 512, 1536, 3072, 5120))
    yield from [gemm(4097, 4097, 4097), gemm(1, 4096, 4096, "nn"), gemm(512, 512, 64, batch=64)]
    yield from [gemm(512, 4096, 1024, "nn", batch=8), gemm(4096, 4096, 4096, dtype="f16")]
    yield gemm(1024, 1024, 1024, "nn", "f32")
    yield from (gemm(m, 4096, 4096, dtype="f32") for m in (1, 4096))

    yield from (attention(1, 32, 8, n, n, 128, True) for n in (128, 512, 2048, 8192))
    yield from (attention(4, 32, 32, 2048, 2048, width, True) for width in (32, 80, 96, 192))
    yield attention(1, 32, 8, 2048, 2048, 64, True)
    yield attention(16, 12, 12, 1024, 1024, 64, True)
    yield from [attention(64, 12, 12, 197, 197, 64), attention(32, 16, 16, 512, 512, 64)]
    yield from [attention(2, 24, 24, 4608, 4608, 128), attention(2, 8, 8, 4096, 77, 40)]
    yield attention(1, 32, 8, 1, 256, 64)
    for batch, keys in [(1, 1024), (1, 8192), (8, 2048), (64, 1024), (4, 65536)]:
        yield attention(batch, 32, 8, 1, keys, 128)

    for cols in (128, 768, 4096, 5120, 8192, 32768, 50257, 128256):
        for kernel in ["softmax", "layernorm", "rmsnorm", "bias-activation --activation=gelu"]:
            yield f"{kernel} --rows=1024 --cols={cols} --dtype=bf16"


def pick_in(text, processors):
    """The very PTX, and whether a launch whose grid depends on the card reaches its limit."""
    header, ptx = re.split(r"\n//\n", text, maxsplit=1)
    first = int(re.findall(r"--grid (\d+)", header)[0])
    if "@workspace" in header and "setmaxnreg" not in ptx:
        grid = re.findall(r"--grid (\S+)", header)[0]
        blocks = first * int((grid + ",1").split(",")[1])
        assert blocks <= 2 * processors
        return ptx, blocks > 1.5 * processors
    return ptx, "setmaxnreg" in ptx and first == processors


@pytest.mark.slow
def test_selftest_runs_what_each_card_picks_for_real_models():
    ptxgen("selftest", "--device=cpu", "--filter", " on ", "--dump", ".")
    for card, (arch, processors) in CARDS.items():
        files = Path().glob(f"*_on_{card.replace(' ', '_')}.ptx")
        covered = {pick_in(file.read_text(), processors) for file in files}
        missed = []
        for words in model_calls():
            text = ptxgen("emit", *words.split(), "--arch", arch, "--processors", processors).stdout
            if pick_in(text, processors) not in covered:
                missed.append(words)
        assert missed == [], card


@pytest.mark.parametrize(
    "options, cards",
    [([], list(CARDS)), (["--arch=sm_89"], ["RTX 4090"]), (["--processors=72"], ["72 SMs"])],
)
def test_selftest_stands_for_the_cards_asked_for(options, cards):
    done = ptxgen("selftest", "--device=cpu", "--filter", "softmax bf16 2x128 ", *options)
    assert re.findall(r"ok .* on (.*):", done.stdout) == cards


def test_selftest_splits_for_a_small_card():
    done = ptxgen("selftest", "--processors=16", "--filter", "split on 16 SMs")
    assert set(re.findall(r"ok +(\w+)", done.stdout)) == {"gemm", "attention"}


@pytest.mark.parametrize("processors, splits", [(1, 1), (4, 8), (132, 11)])
def test_run_launches_what_emit_says(processors, splits):
    options = [*DEEP, "--arch=sm_90", "--processors", processors]
    emitted = re.findall(r"// Launch: (.*)", ptxgen("emit", *options).stdout)
    done = ptxgen("run", *options, "--trace", "--check", env=stand_in())
    assert "ran on cpu" in done.stderr
    assert re.findall(r"launch: (.*)", done.stdout.replace(" --cluster 1", "")) == emitted
    assert f"--grid {splits} " in emitted[0]
    assert len(emitted) == 1


def test_exec_traces_a_launch_that_faults():
    Path("a.ptx").write_text(".version 7.8\n.target sm_90\n.address_size 64\n.entry a() { trap; }")
    words = ["exec", "a.ptx", "--grid=4,3", "--block=32", "--cluster=2", "--shared=64"]
    assert ptxgen(*words, status=1).stdout == ""
    traced = ptxgen(*words, "--trace", status=1).stdout
    assert traced == "launch: --entry a --grid 4,3 --block 32 --cluster 2 --shared 64\n"


@pytest.mark.slow
def test_bench_and_tune_take_the_count():
    assert json.loads(ptxgen("bench", *DEEP, "--processors=9", "--json").stdout)["processors"] == 9
    env = {"PTXGEN_TUNING_FILE": "tuning.tsv"}
    for processors in (1, 9):
        tuned = ptxgen("tune", *DEEP, "--processors", processors, env=env).stdout
        assert ("small-split" in tuned) == (processors > 1)


def test_the_stand_in_has_processors_apart_from_its_threads():
    devices = ["--", BUILD / "bin" / "ptxgen", "devices"]
    assert "3 multiprocessors" in ptxgen("emulate", "--threads=3", *devices).stdout
    done = ptxgen("emulate", "--threads=1", "--processors=132", *devices)
    assert "132 multiprocessors" in done.stdout
    assert "PTXGEN_STANDIN_PROCESSORS" in ptxgen("devices", env=stand_in(processors="0")).stderr


@pytest.mark.parametrize("command", ["emit", "run", "selftest", "bench", "tune", "emulate"])
def test_a_mistyped_card_is_an_error(command):
    words = [command] if command in ("selftest", "emulate") else [command, *DEEP]
    for arch in ["sm_90x", "sm90", "sm_91", "sm_80a", ""]:
        assert f"'{arch}' is not one of" in refusal(*words, "--arch", arch)
    for count in ["0", "-1", "many"]:
        assert "--processors" in refusal(*words, f"--processors={count}")


def test_a_gpu_has_its_own_count():
    assert "processors" in refusal("run", *DEEP, "--device=cuda", "--processors=8", env=stand_in())
