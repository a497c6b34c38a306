"""Catches Python that would not mean in a kernel what it says.

The body of a `with k.if_` or of a loop runs once, as the kernel is traced, whatever the condition.
So an `=` to something outside it, or a `return`, would take effect once, and for every thread.
"""

import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

from . import _core
from ._bytecode import bytecode_of
from ._sources import error_at

_DEPTH = 4
"""How far into containers and objects a change is looked for."""
_ONCE = "once, as the kernel is traced, and not when it runs"


def _places_in(holder: Any) -> dict[Any, Any]:
    """What it holds, by index, key or name."""
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder))
    if isinstance(holder, dict):
        return dict(holder)
    if isinstance(holder, MethodType):
        return {"__self__": holder.__self__, "__func__": holder.__func__}
    if isinstance(holder, FunctionType):
        places = {}
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                places[name] = cell.cell_contents
        return places
    if isinstance(holder, type | ModuleType):
        return {}
    slots = {name: getattr(holder, name, None) for name in getattr(type(holder), "__slots__", ())}
    return {**getattr(holder, "__dict__", {}), **slots}


def _path_to(path: str, holder: object, key: object) -> str:
    if isinstance(holder, list | tuple | dict):
        return f"{path}[{key!r}]"
    return str(key) if isinstance(holder, FunctionType) else f"{path}.{key}"


class _Holders:
    """The containers, objects and closures that some names lead to, as they are now."""

    def __init__(self, roots: Iterable[tuple[str, object]]) -> None:
        self._before: dict[int, tuple[str, object, dict[Any, Any]]] = {}
        level = list(roots)
        for _ in range(_DEPTH):
            holders, level = level, []
            for path, holder in holders:
                if id(holder) in self._before:
                    continue
                places = _places_in(holder)
                if places or isinstance(holder, list | dict):
                    self._before[id(holder)] = path, holder, places
                level += [
                    (_path_to(path, holder, key), value)
                    for key, value in places.items()
                    if _core._is_usable(value) is None
                ]

    def changes(self, is_loop: bool) -> Iterator[str]:
        """A branch may leave a value that it made, since any use of that is refused."""
        for path, holder, before in self._before.values():
            for key, new in _places_in(holder).items():
                old = before.get(key, new if isinstance(holder, dict | FunctionType) else None)
                is_carried = is_loop and _core._is_usable(old)
                if new is not old and (is_carried or _core._is_usable(new)):
                    yield _path_to(path, holder, key)


class _Frame:
    """A frame in which some of a block's body runs, as the block begins."""

    def __init__(self, frame: FrameType) -> None:
        self.frame, self.line, self.start = frame, frame.f_lineno, frame.f_lasti
        self.locals = dict(frame.f_locals)

    def refuse(self, line: int | None, reason: str) -> NoReturn:
        raise error_at(self.frame.f_code.co_filename, line or self.line, reason)

    def check(self, is_loop: bool) -> None:
        code, end = bytecode_of(self.frame.f_code), self.frame.f_lasti
        if line := code.line_of_early_exit(self.start, end, self.frame.f_lineno):
            self.refuse(
                line,
                "Python's return, break and continue end the tracing of this code, for every "
                "thread; write k.return_if(condition), k.break_if(condition) or "
                "k.continue_if(condition)",
            )
        for name, new in self.frame.f_locals.items():
            if self.locals.get(name, new) is not new and (
                name in self.frame.f_code.co_freevars
                or code.is_read(name, end)
                or (is_loop and code.is_read(name, self.start, end))
            ):
                remedy = f"make it `{name} = k.var(...)` before the block, and here write"
                self.refuse(
                    code.line_of_assignment(name, self.start, end),
                    f"this gives `{name}` a new meaning {_ONCE}; "
                    + (
                        "keep an index in a k.var(...), and add that to the pointer"
                        if type(new).__name__ == "Buffer"
                        else f"{remedy} `{name} += ...` or `{name}.assign(...)`"
                    ),
                )


def _frames_of_body(frame: FrameType | None) -> Iterator[FrameType]:
    """A generator that begins a block leaves its body to whoever drives it."""
    while frame is not None:
        if frame.f_globals is not vars(contextlib):
            yield frame
            if not frame.f_code.co_flags & inspect.CO_GENERATOR:
                return
        frame = frame.f_back


class Watch:
    """Made as a block begins, and checked once it has ended. Its `body` may be functions."""

    def __init__(self, is_loop: bool, body: object = None) -> None:
        self._is_loop = is_loop
        self._frames = [_Frame(frame) for frame in _frames_of_body(sys._getframe(1))]
        roots = [each for frame in self._frames for each in frame.locals.items()]
        self._holders = _Holders(roots if body is None else [("", body)])
        self._has_with = body is None

    def check(self) -> None:
        for frame in self._frames if self._has_with else ():
            frame.check(self._is_loop)
        for path in self._holders.changes(self._is_loop):
            self._frames[-1].refuse(
                None,
                f"this block changes `{path}` {_ONCE}; make that a k.var(...), and change it with "
                "+= or assign(), or if it is only for the block, make it there",
            )


def check_aliases(variable: object) -> None:
    """`old = m` does not copy a variable, so `old` would change with it."""
    frame = sys._getframe(1)
    names = []
    for name, value in frame.f_locals.items():
        if value is variable:
            names.append(name)
        elif isinstance(value, list) and [*map(id, value)].count(id(variable)) > 1:
            reason = f"`{name}` holds one variable many times; write [k.var(...) for _ in ...]"
            raise error_at(frame.f_code.co_filename, frame.f_lineno, reason)
    if len(names) < 2:
        return
    code = bytecode_of(frame.f_code)
    changed = code.last_read(names, frame.f_lasti)
    for name in names:
        if name != changed and code.is_read(name, frame.f_lasti):
            raise error_at(
                frame.f_code.co_filename,
                frame.f_lineno,
                f"`{name}` and `{changed}` are one variable, so this changes both; to keep the "
                f"value that a variable has, copy it with dsl.{type(variable).__name__}(...)",
            )
