"""Each Python block of the manual is a test."""

import re
import runpy
from pathlib import Path

import pytest
from compilers import require_triton
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "docs" / "python.md"]
BLOCKS = [
    pytest.param(block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


@pytest.mark.parametrize("block", BLOCKS)
def test_block(block):
    if "import triton" in block:
        require_triton()
    if "import torch" in block:
        pytest.importorskip("torch")
    Path("block.py").write_text(block)
    runpy.run_path("block.py")
