"""A load of unwritten or contested bytes is a fault only if its value matters."""

import numpy as np
from twins import Result, twins


@twins("uninitialized-memory")
class TestUnwrittenBytes:
    def test_padding_reaches_a_store(self, judge, ints):
        points = ints(64, 3)
        judge("padded_points", points, Result(points.sum(1)[::-1]), block=64)

    def test_a_spare_lane_reaches_a_store_through_shuffles(self, judge, ints):
        x = ints(96)
        judge("spare_lanes_of_a_reduction", x, Result([x.sum()]), block=96)

    def test_a_spare_index_reaches_an_address(self, judge, ints):
        indices, table = ints(40), ints(64)
        wanted = np.r_[table[indices], np.full(24, -1)]
        judge("spare_indices", indices, table, Result(wanted), block=64)


class TestContestedBytes:
    @twins("missing-barrier", linted=True, discards_a_race=True)
    def test_another_warps_value_reaches_a_store(self, judge, ints):
        x = ints(2, 32)
        wanted = np.pad(np.diff(x), [(0, 0), (0, 1)])
        judge("differences_within_a_warp", x, Result(wanted), block=64)

    @twins("global-race")
    def test_another_blocks_value_reaches_a_branch(self, judge, ints):
        x = ints(3 * 24 + 8)
        values, odd = Result(np.r_[-x[:72], x[72:]], initial=x), Result([(x[:72] % 2).sum()])
        judge("spare_lanes_in_place", values, odd, grid=3, block=32)
