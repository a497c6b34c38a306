"""The limits of docs/limits.md for PTX, and the shapes of module that could take long below them.

Each command has 4 GB of address space and 10 seconds of processor time.
"""

from pathlib import Path

import pytest
from harness import ROOT, call, capped, ptxgen
from linting import PTX_LINT

HEADER = ".version 8.4\n.target sm_90a\n.address_size 64\n"
slow = pytest.mark.slow


def lint(status=0):
    return call(PTX_LINT, "--block=32", "big.ptx", status=status, preexec_fn=capped)


def run(status=0, block=1):
    launch = ["--entry=e", "--grid=1", f"--block={block}", "--device=cpu", "--threads=1"]
    return ptxgen("exec", "big.ptx", *launch, status=status, preexec_fn=capped)


def write(body="", items=""):
    Path("big.ptx").write_text(f"{HEADER}{items}\n.entry e() {{\n{body}\n}}\n")


def each(count, line):
    return "".join(line.format(i=i, next=i + 1) for i in range(count))


def chain(count, body="call f{i};"):
    """Functions f0 to fCOUNT, each of which calls the one before."""
    return ".func f0() {}\n" + each(count, ".func f{next}() {{ " + body + " }}\n")


def past(limit, *marks, **parts):
    return pytest.param(limit, parts, id=limit, marks=marks)


@pytest.mark.parametrize(
    "limit, parts",
    [
        past("65,536 characters", body=lambda: "a" * 65_537 + ":"),
        past("1,024 characters", body=lambda: f".local .b8 {'a' * 1025}<9>;"),
        past("256 levels of braces", body=lambda: "{" * 10**6),
        past("256 levels of an expression", body=lambda: "bar.sync " + "(" * 10**6),
        past("256 characters in a mnemonic", body=lambda: "a." * 128 + "a;"),
        past("256 operands", body=lambda: "add " + "1," * 256 + "1;"),
        past("32,768 parameters", items=lambda: ".func f(.param .b8 p<32769>);"),
        past("16 dimensions", items=lambda: ".global .b8 g" + "[1]" * 17 + ";"),
        past("1,099,511,627,776 bytes", items=lambda: f".global .b16 g[{2**39}][2];"),
        past("100,000 variables", body=lambda: ".local .b8 s<4000000000>;"),
        past("4,000,000 statements", slow, body=lambda: "ret;" * 4_000_001),
        past("1,000,000 declarations", slow, items=lambda: each(10**6, ".global .b8 g{i};")),
        past(
            "32,000,000 operands and initial values",
            slow,
            items=lambda: ".global .b8 g[] = {" + "0," * 32_000_000 + "0};",
        ),
        past(
            "10,000,000 uses",
            slow,
            items=lambda: chain(4000) + each(4000, ".entry e{i}() {{ call f4000; }}"),
        ),
    ],
)
def test_text_past_a_limit_is_refused(limit, parts):
    write(**{name: make() for name, make in parts.items()})
    for done in (lint(status=2), run(status=2)):
        assert "big.ptx:" in done.stderr
        assert f"over the limit of {limit.replace(',', '')}" in done.stderr
    assert limit.split()[0] in (ROOT / "docs" / "limits.md").read_text()


def test_a_file_that_is_too_large_is_not_read():
    with open("big.ptx", "wb") as file:
        file.truncate(5 << 30)
    for done in (lint(status=2), run(status=2)):
        assert "over the limit of 268435456 bytes" in done.stderr


@pytest.mark.parametrize(
    "body, items, status, reason",
    [
        ("", f".global .b8 g[{2**40}];", 2, "out of memory"),
        ("", each(90_000, ".global .b8 h{i}[16000000];"), 2, "out of memory"),
        ("", ".const .b8 c[65537];", 1, "limit is 65536"),
        (".shared .b8 s[232449];", "", 1, "limit for sm_90a is"),
        (".local .b8 l[524289];", "", 1, "limit is 524288"),
        ("call f9;", chain(9, ".local .b8 l[500000]; call f{i};"), 2, "limit of 2147483648"),
        ("call f;", ".func f() { call f; }", 1, "[stack-overflow]"),
        ("", chain(2000) + each(2001, ".entry e{i}() {{ call f2000; }}"), 2, "4000000 statements"),
    ],
    ids=["global", "globals", "const", "shared", "local", "stack", "recursion", "copies"],
)
def test_what_the_interpreter_cannot_hold_is_refused(body, items, status, reason):
    write(body, items)
    assert reason in run(status, block=1024).stderr


@slow
def test_too_many_live_registers_are_refused():
    write(
        ".reg .b64 %d<270000>;"
        + each(270_000, "mov.b64 %d{i}, 0;")
        + "more:"
        + each(270_000, "mov.b64 %d{i}, 1;")
    )
    assert "more live registers" in run(status=2).stderr


REGISTERS = ".reg .pred %p; .reg .b32 %r<4000000000>; .reg .b64 %d; mov.pred %p, 0;"
AWKWARD = {
    "many entries": lambda: ("", each(50_000, ".entry e{i}() {{ ret; }}\n")),
    "deep calls": lambda: ("call f50000;", chain(50_000)),
    "doubling calls": lambda: (REGISTERS + "@%p call f40;", chain(40, "call f{i}; call f{i};")),
    "many calls": lambda: (
        each(50_000, "{{ .param .b32 a; st.param.b32 [a], 0; call f, (a); }}"),
        ".func f(.param .b32 a) {}",
    ),
    "many indirect calls": lambda: (
        "",
        ".func f() {}"
        + each(
            20_000,
            ".entry e{i}() {{ .reg .b64 d; p: .callprototype _(); mov.u64 d, f; call d, (), p; }}",
        ),
    ),
    "a large table": lambda: (
        "",
        ".func f() {} .global .b8 g[] = {"
        + "0," * 10**6
        + "0};"
        + each(10_000, ".entry e{i}() {{ .reg .b64 %d; mov.u64 %d, g; }}"),
    ),
    "a large function before small ones": lambda: (
        "",
        ".func big() {" + each(300_000, "l{i}:") + "}" + each(50_000, ".func f{i}();"),
    ),
    "registers live across branches": lambda: (
        REGISTERS
        + each(5000, "mov.b32 %r{i}, 0;")
        + each(20_000, "@%p bra l{i}; l{i}:")
        + each(5000, "add.u32 %r{i}, %r{i}, 1;"),
        "",
    ),
    "moves against the flow": lambda: (
        REGISTERS
        + ".shared .b32 s; again:"
        + each(50_000, "mov.b32 %r{i}, %r{next};")
        + "mov.u32 %r50000, s; @%p bra again; @%p atom.shared.cas.b32 _, [%r0], %r0, 1;"
        + "@%p wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16"
        + "{%r50000, %r50001}, 0, 0, 0, 1, 1, 0, 0;",
        "",
    ),
}


@slow
@pytest.mark.parametrize("shape", AWKWARD)
def test_a_module_of_an_awkward_shape_takes_no_longer_than_its_size(shape):
    write(*AWKWARD[shape]())
    assert "error" not in lint().stdout
    assert run().stdout == ""
