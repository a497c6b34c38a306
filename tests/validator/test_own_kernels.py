"""Our kernels draw no complaint, and no barrier, wait or fence of theirs can go without one."""

import re
from itertools import pairwise
from pathlib import Path

import pytest
from harness import BUILD, TARGETS, call, ptxgen
from linting import (
    changes_to,
    complaints,
    diagnostics,
    mutants_of,
    mutation,
    surviving_mutants,
    with_every,
)

ADVICE = ["--disable", "bank-conflict,uncoalesced-access"]
GEMM = ["gemm", "--m=4096", "--n=4096", "--k=4096"]
SAMPLES = {
    "gemm_f16": [*GEMM, "--dtype=f16", "--bias", "--activation=gelu"],
    "gemm_f32": GEMM,
    "attention": ["attention", "--seq=2048", "--head-dim=64", "--dtype=bf16", "--causal"],
    "softmax": ["softmax", "--rows=64", "--cols=8192"],
    "layernorm": ["layernorm", "--rows=64", "--cols=8192", "--dtype=f16"],
}
# What one of these changes takes away, another instruction may also give. So they may pass alone,
# but not with all the others of their group.
COVERED = [
    # No register has been touched since an earlier fence.
    ("deleted wgmma.fence",),
    # The fence and the barrier each release the mbarriers' initialisation.
    ("deleted fence.mbarrier_init", "weakened barrier.cluster.arrive"),
    # Before it refills that stage, the producer waits for a later release of another.
    ("weakened mbarrier.arrive.shared",),
]
# The producer has written nothing: its copies release their own bytes.
NEEDLESS = ("weakened mbarrier.arrive.expect_tx",)


def is_left_to_the_sanitizer(ptx, number, change):
    """The linter judges no global memory, and little of what only some data leads to: the last
    ticket, a loaded length or a row that overflows. tests/kernels/mutation_test.cpp has these."""
    lines = ptx.split("\n")
    if "atom.acq_rel" in "".join(lines[number - 1 : number + 4]):
        return True
    if change == "deleted bar.warp.sync":
        return "atom.acq_rel" in "".join(lines[:number])
    if change.startswith("deleted barrier.cluster.arrive"):
        return "norm(" in ptx
    has_lengths = "key_lengths" in ptx or "key_offsets" in ptx
    return has_lengths and "wgmma" in ptx and change.startswith("deleted bar.")


def is_followed_by_a_ticket(ptx, number, change):
    """A split's own barriers then keep the epilogue from the pipeline's memory."""
    between, ticket, _ = "".join(ptx.split("\n")[number:]).partition("atom.acq_rel")
    return change == "deleted bar.sync" and ticket and ".shared" not in between


def is_the_last_turn(ptx, number, change):
    """It orders nothing, and only leaves no arrival pending when the block exits."""
    own, *rest = ptx.split("\n")[number - 1 :]
    return change == "deleted bar.sync" and own.endswith(", 256;") and "bar." not in "".join(rest)


def closes_an_earlier_channel(ptx, number, change):
    """A pair's consumers release V last, so the wait for that covers those for Q and K."""
    producer = "".join(ptx.split("\n")[number:]).partition("setmaxnreg.inc")[0]
    is_closing = (
        "setmaxnreg.inc" in "".join(ptx.split("\n")[number:]) and "cp.async" not in producer
    )
    return "mbarrier.try_wait" in change and is_closing and "try_wait" in producer


def only_orders_loads(ptx, number, change):
    """Without the fence between loads and their stage's refill, the linter has a note. On sm_120
    a warp barrier follows it, for lanes that `ldmatrix` has already kept together."""
    if "tma-" in ptx and "bar.warp.sync" in "".join(ptx.split("\n")[number - 1 : number + 1]):
        return change.startswith(("deleted fence.proxy.async", "deleted bar.warp.sync"))
    return change.startswith("deleted fence.proxy.async") and ".entry linear(" in ptx


def is_before_its_warps_store(ptx, number, change):
    """A warp's store to tensor memory awaits its loads."""
    following = re.findall(r"tcgen05\.\w+", "".join(ptx.split("\n")[number:]))
    return change.startswith("deleted tcgen05.wait::ld") and following[0] == "tcgen05.st"


def is_spare_at_this_depth(ptx, number, change):
    """A linear kernel's depth is baked in. With some, the last copies land clear of the sums, or a
    tile has so many steps that the ring keeps the consumers together."""
    if ".entry linear(" not in ptx:
        return False
    own, *rest = ptx.split("\n")[number - 1 :]
    if "wgmma-32x128" in ptx:
        return change == "deleted bar.sync" and "".join(rest).count("bar.sync") == 1
    return own.strip() == "cp.async.wait_group 0;"


