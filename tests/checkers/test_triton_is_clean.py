"""The kinds of kernel in Triton's tutorials raise no alarm in the sanitizer, with no rule disabled.

Blocks have 128 threads, so the smaller tiles leave lanes or whole warps spare.
"""

import importlib
from functools import partial

import numpy as np
import pytest
from compilers import require_triton
from harness import ROOT, assert_close
from numpy.testing import assert_array_equal

import ptxgen

pytestmark = pytest.mark.slow

BLOCKS = [16, 64, 256, 1024]
TILES = [(16, 16, 16), (64, 32, 32), (128, 64, 64)]


@pytest.fixture(params=["sm_80", "sm_90"])
def run(request):
    return partial(ptxgen.run_triton, arch=request.param, sanitize=True)


@pytest.fixture
def module(monkeypatch):
    """Imports a file of Triton kernels, by its path within the tests."""
    require_triton()

    def module(path):
        file = ROOT / "tests" / path
        monkeypatch.syspath_prepend(file.parent)
        return importlib.import_module(file.stem)

    return module


@pytest.fixture
def tutorials(module):
    return module("checkers/sources/tutorial_kernels.py")


@pytest.fixture
def foreign(module):
    return module("foreign/triton_kernels.py")


@pytest.fixture
def sweep(module):
    return module("validator/sources/triton_sweep.py")


@pytest.fixture
def descriptor(module):
    samples = module("python/triton_samples.py")
    return lambda array, box: samples.TensorDescriptor(
        array.view(samples.WithPointer), array.shape, [array.shape[1], 1], list(box)
    )


def blocks_for(count, block):
    return -(-count // block)


def unwritten(*shape):
    return ptxgen.empty(shape, "f32", "cpu")


def softmax_of(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def product(a, b):
    return a.astype("f4") @ b.astype("f4")


@pytest.mark.parametrize("block", BLOCKS)
class TestRows:
    def test_vector_add_in_place(self, run, tutorials, normal, block):
        x, y = normal(2, 3 * block - 5)
        wanted = x + y
        run(tutorials.add_in_place, [3], x, y, len(x), BLOCK=block)
        assert_array_equal(x, wanted)

    def test_softmax(self, run, tutorials, normal, block):
        x, y = normal(7, block - 3), unwritten(7, block - 3)
        run(tutorials.softmax, [2], x, y, *x.shape, BLOCK=block)
        assert_close(y.numpy(), softmax_of(x))

    def test_dropout_in_place(self, run, tutorials, normal, block):
        x, draws = normal(3 * block - 5), unwritten(3 * block - 5)
        doubled = 2 * x
        run(tutorials.dropout_in_place, [3], x, draws, len(x), 0.5, 123, BLOCK=block)
        is_kept = draws.numpy() > 0.5
        assert 0.25 < is_kept.mean() < 0.75
        assert_close(x, doubled * is_kept)

    def test_layer_norm(self, run, tutorials, normal, block):
        rows, cols = 3, 2 * block + 5
        x, gain, bias = normal(rows, cols), normal(cols), normal(cols)
        y, means, scales = unwritten(rows, cols), unwritten(rows), unwritten(rows)
        run(tutorials.layer_norm, [rows], x, gain, bias, y, means, scales, cols, BLOCK=block)
        assert_close(scales.numpy(), 1 / x.std(1))
        assert_close(y.numpy(), (x - x.mean(1)[:, None]) / x.std(1)[:, None] * gain + bias)

    def test_layer_norm_backward(self, run, tutorials, normal, block):
        rows, cols, groups = 10, block - 3, 3
        x, dy, gain = normal(rows, cols), normal(rows, cols), normal(cols)
        means, scales = x.mean(1, keepdims=True), 1 / x.std(1, keepdims=True)
        dx, parts, dgain = unwritten(rows, cols), unwritten(groups, cols), unwritten(cols)
        arguments = x, gain, means, scales, dy, dx, parts, np.zeros(2 * groups, "i4"), cols
        run(tutorials.layer_norm_backward, [rows], *arguments, GROUPS=groups, BLOCK=block)
        grid = [blocks_for(cols, 32)]
        run(tutorials.sum_of_parts, grid, parts, dgain, groups, cols, ROWS=2, COLS=32)

        normalised, pulled = (x - means) * scales, dy * gain
        drift = normalised * (normalised * pulled).mean(1)[:, None] + pulled.mean(1)[:, None]
        assert_close(dx.numpy(), (pulled - drift) * scales)
        assert_close(dgain.numpy(), (dy * normalised).sum(0))


@pytest.mark.parametrize("tile", TILES, ids=str)
class TestMatmuls:
    M, N, K = 144, 80, 208

    @pytest.fixture
    def operands(self, halves):
        return halves(self.M, self.K), halves(self.K, self.N)

    def grid(self, tile):
        return [blocks_for(self.M, tile[0]), blocks_for(self.N, tile[1])]

    def test_plain(self, run, foreign, operands, tile):
        c = unwritten(self.M, self.N)
        run(foreign.matmul, self.grid(tile), *operands, c, self.M, self.N, self.K, 0, 0, *tile)
        assert_array_equal(c.numpy(), product(*operands))

    def test_split_k(self, run, tutorials, operands, tile):
        c = np.zeros((self.M, self.N), "f4")
        run(tutorials.split_k, [*self.grid(tile), 3], *operands, c, self.M, self.N, self.K, *tile)
        assert_array_equal(c, product(*operands))

    def test_persistent(self, run, sweep, halves, tile):
        a, b, c = halves(400, self.K), halves(self.K, tile[1]), unwritten(400, tile[1])
        run(sweep.matmul, [2], a, b, c, 400, tile[1], self.K, *tile)
        assert_array_equal(c.numpy(), product(a, b) - product(a, b).max(1, keepdims=True))

    def test_persistent_with_tma(self, run, sweep, descriptor, halves, tile):
        (rows, cols, depth), side = tile, 400
        a, b, c = halves(side, side), halves(cols, side), np.zeros((side, cols), "f2")
        maps = descriptor(a, (rows, depth)), descriptor(b, (cols, depth)), descriptor(c, tile[:2])
        run(sweep.matmul_by_descriptors, [2], *maps, side, *tile)
        assert_array_equal(c, product(a, b.T))


@pytest.mark.parametrize("width, queries, keys", [(16, 16, 16), (32, 64, 32), (64, 128, 64)])
def test_attention(run, sweep, normal, width, queries, keys):
    q, k, v = (normal(256, width).astype("f2") / 2 for _ in range(3))
    out = unwritten(256, width)
    run(sweep.attention, [256 // queries], q, k, v, out, 256, width, queries, keys)
    assert_close(out.numpy(), product(softmax_of(product(q, k.T)), v), "f16")
