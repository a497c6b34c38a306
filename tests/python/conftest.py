import os

import pytest
from built_package import prefer_built_package

prefer_built_package()


@pytest.fixture(scope="session")
def device():
    import ptxgen

    return ptxgen.Device(os.environ.get("PTXGEN_TEST_DEVICE", "cpu"))
