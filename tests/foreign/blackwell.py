"""What both compilers' kernels for sm_100 are held to."""

import re
from pathlib import Path

from linting import complaints, diagnostics, with_every

ADVICE = ["--disable", "bank-conflict,uncoalesced-access,shared-u64-address"]


def assert_linter_understands(ptx):
    """It analyses the whole kernel and is silent, and not once a kind of wait or commit is gone."""
    assert "tcgen05.mma" in ptx
    Path("whole.ptx").write_text(ptx)
    for each in diagnostics(*ADVICE, "whole.ptx"):
        # A warp-specialised Triton kernel has an arm for idle warps, even if it has no such warp.
        assert each["message"].startswith("no trial came to") and "setmaxnreg" in ptx, each
        assert ptx.split("\n")[each["line"] - 1].split() == ["barrier.sync", "1;"]
    for deleted in set(re.findall(r"tcgen05\.(?:commit|wait::..)|mbarrier\.try_wait", ptx)):
        Path("mutant.ptx").write_text(with_every((f"deleted {deleted}",), ptx))
        rules = {each["rule"] for each in complaints(*ADVICE, "mutant.ptx")}
        assert rules & {"missing-async-wait", "barrier-deadlock"}, deleted
