"""Has numba-cuda's linker stop at PTX.

numba-cuda links each kernel to a cubin, which the interpreter cannot run, and has no setting that
says otherwise. `ptxgen emulate` puts this folder on PYTHONPATH, so that every Python below it runs
this file at its start. It imports nothing of Numba's until the program does.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any


def _for_driver(ptx: bytes, cuda_version: tuple[int, int]) -> bytes:
    """Lowers `.version` to the driver's, which would have loaded a newer toolkit's cubin."""
    import re

    def lowered(found: re.Match[bytes]) -> bytes:
        newest = cuda_version[0] - 4, cuda_version[1]  # CUDA 13.0 brought PTX 9.0
        return b".version %d.%d" % min((int(found[1]), int(found[2])), newest)

    return re.sub(rb"(?m)^\.version (\d+)\.(\d+)", lowered, ptx, count=1)


def _stop_at_ptx(driver: Any) -> None:
    if not hasattr(getattr(driver, "_Linker", None), "get_linked_ptx"):
        return
    link_to_cubin = driver._Linker.complete

    def complete(linker: Any) -> Any:
        kinds = [each.code_type for each in linker._object_codes]
        if set(kinds) == {"ltoir"}:
            ptx = linker.get_linked_ptx()
        elif kinds == ["ptx"]:
            # This still finds what is undefined, and writes the log that Numba reads.
            link_to_cubin(linker)
            ptx = linker._object_codes[0].code
        else:
            raise driver.LinkerError(
                f"ptxgen emulate links only LTO-IR or a single PTX module, not {', '.join(kinds)}"
            )
        return driver.ObjectCode.from_ptx(_for_driver(ptx, driver.driver.get_version()))

    driver._Linker.complete = complete


class _NumbaFinder:
    """Lets the other finders find Numba's driver module, and changes it once it has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "numba.cuda.cudadrv.driver":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_change(module: Any) -> None:
                run(module)
                _stop_at_ptx(module)

            loader.exec_module = run_and_change
        return spec


def _run_hidden_sitecustomize() -> None:
    """Runs the one that Python would have run without this."""
    folders = [os.path.abspath(each) for each in sys.path]
    here = os.path.dirname(os.path.abspath(__file__))
    later = [each for each in folders[folders.index(here) :] if each != here]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _NumbaFinder())
_run_hidden_sitecustomize()
