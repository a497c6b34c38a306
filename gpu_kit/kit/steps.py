"""The programs that the kit runs. They start in a scratch folder."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import KIT, PTXGEN
from .cases import CommandCase
from .processes import Step

PROBE = "instruction probe"
PROBE_VECTORS = "probe-vectors.txt"
# Enough for every spelling in most rows of the instruction table.
PROBES_PER_ROW = 64
# compute-sanitizer is slow, so each tool gets some of selftest's cases.
SANITIZED = [
    ("memcheck", "264x264x536"),
    ("memcheck", "203x397"),
    ("memcheck", "bf16 137"),
    ("racecheck", "nn tensor-core medium"),
    ("racecheck", "x128 heads"),
    ("racecheck", "layernorm f16"),
]
DECODE = KIT / "extras" / "decode.cu"
FOR_LLAMA = ["torch", "transformers", "gguf", "ml_dtypes"]


def missing(*needs: str | Path) -> str:
    """Names the first of some modules and files of the kit that is not here."""
    for need in needs:
        if isinstance(need, Path) and not need.exists():
            return f"{need.relative_to(KIT)} in this kit"
        if isinstance(need, str) and not importlib.util.find_spec(need):
            return f"module {need}"
    return ""


def cuda_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")


def runs_on(module: Path, capability: int) -> bool:
    target = re.search(r"^\.target sm_(\d+)(a?)", module.read_text(), re.MULTILINE)
    if not target:
        return True
    return int(target[1]) == capability if target[2] else int(target[1]) <= capability


@dataclass(frozen=True)
class Steps:
    capability: int
    is_rehearsal: bool
    """Then each step takes a few of its cases, and none runs under NVIDIA's tools."""

    def checks(self) -> list[Step]:
        """They run side by side."""
        tests = "a wrapped pointer*" if self.is_rehearsal else "[device]~[slow]"
        probed = "szext" if self.is_rehearsal else ""
        extra = KIT / "extras" / "checks.py"
        return [
            *(
                Step(f"selftest {dtype}", self._selftest(f" {dtype} ", dtype, timeout=30))
                for dtype in ("bf16", "f16", "f32")
            ),
            Step("library tests", [KIT / "bin" / "unit_tests", tests]),
            Step(
                PROBE,
                [KIT / "bin" / "instruction_probe", "cuda", PROBES_PER_ROW, probed],
                env={"PTXGEN_PROBE_VECTORS": PROBE_VECTORS},
            ),
            self._foreign(),
            self._pytest("python/test_pytorch.py", "each_op and dtype0", missing("torch")),
            self._pytest("python/test_tensors.py", "both_ways", missing("numpy")),
            self._pytest("python/test_ptx.py", "in_the_package or where_its", missing("numpy")),
            self._pytest("python/test_gpt2.py", "", missing("torch", "transformers")),
            self._pytest("python/test_llama.py", "", missing(*FOR_LLAMA)),
            self._pytest("python/test_graphs.py", "draws_afresh", missing("numpy")),
            self._pytest("driver_rules.py", "events_order", missing("cuda", "cuda.bindings")),
            Step(extra.name, [sys.executable, extra], missing(extra, "torch") or self._gpu()),
            *(
                self._under(
                    f"compute-sanitizer --tool {tool} --error-exitcode 1",
                    f"{tool} {cases}",
                    self._selftest(cases, "f16", timeout=0),
                )
                for tool, cases in SANITIZED
            ),
        ]

    def models(self) -> list[Step]:
        command: list[object] = [sys.executable, "-m", "kit.models"]
        trained = "tiny" if self.is_rehearsal else "124M"
        training: list[object] = [sys.executable, "-m", "kit.training", trained]
        tokens = [
            Step(f"tokens of {name}", [*command, name], missing("numpy"), seconds=120)
            for name in (["tiny"] if self.is_rehearsal else ["1B-bf16", "8B-q4_k"])
        ]
        return [*tokens, Step(f"training {trained}", training, missing("torch"), seconds=180)]

    def profile(self, case: CommandCase) -> Step:
        command = [PTXGEN, "run", *case.arguments(), "--device", "cuda"]
        return self._under("ncu --set full --clock-control none", f"ncu {case.name}", command)

    def decode(self, only_build: bool = False) -> Step:
        nvcc = cuda_tool("nvcc")
        build = f'"$0" -O3 -arch=sm_{self.capability} "$1" -o partial && mv partial decode'
        script = build if only_build else f"{{ test -x decode || {{ {build}; }}; }} && ./decode"
        lacks = missing(DECODE) or self._gpu() or ("" if nvcc else "nvcc")
        return Step(DECODE.name, ["/bin/sh", "-c", script, nvcc, DECODE], lacks, seconds=120)

    def _gpu(self) -> str:
        return "GPU" if self.is_rehearsal else ""

    def _selftest(self, cases: str, dtype: str, timeout: int) -> list[object]:
        cases = f"rmsnorm {dtype}" if self.is_rehearsal else cases
        return [PTXGEN, "selftest", "--device", "cuda", "--timeout", timeout, "--filter", cases]

    def _under(self, wrapper: str, name: str, command: list[object]) -> Step:
        if self.is_rehearsal:
            return Step(name, command)
        tool, *options = wrapper.split()
        path = cuda_tool(tool)
        return Step(name, [path, *options, *command], "" if path else tool)

    def _pytest(self, file: str, rehearsed: str, lacks: str) -> Step:
        name = Path(file).stem
        command = [sys.executable, "-m", "pytest", KIT / "tests" / file, f"--basetemp={name}"]
        # Verbose, so that the log of one that is cut off names the test that hung.
        command += ["-vv", "--tb=short", "-p", "no:cacheprovider"]
        if self.is_rehearsal:
            command += ["-k", rehearsed]
        env = {
            "PYTHONPATH": f"{KIT / 'pytest'}{os.pathsep}{os.environ['PYTHONPATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PTXGEN_BUILD": "ptxgen",
        }
        return Step(name, command, lacks or ("" if rehearsed else self._gpu()), env)

    def _foreign(self) -> Step:
        check = KIT / "foreign" / "check.py"
        modules = sorted(check.parent.glob("*.ptx"))
        cases = [module.stem for module in modules if runs_on(module, self.capability)]
        command = [sys.executable, check, PTXGEN, "--device", "cuda", "--timeout", 30]
        command += cases[:1] if self.is_rehearsal else cases
        return Step("other compilers' PTX", command, missing(check, "numpy"))
