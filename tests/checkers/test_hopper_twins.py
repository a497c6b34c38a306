"""The async proxy, wgmma's registers, and the waits for bulk stores."""

from pathlib import Path

import numpy as np
import pytest
from linting import diagnostics
from twins import Result, assert_results, launch, ptx_of, twins, zeros

import ptxgen


def product(a, b):
    """What the kernels' MMA gives, summed over any leading axis."""
    return (a.astype("f4") @ b.astype("f4").swapaxes(-1, -2)).reshape(-1, 64, b.shape[-2]).sum(0)


@twins("missing-proxy-fence", linted=True)
class TestOperandsOfWgmma:
    def test_a_fence_before_the_stores(self, judge, halves):
        x, weights = halves(3, 64, 16), halves(3, 8, 16).astype("i1")
        judge("dequantized_weights", x, weights, Result(product(x, weights)), 3, block=128)

    def test_a_fence_in_one_lane(self, judge, halves):
        x, y = halves(64, 16), halves(8, 16)
        judge("operands_from_a_producer", x, y, Result(product(x, y)), block=160)

    def test_a_fence_for_global_memory(self, judge, halves):
        x, up, down = halves(64, 16), halves(8, 16), halves(8, 16)
        hidden = np.hstack([product(x, up), -product(x, up)]).clip(0)
        judge("hidden_layer", x, up, down, Result(product(hidden, down)), block=128)

    def test_stores_into_what_a_bulk_copy_brought(self, judge, halves):
        x, y = halves(64, 16), halves(8, 16)
        cores = y.reshape(8, 2, 8).swapaxes(0, 1).copy()
        judge("masked_operand", x, cores, Result(product(x[:, :13], y[:, :13])), block=128)

    def test_a_fence_in_a_loop_that_does_not_run(self, judge, halves):
        x, y = halves(64, 16), halves(8, 16)
        judge("fence_in_the_loop", x, y, halves(8, 16), Result(product(x, y)), 0, block=128)


@pytest.mark.parametrize("is_faulty", [False, True])
def test_a_stage_freed_through_an_mbarrier_with_no_fence_is_only_a_note(ints, is_faulty):
    ptx, x = ptx_of("ring_of_stages", is_faulty=is_faulty), ints(5, 64)
    arguments = x, Result(x.sum(0)[::-1]), 5
    assert_results(arguments, launch(ptx, arguments, grid=1, block=96, sanitize=True))
    Path("ring.ptx").write_text(ptx)
    found = [(each["severity"], each["rule"]) for each in diagnostics("--block", 96, "ring.ptx")]
    assert found == [("note", "missing-proxy-fence")] * is_faulty


@twins("missing-proxy-fence", linted=True)
class TestRefills:
    def test_writes_of_padding(self, judge, ints):
        x = ints(48)
        row = np.pad(x, (0, 16))
        judge("zero_padded_row", x, Result(row + np.roll(row, -1)), block=64)

    def test_reads_before_a_tma_load(self, judge, ints):
        x, matrix = ints(8, 8), ints(16, 16)
        boxes = ptxgen.TensorMap(matrix, (8, 8))
        judge("scratch_becomes_a_box", x, boxes, Result(x.T + matrix[8:, 8:]), block=64)


@twins("missing-proxy-fence")
class TestGlobalSources:
    def test_a_fence_for_shared_memory(self, judge, ints):
        x, places = ints(64), ints(64) - 1
        judge("gathered_then_fetched", x, places, zeros(64), Result(x[places][::-1]), block=64)

    def test_stores_of_another_block(self, judge, ints):
        x = ints(64)
        arguments = x, zeros(64), zeros(1), Result(3 * x + 1)
        judge("fetched_from_another_block", *arguments, grid=2, block=64)


@twins("missing-async-wait", linted=True)
class TestRegistersInFlight:
    def test_arithmetic_in_place(self, judge, halves):
        x, linear, quadratic = halves(64, 16), halves(8, 16), halves(8, 16)
        wanted = product(x, linear) + product(x * x, quadratic)
        judge("squared_in_place", x, linear, quadratic, Result(wanted), block=128)

    def test_a_wait_that_leaves_too_many_groups(self, judge, halves):
        x, y = halves(6, 64, 16), halves(8, 16)
        judge("alternating_fragments", x, y, Result(product(x, y)), 3, block=128)


@twins("missing-wgmma-fence", linted=True)
class TestWgmmaFences:
    def test_an_accumulator_loaded_after_the_fence(self, judge, halves):
        x, y, bias = halves(64, 16), halves(8, 16), halves(8).astype("f4")
        judge("starts_from_a_bias", x, y, bias, Result(product(x, y) + bias), block=128)

    def test_a_fragment_made_after_the_fence(self, judge, halves):
        q, k, v = halves(64, 16), halves(16, 16), halves(8, 16)
        wanted = product(product(q, k).clip(0), v)
        judge("scores_stay_in_registers", q, k, v, Result(wanted), block=128)


class TestWaitsForTheSourceOnly:
    @twins("missing-async-wait")
    def test_a_read_of_the_destination(self, judge, ints):
        x = ints(2, 64)
        wanted = (x[0, ::-1] + 1) * (x[1] + 1)
        judge("spilled_and_read_back", x, zeros(128), Result(wanted), block=64)

    @twins("missing-async-wait")
    def test_a_write_to_the_destination(self, judge, ints):
        x = ints(64)
        judge("stored_then_patched", x, Result(np.r_[-7, x[1:]]), -7, block=64)

    @twins("missing-async-wait", "global-race")
    def test_a_ticket_after_a_bulk_reduction(self, judge, ints):
        parts = ints(4, 64) - 128
        arguments = parts, zeros(64), zeros(1), Result(parts.sum(0).clip(0))
        judge("reduced_then_finished", *arguments, grid=4, block=64)
