"""Tests take the Python package from the build folder, or if there is none, the installed one."""

import os
import sys

from harness import BUILD


def prefer_built_package():
    folder = str(BUILD / "python")
    if folder not in sys.path and any(BUILD.glob("python/ptxgen/_core*.so")):
        sys.path.insert(0, folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [folder, os.environ.get("PYTHONPATH")])
        )
