"""Plain data that passes between Python and the compiled module."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    """One thing that the linter or the sanitizer has to say. str() gives it as `ptx-lint` would."""

    rule: str
    severity: Literal["note", "warning", "error"]
    message: str
    file: str
    line: int
    column: int
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class TensorMap:
    """An argument of a launch: a tiled tensor map over an array, with zeros out of bounds.

    Axes are in the array's order, so the contiguous one is last. `shape` and `strides`, which count
    elements, are the array's own unless given. `swizzle` is 0, 32, 64 or 128 bytes. With `tf32`,
    loads round float32 to TF32.
    """

    array: Any
    box: Sequence[int]
    swizzle: int = 0
    shape: Sequence[int] | None = None
    strides: Sequence[int] | None = None
    tf32: bool = False


@dataclass(frozen=True)
class Constant:
    """Weights that no kernel which may still be running writes to. `constant` makes one."""

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def nbytes(self) -> int:
        return int(self.array.nbytes)


@dataclass(frozen=True)
class ProfileLine:
    """What one line of a kernel did, summed over its warps and launches."""

    kernel: str
    line: int
    text: str
    instructions: int
    divergent_branches: int
    bank_conflicts: int
    global_bytes_moved: int
    """In whole 32-byte sectors, as if there were no cache."""
    global_bytes_used: int
    source_file: str = ""
    """The code that the line was traced or compiled from, if that is known."""
    source_line: int = 0
    source_text: str = ""
    """Only for Python."""
