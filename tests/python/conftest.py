"""These tests take the package from the build folder, or if there is none, the installed one."""

import os
import sys

import pytest
from harness import BUILD

if any(BUILD.glob("python/ptxgen/_core*.so")):
    sys.path.insert(0, str(BUILD / "python"))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [sys.path[0], os.environ.get("PYTHONPATH")])
    )


@pytest.fixture(scope="session")
def device():
    import ptxgen

    return ptxgen.Device(os.environ.get("PTXGEN_TEST_DEVICE", "cpu"))
