"""Both ends of the talk with a process that is timed.

A worker gets ready, and prints a line with its name, or with `absent: ` and the reason. For each
line that it then reads, it does the work once, and prints the wall and the CPU seconds that took.
When its input ends, it writes its result.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

ABSENT = "absent: "


class Absent(Exception):
    """A peer is not installed."""


class Times(NamedTuple):
    wall: float
    cpu: float


class Timer(NamedTuple):
    name: str
    once: Callable[[], Times]


def serve(name: str, work: Callable[[], object]) -> None:
    print(name, flush=True)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)


def decline(reason: object) -> NoReturn:
    print(f"{ABSENT}{reason}")
    sys.exit()


@contextmanager
def started(command: Sequence[object], **variables: object) -> Iterator[Timer]:
    words = [str(word) for word in command]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=env) as process:

        def answer() -> str:
            assert process.stdout
            line: str = process.stdout.readline()
            if not line:
                raise subprocess.CalledProcessError(process.wait(), words)
            return line.strip()

        def once() -> Times:
            print(file=process.stdin, flush=True)
            return Times(*map(float, answer().split()))

        name = answer()
        if name.startswith(ABSENT):
            raise Absent(name.removeprefix(ABSENT))
        yield Timer(name, once)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, words)
