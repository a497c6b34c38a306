"""Peers that exit early, arrivals that order too little, and barriers in loops that do not run."""

import numpy as np
import pytest
from twins import Result, twins


@twins("missing-barrier", "use-after-free", linted=True)
class TestEarlyExits:
    def test_both_blocks_read_a_halo(self, judge, ints):
        x = ints(128)
        judge("halo_from_a_peer", x, Result(np.roll(x, -1) - x), grid=2, block=64)

    def test_a_leader_reads_its_peers(self, judge, ints):
        x = ints(4, 64)
        judge("leader_gathers", x, Result(x.sum(0)), grid=4, block=64)

    def test_a_consumer_arrives_at_its_producer(self, judge, ints):
        x = ints(3, 32)
        judge("producer_without_a_tail", x, Result(x.sum(0)[::-1]), grid=2, block=32)


@twins("missing-barrier", linted=True)
class TestArrivals:
    def test_one_lane_frees_a_stage(self, judge, ints):
        x = ints(3, 32)
        judge("stage_freed_by_one_lane", x, Result(x.sum(0)[np.arange(32) ^ 1]), 3, block=64)

    def test_one_lane_arrives_after_shuffles(self, judge, ints):
        x = ints(2, 32)
        wanted = (x.max(1, keepdims=True) - x).prod(0)
        judge("shuffles_before_an_arrival", x, Result(wanted), block=96)

    @pytest.mark.parametrize("entry", ["relaxed_arrival", "relaxed_wait"])
    def test_a_relaxed_mbarrier(self, judge, ints, entry):
        x = ints(32)
        judge(entry, x, Result(x[::-1]), block=64)

    @pytest.mark.parametrize("entry", ["relaxed_cluster_barrier", "fence_for_mbarriers_only"])
    def test_a_relaxed_cluster_barrier(self, judge, ints, entry):
        x = ints(2, 64)
        judge(entry, x, Result(x[::-1]), grid=2, block=64)


class TestLoopsThatDoNotRun:
    @twins("missing-barrier", linted=True)
    def test_a_barrier(self, judge, ints):
        bias = ints(64)
        judge("barrier_in_the_loop", bias, ints(64), Result(bias[::-1]), 0, block=64)

    @twins("missing-async-wait", linted=True)
    def test_a_wait(self, judge, ints):
        bias = ints(64)
        judge("wait_in_the_loop", bias, ints(64), Result(bias[::-1]), 0, block=64)
