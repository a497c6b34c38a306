"""Calls ptx-lint, and reads what it says."""

import json
import re
import subprocess
from pathlib import Path

from harness import BUILD

PTX_LINT = BUILD / "bin" / "ptx-lint"


def diagnostics(*words):
    """Everything that ptx-lint reports, notes too."""
    command = [PTX_LINT, "--format", "json", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)["diagnostics"]


def complaints(*words):
    """The errors and warnings."""
    return [each for each in diagnostics(*words) if each["severity"] != "note"]


def rules_by_entry(ptx, *options):
    """The rules of the errors and warnings in each entry of a module. One in a device function
    counts for the entry that its first note is in."""
    Path("module.ptx").write_text(ptx)
    starts = [
        (number, found and found[1])
        for number, line in enumerate(ptx.splitlines(), 1)
        if (found := re.search(r"\.entry ([\w$]+)", line)) or ".func" in line
    ]

    def entry_at(line):
        return [name for number, name in starts if number <= line][-1]

    rules = {name: set() for _, name in starts if name}
    for each in complaints(*options, "module.ptx"):
        lines = [each["line"], *(note["line"] for note in each["notes"] if "line" in note)]
        rules[next(filter(None, map(entry_at, lines)))].add(each["rule"])
    return rules


SYNCHRONIZES = re.compile(
    r"\s*(@\S+\s+)?(bar\.|barrier\.|cp\.async\.(bulk\.)?wait|wgmma\.wait|fence\.proxy\.async"
    r"|mbarrier\.(try|test)_wait\S*\s+(?P<done>[%\w$]+))"
)


def mutants_of(ptx):
    """For each barrier, wait and proxy fence: its line's number, and the module without it."""
    lines = ptx.split("\n")
    for index, line in enumerate(lines):
        if found := SYNCHRONIZES.match(line):
            # A wait on an mbarrier is a loop, which is removed by having it succeed at once.
            rest = f"mov.pred {found['done']}, 1;" if found["done"] else ""
            yield index + 1, "\n".join([*lines[:index], rest, *lines[index + 1 :]])


def surviving_mutants(modules, *options):
    """The barriers and waits, as NAME@LINE, that can go without an error or a warning."""
    folder = Path("mutants")
    folder.mkdir()
    for name, ptx in modules.items():
        for line, mutant in mutants_of(ptx):
            (folder / f"{name}@{line}.ptx").write_text(mutant)
    caught = {Path(each["file"]) for each in complaints(*options, folder)}
    return sorted(path.stem for path in folder.iterdir() if path not in caught)
