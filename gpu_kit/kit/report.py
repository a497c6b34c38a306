"""The files that a run leaves: a report, a plot, and the tables of every tiling's time."""

from __future__ import annotations

import math
from dataclasses import astuple, fields
from html import escape
from pathlib import Path
from statistics import geometric_mean

from . import OURS
from .cases import Attention, Case, Gemm, Job, Sweep
from .results import Results, Score

RESULTS = "results.json"
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]


def write_whole(file: Path, data: bytes) -> None:
    """Replaces it in one step, so a run may be stopped at any time."""
    partial = file.with_name(f".{file.name}.tmp")
    partial.write_bytes(data)
    partial.replace(file)


def save(results: Results, sweep: Sweep, folder: Path) -> None:
    for name, text in {
        RESULTS: results.json(),
        "report.md": report(results, sweep),
        "comparison.svg": plot(results, sweep.ours),
        "gemm-tilings.tsv": tilings(results, sweep, Gemm),
        "attention-tilings.tsv": tilings(results, sweep, Attention),
    }.items():
        write_whole(folder / name, text.encode())


def tilings(results: Results, sweep: Sweep, kind: type[Gemm | Attention]) -> str:
    columns = [each.name for each in fields(kind)]
    rows: list[list[object]] = [[*columns, "tiling", "chosen", "blocks", "microseconds", "spread"]]
    for case in sweep.ours:
        scores = results.scores.get(Job(case, of_tilings=True).name, {})
        for place, (tiling, score) in enumerate(scores.items()):
            if isinstance(case, kind) and "seconds" in score:
                times = [f"{score['seconds'] * 1e6:.2f}", f"{score['spread']:.3f}"]
                rows.append([*astuple(case), tiling, place == 0, score["blocks"], *times])
    lines = ["\t".join(str(int(x) if isinstance(x, bool) else x) for x in row) for row in rows]
    return "\n".join([f"# {results.machine}", *lines, ""])


def markdown(heading: list[str], rows: list[list[str]]) -> list[str]:
    return ["| " + " | ".join(cells) + " |" for cells in [heading, ["---"] * len(heading), *rows]]


def time_text(score: Score) -> str:
    if "seconds" not in score:
        return "failed" if score else "-"
    return f"{score['seconds'] * 1e6:.1f}"


def our_cells(results: Results, case: Case) -> list[str]:
    cells = [time_text(results.scores.get(case.name, {}).get(OURS, {})), "-", "-", "-"]
    if seconds := results.times(Job(case)).get(OURS):
        cells[1] = f"{case.flops / seconds / 1e12:.1f}" if case.flops else "-"
        cells[2] = f"{case.bytes / seconds / 1e9:.0f}"
    if times := results.times(Job(case, of_tilings=True)):
        best = min(times, key=times.__getitem__)
        cells[3] = f"{times[best] * 1e6:.1f} {best}"
    return cells


def group_table(results: Results, cases: list[Case]) -> list[str]:
    names = (name for case in cases for name in results.scores.get(case.name, {}))
    ratios: dict[str, list[float]] = {name: [] for name in names if name != OURS}
    heading = [OURS, "TFLOP/s", "GB/s", "best tiling"]
    rows = []
    for case in cases:
        scores = results.scores.get(case.name, {})
        cells = {peer: time_text(scores.get(peer, {})) for peer in ratios}
        for peer, ratio in results.speedups(case).items():
            cells[peer] += f" ({ratio:.2f}×)"
            ratios[peer].append(ratio)
        rows.append([case.name, *our_cells(results, case), *cells.values()])
    means = [f"{geometric_mean(r):.2f}×, {min(r):.2f}×" if r else "-" for r in ratios.values()]
    rows.append(["geometric mean, worst", *[""] * len(heading), *means])
    return markdown(["case", *heading, *ratios], rows)


def report(results: Results, sweep: Sweep) -> str:
    steps = [[name, each.verdict, f"{each.seconds:.0f}"] for name, each in results.steps.items()]
    lines = [f"# {results.machine}", "", *markdown(["step", "result", "seconds"], steps), ""]
    lines.append("Times are in microseconds. In brackets is a peer's time over ours, so above 1")
    lines.append(f"we are faster. A dash was not measured. {results.libraries}")
    cases = sweep.ours
    for group in dict.fromkeys(case.group for case in cases):
        members = [case for case in cases if case.group == group]
        lines += ["", f"## {group}", "", *group_table(results, members)]
    failures = [
        f"- {job}, {name}: {score['failure']}"
        for job, scores in results.scores.items()
        for name, score in scores.items()
        if "failure" in score
    ]
    lines += ["", "## Contenders that failed", "", *(failures or ["None."])]
    for name, outcome in results.steps.items():
        if outcome.output:
            lines += ["", f"## {name}", "", "````", outcome.output.rstrip(), "````"]
    return "\n".join(lines) + "\n"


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
        label = case.name + ("" if OURS in results.times(Job(case)) else " (failed)")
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
