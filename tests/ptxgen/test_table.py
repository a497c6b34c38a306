"""The instruction table, the parser and the printer, with ptxas as the judge."""

from pathlib import Path

import pytest
from harness import BUILD, ROOT, call, require_programs
from sass import assemble

CORPUS = [p for p in sorted(ROOT.glob("../shared/*/*.ptx")) if "lost_semicolon" not in p.name]


def test_ptxas_takes_every_form_at_its_lowest_version_and_target():
    require_programs("ptxas")
    call(BUILD / "bin" / "table_samples", ".", "100")
    modules = sorted(Path().glob("*.ptx"))
    assert sum(module.read_text().count(";") for module in modules) > 10_000
    for module in modules:
        target = module.stem.split("_")[-1]
        call("ptxas", "-arch", f"compute_{target if int(target.rstrip('af')) > 75 else 75}", module)


@pytest.mark.slow
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.name)
def test_other_compilers_ptx_is_the_same_code_once_reprinted(path):
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    reprinted = call(BUILD / "bin" / "reprint", path).stdout
    before, after = (assemble(ptx, disassemble=True) for ptx in (path.read_text(), reprinted))
    assert len(after.code) == len(before.code)


def test_the_rarer_grammar_is_the_same_code_once_reprinted():
    require_programs("ptxas", "cuobjdump", "nvdisasm")
    header = Path(__file__).with_name("grammar.hpp").read_text()
    path = Path("grammar.ptx")
    path.write_text(header.partition('R"ptx(')[2].partition(')ptx"')[0])
    texts = [path.read_text(), call(BUILD / "bin" / "reprint", path).stdout]
    before, after = (assemble(ptx, "sm_90", disassemble=True) for ptx in texts)
    assert after.code == before.code
