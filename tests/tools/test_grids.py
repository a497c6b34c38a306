"""Cooperative launches, and grids that the card cannot hold, on the stand-in driver."""

from pathlib import Path

import numpy as np
import pytest
from compilers import nvcc_ptx
from emulating import Launch, emulate_launches
from numpy.testing import assert_array_equal

MANNERS = ["cuLaunchCooperativeKernel", "cooperative"]


@pytest.fixture(scope="module")
def ptx():
    return nvcc_ptx(Path(__file__).parent / "programs/grids.cu", "sm_80")


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize(
    "replays, options", [(0, ["--sanitize"]), (2, ["--schedule=late", "--threads=3"])]
)
def test_a_grid_that_fills_the_card_synchronises(ptx, manner, replays, options):
    threads, blocks, steps = 512, 12, 3
    values = np.arange(blocks * threads, dtype="i4")
    turns = steps * max(replays, 1)
    wanted = np.roll(values, -threads * turns) + turns
    launch = Launch("rotate", ["values", steps], 0, threads, manner, fills_card=True)
    options = ["--processors=3", *options]
    emulate_launches(ptx, [launch], {"values": values}, replays, options=options)
    assert_array_equal(values, wanted)


@pytest.mark.parametrize("manner, replays", [(MANNERS[0], 0), (MANNERS[1], 1)])
@pytest.mark.parametrize("options", [[], ["--processors=5", "--arch=sm_86"]])
def test_one_block_more_is_refused(ptx, manner, replays, options):
    launch = Launch("rotate", [0, 0], 1, 96, manner, fills_card=True)
    done = emulate_launches(ptx, [launch], {}, replays, options=options, status=1)
    assert done.stdout == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE\n"


def test_an_ordinary_launch_has_no_grid_to_synchronise(ptx):
    launches = [Launch("rotate", ["values", 1], 2, 32, manner) for manner in ("cooperative", "")]
    done = emulate_launches(ptx, launches, {"values": np.zeros(64, "i4")}, status=1)
    assert done.stdout == "CUDA_ERROR_LAUNCH_FAILED\n"
    assert "[trap]" in done.stderr


@pytest.mark.parametrize("managed", [False, True])
@pytest.mark.parametrize(
    "options, room", [([], 264), (["--processors=7", "--arch=sm_89", "--sanitize"], 7)]
)
def test_a_barrier_made_by_hand_needs_every_block_resident(ptx, options, room, managed):
    def meet(blocks, **more):
        buffers = {"counts": np.zeros(2, "u4")}
        launch = Launch("meet", ["counts", 0], blocks, 1024)
        done = emulate_launches(ptx, [launch], buffers, managed=managed, options=options, **more)
        return done.stderr, buffers["counts"].tolist()

    assert meet(room) == ("", [room, room])
    report, _ = meet(room + 1, status=1)
    assert "[barrier-deadlock]" in report and "ld.acquire" in report
    assert f"only {room} of the grid's {room + 1} blocks" in report
    assert f"launch at most {room} blocks" in report


def test_a_wait_for_device_memory_that_nobody_writes_is_a_deadlock(ptx):
    launch = Launch("meet", ["counts", 1], 5, 64)
    done = emulate_launches(ptx, [launch], {"counts": np.zeros(2, "u4")}, status=1)
    assert "[barrier-deadlock]" in done.stderr and "nothing will change" in done.stderr


def test_a_wait_for_managed_memory_may_be_for_the_host(ptx):
    launch = Launch("meet", ["counts", 1], 2, 64)
    buffers, options = {"counts": np.zeros(2, "u4")}, ["--max-steps=1000000"]
    done = emulate_launches(ptx, [launch], buffers, managed=True, options=options, status=1)
    assert "[step-limit]" in done.stderr
