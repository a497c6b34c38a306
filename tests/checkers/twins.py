"""Holds the checkers against the kernels in cuda/, each of which has a sound and a faulty twin.

Which twin is which is model-labelled, by the PTX manual's rules. None was run on a GPU.
"""

import re
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from compilers import nvcc_ptx
from linting import complaints
from numpy.testing import assert_array_equal

import ptxgen

CUDA = Path(__file__).parent / "cuda"
SEEDS = range(4)


@cache
def module_of(is_faulty):
    """All the files as one, so that nvcc runs once for each twin."""
    files = [CUDA / "prelude.hpp", *sorted(CUDA.glob("*.cu"))]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "twins.cu")
        source.write_text("".join(f'#line 1 "{file.name}"\n{file.read_text()}' for file in files))
        return nvcc_ptx(source, "sm_90a", f"-DBAD={int(is_faulty)}")


def ptx_of(*entries, is_faulty):
    """A module with only those entries."""
    head, *bodies = re.split(r"^(?=\.visible \.entry )", module_of(is_faulty), flags=re.M)
    by_name = {re.search(r"\.entry (\w+)", body)[1]: body for body in bodies}
    return head + "".join(by_name[entry] for entry in entries)


def linted_rules(ptx, block):
    Path("twin.ptx").write_text(ptx)
    return {each["rule"] for each in complaints("--block", block, "twin.ptx")}


@dataclass(frozen=True)
class Result:
    """An argument: a buffer that starts as `initial`, or as zeros, and must end as `wanted`."""

    wanted: np.ndarray
    initial: np.ndarray = 0

    def fresh(self):
        dtype = "f4" if np.asarray(self.wanted).dtype.kind == "f" else "i4"
        return np.full(np.shape(self.wanted), self.initial, dtype)


def zeros(count):
    """An argument: flags or a workspace."""
    return np.zeros(count, "i4")


def fresh(argument):
    if isinstance(argument, Result):
        return argument.fresh()
    return argument.copy() if isinstance(argument, np.ndarray) else argument


def launch(ptx, arguments, **options):
    """Runs on copies of the arguments, and returns those."""
    copies = list(map(fresh, arguments))
    ptxgen.load(ptx, "cpu").launch(*copies, max_steps=10**7, **options)
    return copies


def sound_twin_is_right(entry, *arguments, block, grid=1):
    copies = launch(ptx_of(entry, is_faulty=False), arguments, grid=grid, block=block)
    assert_results(arguments, copies)


def assert_results(arguments, copies):
    results = [pair for pair in zip(arguments, copies) if isinstance(pair[0], Result)]
    assert results
    for result, got in results:
        assert_array_equal(got, result.wanted)


def sanitizer_passes_sound_twin(entry, *arguments, block, grid=1):
    ptx = ptx_of(entry, is_faulty=False)
    for seed in SEEDS:
        copies = launch(ptx, arguments, grid=grid, block=block, sanitize=True, seed=seed)
        assert_results(arguments, copies)


def linter_passes_sound_twin(entry, *arguments, block, grid=1):
    assert linted_rules(ptx_of(entry, is_faulty=False), block) == set()


def sanitizer_flags_faulty_twin(rules, entry, *arguments, block, grid=1):
    ptx = ptx_of(entry, is_faulty=True)
    for seed in SEEDS:
        with pytest.raises(ptxgen.KernelFault) as raised:
            launch(ptx, arguments, grid=grid, block=block, sanitize=True, seed=seed)
        assert raised.value.finding.rule in rules, f"seed {seed}: {raised.value}"


def linter_flags_faulty_twin(rules, entry, *arguments, block, grid=1):
    assert linted_rules(ptx_of(entry, is_faulty=True), block) & set(rules)


def twins(*rules, linted=False, discards_a_race=False):
    """Gives a test each `judge` in turn, to call with an entry, its arguments and its shape.

    The faulty twin must break one of `rules`. With `linted`, the linter must see that too. It
    does not follow values, so it is not asked about a sound twin that discards a racing load.
    """
    passing = [sound_twin_is_right, sanitizer_passes_sound_twin]
    passing += [] if discards_a_race else [linter_passes_sound_twin]
    flagging = [sanitizer_flags_faulty_twin, *([linter_flags_faulty_twin] if linted else [])]
    judges = [*passing, *(partial(judge, rules) for judge in flagging)]
    return pytest.mark.parametrize(
        "judge", judges, ids=[judge.__name__ for judge in passing + flagging]
    )
