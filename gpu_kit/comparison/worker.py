"""The measuring, in a child process: a case that hangs or breaks the GPU's context ends only it."""

from __future__ import annotations

import multiprocessing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .cases import Case
from .report import Score

SECONDS_TO_START = 120


class WorkerError(Exception):
    """The child is gone, for this reason."""


def serve(pipe: Connection, library: Path, device: str) -> None:
    try:
        from .measure import Comparison  # only the child loads PyTorch, and opens the GPU

        comparison = Comparison(library, device)
        pipe.send(comparison.describe())
        while True:
            pipe.send(comparison.measure(pipe.recv()))
    except Exception as error:
        pipe.send(WorkerError(f"{type(error).__name__}: {error}".splitlines()[0]))


class Worker:
    """Throws WorkerError, after which it takes a new one to go on."""

    def __init__(self, library: Path, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._child = context.Process(target=serve, args=(theirs, library, device), daemon=True)
        self._child.start()
        theirs.close()
        self.machine: str = self._receive(SECONDS_TO_START)

    def measure(self, case: Case, seconds: float) -> dict[str, Score]:
        self._pipe.send(case)
        scores: dict[str, Score] = self._receive(seconds)
        return scores

    def close(self) -> None:
        self._child.kill()
        self._child.join(10)

    def _receive(self, seconds: float) -> Any:
        try:
            is_ready = self._pipe.poll(seconds)
            answer = self._pipe.recv() if is_ready else WorkerError(f"cut off after {seconds:g} s")
        except (EOFError, ConnectionError):
            answer = WorkerError("the process died")
        if isinstance(answer, WorkerError):
            self.close()
            raise answer
        return answer
