"""Scopes, releases and acquires, and updates through volatile."""

import numpy as np
import pytest
from twins import Result, twins, zeros


@twins("global-race")
class TestFlags:
    @pytest.mark.parametrize(
        "entry",
        [
            "chain_with_a_narrow_fence",
            "chain_with_a_narrow_release",
            "chain_within_a_cluster",
            "chain_with_a_releasing_fence",
            "release_of_another_flag",
        ],
    )
    def test_a_chain_of_blocks(self, judge, ints, entry):
        x = ints(4, 64)
        judge(entry, x, zeros(8), Result(x.cumsum(0)), grid=4, block=64)

    @pytest.mark.parametrize(
        "entry",
        [
            "lock_with_a_narrow_acquire",
            "lock_without_an_acquire",
            "lock_without_a_release",
            "semaphore_fenced_too_soon",
        ],
    )
    def test_blocks_that_take_turns(self, judge, ints, entry):
        x = ints(4, 64)
        judge(entry, x, zeros(1), Result(x.sum(0)), grid=4, block=64)

    def test_a_counter_of_block_scope(self, judge, ints):
        x = ints(7, 64)
        judge("work_queue", x, zeros(1), Result(2 * x), 7, grid=3, block=64)

    def test_reductions_of_cluster_scope(self, judge, ints):
        x = ints(4, 64)
        judge("sums_across_clusters", x, Result(x.sum(0)), grid=4, block=64)

    def test_an_acquire_of_another_flag(self, judge, ints):
        x = ints(3, 64)
        rows = 2 * np.vstack([x, x.sum(0)])
        judge("acquire_of_another_flag", x, zeros(3), Result(rows), grid=4, block=64)

    def test_a_store_after_the_fence(self, judge):
        x = np.array([41], "i4")
        judge("store_after_the_fence", x, zeros(2), zeros(1), Result([41, ~41]), grid=2, block=1)

    def test_one_lane_releases_for_its_warp(self, judge, ints):
        x = ints(32)
        judge("flag_raised_by_one_lane", x, zeros(32), zeros(1), Result(x + 5), grid=2, block=32)


@twins("global-race")
class TestLostUpdatesOfGlobalMemory:
    def test_a_histogram(self, judge, ints):
        keys, weights = ints(12), ints(12)
        bins = np.bincount(keys % 4, weights).astype("i4")
        judge("volatile_histogram", keys, weights, Result(bins), grid=12, block=32)

    def test_a_maximum(self, judge, ints):
        judge("volatile_maximum", ints(4, 64), Result([256]), grid=4, block=64)

    def test_a_total_under_different_locks(self, judge, ints):
        x = ints(6)
        judge("volatile_under_a_lock", x, zeros(6), Result([x.sum()]), grid=6, block=1)


@twins("missing-barrier", linted=True)
class TestLostUpdatesOfSharedMemory:
    def test_between_warps(self, judge, ints):
        x = ints(128)
        judge("volatile_block_total", x, Result([x.sum()]), block=128)

    def test_between_lanes(self, judge, ints):
        judge("volatile_bit_set", ints(32) % 20, Result([2**20 - 1]), block=32)
