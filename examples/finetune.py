#!/usr/bin/env python3
"""Fine-tunes distilgpt2 on a text file, on a GPU if there is one, and plots the loss.

pip install '.[finetune]'
examples/finetune.py book.txt --steps 100 --save tuned
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from matplotlib.figure import Figure
from tqdm import tqdm

import ptxgen
import ptxgen.torch

PLACE = "cuda" if torch.cuda.is_available() else "cpu"


def load(name: str) -> tuple[Any, Any]:
    """The model stays in eval mode, which for these only leaves out the dropout."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="ptxgen"
    )
    return ptxgen.torch.accelerate(model).to(PLACE), transformers.AutoTokenizer.from_pretrained(
        name
    )


def batches_of(ids: Sequence[int], batch: int, length: int, steps: int) -> Iterator[Any]:
    windows = torch.tensor(ids).unfold(0, length, 1)
    generator = torch.Generator().manual_seed(0)
    for _ in range(steps):
        yield windows[torch.randint(len(windows), (batch,), generator=generator)]


def train(model: Any, batches: Iterable[Any], rate: float, bf16: bool = False) -> Iterator[float]:
    optimizer = ptxgen.torch.AdamW(model.parameters(), rate, max_norm=1)
    head = model.get_output_embeddings().weight
    for batch in batches:
        ids = batch.to(PLACE)
        with torch.autocast(PLACE, torch.bfloat16, enabled=bf16):
            states = model.base_model(ids[:, :-1], use_cache=False).last_hidden_state
            loss = ptxgen.linear_cross_entropy(states, head, ids[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def plot(losses: Sequence[float], file: Path) -> None:
    figure = Figure()
    axes = figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "loss"})
    axes.plot(range(1, len(losses) + 1), losses)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 or a Llama")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=2, help="sequences in a step")
    parser.add_argument("--length", type=int, default=64, help="tokens in a sequence")
    parser.add_argument("--rate", type=float, default=5e-5, help="the learning rate")
    parser.add_argument("--bf16", action="store_true", help="autocast the GEMMs and attention")
    parser.add_argument("--plot", type=Path, default=Path("loss.png"))
    parser.add_argument("--save", type=Path, help="a folder for the tuned model")
    options = parser.parse_args()
    if min(options.steps, options.batch, options.length - 1) < 1 or not options.rate >= 0:
        parser.error("there must be a step, a sequence, two tokens, and a rate of 0 or more")
    if not options.plot.parent.is_dir() or (options.save and options.save.is_file()):
        parser.error("--plot must be in a folder that exists, and --save cannot be a file")
    try:
        text = options.text.read_text(encoding="utf-8-sig")
        model, tokenizer = load(options.model)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    ids = tokenizer(text, verbose=False).input_ids
    if len(ids) < options.length:
        parser.error(f"{options.text} is too short for that --length: it has {len(ids)} tokens")
    if options.length > model.config.max_position_embeddings:
        parser.error(f"the model takes a --length of up to {model.config.max_position_embeddings}")

    batches = batches_of(ids, options.batch, options.length, options.steps)
    losses = []
    with tqdm(train(model, batches, options.rate, options.bf16), total=options.steps) as progress:
        for loss in progress:
            losses.append(loss)
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
    if options.save:
        model.save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)
    plot(losses, options.plot)
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}; see {options.plot}")


if __name__ == "__main__":
    main()
