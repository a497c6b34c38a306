import numpy as np
import pytest
from built_package import prefer_built_package

prefer_built_package()
pytest.register_assert_rewrite("twins")


@pytest.fixture
def ints():
    """ints(rows, cols) gives distinct, positive int32 values in a seeded order."""
    generator = np.random.default_rng(0)
    return lambda *shape: 1 + generator.permutation(np.prod(shape)).astype("i4").reshape(shape)


@pytest.fixture
def halves():
    """halves(rows, cols) gives float16 values so small and whole that their products are exact."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.integers(-2, 3, shape).astype("f2")
