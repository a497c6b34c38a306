"""A kernel that uses tensor memory rightly, and one change at a time that both checkers flag."""

import numpy as np
import pytest
from blackwell_ptx import (
    ALLOCATE,
    AWAIT,
    COMMIT,
    FREE,
    STORE,
    aligned,
    in_tensor_memory,
    kernel,
    mma,
)

import ptxgen

MMA = mma("f16", (1, 0, 0), "0", a="[%columns+8]")
SOUND = in_tensor_memory(f"{STORE}\n{MMA}")
ALLOCATION, WAIT = "tensor-memory-allocation", "missing-async-wait"
OVERWRITE = "tcgen05.st.sync.aligned.32x32b.x1.b32 [%own+8], {%t};"


def findings(ptx, blocks=1, **options):
    """Those of the linter, and of the sanitizer."""
    linted = [each for each in ptxgen.lint(ptx) if each.severity != "note"]
    try:
        ptxgen.load(ptx, "cpu").launch(
            *map(aligned, np.zeros((2, 128, 8), "u4")),
            grid=blocks,
            cluster=blocks,
            **{"sanitize": True, **options},
        )
    except ptxgen.KernelFault as fault:
        return linted, fault.finding
    return linted, None


@pytest.mark.parametrize("seed", range(3))
def test_the_sound_kernel_passes(seed):
    assert findings(SOUND, seed=seed) == ([], None)


@pytest.mark.parametrize(
    "old, new, rule, words",
    [
        (ALLOCATE, "@%is_first st.shared.b32 [address], 0;", ALLOCATION, "not all allocated"),
        ("[%own+8]", "[%own+28]", ALLOCATION, "columns 28 to 35"),
        (FREE, "", ALLOCATION, "still allocated"),
        (FREE, FREE + FREE, ALLOCATION, "have been freed"),
        (FREE, f"{FREE} bar.sync 0; {OVERWRITE}", ALLOCATION, "have been freed"),
        (ALLOCATE, "mov.b32 %r0, 96;" + ALLOCATE.replace("32;", "%r0;"), ALLOCATION, "96 columns"),
        (ALLOCATE, ALLOCATE.replace("32;", "512;") + ALLOCATE, ALLOCATION, "too many"),
        (
            ALLOCATE,
            "@%is_first_warp tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + ALLOCATE,
            ALLOCATION,
            "relinquished",
        ),
        ("cta_group::1", "cta_group::2", ALLOCATION, "no peer"),
        ("%r8, %t, 96", "%r8, %t, 32", "tensor-memory-lanes", "another warp's"),
        ("tcgen05.wait::st.sync.aligned;", "", WAIT, "tcgen05.st may still"),
        ("tcgen05.wait::ld.sync.aligned;", "", WAIT, "tcgen05.ld may still"),
        (AWAIT, "bar.sync 0;", WAIT, "tcgen05.mma may still"),
        (f"{MMA}\n  {COMMIT}", f"{COMMIT}\n{MMA} bar.sync 0;", WAIT, "tcgen05.mma may still"),
        (MMA, f"{MMA} bar.sync 0; {OVERWRITE}", WAIT, "tcgen05.mma may still"),
        (MMA, f"{MMA} @%is_first st.shared.b32 [tile+2100], 1;", WAIT, ""),
        (COMMIT, "", "barrier-deadlock", ""),
        ("fence.proxy.async;", "", "missing-proxy-fence", "tcgen05.mma may not"),
    ],
)
def test_both_checkers_flag(old, new, rule, words):
    assert old in SOUND
    linted, found = findings(SOUND.replace(old, new))
    for each in [linted, [found]]:
        assert [one for one in each if one.rule == rule and words in one.message]


@pytest.mark.parametrize("barrier", ["stored", "last"])
def test_a_wait_speaks_only_for_its_own_warp(barrier):
    linted, found = findings(SOUND.replace(f"bar.sync 0; // {barrier}", ""))
    assert linted and {each.rule for each in [*linted, found]} <= {
        "missing-barrier",
        WAIT,
        ALLOCATION,
    }


def test_only_the_sanitizer_flags_accumulators_that_were_never_written():
    ptx = SOUND.replace(MMA, MMA.replace(", 0;", ", 1;"))
    linted, found = findings(ptx)
    assert (linted, found.rule) == ([], "uninitialized-memory")
    assert findings(ptx, disable=["uninitialized-memory"]) == ([], None)


def test_a_leak_and_a_descriptor_fault_without_the_sanitizer():
    assert findings(SOUND.replace(FREE, ""), sanitize=False)[1].rule == ALLOCATION
    of_hopper = SOUND.replace("0x0000400800800000", "0x0000000800800000")
    (linted,), found = findings(of_hopper, sanitize=False)
    assert "bits 46 to 48" in linted.message and "bits 46 to 48" in found.message


def test_a_warp_gives_one_address():
    (linted,), found = findings(SOUND.replace("%r8, %t, 96", "%r8, %t, 127"), sanitize=False)
    assert "different addresses" in linted.message and "different addresses" in found.message


def test_a_kernel_is_for_one_block_or_for_a_pair():
    (linted,) = ptxgen.lint(SOUND.replace(COMMIT, COMMIT.replace("::1", "::2")))
    assert "cannot mix .cta_group::2 with .cta_group::1" in linted.message


MEET = "barrier.cluster.arrive; barrier.cluster.wait;"


def pair_that_ends(end):
    """%p holds in the first block."""
    body = f"""{MEET} {ALLOCATE} {MEET} ld.shared.b32 %columns, [address];
        mov.u32 %r0, %cluster_ctarank; setp.eq.u32 %p, %r0, 0; {end}"""
    return kernel(body.replace("cta_group::1", "cta_group::2"), threads=32, cluster=2)


def test_a_sound_pair_passes():
    assert findings(pair_that_ends(FREE), 2) == ([], None)


@pytest.mark.parametrize(
    "end, words",
    [
        (FREE.replace("%is_first_warp", "%p"), "only one block"),
        (f"@!%p add.u32 %columns, %columns, 32; {FREE}", ""),
        (
            FREE.replace("%is_first_warp", "%p") + MEET + FREE.replace("%is_first_warp", "!%p"),
            "may be waiting for it",
        ),
    ],
)
def test_both_blocks_of_a_pair_must_free_together(end, words):
    (linted,), found = findings(pair_that_ends(end), 2)
    assert words in linted.message and words in found.message
