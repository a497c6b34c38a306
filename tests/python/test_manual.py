"""The manual's Python blocks run, its transcripts are true, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from compilers import require_triton
from harness import BUILD, ROOT, call

PAGES = [
    ROOT / "README.md",
    *(ROOT / "docs" / f"{name}.md" for name in ("python", "models", "training")),
]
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


def test_the_readme_shows_a_real_finding():
    readme = (ROOT / "README.md").read_text()
    file, shown = re.search(r"\$ build/bin/ptx-lint (\S+)\n(.*?)```", readme, re.S).groups()
    assert call(BUILD / "bin" / "ptx-lint", file, cwd=ROOT, status=1).stdout == shown


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    pages = sorted((ROOT / "docs").glob("*.md"))
    broken = []
    for page in [ROOT / "README.md", *pages]:
        words = re.sub(r"`[^`]*`", "", prose_of(page))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", words):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
