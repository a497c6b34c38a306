"""Times a training step of GPT-2 in bf16, and its loss and optimiser alone, beside PyTorch's.

python -m kit.training 124M|tiny
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import ptxgen
import ptxgen.torch


class Model(NamedTuple):
    layers: int
    heads: int
    vocabulary: int
    batch: int
    length: int
    place: str


MODELS = {"124M": Model(12, 12, 50304, 16, 1024, "cuda"), "tiny": Model(1, 1, 96, 2, 8, "cpu")}
HEAD_DIM = 64
ROUNDS = 7


class Library(NamedTuple):
    norm: Callable[..., Tensor]
    linear: Callable[..., Tensor]
    """Takes x, w, the bias and a residual."""
    gelu_linear: Callable[..., Tensor]
    attention: Callable[..., Tensor]
    loss: Callable[..., Tensor]
    optimizer: Callable[[list[Tensor]], Callable[[], object]]


def clipped_adamw(parameters: list[Tensor]) -> Callable[[], object]:
    optimizer = torch.optim.AdamW(parameters, fused=True)
    return lambda: (torch.nn.utils.clip_grad_norm_(parameters, 1), optimizer.step())


PYTORCH = Library(
    lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta),
    lambda x, w, bias, residual=0: functional.linear(x, w, bias) + residual,
    lambda x, w, bias: functional.gelu(functional.linear(x, w, bias), approximate="tanh"),
    lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    lambda x, w, ids: functional.cross_entropy(
        functional.linear(x, w).flatten(0, 1).float(), ids.flatten()
    ),
    clipped_adamw,
)
OURS = Library(
    ptxgen.layer_norm,
    lambda x, w, bias, residual=None: ptxgen.linear(x, w, bias, residual=residual),
    lambda x, w, bias: ptxgen.bias_activation(ptxgen.linear(x, w), bias, "gelu"),
    lambda q, k, v: ptxgen.attention(q, k, v, causal=True),
    ptxgen.linear_cross_entropy,
    lambda parameters: ptxgen.torch.AdamW(parameters, max_norm=1).step,
)


def parameters_of(model: Model) -> list[Tensor]:
    """The two embeddings and the last norm, and then twelve for each layer."""
    width = model.heads * HEAD_DIM
    norm: list[tuple[int, ...]] = [(width,), (width,)]
    layer = [*norm, (3 * width, width), (3 * width,), (width, width), (width,)]
    layer += [*norm, (4 * width, width), (4 * width,), (width, 4 * width), (width,)]
    shapes = [(model.vocabulary, width), (model.length, width), *norm, *layer * model.layers]
    torch.manual_seed(0)
    values = (
        torch.randn(shape, device=model.place) * (0.02 if shape[1:] else 0.5) for shape in shapes
    )
    return [each.bfloat16().requires_grad_() for each in values]


def loss_of(ops: Library, heads: int, weights: list[Tensor], ids: Tensor) -> Tensor:
    x = functional.embedding(ids[:, :-1], weights[0]) + weights[1]
    for first in range(4, len(weights), 12):
        own = weights[first : first + 12]
        qkv = ops.linear(ops.norm(x, *own[:2]), *own[2:4]).unflatten(2, (3, heads, HEAD_DIM))
        attended = ops.attention(*qkv.permute(2, 0, 3, 1, 4).unbind()).transpose(1, 2).flatten(2)
        x = ops.linear(attended, *own[4:6], x)
        x = ops.linear(ops.gelu_linear(ops.norm(x, *own[6:8]), *own[8:10]), *own[10:], x)
    return ops.loss(ops.norm(x, *weights[2:4]), weights[0], ids[:, 1:])


def works_of(ops: Library, model: Model, ids: Tensor) -> dict[str, Callable[[], Any]]:
    weights = parameters_of(model)
    update = ops.optimizer(weights)
    backend = "inductor" if model.place == "cuda" else "aot_eager"
    whole = torch.compile(lambda: loss_of(ops, model.heads, weights, ids), backend=backend)
    head = torch.compile(lambda x: ops.loss(x, weights[0], ids[:, 1:]), backend=backend)
    states = weights[0].detach()[ids[:, :-1]].requires_grad_()

    def step() -> Tensor:
        for each in weights:
            each.grad = None
        loss = whole()
        loss.backward()
        update()
        return loss

    return {
        "a step": step,
        "the head and the loss": lambda: torch.autograd.grad(head(states), [states, weights[0]]),
        "clipping and AdamW": update,
    }


def seconds(work: Callable[[], Any], place: str) -> float:
    torch.get_device_module(place).synchronize()
    started = time.perf_counter()
    work()
    torch.get_device_module(place).synchronize()
    return time.perf_counter() - started


def main(model: Model) -> None:
    ids = torch.randint(model.vocabulary, (model.batch, model.length + 1), device=model.place)
    ours, theirs = (works_of(ops, model, ids) for ops in (OURS, PYTORCH))
    first, wanted = (each["a step"]().item() for each in (ours, theirs))
    if not abs(first - wanted) < 0.02:
        sys.exit(f"the first loss is {first}, and PyTorch's {wanted}")
    for name in ours:
        rounds = [
            [seconds(each[name], model.place) for each in (ours, theirs)] for _ in range(ROUNDS)
        ]
        own, peer = map(statistics.median, zip(*rounds))
        print(f"{name}: {own * 1e3:.2f} ms; torch.compile: {peer * 1e3:.2f} ms ({peer / own:.2f}x)")


if __name__ == "__main__":
    main(MODELS[sys.argv[1]])
