"""`dsl.kernel`. python/src/dsl/launcher.cpp does the work of each launch."""

import inspect
import sys
import typing
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import Any, NoReturn

from . import _core
from ._errors import ArgumentError, BuildError
from ._records import Finding
from ._sources import error_at

Extent = int | Sequence[int]

SCALAR, BUFFER, VIEW, CONSTANT = range(4)
"""What a parameter is, by its annotation."""


def _error_in(function: Callable[..., object], reason: str) -> BuildError:
    code = inspect.unwrap(function).__code__
    return error_at(code.co_filename, code.co_firstlineno, reason)


def _kind_and_type(annotation: object) -> tuple[int, type | None]:
    from . import dsl

    if isinstance(annotation, type) and dsl.Value in annotation.__bases__:
        return SCALAR, annotation
    for kind, array in ((BUFFER, dsl.Buffer), (VIEW, dsl.View)):
        if annotation is array or typing.get_origin(annotation) is array:
            element = next(iter(typing.get_args(annotation)), Any)
            return kind, None if element is Any else element
    return CONSTANT, None


def _parameters_of(function: FunctionType, scope: Mapping[str, Any]) -> list[tuple[object, ...]]:
    """Each is a name, a kind, a type or None, and a default if it has one."""
    parameters = list(inspect.signature(function).parameters.values())
    # The scope is for annotations that are strings, and name the locals of an outer function.
    annotations = inspect.get_annotations(function, locals=scope, eval_str=True)
    if not parameters or _kind_and_type(annotations.get(parameters[0].name))[0] != CONSTANT:
        raise _error_in(function, "a kernel's first parameter is the builder; add `k` there")
    described: list[tuple[object, ...]] = []
    for each in parameters[1:]:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise _error_in(function, f"{each.name} must be an ordinary parameter, with no *")
        if each.name == "device":
            raise _error_in(function, "`device` is the launch's own keyword; rename the parameter")
        default = () if each.default is each.empty else (each.default,)
        described.append((each.name, *_kind_and_type(annotations.get(each.name)), *default))
    return described


class Kernel:
    """A function that writes a kernel. `kernel[grid](...)` launches it where its arrays are."""

    def __init__(self, function: FunctionType, launcher: _core.Launcher) -> None:
        update_wrapper(self, function)
        self._name = function.__name__
        self._launcher = launcher
        self._launch = launcher.launch

    def __getitem__(self, grid: Extent) -> Callable[..., None]:
        """`grid` counts blocks. The call takes the arguments after `k`, and `device=` as ops do."""
        return MethodType(self._launch, grid)  # as partial(), but quicker

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError(f"a launch needs its grid: {self._name}[blocks](...)")

    def ptx(self, /, arch: str | None = None, **examples: object) -> str:
        """Traces the function for a target, by default the kernel's own or sm_80.

        Give each compile-time constant by name, and an example of any array whose type is left
        open. A View with no example is taken to have two axes, and to be aligned to 16 bytes.
        """
        return self._launcher.ptx(arch, **examples)

    def lint(self, /, arch: str | None = None, **examples: object) -> list[Finding]:
        """All that the linter finds in that PTX, with its notes on speed."""
        return self._launcher.lint(arch, **examples)


def kernel(
    block: Extent, *, cluster: int = 1, arch: str | None = None, disable: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Kernel]:
    """Makes a kernel of a function, whose first parameter is the builder.

    `block` is the shape of a block, and `cluster` counts a cluster's blocks. `arch` is the target,
    in place of the device's. `disable` names rules that the linter is to leave out.
    """
    if callable(block):
        raise _error_in(block, "a kernel needs the shape of its block: @dsl.kernel(block=256)")
    scope = dict(sys._getframe(1).f_locals)

    def decorate(function: Callable[..., None]) -> Kernel:
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel is made of a function, not a {type(function).__name__}")
        name = function.__name__.strip("<>")
        parameters = _parameters_of(function, scope)
        positional = len(parameters) - inspect.unwrap(function).__code__.co_kwonlyargcount
        launcher = _core.Launcher(
            function, name, parameters, positional, block, cluster, arch, disable
        )
        return Kernel(function, launcher)

    return decorate


def report(findings: Sequence[Finding]) -> None:
    """Raises the linter's errors, or else gives its warnings."""
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        error = BuildError("\n".join(map(str, errors)))
        error.file, error.line, error.findings = errors[0].file, errors[0].line, errors
        raise error
    for finding in findings:
        if finding.severity == "warning":
            warnings.warn(str(finding), stacklevel=2)


def call_hook(name: str, function: Callable[..., object], arguments: Sequence[object]) -> object:
    try:
        return function(*arguments)
    except TypeError as error:
        never_began = error.__traceback__ is not None and error.__traceback__.tb_next is None
        if not never_began or not isinstance(function, FunctionType):
            raise
        given = ", ".join(type(argument).__name__ for argument in arguments)
        reason = f"{name} is called with {len(arguments)} arguments ({given}), but {error}"
        raise _error_in(function, reason) from None
