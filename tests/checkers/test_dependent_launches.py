"""Accesses before griddepcontrol.wait that conflict with an earlier kernel, under `emulate`."""

import numpy as np
import pytest
from emulating import Launch, emulate_launches
from numpy.testing import assert_array_equal
from twins import SEEDS, linted_rules, ptx_of

BLOCKS = 3


def dependent(entry, *buffers):
    return Launch(entry, ["constants", *buffers], BLOCKS, 64, "dependent")


# Each leaves constants * x + constants in the buffer that its last launch names last.
SCALE = dependent("scale", "x", "y")
CHAINS = {
    "read after write": [SCALE, dependent("prefetches_its_input", "y", "z")],
    "read by a warp that does not wait": [SCALE, dependent("waits_in_one_warp", "y", "z")],
    "write after read": [SCALE, dependent("initialises_its_output", "y", "x")],
    "middle kernel lets the last start before it waits": [
        SCALE,
        dependent("independent", "aside"),
        dependent("adds_bias_early", "y", "z"),
    ],
}


def ptx_for(launches, is_faulty):
    return ptx_of(*(each.entry for each in launches), is_faulty=is_faulty)


@pytest.fixture
def buffers(ints):
    outputs = {name: np.zeros((BLOCKS, 64), "i4") for name in ("y", "z", "aside")}
    return {"constants": ints(64), "x": ints(BLOCKS, 64), **outputs}


@pytest.mark.parametrize("chain", CHAINS)
def test_the_linter_passes_the_sound_twin(chain):
    assert linted_rules(ptx_for(CHAINS[chain], is_faulty=False), 64) == set()


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] if seed else []) for seed in SEEDS]
)
@pytest.mark.parametrize("replays", [0, 1], ids=["stream", "graph"])
@pytest.mark.parametrize("chain", CHAINS)
class TestSanitizer:
    def test_it_passes_the_sound_twin(self, buffers, chain, replays, seed):
        launches, options = CHAINS[chain], ["--sanitize", "--seed", seed]
        wanted = buffers["constants"] * (buffers["x"] + 1)
        ptx = ptx_for(launches, is_faulty=False)
        emulate_launches(ptx, launches, buffers, replays, options=options)
        assert_array_equal(buffers[launches[-1].arguments[-1]], wanted)

    def test_it_flags_the_faulty_twin(self, buffers, chain, replays, seed):
        launches, options = CHAINS[chain], ["--sanitize", "--seed", seed]
        ptx = ptx_for(launches, is_faulty=True)
        done = emulate_launches(ptx, launches, buffers, replays, options=options, status=1)
        assert "[missing-grid-wait]" in done.stderr
