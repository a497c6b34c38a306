"""The table: who meets whom on what work, and by how much we should win or may lose."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from .contenders import DESCRIPTIONS, Contenders
from .worker import Timer, Times
from .works import Work


class Match(NamedTuple):
    label: str
    ours: AbstractContextManager[Timer]
    theirs: AbstractContextManager[Timer]


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    matches: list[Match]
    """The row's ratio is the geometric mean of theirs."""
    most_time: float | None = None
    least_speed: float | None = None

    @property
    def target(self) -> str:
        if self.least_speed:
            return f"{self.least_speed:,g}× its speed"
        return f"at most {self.most_time:g}× its time"

    def ratio(self, time_over_peer: float) -> str:
        ratio = 1 / time_over_peer if self.least_speed else time_over_peer
        return f"{ratio:,.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}×"

    def is_met(self, time_over_peer: float) -> bool:
        return time_over_peer <= (1 / self.least_speed if self.least_speed else self.most_time or 0)


def textbook(side: int, rows: int, gelu_rows: int) -> list[Work]:
    return [
        Work("tiled_sgemm", (side, side)),
        Work("softmax", (rows, 1024)),
        Work("bias_gelu", (gelu_rows, 1024)),
    ]


def all_rows(who: Contenders, threads: int) -> list[Row]:
    big_gemm = Work("gemm", (3072, 3072), "bf16")
    attention = {dtype: Work("attention", (8, 2048, 64), dtype) for dtype in ("bf16", "f32")}
    modules = [(kernel, arch) for kernel in DESCRIPTIONS for arch in ("sm_80", "sm_90a")]

    def beside(peer: str, *works: Work, arch: str = "sm_80") -> list[Match]:
        # Oclgrind looks for races on one thread only.
        count, mode = (1, "sanitize") if peer == "oclgrind" else (threads, "plain")
        return [
            Match(str(work), who.interpreter(work, count, arch, mode), who.peer(peer, work, count))
            for work in works
        ]

    millisecond = Timer("", lambda: Times(1e-3, 1e-3))
    translations = {
        dtype: Match(
            str(work), who.interpreter(work, 1, mode="translate"), nullcontext(millisecond)
        )
        for dtype in ("f32", "bf16")
        for work in [Work("gemm", (1024, 1024), dtype)]
    }
    token = Match("bf16", who.decoder("ptxgen"), who.decoder("transformers"))
    whole_run = Match(
        f"run {big_gemm}",
        who.all_but_the_launch(big_gemm, threads),
        who.peer("openblas", big_gemm, threads),
    )
    scaling = [
        Match(str(work), who.interpreter(work, 2, arch), who.interpreter(work, 1, arch))
        for work, arch in [
            (big_gemm, "sm_90a"),
            (attention["bf16"], "sm_80"),
            (Work("tiled_sgemm", (512, 512)), "sm_80"),
        ]
    ]
    parsing = [Match(" ".join(each), who.parser(*each), who.ptxas(*each)) for each in modules]
    cubins = [Match(" ".join(each), who.generator(*each), who.triton(*each)) for each in modules]
    sgemm = "OpenBLAS sgemm"
    return [
        Row("bf16 GEMM 3072³, wgmma kernel", sgemm, beside("openblas", big_gemm, arch="sm_90a"), 2),
        Row("bf16 GEMM 3072³, mma.sync kernel", sgemm, beside("openblas", big_gemm), 3),
        Row("what a whole `ptxgen run` of it adds", sgemm, [whole_run], 0.5),
        Row("f32 GEMM 1024³", sgemm, beside("openblas", Work("gemm", (1024, 1024))), 3),
        *(
            Row(label, "PyTorch", beside("pytorch", work), most)
            for label, work, most in [
                ("bf16 1×576 by 49152×576", Work("decoded_row", (49152, 576), "bf16"), 2.5),
                ("f32 softmax 2048×2000", Work("row_softmax", (2048, 2000)), 1.5),
                ("f32 layer norm 4096×768", Work("layer_norm", (4096, 768)), 2.5),
            ]
        ),
        Row("a token of SmolLM2-135M, on all cores", "transformers", [token], 2),
        *(
            Row(f"translating the {dtype} GEMM, 1024³", "a millisecond", [match], 5)
            for dtype, match in translations.items()
        ),
        Row(
            "16×16 tiled SGEMM, softmax, bias+GELU",
            "PoCL",
            beside("pocl", *textbook(512, 1024, 4096)),
            least_speed=1.5,
        ),
        Row(
            "those three with --sanitize",
            "Oclgrind --data-races",
            beside("oclgrind", *textbook(80, 48, 96)),
            least_speed=200,
        ),
        *(
            Row(f"{dtype} causal attention, 2,048 × 64, 8 heads", "PyTorch, f32", matches, 4)
            for dtype, work in attention.items()
            for matches in [beside("pytorch", work)]
        ),
        Row("two threads", "one", scaling, least_speed=1.8),
        Row("parsing", "ptxas", parsing, least_speed=50),
        Row("description to cubin, GEMM and attention", "Triton", cubins, least_speed=2),
    ]
