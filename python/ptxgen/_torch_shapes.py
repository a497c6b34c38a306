"""The result of each op, for PyTorch's fake tensors. Only a call that runs is checked."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

Arguments = Mapping[str, Any]
Result = tuple[list[Any], Any]
"""A shape and a type."""


def _like(name: str) -> Callable[[Arguments], Result]:
    return lambda given: ([*given[name].shape], given[name].dtype)


def _ending_in(
    first: str, other: str, axis: int, dtype: Any = None
) -> Callable[[Arguments], Result]:
    return lambda given: (
        [*given[first].shape[:-1], given[other].shape[axis]],
        dtype or given[first].dtype,
    )


def _matmul(given: Arguments) -> Result:
    a, b = given["a"].shape, given["b"].shape
    cols = b[-1:] if len(b) > 1 else ()
    return [*torch.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *cols], given["a"].dtype


def _project_qkv(given: Arguments) -> Result:
    width = given["k_cache"].shape[2]
    return [given["x"].shape[0], given["wq"].shape[0] // width, width], given["x"].dtype


def _embedding(given: Arguments) -> Result:
    return [*given["ids"].shape, given["table"].shape[1]], given["table"].dtype


RESULTS: dict[str, Callable[[Arguments], Result]] = {
    **dict.fromkeys(
        ["softmax", "layer_norm", "rms_norm", "batch_norm", "bias_activation", "rope", "copy"],
        _like("x"),
    ),
    **dict.fromkeys(["attention", "packed_attention"], _ending_in("q", "v", -1)),
    **dict.fromkeys(["cross_entropy", "linear_cross_entropy"], lambda _: ([], torch.float32)),
    "matmul": _matmul,
    "scaled_matmul": _ending_in("a", "b", 1, torch.bfloat16),
    "grouped_matmul": _ending_in("a", "b", 2),
    "linear": _ending_in("x", "w", 0),
    "project_qkv": _project_qkv,
    "embedding": _embedding,
    "argmax": lambda given: ([*given["x"].shape[:-1]], torch.int32),
    "sample": lambda given: ([*given["logits"].shape[:-1]], torch.int32),
}


def second_result(name: str, given: Arguments) -> Any:
    """A new tensor for an attention's log-sum-exp, or a norm's sum, which is empty if unwanted."""
    if name.endswith("norm"):
        x, dtype = given["x"], given["sum_dtype"]
        return x.new_empty(0 if dtype is None else x.shape, dtype=dtype)
    rows = given["q"].shape[:-1]
    return given["q"].new_empty(
        rows[::-1] if name == "packed_attention" else rows, dtype=torch.float32
    )
