"""The library's exceptions. Each has the name and the meaning of a C++ one."""

from collections.abc import Sequence

from ._records import Finding


class Error(Exception):
    """The base of them all."""


class ArgumentError(Error, ValueError):
    """A call whose arguments are of the wrong number, element type, device or range."""


class ShapeError(ArgumentError):
    """Sizes that disagree with each other, or with the arrays that should hold them."""


class ParseError(Error, ValueError):
    """Text that is not PTX."""

    line: int
    column: int


class BuildError(Error):
    """A mistake in a kernel or a hook, which tracing or the linter has found."""

    file: str
    line: int
    findings: Sequence[Finding] = ()
    """The linter's."""


class NoDevice(Error):
    """The device asked for is absent or unusable."""


class OutOfMemory(Error, MemoryError):
    """A device has too little memory left."""


class JitError(Error):
    """A device refused a module as invalid."""

    log: str


class Unsupported(Error):
    """Something that may be valid, but that this device cannot do."""


class KernelFault(Error):
    """A running kernel did something illegal. Only the interpreter gives a finding."""

    finding: Finding | None = None


class DriverError(Error):
    """Any other failure of the CUDA driver."""

    code: int