def is_beside_another_reduction(ptx, number, change):
    """In a loop each block_reduce begins with a barrier, for which its neighbours' will do."""
    until_the_next = "".join(ptx.split("\n")[number:]).partition("bar.sync")[0]
    return ".entry sample(" in ptx and ".shared" in until_the_next and "ld." not in until_the_next


def is_led_to_by_offsets(ptx, number, change):
    """Past its first barrier a grouped GEMM is the plain one, on tiles that loaded offsets give."""
    return "first_tiles" in ptx and "bar.sync" in "".join(ptx.split("\n")[: number - 1])


EXCUSES = [
    is_spare_at_this_depth,
    is_beside_another_reduction,
    is_led_to_by_offsets,
    only_orders_loads,
    is_before_its_warps_store,
    is_left_to_the_sanitizer,
    is_followed_by_a_ticket,
    is_the_last_turn,
    closes_an_earlier_channel,
]


def assert_needs_its_synchronization(modules):
    covered = set()
    unexplained = []
    for survivor in surviving_mutants(modules):
        name, number, change = re.fullmatch(r"(.*)@(\d+) (.*)", survivor).groups()
        place = modules[name], int(number), change
        if any(excuse(*place) for excuse in EXCUSES):
            continue
        groups = [group for group in COVERED if change.startswith(group)]
        if not groups and not change.startswith(NEEDLESS):
            unexplained.append(survivor)
        covered |= {(name, group) for group in groups}
    assert not unexplained, "\n".join(unexplained)
    for name, group in covered:
        # Without a cluster, the barrier cannot be weakened, and is enough by itself.
        if "mbarrier_init" in group[0] and "barrier.cluster" not in modules[name]:
            continue
        Path("mutant.txt").write_text(with_every(group, modules[name]))
        assert complaints("mutant.txt"), (name, group)


def dump_every_kernel(arch):
    ptxgen("selftest", "--device", "cpu", "--arch", arch, "--dump", ".")
    call(BUILD / "bin" / "serving_variants", arch, ".")
    modules = {path.stem: path.read_text() for path in sorted(Path().glob("*.ptx"))}
    assert len(modules) > 300
    return modules


def program_of(ptx):
    """A module without what differs between targets that get the same code."""
    return re.sub(r"^(//|\.version|\.target).*\n", "", ptx, flags=re.M)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", pytest.param("sm_90a", marks=pytest.mark.slow)])
def test_some_kernels_are_clean_and_need_every_barrier(arch):
    modules = {
        name: ptxgen("emit", *words, "--arch", arch).stdout for name, words in SAMPLES.items()
    }
    for name, ptx in modules.items():
        assert list(mutants_of(ptx))
        Path(f"{name}.ptx").write_text(ptx)
    assert diagnostics(*ADVICE, ".") == []
    assert_needs_its_synchronization(modules)


def synchronization_of(ptx):
    """What modules share that differ only in their types, sizes, arithmetic and unrolling."""
    mutations = [mutation(label, line) for line in ptx.split("\n") for label, _ in changes_to(line)]
    return re.findall(r"\.reqntid.*", ptx)[0], frozenset(pairwise(mutations))


@pytest.fixture(scope="module")
def seen_programs():
    return set()


@pytest.mark.slow
@pytest.mark.parametrize(
    "arch, sample", [("sm_100a", "gemm_f16"), ("sm_100a", "attention"), ("sm_120a", "gemm_f16")]
)
def test_blackwells_kernels_need_every_wait_and_commit(arch, sample):
    ptx = ptxgen("emit", *SAMPLES[sample], "--arch", arch).stdout
    assert "setmaxnreg" in ptx
    assert_needs_its_synchronization({sample: ptx})


@pytest.mark.slow
@pytest.mark.wide
@pytest.mark.parametrize("arch", TARGETS)
def test_every_kernel_is_clean_and_needs_every_barrier(arch, seen_programs):
    fresh = {}
    for name, ptx in dump_every_kernel(arch).items():
        if program_of(ptx) in seen_programs:
            Path(f"{name}.ptx").unlink()
        else:
            fresh[name] = ptx
        seen_programs.add(program_of(ptx))
    if fresh:
        assert diagnostics(*ADVICE, ".") == []
    # Each mutant takes a whole analysis, so the shortest module stands for those like it. The
    # test above has those that stand for Blackwell's own.
    samples = {}
    for name, ptx in sorted(fresh.items(), key=lambda each: len(each[1])):
        if re.search(r"Tiles: (tcgen05|tma)-", ptx):
            continue
        if (key := synchronization_of(ptx)) not in seen_programs:
            samples[name] = ptx
        seen_programs.add(key)
    if samples:
        assert_needs_its_synchronization(samples)
