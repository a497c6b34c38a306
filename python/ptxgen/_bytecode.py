"""What a function's bytecode says of its `with` statements and its locals.

Unlike the source, bytecode is always there, also at the prompt.
"""

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ALWAYS_JUMP = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_ABSOLUTE"}
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_UPKEEP = ("POP_", "NOP", "NOT_TAKEN", "TO_BOOL", "SWAP", "ROT_", "EXTENDED_ARG")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST")
_CALLS_OF_EXIT = ("CALL", "PRECALL")
_JUMPING = {*dis.hasjrel, *dis.hasjabs}
_NAMING = {*dis.haslocal, *dis.hasfree}


class _Step(NamedTuple):
    line: int | None
    name: str
    argument: object
    target: int | None
    """The offset that it may jump to."""
    accesses: list[tuple[str, bool]]
    """Each local that it names, and whether it reads it."""


def _accesses_in(instruction: dis.Instruction) -> list[tuple[str, bool]]:
    """One instruction may stand for two, as STORE_FAST_LOAD_FAST does."""
    if instruction.opcode not in _NAMING or "CLEAR" in instruction.opname:
        return []
    verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE", "DELETE")]
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return [(name, verb == "LOAD") for verb, name in zip(verbs, names, strict=False)]


class Bytecode:
    """Places are offsets, as a frame's `f_lasti` is."""

    def __init__(self, code: CodeType) -> None:
        lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
        self._steps = {
            each.offset: _Step(
                lines.get(each.offset),
                each.opname,
                each.argval,
                each.argval if each.opcode in _JUMPING else None,
                _accesses_in(each),
            )
            for each in dis.get_instructions(code)
        }
        self._next = dict(zip(self._steps, [*self._steps][1:], strict=False))

    def _at(self, place: int) -> int:
        """A frame may point into an instruction's caches."""
        return next(at for at in range(place, -1, -2) if at in self._steps)

    def _successors(self, at: int) -> list[int]:
        step = self._steps[at]
        goes_on = step.name not in _ALWAYS_JUMP and step.name not in _ENDS
        return [to for to in (step.target, self._next.get(at) if goes_on else None) if to]

    def is_read(self, name: str, start: int, end: int | None = None) -> bool:
        """Whether some way from `start`, short of `end`, reads a local before it assigns it."""
        pending = self._successors(self._at(start))
        seen = set() if end is None else {self._at(end)}
        while pending:
            if (at := pending.pop()) in seen:
                continue
            seen.add(at)
            verdicts = [is_read for each, is_read in self._steps[at].accesses if each == name]
            if not verdicts:
                pending += self._successors(at)
            elif verdicts[0]:
                return True
        return False

    def line_of_assignment(self, name: str, start: int, end: int) -> int | None:
        lines = (
            s.line
            for at, s in self._steps.items()
            if start < at < end and (name, False) in s.accesses
        )
        return next(lines, None)

    def last_read(self, names: list[str], place: int) -> str | None:
        reads = [each for at, s in self._steps.items() if at < place for each in s.accesses]
        return next((name for name, is_read in reversed(reads) if is_read and name in names), None)

    def line_of_early_exit(self, start: int, end: int, line: int) -> int | None:
        """For a `with` on a line, which was entered at `start` and is being left at `end`.

        A body that runs to its end goes on where one whose exception is swallowed would.
        """
        ordinary = [
            self._continuation(self._steps[self._first(at, "POP_JUMP_")].target or at)
            for at, step in self._steps.items()
            if step.name == "WITH_EXCEPT_START" and step.line == line
        ]
        if not ordinary or self._continuation(self._first(end, "POP_TOP")) in ordinary:
            return None
        lines = [step.line or 0 for at, step in self._steps.items() if start < at < end]
        return next((each for each in reversed(lines) if each > line), line)

    def _first(self, after: int, name: str) -> int:
        at = self._next[self._at(after)]
        while not self._steps[at].name.startswith(name):
            at = self._next[at]
        return at

    def _continuation(self, at: int) -> tuple[object, ...]:
        """The first thing of note that is done from a place. The compiler may have copied it."""
        constant: object = ...
        for _ in self._steps:
            step = self._steps[at]
            if step.name in _CONSTANTS:
                constant = step.argument
            if step.name.startswith("RETURN_"):
                return "return", constant
            if step.name in _CALLS_OF_EXIT:  # of an outer `with`: only an early exit has a copy
                return (at,)
            if step.name not in (*_ALWAYS_JUMP, *_CONSTANTS) and not step.name.startswith(_UPKEEP):
                return step.line, step.name
            at = self._successors(at)[-1]
        return ()


bytecode_of = lru_cache(maxsize=256)(Bytecode)
