"""One-line mutants of valid PTX, and what ptxas says of them."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

TYPES = "pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 bf16 bf16x2 tf32 f32 f64"
TARGETS = "30 50 53 60 61 70 72 75 80 86 89 90 90a 100 100a 120 120a"
VERSIONS = "4.3 6.0 6.2 6.3 6.4 6.5 7.0 7.1 7.4 7.7 7.8 8.0 8.1 8.3 8.4 8.6 8.7 8.8 9.0"
CONSTANTS = ["0", "1", "7", "16", "-1", "300", "1.5", "0f3F800000", "0d3FF0000000000000"]

INSTRUCTION = re.compile(
    r"(\s*(?:@!?%?\w+\s+)?)([a-z](?:[\w.]|::)*)(?![\w.:])\s*([^;/:]*);\s*(//.*)?$"
)
REGISTERS = re.compile(r"\s*\.reg\s+\.(\w+)\s+(%\w+)<(\d+)>;")
OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^]]*\]|\([^)]*\)|[^,])+")


class Mutator:
    """Changes one thing in one line, drawing on the words of the modules that it is shown."""

    def __init__(self, modules, random):
        self.random = random
        by_opcode = defaultdict(set)
        for lines in modules:
            for found in filter(None, map(INSTRUCTION.match, lines)):
                opcode, *modifiers = found[2].split(".")
                by_opcode[opcode].update(modifiers)
        self.opcodes = sorted(by_opcode)
        self.modifiers = sorted(set().union(*by_opcode.values()))
        self.usual = {opcode: sorted(words) for opcode, words in by_opcode.items()}

    def instruction(self, line, registers):
        indent, mnemonic, rest, _ = INSTRUCTION.match(line).groups()
        words, operands = mnemonic.split("."), [o.strip() for o in OPERAND.findall(rest)]
        if operands and self.random.random() < 0.3:
            self._change_operands(operands, registers)
        else:
            self._change_words(words)
        return f"{indent}{'.'.join(words)} {', '.join(operands)};"

    def directive(self, line):
        pick = self.random.choice
        if line.startswith(".target"):
            return f".target sm_{pick(TARGETS.split())}"
        if line.startswith(".version"):
            return f".version {pick(VERSIONS.split())}"
        return line.replace(f".{REGISTERS.match(line)[1]}", f".{pick(TYPES.split())}", 1)

    def _change_words(self, words):
        pick = self.random.choice
        modifier = pick(pick([self.usual[words[0]] or self.modifiers, self.modifiers]))
        types = [i for i, word in enumerate(words) if word in TYPES.split()]
        place = self.random.randrange(1, max(len(words), 2))
        kind = pick(["type"] * 3 + ["add", "drop", "replace"] * 2 + ["opcode", "misspell"])
        if kind == "type" and types:
            words[pick(types)] = pick(TYPES.split())
        elif kind == "drop" and len(words) > 1:
            del words[place]
        elif kind == "replace" and len(words) > 1:
            words[place] = modifier
        elif kind == "opcode":
            words[0] = pick(self.opcodes)
        elif kind == "misspell":
            place = self.random.randrange(len(words))
            letter = self.random.randrange(len(words[place]))
            word = words[place]
            words[place] = word[:letter] + pick("aeiorstx") + word[letter + pick([0, 1]) :]
        else:
            words.insert(place, modifier)

    def _change_operands(self, operands, registers):
        pick = self.random.choice
        place = self.random.randrange(len(operands))
        kind = pick(["register"] * 4 + ["constant", "constant", "add", "drop"])
        if kind == "drop":
            del operands[place]
        elif kind == "add":
            operands.append(pick(registers))
        elif names := re.findall(r"%[\w.]+", operands[place]):
            new = pick(registers if kind == "register" else CONSTANTS)
            operands[place] = re.sub(rf"{pick(names)}\b", new, operands[place], count=1)
        else:
            operands[place] = pick(registers if kind == "register" else CONSTANTS)


def instruction_lines(lines):
    """The numbers, from 0, of the lines that are one whole instruction."""
    return [
        i
        for i, line in enumerate(lines)
        if INSTRUCTION.match(line) and not lines[i - 1].rstrip().endswith((",", "(", ")"))
    ]


def registers_at(lines, number):
    """A register from each range that the function around a line has declared."""
    names = []
    for line in reversed(lines[:number]):
        if found := REGISTERS.match(line):
            names.append(f"{found[2]}{int(found[3]) - 1}")
        elif ".entry" in line or ".func" in line:
            break
    return names or ["%tid.x"]


def edited(lines, edits):
    return "\n".join(edits.get(i, line) for i, line in enumerate(lines)) + "\n"


def ptxas_errors(text, front_end_only=True):
    """The first error for each line, numbered from 0. One that names no line has the key None."""
    target = re.search(r"^\.target sm_((\d+)\w*)", text, re.M)
    arch = ("compute_" if front_end_only else "sm_") + (target[1] if int(target[2]) > 75 else "75")
    Path("mutant.ptx").write_text(text)
    command = ["ptxas", "-O0", "-arch", arch, "mutant.ptx", "-o", "mutant.cubin"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    found = re.findall(r"line (\d+); (?:error|fatal)\s*: (.*)", done.stderr)
    errors = {int(line) - 1: message for line, message in reversed(found)}
    return errors or ({None: done.stderr.strip()} if done.returncode else {})


def ptxas_verdicts(lines, edits):
    """Why ptxas refuses each edit that it does. One run judges many, unless an error stops it."""
    refused, pending = {}, dict(edits)
    while pending and (errors := ptxas_errors(edited(lines, pending))):
        blamed = [number for number in errors if number in pending]
        if blamed:
            for number in blamed:
                refused[number] = errors[number]
                del pending[number]
        elif len(pending) == 1:
            return {**refused, next(iter(pending)): next(iter(errors.values()))}
        else:
            items = list(pending.items())
            for half in (items[::2], items[1::2]):
                refused.update(ptxas_verdicts(lines, dict(half)))
            break
    return refused
