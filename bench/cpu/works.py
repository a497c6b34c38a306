"""What the contenders compute: its inputs, and its answer in float64."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Shape = tuple[int, ...]
TOLERANCE = {"f32": 2e-5, "bf16": 1.6e-2}
SAMPLED_ROWS = 61


class WrongResult(Exception):
    pass


def _softmax(x: Doubles) -> Doubles:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Work:
    name: str
    shape: Shape
    """Of the first input."""
    dtype: str = "f32"

    def __str__(self) -> str:
        sizes = f"{self.shape[0]}³" if self.is_product else "×".join(map(str, self.shape))
        return f"{self.name} {self.dtype} {sizes}"

    @property
    def is_product(self) -> bool:
        return self.name.endswith("gemm")

    def inputs(self, folder: Path) -> list[Path]:
        """Files of normally distributed float32 values, made when first asked for."""
        shapes = {
            "attention": [self.shape] * 3,
            "softmax": [self.shape],
            "row_softmax": [self.shape],
            "layer_norm": [self.shape, self.shape[-1:], self.shape[-1:]],
            "decoded_row": [self.shape, self.shape[-1:]],
            "bias_gelu": [self.shape, self.shape[-1:]],
        }.get(self.name, [self.shape] * 2)
        paths = [folder / f"{'x'.join(map(str, size))}-{i}.npy" for i, size in enumerate(shapes)]
        for seed, (path, size) in enumerate(zip(paths, shapes)):
            if not path.exists():
                np.save(path, np.random.default_rng(seed).standard_normal(size, np.float32))
        return paths

    def check(self, folder: Path, result: Path, dtype: str) -> None:
        """All of the result must be finite, and rows spread over it must be right."""
        got = np.load(result)
        got = got.T if self.name == "decoded_row" else got
        rows = np.linspace(0, self.shape[-2] - 1, SAMPLED_ROWS).astype(int)
        wanted = self._answer(rows, *(np.load(path).astype("f8") for path in self.inputs(folder)))
        error = np.abs(got[..., rows, :] - wanted).max() / np.abs(wanted).max()
        if not (np.isfinite(got).all() and error <= TOLERANCE[dtype]):
            raise WrongResult(
                f"{self} is not finite, or is off by {error:.1e} of its largest value"
            )

    def _answer(self, rows: NDArray[np.int64], first: Doubles, *rest: Doubles) -> Doubles:
        x = first[..., rows, :]
        if self.is_product:
            return x @ rest[0]
        if self.name == "decoded_row":
            return x @ rest[0][:, None]
        if self.name.endswith("softmax"):
            return _softmax(x)
        if self.name == "layer_norm":
            x = x - x.mean(-1, keepdims=True)
            return np.asarray(x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * rest[0] + rest[1])
        if self.name == "bias_gelu":
            x = x + rest[0]
            return np.asarray(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))
        keys, values = rest
        scores = x @ keys.swapaxes(-1, -2) / np.sqrt(self.shape[-1])
        is_seen = np.arange(self.shape[-2]) <= rows[:, None]
        return _softmax(np.where(is_seen, scores, -np.inf)) @ values
