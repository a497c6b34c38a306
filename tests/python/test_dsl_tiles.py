"""The parts of the tile layer that the tutorial leaves out, against float64."""

import numpy as np
import pytest
from harness import assert_close

import ptxgen
from ptxgen import dsl

Matrix = dsl.View[dsl.f16]
Result = dsl.View[dsl.f32]
CHECKED = ptxgen.Device("cpu", sanitize=True)


def attended(q, k, v):
    weights = np.exp(q.astype("f8") @ k.T / 4)
    return weights @ v / weights.sum(1, keepdims=True)


def test_flash_attention_in_phases(normal):
    @dsl.kernel(block=64)
    def attend(k, q: Matrix, keys: Matrix, v: Matrix, o: Result):
        format = dsl.TileFormat(dsl.f16, (32, 32))
        q_tile = dsl.SharedTile(k, format)
        dsl.copy(q_tile, q.matrix().at(0, 0))
        warp = dsl.WarpTile(k, (32, 32), (2, 1))
        scores, results = dsl.Accumulator(k, warp.shape), dsl.Accumulator(k, warp.shape)
        softmax = dsl.OnlineSoftmax(k, scores, 0.25)
        pipe = dsl.Pipeline(k, 2)
        tiles = pipe.ring(format)

        def fetch(view):
            return lambda stage, step: dsl.copy_async(tiles[stage], view.matrix().at(step * 32, 0))

        def score(stage, step):
            scores.clear()
            for depth in (0, 16):
                rhs = dsl.load_b(tiles[stage].transposed(), warp, depth)
                scores.mma(dsl.load_a(q_tile, warp, depth), rhs)
            scores.keep_where(lambda i, j: step * 32 + scores.col(j) < v.shape[0], -np.inf)

        def weigh(stage, step):
            softmax.absorb(scores, results)
            weights = dsl.Fragment(k, "a", dsl.f16, 16)
            for depth in (0, 16):
                weights.take(scores, depth)
                results.mma(weights, dsl.load_b(tiles[stage], warp, depth))

        pipe.run_phases(dsl.ceil_div(v.shape[0], 32), [(fetch(keys), score), (fetch(v), weigh)])
        results *= [softmax.finish(i)[0] for i in range(results.own_rows)]
        results.store(o.matrix().at(warp.row, 0))

    q, k, v = (normal(rows, 32).astype("f2") for rows in (30, 75, 75))
    o = np.zeros(q.shape, "f4")
    attend[1](q, k, v, o, device=CHECKED)
    assert_close(o, attended(q, k, v), "f16")


@pytest.mark.parametrize("parts", [1, 3])
def test_split_k_in_slices(normal, parts):
    @dsl.kernel(block=32)
    def gemm(k, a: Matrix, b: Matrix, c: Result, parts: dsl.u32):
        split = dsl.Split(k, parts, tiles=dsl.ceil_div(c.shape[0], 16), floats=16 * 16)
        steps = dsl.ceil_div(a.shape[1], 32 * parts)
        top, first = k.block_x() * 16, k.block_y() * steps
        pipe = dsl.Pipeline(k, 3)
        a_tiles = pipe.ring(dsl.TileFormat(dsl.f16, (16, 32)))
        b_tiles = pipe.ring(dsl.TileFormat(dsl.f16, (32, 16), "column-major"))
        lhs, rhs = ([dsl.Fragment(k, side, dsl.f16, 16) for _ in range(2)] for side in "ab")
        acc = dsl.Accumulator(k, (16, 16))

        def fill(stage, step):
            depth = (first + step) * 32
            dsl.copy_async(a_tiles[stage], a.matrix().at(top, depth))
            dsl.copy_async(b_tiles[stage], b.matrix(layout="column-major").at(depth, 0))

        def fetch(stage, slice, buffer):
            lhs[buffer].load(a_tiles[stage], 0, 16 * slice)
            rhs[buffer].load(b_tiles[stage], 16 * slice, 0)

        pipe.run_slices(steps, fill, 2, fetch, lambda buffer: acc.mma(lhs[buffer], rhs[buffer]))
        with k.if_(split.add_up(acc, k.block_x(), k.block_y())):
            acc.store(c.matrix().at(top, 0))

    a, b, c = normal(40, 200).astype("f2"), normal(16, 200).astype("f2"), np.zeros((40, 16), "f4")
    gemm[3, parts](a, b, c, parts, device=CHECKED)
    assert_close(c, a.astype("f8") @ b.T)


