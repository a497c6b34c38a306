"""Errors that show a line of the user's Python."""

import linecache
import os

from ._errors import BuildError


def line_of(file: str | bytes, line: int) -> str:
    """Empty where there is no source, as at the prompt."""
    name = os.fsdecode(file)
    linecache.checkcache(name)
    return linecache.getline(name, line).strip()


def error_at(file: str | bytes, line: int, reason: str) -> BuildError:
    name, text = os.fsdecode(file), line_of(file, line)
    error = BuildError(f"{name}:{line}: error: {reason}" + (f"\n{line:5} | {text}" if text else ""))
    error.file, error.line = name, line
    return error
