"""Assembles PTX with ptxas, and reads the SASS that comes of it."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from remembered import remembered

INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Instruction:
    index: int
    is_guarded: bool
    text: str
    """Without its guard."""
    stall: int

    @property
    def opcode(self) -> str:
        return re.split(r"[. ]", self.text)[0]

    @property
    def target(self) -> int | None:
        """The index that a branch goes to."""
        is_branch = self.opcode == "BRA"
        return int(self.text.split()[-1], 16) // INSTRUCTION_BYTES if is_branch else None

    @property
    def falls_through(self) -> bool:
        # A branch may also have its condition as an operand.
        return self.opcode not in ("BRA", "BPT", "EXIT") or self.is_guarded or "," in self.text


@dataclass(frozen=True)
class Assembly:
    log: str
    """What `ptxas -v` said."""
    code: list[Instruction]
    """Empty unless disassembly was asked for."""

    def complaints(self) -> list[str]:
        """The lines of the log that tell of spills, stack use, warnings or lost performance."""
        trouble = re.compile(r"[1-9]\d* bytes (stack|spill)|\(C75|warning")
        return [line.strip() for line in self.log.splitlines() if trouble.search(line)]

    def main_loop(self, opcode: str) -> Counter[str]:
        """The opcodes of the innermost loop that has the most of `opcode`."""
        loops = [
            Counter(each.opcode for each in self.code[branch.target : branch.index + 1])
            for branch in self.code
            if branch.target is not None and branch.target < branch.index
        ]
        return max(loops, key=lambda loop: (loop[opcode], -sum(loop.values())))

    def instructions_per(self, opcode: str) -> float:
        loop = self.main_loop(opcode)
        return sum(loop.values()) / loop[opcode]


def output_of(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[:4000]}")
    return done.stdout + done.stderr


def assemble(ptx: str, arch: str | None = None, disassemble: bool = False) -> Assembly:
    """Assembles for `arch`, or else for the module's own target."""
    arch = arch or re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)[0]
    options = ["-v", "-arch", arch]
    # Modules often differ only in the comments that say how they were made.
    code = re.sub(r"^//[ -~]*\n", "", ptx, flags=re.MULTILINE)

    def run() -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            source, cubin = Path(folder, "kernel.ptx"), str(Path(folder, "kernel.cubin"))
            source.write_text(ptx)
            log = output_of("ptxas", *options, str(source), "-o", cubin)
            return [log, output_of("cuobjdump", "-sass", cubin) if disassemble else ""]

    tools = ["ptxas", "cuobjdump"] if disassemble else ["ptxas"]
    log, sass = remembered(tools, [*options, code], run)
    # The second word of each instruction, on a line of its own, has its stall count.
    lines = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(@\S+ )?(.*?)\s*;.*\n\s+/\* (0x\w+)", sass)
    return Assembly(
        log,
        [
            Instruction(index, bool(guard), text, int(word, 16) >> 41 & 15)
            for index, (guard, text, word) in enumerate(lines)
        ],
    )
