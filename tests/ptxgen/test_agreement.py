"""ptx-lint accepts and refuses one-line mutants of valid PTX as ptxas does.

PTXGEN_MUTANT_SEED picks other mutants; `pytest -s` shows the figure and the disagreements.
"""

import itertools
import json
import os
import re
import subprocess
from pathlib import Path
from random import Random

import pytest
from harness import BUILD, ROOT, call, ptxgen, require_programs
from mutants import (
    REGISTERS,
    Mutator,
    edited,
    instruction_lines,
    ptxas_errors,
    ptxas_verdicts,
    registers_at,
)

RULES = {
    "syntax",
    "undeclared-name",
    "invalid-operand",
    "invalid-instruction",
    "unavailable-instruction",
    "invalid-declaration",
    "shared-memory-limit",
}
KERNELS = [
    "gemm --m 256 --n 256 --k 256 --dtype f16 --bias --activation gelu --arch sm_80",
    "gemm --m 100 --n 100 --k 100 --dtype f32 --arch sm_75",
    "attention --seq 256 --head-dim 64 --dtype bf16 --causal --arch sm_90a",
    "softmax --rows 64 --cols 1000 --dtype f16 --arch sm_86",
    "layernorm --rows 64 --cols 768 --dtype bf16 --arch sm_120",
    "bias-activation --rows 64 --cols 99 --activation silu --arch sm_100",
]
INSTRUCTIONS_PER_MODULE = 80


def valid_modules():
    texts = [ptxgen("emit", *words.split()).stdout for words in KERNELS]
    call(BUILD / "bin" / "table_samples", ".", "4")
    paths = sorted(Path().glob("*_sm_*.ptx")) + sorted(ROOT.glob("../shared/*/*.ptx"))
    texts += [path.read_text() for path in paths if "lost_semicolon" not in path.name]
    return [text.splitlines() for text in texts]


def our_errors(text):
    """The first error for each line, numbered from 0."""
    command = [BUILD / "bin" / "ptx-lint", "--format", "json", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=300)
    assert done.returncode in (0, 1), done.stderr
    found = json.loads(done.stdout)["diagnostics"]
    return {
        each["line"] - 1: each
        for each in reversed(found)
        if each["severity"] == "error" and each["rule"] in RULES
    }


def judge_instructions(lines, mutator, random):
    """Yields a mutant, why ptxas refuses it, and why we do. They are judged many at a time."""
    numbers = instruction_lines(lines)
    # A module's rare instructions count for as much as its common ones.
    random.shuffle(numbers)
    numbers = list({re.sub(r"%\w+|-?\d+\b", "", lines[n]): n for n in numbers}.values())
    numbers = random.sample(numbers, min(len(numbers), INSTRUCTIONS_PER_MODULE))
    edits = {n: mutator.instruction(lines[n], registers_at(lines, n)) for n in numbers}
    edits = {n: line for n, line in edits.items() if line.split() != lines[n].split()}
    theirs, ours = ptxas_verdicts(lines, edits), our_errors(edited(lines, edits))
    for number, line in edits.items():
        refusal = theirs.get(number)
        if number in ours and not refusal:
            refusal = whole_refusal(edited(lines, {number: line}))
        yield line, refusal, ours.get(number)


def judge_directives(lines, mutator, random):
    """The same for the version, the target and a declaration, each of which is judged alone."""
    numbers = [i for i, line in enumerate(lines) if line.startswith((".version", ".target"))]
    declarations = [i for i, line in enumerate(lines) if REGISTERS.match(line)]
    for number in numbers + random.sample(declarations, min(len(declarations), 1)):
        line = mutator.directive(lines[number])
        text = edited(lines, {number: line})
        ours = next(iter(our_errors(text).values()), None)
        refusal = next(iter(ptxas_errors(text).values()), None)
        yield line, refusal or (ours and whole_refusal(text)), ours


def whole_refusal(text):
    """Some errors come only once ptxas generates code, which is too slow to do for every mutant."""
    return next(iter(ptxas_errors(text, front_end_only=False).values()), None)


