"""What both compilers' kernels for sm_100 are held to."""

import re
from pathlib import Path

from linting import complaints, diagnostics, with_every

ADVICE = ["--disable", "bank-conflict,uncoalesced-access,shared-u64-address"]


def assert_linter_understands(ptx):
    """It analyses the whole kernel and is silent, and not once a kind of wait or commit is gone."""
    assert "tcgen05.mma" in ptx
    Path("whole.ptx").write_text(ptx)
    assert diagnostics(*ADVICE, "whole.ptx") == []
    for deleted in set(re.findall(r"tcgen05\.(?:commit|wait::..)|mbarrier\.try_wait", ptx)):
        Path("mutant.ptx").write_text(with_every((f"deleted {deleted}",), ptx))
        rules = {each["rule"] for each in complaints(*ADVICE, "mutant.ptx")}
        assert rules & {"missing-async-wait", "barrier-deadlock"}, deleted
