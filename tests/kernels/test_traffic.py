"""What the interpreter's profile says of the kernels' memory traffic."""

import pytest
from harness import ptxgen

COLUMNS = {"passes": 4, "conflicts": 5, "moved": 6, "used": 7}
TARGETS = [("sm_75", "f16"), ("sm_75", "bf16"), ("sm_80", "bf16"), ("sm_80", "f32")]


def totals(*words):
    """The counters of a run, summed over its kernels."""
    lines = ptxgen("run", *words, "--profile", "--threads", 1).stdout.splitlines()
    rows = [line.replace(" -", " 0").split() for line in lines if line.startswith(" total")]
    assert rows
    return {name: sum(int(row[column]) for row in rows) for name, column in COLUMNS.items()}


@pytest.mark.parametrize("arch, dtype", [*TARGETS, ("sm_90", "f16")])
@pytest.mark.parametrize("tile", ["small", "medium", "large"])
@pytest.mark.parametrize("excess", [0, 1, 2, 4], ids=lambda n: f"ragged by {n}")
def test_the_gemm_main_loop_has_no_bank_conflicts(arch, dtype, tile, excess):
    """Only the main loop does more when k grows, so the conflicts must not grow with it."""
    for layout in [], ["--trans-a", "--trans-b"]:
        shape = ["--m", 128 + excess, "--n", 128 + excess]
        options = ["gemm", *shape, *layout, "--tile", tile, "--dtype", dtype, "--arch", arch]
        short, long = (totals(*options, "--k", k + excess) for k in (256, 384))
        assert long["passes"] > short["passes"]
        assert long["conflicts"] == short["conflicts"]


@pytest.mark.parametrize("arch, dtype", TARGETS)
@pytest.mark.parametrize("head_dim", [16, 32, 48, 64, 80, 96, 128, 256])
@pytest.mark.parametrize("queries", [1, 128])
def test_attention_has_no_bank_conflicts(arch, dtype, head_dim, queries):
    shape = ["--seq", queries, "--seq-kv", 256, "--head-dim", head_dim]
    counted = totals("attention", *shape, "--causal", "--dtype", dtype, "--arch", arch)
    assert counted["passes"] > 0
    assert counted["conflicts"] == 0


@pytest.mark.parametrize(
    "kernel, vectors", [("softmax", 0), ("layernorm", 2), ("rmsnorm", 1), ("bias-activation", 1)]
)
@pytest.mark.parametrize("dtype, size", [("f32", 4), ("bf16", 2)])
@pytest.mark.parametrize("cols", [256, 1000, 4096, 32768])
def test_the_row_kernels_move_no_more_than_they_must(kernel, vectors, dtype, size, cols):
    """A row is read once and written once. The profile has no cache, so each reads the vectors."""
    rows = 24
    matrix = rows * cols * size
    moved = totals(kernel, "--rows", rows, "--cols", cols, "--dtype", dtype)["moved"]
    assert 2 * matrix <= moved <= 1.05 * (2 + vectors) * matrix


@pytest.mark.parametrize("dtype, size", [("f32", 4), ("bf16", 2)])
@pytest.mark.parametrize("cols", [2047, 4098, 32001])
def test_softmax_moves_no_more_over_rows_of_an_odd_length(dtype, size, cols):
    matrix = 24 * cols * size
    moved = totals("softmax", "--rows", 24, "--cols", cols, "--dtype", dtype)["moved"]
    assert 2 * matrix <= moved <= 1.05 * 2 * matrix


@pytest.mark.parametrize(
    "words",
    [
        # These take pieces of 32, 64 and 128 columns on their way out.
        ["gemm", "--m=64", "--n=2400", "--k=64"],
        ["gemm", "--m=128", "--n=4096", "--k=64", "--trans-b"],
        ["gemm", "--m=1024", "--n=1024", "--k=64", "--trans-a"],
        *(["attention", "--seq=256", f"--head-dim={width}"] for width in (64, 128, 256)),
    ],
    ids=" ".join,
)
def test_the_hopper_kernels_have_no_bank_conflicts(words):
    options = [*words, "--dtype", "bf16", "--arch", "sm_90a"]
    assert "wgmma" in ptxgen("emit", *options).stdout
    counted = totals(*options)
    assert counted["passes"] > 0
    assert counted["conflicts"] == 0


@pytest.mark.parametrize("arch, tiling", [("sm_100a", "tcgen05-"), ("sm_120a", "tma-")])
@pytest.mark.parametrize(
    "words",
    [
        ["gemm", "--m=256", "--n=512", "--k=128"],
        ["gemm", "--m=256", "--n=256", "--k=128", "--trans-a", "--trans-b"],
        *(["attention", "--seq=256", f"--head-dim={width}"] for width in (64, 128)),
    ],
    ids=" ".join,
)
def test_the_blackwell_kernels_have_no_bank_conflicts(arch, tiling, words):
    options = [*words, "--dtype", "bf16", "--arch", arch]
    assert tiling in ptxgen("emit", *options, "--processors=1").stdout
    counted = totals(*options, "--processors=1")
    assert counted["passes"] > 0
    assert counted["conflicts"] == 0
