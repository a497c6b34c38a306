"""Emitting PTX, and linting and loading it, given as text or as the path of a file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import _core
from ._core import Device, Program
from ._devices import as_device
from ._errors import ArgumentError
from ._records import Finding

Source = str | bytes | os.PathLike[str]
Extent = int | Sequence[int]


def _text_and_name(ptx: Source) -> tuple[bytes, str]:
    if isinstance(ptx, os.PathLike):
        return Path(ptx).read_bytes(), os.fsencode(ptx).decode(errors="replace")
    if not isinstance(ptx, str | bytes):
        raise TypeError(f"PTX is a str, bytes or a path, not {type(ptx).__name__}")
    if isinstance(ptx, str) and ptx.endswith(".ptx") and "\n" not in ptx:
        raise ArgumentError(f"a str is taken as PTX; for the file, give pathlib.Path({ptx!r})")
    # NVRTC's PTX ends as a C string does.
    return (ptx.encode() if isinstance(ptx, str) else ptx).rstrip(b"\0"), "<ptx>"


def emit(kernel: str, **options: str | float | bool | None) -> str:
    """A kernel's PTX, under a comment that says how to launch it.

    The options are those of `ptxgen emit`:

        emit("gemm", m=4096, n=4096, k=4096, trans_b=True, dtype="bf16", arch="sm_90a")
    """
    words = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
    return _core.emit([*words, "--", kernel])


def lint(
    ptx: Source,
    *,
    block: Extent | Mapping[str, Extent] | None = None,
    shared: int | None = None,
    disable: Sequence[str] = (),
) -> list[Finding]:
    """What `ptx-lint` finds, in the order of the lines. Text that does not parse is a finding too.

    `block` is the shape of a block, for all entries or by name. `shared` is a launch's dynamic
    shared memory, and `disable` names rules to keep silent.
    """
    blocks = dict(block) if isinstance(block, Mapping) else {} if block is None else {"": block}
    return _core.lint(*_text_and_name(ptx), blocks, shared, disable)


def load(ptx: Source, device: Device | str | None = None) -> Program:
    """Parses a module, and compiles it for `device`.

    Without a device, each launch runs where its arrays are, and the first there compiles it.
    """
    return _core.load(*_text_and_name(ptx), None if device is None else as_device(device))
