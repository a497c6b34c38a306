"""Times the decoding of examples/llama.py, on random weights of a real model's shapes.

python -m kit.models NAME
"""

from __future__ import annotations

import statistics
import sys
import time
from itertools import islice
from runpy import run_path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import ptxgen

from . import KIT


class Model(NamedTuple):
    layers: int
    width: int
    hidden: int
    vocabulary: int
    is_quantised: bool
    """Then its head is apart from its embedding."""
    heads: int = 32
    kv_heads: int = 8
    prompt: int = 32
    tokens: int = 128


MODELS = {
    "1B-bf16": Model(16, 2048, 8192, 128256, False),
    "8B-q4_k": Model(32, 4096, 14336, 128256, True),
    "tiny": Model(1, 256, 512, 300, True, heads=4, kv_heads=2, prompt=3, tokens=4),
}


class RandomCheckpoint:
    """Matrices have the same values, each in memory of its own."""

    def __init__(self, model: Model) -> None:
        self._model = model
        head_dim = model.width // model.heads
        self.config = SimpleNamespace(
            kv_heads=model.kv_heads,
            head_dim=head_dim,
            eps=1e-5,
            frequencies=5e5 ** (-np.arange(0, head_dim, 2) / head_dim),
            windows=[0] * model.layers,
            interleaved=False,
        )

    def has(self, name: str, part: str = "weight") -> bool:
        return name == "lm_head" and self._model.is_quantised

    def read(self, name: str, part: str, device: ptxgen.Device) -> Any:
        model, kind = self._model, name.split(".")[-1].removesuffix("_proj")
        if kind.endswith("norm"):
            return np.ones(model.width, "f4")
        rows = {
            **dict.fromkeys(["k", "v"], model.kv_heads * self.config.head_dim),
            **dict.fromkeys(["gate", "up"], model.hidden),
            **dict.fromkeys(["embed_tokens", "lm_head"], model.vocabulary),
        }.get(kind, model.width)
        cols = model.hidden if kind == "down" else model.width
        rng = np.random.default_rng(0)
        if not model.is_quantised:
            return np.resize(rng.standard_normal(1_000_003, "f4") * cols**-0.5, (rows, cols))
        blocks = rng.integers(0, 256, (10_007, 144), np.uint8)
        # A block's d and dmin. With these, the weights have a mean of 0 and a size of 1/√cols.
        blocks[:, :4] = (np.array([1, 7.5]) / 256 / cols**0.5).astype("f2").view("u1")
        stored = np.resize(blocks, (rows, cols // 256 * 144))
        return ptxgen.Quantized.from_gguf(stored, "q4_k", device=device)


def main(model: Model) -> None:
    device = ptxgen.Device("cuda")
    llama = run_path(str(KIT / "examples" / "llama.py"))["Llama"](
        RandomCheckpoint(model), "bf16", device, model.prompt + model.tokens
    )
    times = [time.perf_counter()]
    for _ in islice(llama.generate(range(model.prompt)), model.tokens):
        times.append(time.perf_counter())
    if not np.isfinite(llama.logits.numpy()).all():
        sys.exit("the logits are not finite")
    first, *steps = np.diff(times)
    seconds = statistics.median(steps)
    traffic = llama.bytes_of_step(model.prompt + model.tokens // 2) / seconds
    print(f"first token in {first:.2f} s, compiling included")
    print(f"{seconds * 1e6:.0f} us a token, from the replay to its reading on the host")
    print(f"{traffic / 1e9:.0f} GB/s, {traffic / device.bandwidth:.1%} of the memory's bandwidth")


if __name__ == "__main__":
    main(MODELS[sys.argv[1]])
