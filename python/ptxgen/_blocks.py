"""Catches Python in the body of a `with k.if_` or a loop that would not mean what it says.

The body runs once, as the kernel is traced, whatever the condition. So an `=` to an outer name,
or a `return`, would take effect for every thread. Both show in the bytecode, which unlike the
source is always there.
"""

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from . import _core
from ._sources import error_at

_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_ABSOLUTE"}
_UPKEEP = ("POP_", "NOP", "NOT_TAKEN", "TO_BOOL", "SWAP", "ROT_", "EXTENDED_ARG", "LOAD_CONST")
_NAMING = {*dis.haslocal, *dis.hasfree}


class _Step(NamedTuple):
    offset: int
    line: int | None
    name: str
    argument: object


class _Access(NamedTuple):
    offset: int
    line: int | None
    variable: str
    is_read: bool


class _Code:
    def __init__(self, code: CodeType) -> None:
        lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
        self.steps: list[_Step] = []
        self.accesses: list[_Access] = []
        for each in dis.get_instructions(code):
            step = _Step(each.offset, lines.get(each.offset), each.opname, each.argval)
            self.steps.append(step)
            if each.opcode in _NAMING and "CLEAR" not in step.name and step.name != "MAKE_CELL":
                self.accesses += self._accesses_in(step)
        self._places = {step.offset: place for place, step in enumerate(self.steps)}

    @staticmethod
    def _accesses_in(step: _Step) -> Iterator[_Access]:
        """One instruction may stand for two, as STORE_FAST_LOAD_FAST does."""
        verbs = [word for word in step.name.split("_") if word in ("LOAD", "STORE", "DELETE")]
        names = step.argument if isinstance(step.argument, tuple) else (step.argument,)
        for verb, name in zip(verbs, names, strict=False):
            yield _Access(step.offset, step.line, name, verb == "LOAD")

    def after(self, offset: int, name: str) -> int:
        """The place of the first instruction of that name beyond an offset."""
        return next(
            place
            for place, step in enumerate(self.steps)
            if step.offset > offset and step.name.startswith(name)
        )

    def continuation(self, place: int) -> tuple[object, ...] | None:
        """The first thing of note that is done from a place, or None if that is to return."""
        for _ in self.steps:
            step = self.steps[place]
            if step.name.startswith("RETURN_"):
                break
            if step.name in _JUMPS:
                place = self.target(place)
            elif step.name.startswith(_UPKEEP):
                place += 1
            else:
                return step.line, step.name
        return None

    def target(self, place: int) -> int:
        offset = self.steps[place].argument
        assert isinstance(offset, int)
        return self._places[offset]


_code_of = lru_cache(maxsize=256)(_Code)


def _items_of(container: list[object] | dict[object, object]) -> dict[object, object]:
    return dict(container.items() if isinstance(container, dict) else enumerate(container))


class Watch:
    """Made as a block begins and checked once it has ended, from the frame that has the `with`."""

    def __init__(self, is_loop: bool) -> None:
        frame = sys._getframe(1)
        self._is_loop = is_loop
        self._code = frame.f_code
        self._line = frame.f_lineno
        self._start = frame.f_lasti
        self._before = dict(frame.f_locals)
        self._items = {
            name: _items_of(value)
            for name, value in self._before.items()
            if isinstance(value, list | dict)
        }

    def check(self) -> None:
        frame = sys._getframe(1)
        if frame.f_code is not self._code:
            return
        code = _code_of(self._code)
        self._check_exit(code, frame.f_lasti, frame.f_lineno)
        for name, now in frame.f_locals.items():
            if self._before.get(name, now) is not now:
                self._check_rebinding(code, name, frame.f_lasti)
            elif name in self._items:
                self._check_items(name, _items_of(now))

    def _check_exit(self, code: _Code, end: int, line: int) -> None:
        """A body that runs to its end goes on where one whose exception is swallowed would."""
        ordinary = [
            code.continuation(code.target(code.after(step.offset, "POP_JUMP_")))
            for step in code.steps
            if step.name == "WITH_EXCEPT_START" and step.line == line
        ]
        if not ordinary or code.continuation(code.after(end, "POP_TOP")) in ordinary:
            return
        lines = [step.line or 0 for step in code.steps if self._start < step.offset < end]
        raise error_at(
            self._code.co_filename,
            next((each for each in reversed(lines) if each > line), line),
            "Python's return, break and continue end the tracing of this code, for every thread; "
            "write k.return_if(condition), k.break_if(condition) or k.continue_if(condition)",
        )

    def _check_items(self, name: str, now: dict[object, object]) -> None:
        """A value that the block made needs no check: any use of it afterwards is refused."""
        for key, old in self._items[name].items():
            new = now.get(key, old)
            if new is not old and _core._is_in_scope(old) and _core._is_in_scope(new):
                raise error_at(
                    self._code.co_filename,
                    self._line,
                    f"this block replaces `{name}[{key!r}]` once, as the kernel is traced, and not "
                    f"when it runs; make that a `k.var(...)`, and change it with += or assign()",
                )

    def _check_rebinding(self, code: _Code, name: str, end: int) -> None:
        accesses = [each for each in code.accesses if each.variable == name]
        inside = [each for each in accesses if self._start < each.offset < end]
        later = [each for each in accesses if each.offset > end]
        is_carried = self._is_loop and bool(inside) and inside[0].is_read
        if is_carried or (later and later[0].is_read):
            raise error_at(
                self._code.co_filename,
                next((each.line for each in inside if not each.is_read), None) or self._line,
                f"this gives `{name}` a new meaning once, as the kernel is traced, and not when it "
                f"runs; make it `{name} = k.var(...)` before the block, and here write "
                f"`{name} += ...` or `{name}.assign(...)`",
            )