def test_whole_tile_statements_on_gathered_rows(normal):
    @dsl.kernel(block=32)
    def kernel(k, x: dsl.Buffer[dsl.f32], rows: dsl.Buffer[dsl.u32], y: dsl.Buffer[dsl.f32]):
        def find(row, exists):
            return dsl.mul_wide(dsl.load(rows + row, exists), 16)

        staged = dsl.tile_at(k.shared(dsl.f32, 8 * 20), dsl.TileFormat(dsl.f32, (8, 16), padding=4))
        dsl.copy(staged, dsl.GlobalMatrix(x, 8, 16, 16, alignment=16, gather=find).at(0, 0))
        k.barrier()
        tile = dsl.RegisterTile(k, dsl.RegisterLayout(([(4, 8)], 2), ([(2, 0), (8, 1)], 1)))
        tile.map(lambda _, i, j: staged[tile.row(i), tile.col(j)])
        tile -= tile.reduce_rows("max")
        tile *= 2
        tile[1, 0] += 1
        for _ in range(2):
            tile[0, 0], tile[0, 1] = tile[0, 1], tile[0, 0]
        tile.store(dsl.View(k, y, (8, 16), (16, 1)).matrix().at(0, 0))

    x, rows, y = normal(20, 16), np.uint32([3, 19, 0, 3, 7, 8, 1, 2]), np.zeros((8, 16), "f4")
    kernel[1](x, rows, y, device=CHECKED)
    wanted = 2 * (x[rows].astype("f8") - x[rows].max(1, keepdims=True))
    wanted[4:, ::2] += 1
    assert_close(y, wanted)


def test_chained_wgmma_in_a_cluster(normal):
    @dsl.kernel(block=384, cluster=2, arch="sm_90a")
    def twice(k, a: Matrix, b: Matrix, c: Matrix, marks: dsl.Buffer[dsl.u32]):
        a_map = dsl.MappedMatrices(k, a, (128, 64)).evicted("first")
        b_map = dsl.MappedMatrices(k, b, (64, 64), multicast=True)
        c_map = dsl.MappedMatrices(k, c, (64, 64))
        channel = dsl.Channel(k, 1, 2)
        a_tiles, b_tiles = channel.tiles(a_map.format), channel.tiles(b_map.format)

        def produce():
            sender = channel.sender()
            sender.send((a_tiles, a_map.at(0, 0, [k.block_x()])), (b_tiles, [b_map.at(0, 0)]))
            sender.close()

        def consume(consumer):
            receiver, writer = channel.receiver(), dsl.TileWriter(consumer, c_map.format)
            first, second = (dsl.WarpgroupAccumulator(k, (64, 64)) for _ in range(2))
            stage = receiver.receive()
            first.start_mma(a_tiles[stage], b_tiles[stage], consumer.index * 64)
            dsl.await_mmas(k)
            slices = [dsl.Fragment(k, "a", dsl.f16, 16) for _ in range(4)]
            for rank, slice in enumerate(slices):
                slice.take(first.of_warp(), 16 * rank)
            second.start_mma(slices, b_tiles[stage].transposed())
            dsl.await_mmas(k)
            receiver.release()
            place = c_map.at(consumer.index * 64, 0, [k.block_x()])
            writer.write(second, place, lambda i, j: second.of_warp()[i, j] / 8)
            writer.close()
            is_first = dsl.u32(consumer.any(k.thread_x() == 130))
            consumer.in_one_thread(lambda: dsl.atomic("add", marks + consumer.index, is_first + 1))

        dsl.run_roles(k, produce, consume)

    a, b = normal(2, 100, 64).astype("f2"), normal(64, 64).astype("f2")
    c, marks = np.zeros_like(a), np.zeros(2, "u4")
    twice[2](*(np.zeros_like(each) for each in (a, b, c, marks)))
    twice[2](a, b, c, marks, device=CHECKED)
    assert_close(c, a.astype("f8") @ b @ b.T / 8, "f16")
    assert marks.tolist() == [4, 2]
    with pytest.raises(ptxgen.BuildError, match="16 bytes"):
        twice[2](a[..., 1:], b, c, marks)
