"""What a sweep has found so far, and its table and plot."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import TypedDict

from .cases import Case, bytes_of

OURS = "ptxgen"
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]


class Score(TypedDict, total=False):
    """One library on one case: a time, or a failure."""

    seconds: float
    waits: bool
    """The device may have idled for the host, so that the time is not the kernel's alone."""
    failure: str


@dataclass
class Results:
    machine: str = ""
    steps: dict[str, str] = field(default_factory=dict)
    """The verdict on the verification, and on each tuning."""
    scores: dict[str, dict[str, Score]] = field(default_factory=dict)
    """By case and library."""

    @staticmethod
    def load(folder: Path) -> Results:
        file = folder / "results.json"
        return Results(**json.loads(file.read_text())) if file.exists() else Results()

    def save(self, folder: Path, cases: list[Case]) -> None:
        for name, text in [
            ("results.json", json.dumps(asdict(self), indent=1)),
            ("comparison.md", table(self, cases)),
            ("comparison.svg", plot(self, cases)),
        ]:
            partial = folder / f".{name}.tmp"
            partial.write_text(text, encoding="utf-8")
            partial.replace(folder / name)

    def is_measured(self, case: Case) -> bool:
        return "seconds" in self.scores.get(case.name, {}).get(OURS, {})

    def speedups(self, case: Case) -> dict[str, float]:
        """Each peer's time over ours."""
        if not self.is_measured(case):
            return {}
        scores = self.scores[case.name]
        return {
            library: score["seconds"] / scores[OURS]["seconds"]
            for library, score in scores.items()
            if library != OURS and "seconds" in score
        }


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def time_text(score: Score) -> str:
    if "seconds" not in score:
        return "failed" if score else "-"
    return f"{score['seconds'] * 1e6:.1f}{'†' * score['waits']}"


def group_table(results: Results, cases: list[Case]) -> list[str]:
    libraries = (library for case in cases for library in results.scores.get(case.name, {}))
    peers = [library for library in dict.fromkeys(libraries) if library != OURS]
    lines = [row("case", f"{OURS} µs", "TFLOP/s", "GB/s", *(f"{peer} µs" for peer in peers))]
    lines.append(row(*["---"] * (4 + len(peers))))
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for case in cases:
        scores = results.scores.get(case.name, {})
        cells = {peer: time_text(scores.get(peer, {})) for peer in peers}
        for peer, ratio in results.speedups(case).items():
            cells[peer] += f" ({ratio:.2f}×)"
            ratios[peer].append(ratio)
        rates = ["-", "-"]
        if results.is_measured(case):
            seconds = scores[OURS]["seconds"]
            rates[0] = f"{case.flops / seconds / 1e12:.1f}" if case.flops else "-"
            rates[1] = f"{bytes_of(case) / seconds / 1e9:.0f}"
        lines.append(row(case.name, time_text(scores.get(OURS, {})), *rates, *cells.values()))
    summaries = [
        f"{geometric_mean(some):.2f}×, {min(some):.2f}×" if some else "-"
        for some in ratios.values()
    ]
    return [*lines, row("geometric mean, worst", "", "", "", *summaries)]


def table(results: Results, cases: list[Case]) -> str:
    lines = [f"# {results.machine or 'Nothing is measured yet'}", ""]
    lines.append("In brackets is a peer's time over ours, so above 1 we are faster.")
    lines.append("† The device may have waited for the host. A dash was not measured.")
    for group in dict.fromkeys(case.group for case in cases):
        members = [case for case in cases if case.group == group]
        lines += ["", f"## {group}", "", *group_table(results, members)]
    notes = [f"- {step}: {verdict}" for step, verdict in results.steps.items()]
    for name, scores in results.scores.items():
        notes += [
            f"- {name}, {library}: {score['failure']}"
            for library, score in scores.items()
            if "failure" in score
        ]
    return "\n".join([*lines, "", "## Steps and failures", "", *notes]) + "\n"


def plot(results: Results, cases: list[Case]) -> str:
    """A line for each case, with a dot for each peer on a logarithmic axis."""
    left, octave, top, pitch = 350, 140, 100, 16
    measured = [case for case in cases if case.name in results.scores]
    peers = list(dict.fromkeys(peer for case in measured for peer in results.speedups(case)))
    bottom = top + pitch * len(measured)

    def x_of(ratio: float) -> float:
        return left + octave * (2 + min(max(math.log2(ratio), -2), 2))

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    def dot(x: float, y: float, peer: str) -> str:
        colour = COLOURS[peers.index(peer) % len(COLOURS)]
        return f'<circle cx="{x:.1f}" cy="{y}" r="4.5" fill="{colour}" opacity="0.85"/>'

    marks = [text(10, 16, results.machine)]
    marks.append(text(10, 34, f"A peer's time over {OURS}'s: right of 1×, {OURS} is faster."))
    for i, peer in enumerate(peers):
        marks += [dot(15 + 135 * i, 56, peer), text(24 + 135 * i, 56, peer)]
    for ratio, label in {0.25: "≤ 0.25×", 0.5: "0.5×", 1: "1×", 2: "2×", 4: "≥ 4×"}.items():
        colour = "#000" if ratio == 1 else "#ccc"
        marks.append(f'<path d="M{x_of(ratio):.0f} {top - 10}V{bottom}" stroke="{colour}"/>')
        marks.append(text(x_of(ratio), top - 20, label, "middle"))
    for i, case in enumerate(measured):
        y = top + pitch * i
        label = case.name + ("" if results.is_measured(case) else " (failed)")
        marks.append(text(left - 12, y, label, "end"))
        marks.append(f'<path d="M{left} {y}h{4 * octave}" stroke="#eee"/>')
        marks += [dot(x_of(ratio), y, peer) for peer, ratio in results.speedups(case).items()]
    size = f'width="{left + 4 * octave + 50}" height="{bottom + 10}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="12">',
            f'<rect {size} fill="#fff"/>',
            *marks,
            "</svg>\n",
        ]
    )
