"""Those who are timed. Each is a context that gives a Timer, and checks the result as it ends."""

from __future__ import annotations

import os
import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .worker import Absent, Timer, Times, started
from .works import Work, WrongResult

ROOT = Path(__file__).resolve().parents[2]
PYTHONPATH = ROOT / "bench"
DESCRIPTIONS = {
    "gemm": "--m 4096 --n 4096 --k 4096",
    "attention": "--seq 4096 --head-dim 128 --heads 32 --causal",
}


def _timed(*commands: Sequence[object]) -> tuple[Times, str]:
    """Runs programs in turn. Gives their times, and the last one's messages."""

    def clocks() -> Times:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Times(time.perf_counter(), usage.ru_utime + usage.ru_stime)

    start = clocks()
    for command in commands:
        words = [str(word) for word in command]
        done = subprocess.run(words, stderr=subprocess.PIPE, text=True, check=True)
    return Times(*(after - before for before, after in zip(start, clocks()))), done.stderr


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise Absent(f"{name} is not on the PATH")


def _check_cubin(path: Path) -> None:
    code = path.read_bytes()
    if not code.startswith(b"\x7fELF") or b".text." not in code:
        raise WrongResult(f"{path.name} holds no kernel")


@dataclass(frozen=True)
class Contenders:
    programs: Path
    folder: Path
    """For inputs and results."""

    @contextmanager
    def interpreter(
        self, work: Work, threads: int, arch: str = "sm_80", mode: str = "plain"
    ) -> Iterator[Timer]:
        result = self.folder / f"ours-{threads}.npy"
        options = [arch, work.dtype, threads, mode]
        inputs = work.inputs(self.folder)
        with started([self.programs / "cpu_worker", work.name, *options, result, *inputs]) as timer:
            yield timer
        work.check(self.folder, result, work.dtype)

    @contextmanager
    def peer(self, name: str, work: Work, threads: int) -> Iterator[Timer]:
        result, findings = self.folder / "peer.npy", self.folder / f"{name}.log"
        python: list[object] = [sys.executable]
        if name == "pytorch":
            python = [os.environ.get("PTXGEN_TORCH_PYTHON") or sys.executable]
        if name == "oclgrind":
            options = ["--data-races", "--num-threads", threads, "--log", findings]
            python = [_program(name), *options, sys.executable]
        words = ["-m", "cpu.peers", name, work.name, threads, result, *work.inputs(self.folder)]
        with started([*python, *words], PYTHONPATH=PYTHONPATH, POCL_CACHE_DIR=self.folder) as timer:
            yield timer
        work.check(self.folder, result, work.dtype if work.name == "decoded_row" else "f32")
        if findings.exists() and findings.read_text():
            raise WrongResult(f"{name} found this in {work}: {findings.read_text()[:1000]}")

    @contextmanager
    def decoder(self, side: str) -> Iterator[Timer]:
        """A token of a language model, on all the cores."""
        python = os.environ.get("PTXGEN_TORCH_PYTHON") or sys.executable
        path = os.pathsep.join(
            map(str, [PYTHONPATH, ROOT / "examples", self.programs.parent / "python"])
        )
        with started([python, "-m", "cpu.decoders", side], PYTHONPATH=path) as timer:
            yield timer

    @contextmanager
    def all_but_the_launch(self, work: Work, threads: int) -> Iterator[Timer]:
        """The whole process of `ptxgen run`, less the time that it reports for the kernel."""
        result = self.folder / "run.npy"
        command = [self.programs / "ptxgen", "run", work.name, *work.inputs(self.folder)]
        options = ["--dtype", work.dtype, "--device", "cpu", "--arch", "sm_90a"]

        def once() -> Times:
            result.unlink(missing_ok=True)
            whole, messages = _timed([*command, *options, "--threads", threads, "-o", result])
            rest = whole.wall - float(re.findall(r"in ([\d.]+) ms", messages)[0]) / 1e3
            return Times(rest, whole.cpu * rest / whole.wall)

        yield Timer("", once)
        work.check(self.folder, result, work.dtype)

    @contextmanager
    def parser(self, kernel: str, arch: str) -> Iterator[Timer]:
        source, printed = self._emitted(kernel, arch), self.folder / "printed.ptx"
        with started([self.programs / "cpu_worker", "parse", *"----", printed, source]) as timer:
            yield timer._replace(name=f"{source.stat().st_size / 1e3:.0f} kB")
        if printed.read_text().count(";") != source.read_text().count(";"):
            raise WrongResult(f"the parser lost part of {source.name}")

    @contextmanager
    def ptxas(self, kernel: str, arch: str) -> Iterator[Timer]:
        cubin = self.folder / "ptxas.cubin"
        command = [_program("ptxas"), "-arch", arch, self._emitted(kernel, arch), "-o", cubin]
        yield Timer("ptxas", lambda: _timed(command)[0])
        _check_cubin(cubin)

    @contextmanager
    def generator(self, kernel: str, arch: str) -> Iterator[Timer]:
        """The whole processes of `ptxgen emit` and ptxas."""
        ptx, cubin = self.folder / "ours.ptx", self.folder / "ours.cubin"
        assemble = [_program("ptxas"), "-arch", arch, ptx, "-o", cubin]
        yield Timer("", lambda: _timed(self._emit(kernel, arch, ptx), assemble)[0])
        _check_cubin(cubin)

    @contextmanager
    def triton(self, kernel: str, arch: str) -> Iterator[Timer]:
        """In a warm process, with our tile, our computing warps and our ptxas."""
        ours, cubin = self._emitted(kernel, arch).read_text(), self.folder / "triton.cubin"
        sizes = re.findall(r"(?<!f)\d+", re.findall(r"Tiles: .*", ours)[0])
        tile, stages = (sizes[:3], sizes[3]) if kernel == "gemm" else (sizes[:2], 2)
        producer_warps = 4 if "wgmma" in ours else 0
        warps = int(re.findall(r"\.reqntid (\d+)", ours)[0]) // 32 - producer_warps
        words = ["cpu.triton_peer", kernel, arch[3:].rstrip("a"), cubin, warps, stages, *tile]
        with started(
            [sys.executable, "-m", *words],
            PYTHONPATH=PYTHONPATH,
            TRITON_ALWAYS_COMPILE=1,
            TRITON_CACHE_DIR=self.folder,
            TRITON_DISABLE_LINE_INFO=1,
            TRITON_PTXAS_PATH=_program("ptxas"),
        ) as timer:
            yield timer._replace(name=f"{timer.name}, {'×'.join(tile)}")
        _check_cubin(cubin)

    def _emit(self, kernel: str, arch: str, path: Path) -> list[object]:
        options = [*DESCRIPTIONS[kernel].split(), "--dtype", "bf16", "--arch", arch]
        return [self.programs / "ptxgen", "emit", kernel, *options, "-o", path]

    def _emitted(self, kernel: str, arch: str) -> Path:
        path = self.folder / f"{kernel}-{arch}.ptx"
        _timed(self._emit(kernel, arch, path))
        return path
