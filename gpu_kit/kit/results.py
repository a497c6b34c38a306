"""What the runs in one folder have found so far."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

from . import OURS
from .cases import Case, Job


class Outcome(NamedTuple):
    """Of a step."""

    verdict: str
    seconds: float = 0
    output: str = ""

    @property
    def has_failed(self) -> bool:
        return self.verdict.startswith("FAILED")

    @property
    def is_final(self) -> bool:
        return self.verdict == "passed" or self.has_failed


class Score(TypedDict, total=False):
    """Of one library or tiling in a job: a time, or a failure."""

    seconds: float
    spread: float
    """The range of the rounds' times, over their median."""
    blocks: int
    """Of the first kernel that ptxgen launched."""
    failure: str


@dataclass
class Results:
    machine: str
    """The build and the card, which all runs must share."""
    libraries: str = ""
    steps: dict[str, Outcome] = field(default_factory=dict)
    scores: dict[str, dict[str, Score]] = field(default_factory=dict)
    """By job and contender, for the jobs that are done."""

    @staticmethod
    def load(file: Path, machine: str) -> Results:
        """Raises ValueError if the file has anything but this machine's results."""
        if not file.exists():
            return Results(machine)
        try:
            results = Results(**json.loads(file.read_bytes()))
            results.steps = {name: Outcome(*each) for name, each in results.steps.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{file} does not hold a kit's results: {error}") from None
        if results.machine != machine:
            raise ValueError(f"{file} is of {results.machine}; give -o another folder")
        return results

    def json(self) -> str:
        return json.dumps(asdict(self), indent=1)

    def is_done(self, name: str) -> bool:
        return name in self.scores or (name in self.steps and self.steps[name].is_final)

    def has_failed(self, job: Job) -> bool:
        """A peer's failure is not ours."""
        scores = self.scores.get(job.name, {})
        return any("failure" in scores[name] for name in scores if job.of_tilings or name == OURS)

    def times(self, job: Job) -> dict[str, float]:
        scores = self.scores.get(job.name, {})
        return {name: score["seconds"] for name, score in scores.items() if "seconds" in score}

    def speedups(self, case: Case) -> dict[str, float]:
        """Each peer's time over ours."""
        times = self.times(Job(case))
        ours = times.pop(OURS, None)
        return {peer: seconds / ours for peer, seconds in times.items()} if ours else {}
