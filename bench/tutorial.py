"""The programs of docs/python-kernels.md, for those that test and time them."""

from __future__ import annotations

import re
import runpy
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs" / "python-kernels.md"


def programs(language: str = "python") -> dict[str, list[str]]:
    """The blocks under each heading."""
    sections = (text.split("\n", 1) for text in PAGE.read_text().split("\n## ")[1:])
    return {title: re.findall(rf"```{language}\n(.*?)```", text, re.S) for title, text in sections}


def run(source: str, file: str = "program.py") -> dict[str, Any]:
    """Writes it to the current folder, so that messages can quote it."""
    Path(file).write_text(source)
    return runpy.run_path(file)


def kernel_of(title: str, name: str) -> Any:
    """A kernel made afresh, without the lines that launch it."""
    names: dict[str, Any] = {}
    exec(programs()[title][0].partition("\nrng =")[0], names)
    return names[name]
