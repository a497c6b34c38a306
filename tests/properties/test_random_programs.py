import os
from pathlib import Path

from harness import BUILD, call, require_programs
from sass import assemble


def test_ptxas_assembles_the_random_programs():
    require_programs("ptxas")
    env = {"PTXGEN_DUMP_DIR": ".", "PTXGEN_SEEDS": os.environ.get("PTXGEN_SEEDS", "1-16")}
    call(BUILD / "bin" / "unit_tests", "[programs]", env=env)
    modules = sorted(Path().glob("seed_*.ptx"))
    assert modules
    for module in modules:
        print(module.name)  # the last one shown is the one that failed
        assert "warning" not in assemble(module.read_text()).log
