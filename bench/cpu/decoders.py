"""Workers that decode a token of a model in bf16: python -m cpu.decoders ptxgen|transformers"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import islice

from .worker import decline, serve
from .works import WrongResult

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = [504, 3575, 282, 4649, 314]
"""The capital of France is"""
PARIS = 7042
WARM_UP = 8
TOKENS = 64
"""After so many it begins again, so that both sides see as many keys."""


def with_ptxgen() -> Iterator[int]:
    from checkpoints import open_checkpoint
    from llama import Llama

    import ptxgen

    model = Llama(open_checkpoint(MODEL), "bf16", ptxgen.Device("cpu"), len(PROMPT) + TOKENS)
    while True:
        yield from islice(model.generate(PROMPT), TOKENS)


def with_transformers() -> Iterator[int]:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    while True:
        tokens, cache = torch.tensor([PROMPT]), None
        for _ in range(TOKENS):
            result = model(tokens, past_key_values=cache)
            tokens, cache = result.logits[:, -1:].argmax(-1), result.past_key_values
            yield int(tokens)


def main(side: str) -> None:
    tokens = with_ptxgen() if side == "ptxgen" else with_transformers()
    try:
        first = next(tokens)
    except (ImportError, OSError) as error:
        decline(error)
    if first != PARIS:
        raise WrongResult(f"{side} goes on with token {first}")
    for _ in range(WARM_UP):
        next(tokens)
    serve(side, lambda: next(tokens))


if __name__ == "__main__":
    main(*sys.argv[1:])
