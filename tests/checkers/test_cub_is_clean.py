"""CUB's collectives on partial tiles raise no alarm in the sanitizer, with no rule disabled."""

from pathlib import Path

import numpy as np
import pytest
from compilers import nvcc_ptx
from numpy.testing import assert_array_equal

import ptxgen

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("seed", [0, 1])]

ITEMS = 3


class Collectives:
    def __init__(self, arch, threads):
        source = Path(__file__).parent / "sources/cub_tiles.cu"
        self.threads, self.tile = threads, threads * ITEMS
        self._program = ptxgen.load(nvcc_ptx(source, arch, f"-DTHREADS={threads}"), "cpu")

    def launch(self, entry, *arguments, **options):
        self._program.launch(*arguments, entry=entry, block=self.threads, sanitize=True, **options)


@pytest.fixture(scope="module", params=[("sm_80", 64), ("sm_90", 128)], ids=["sm_80", "sm_90"])
def cub(request):
    return Collectives(*request.param)


@pytest.mark.parametrize("rest", [1, 45])
@pytest.mark.parametrize(
    "entry, reference",
    [
        ("scan_by_raking", np.cumsum),
        ("scan_by_warps", np.cumsum),
        ("radix_sort", np.sort),
        ("merge_sort", np.sort),
    ],
)
def test_scans_and_sorts(cub, ints, entry, reference, rest, seed):
    data = ints(cub.tile + rest) - 100
    wanted = np.concatenate([reference(tile) for tile in np.split(data, [cub.tile])])
    cub.launch(entry, data, len(data), grid=2, seed=seed)
    assert_array_equal(data, wanted)


@pytest.mark.parametrize("rest", [1, 45])
@pytest.mark.parametrize("entry", ["reduce_by_raking", "reduce_by_warps"])
def test_reductions(cub, ints, entry, rest, seed):
    data, sums = ints(cub.threads + rest), np.zeros(2, "i4")
    cub.launch(entry, data, sums, len(data), grid=2, seed=seed)
    assert_array_equal(sums, np.add.reduceat(data, [0, cub.threads]))


@pytest.mark.parametrize("layout", ["packed", "apart"])
def test_decoupled_look_back(cub, ints, layout, seed):
    tiles = 40
    data = ints(tiles * cub.tile - 50) % 100
    wanted = data.cumsum()
    statuses = np.zeros(tiles + 32, "u8")
    partial, inclusive = (ptxgen.empty((tiles + 32,), "s32", "cpu") for _ in range(2))
    cub.launch(f"reset_{layout}", statuses, tiles, grid=1, seed=seed)
    arguments = statuses, partial, inclusive, data, len(data)
    cub.launch(f"look_back_{layout}", *arguments, grid=tiles, seed=seed)
    assert_array_equal(data, wanted)