def is_by_documented_rule(finding):
    """Whether it is for modifiers or an operand that the manual forbids: docs/ptx.md."""
    if finding["rule"] == "invalid-operand":
        unchecked = (
            r"fence\.proxy.* can be a constant",
            r"red\.async.* takes 3 operands, not 2",
            r"atom\..* takes 3 operands, not 4",
        )
        return any(re.fullmatch(each, finding["message"]) for each in unchecked)
    advice = " ".join(note["message"] for note in finding["notes"])
    return finding["rule"] == "invalid-instruction" and advice.startswith(
        ("remove .", "add .finite")
    )


@pytest.mark.slow
def test_mutants_are_accepted_and_refused_as_by_ptxas():
    require_programs("ptxas")
    random = Random(int(os.environ.get("PTXGEN_MUTANT_SEED", "1")))
    modules = valid_modules()
    mutator = Mutator(modules, random)
    verdicts = [
        verdict
        for lines in modules
        for judge in (judge_instructions, judge_directives)
        for verdict in judge(lines, mutator, random)
    ]
    missed = [(line.strip(), theirs) for line, theirs, ours in verdicts if theirs and not ours]
    stricter = [(line.strip(), ours) for line, theirs, ours in verdicts if ours and not theirs]
    valid = sum(not theirs for _, theirs, _ in verdicts)
    agreement = 1 - (len(missed) + len(stricter)) / len(verdicts)
    for line, reason in missed:
        print(f"only ptxas refuses {line[:160]}: {reason}")
    for line, finding in stricter:
        print(f"only we refuse {line[:160]}: {finding['message']}")
    print(f"{agreement:.2%} agreement on {len(verdicts)} mutants, of which ptxas takes {valid}")

    assert 100 < valid < len(verdicts) / 2
    assert agreement >= 0.98
    assert [each for each in stricter if not is_by_documented_rule(each[1])] == []


OPERAND_MODULE = """.version 8.4
.target sm_80
.address_size 64
.global .u32 g[4];
.func f() {{ ret; }}
.visible .entry e(.param .u64 data) {{
.reg .b32 r<4>; .reg .b64 d<2>; .reg .b16 h; .reg .f32 x; .reg .pred p; .shared .u32 s[4];
{}
ret;
}}
"""


def unusual_operands():
    for name in ["s", "s+0", "s+4", "g+-4", "data+8", "f", "f+4", "r1+4", "d1+4", "%laneid+1"]:
        yield f"add.u32 r0, r1, {name};"
        yield f"st.global.u64 [d0], {name};"
    yield from ["add.u16 h, h+1, s+4;", "add.f32 x, x, s+4;", "ld.global.u32 r0, g[r1+1];"]
    selectors = ["", ".b3", ".b4", ".h1", ".h2", ".h10", ".h01", ".h32", ".b310", ".b13", ".b7650"]
    for opcode in ["vadd", "vadd2", "vadd4"]:
        for secondary in ["", ".add"]:
            start = f"{opcode}.u32.s32.u32{secondary}"
            yield from [
                f"{start} r0, r1, r2;",
                f"{start} r0, 1, r2, r3;",
                f"{start} r0, r1, r2, 3;",
            ]
            for selector in selectors:
                yield f"{start} r0{selector}, r1, r2, r3;"
                yield f"{start} r0, r1, r2{selector}, r3;"
            yield f"{start} r0, r1, r2, r3.b0;"
    for start in ["vmad.s32.s32.s32", "vmad.s32.s32.s32.po"]:
        for a, b, c in itertools.product(["", "-"], repeat=3):
            yield f"{start} r0, {a}r1.h0, {b}r2, {c}r3;"
    yield "vmin.s32.s32.s32 r0, -r1, r2;"


def test_unusual_operands_are_accepted_and_refused_as_by_ptxas():
    require_programs("ptxas")
    texts = {line: OPERAND_MODULE.format(line) for line in unusual_operands()}
    theirs = {line for line, text in texts.items() if whole_refusal(text)}
    assert 50 < len(theirs) < len(texts) - 50
    assert {line for line, text in texts.items() if our_errors(text)} == theirs
