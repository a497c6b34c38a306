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
    done = subprocess.run(command, capture_output=True, text=True, timeout=3600)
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
    r"\s*(@\S+\s+)?(bar\.|barrier\.|cp\.async\.(bulk\.)?wait|wgmma\.(wait|fence)|fence\.|membar"
    r"|tcgen05\.(wait|commit)|mbarrier\.(try|test)_wait\S*\s+(?P<done>[%\w$]+))"
)
WEAKENINGS = {
    r"(mbarrier\.(arrive(\.expect_tx)?|try_wait\.parity))(?=\.shared)": r"\1.relaxed.cluster",
    r"(barrier\.cluster\.arrive)(\.release)?(?!\.relaxed)": r"\1.relaxed",
    r"\b((ld|st|atom|red)\S*)\.(acquire|release|acq_rel)": r"\1.relaxed",
    r"(cp\.async\.bulk\.wait_group) ": r"\1.read ",
}


def changes_to(line):
    """A barrier, wait or fence deleted, and an acquire or release relaxed, each with a label."""
    if found := SYNCHRONIZES.match(line):
        # A wait on an mbarrier is a loop, which is removed by having it succeed at once.
        yield "deleted", f"mov.pred {found['done']}, 1;" if found["done"] else ""
    for pattern, weaker in WEAKENINGS.items():
        if re.search(pattern, line):
            yield "weakened", re.sub(pattern, weaker, line)


def lines_of(ptx):
    # An older version has no relaxed mbarriers, and would be refused for that alone.
    return re.sub(r"\.version 8\.[0-5]", ".version 8.6", ptx).split("\n")


def mutation(label, line):
    """Such as "deleted wgmma.fence.sync.aligned"."""
    return label + " " + next(word for word in line.split() if word[0] != "@").rstrip(";")


def mutants_of(ptx):
    """The module with each of those changes, and a name for it: "12 deleted bar.sync"."""
    lines = lines_of(ptx)
    for index, line in enumerate(lines):
        for label, change in changes_to(line):
            mutant = "\n".join([*lines[:index], change, *lines[index + 1 :]])
            yield f"{index + 1} {mutation(label, line)}", mutant


def with_every(mutations, ptx):
    """The module with all the changes at once whose names begin with one of `mutations`."""

    def changed(line):
        wanted = (
            new for label, new in changes_to(line) if mutation(label, line).startswith(mutations)
        )
        return next(wanted, line)

    return "\n".join(map(changed, lines_of(ptx)))


def surviving_mutants(modules, *options):
    """The mutants, as MODULE@MUTANT, that pass without an error or a warning."""
    folder = Path("mutants")
    folder.mkdir()
    for name, ptx in modules.items():
        for label, mutant in mutants_of(ptx):
            (folder / f"{name}@{label}.ptx").write_text(mutant)
    found = complaints(*options, folder)
    assert not [each for each in found if each["rule"].endswith(("syntax", "instruction"))]
    caught = {Path(each["file"]) for each in found}
    return sorted(path.stem for path in folder.iterdir() if path not in caught)
