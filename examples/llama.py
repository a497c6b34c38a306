#!/usr/bin/env python3
"""Generates text with a Llama, Mistral, Qwen2 or Qwen3, on a GPU if there is one, else on the CPU.

    pip install '.[llama]'
    examples/llama.py "The capital of France is"
    examples/llama.py "Once upon a time" --model model-Q4_K_M.gguf --temperature 0.8

A layer is five launches. The token and its position stay on the device, so one graph, replayed,
decodes every token after the first, and the host only reads them.
"""

from __future__ import annotations

import argparse
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import ptxgen
from ptxgen import Tensor

if TYPE_CHECKING:
    from checkpoints import Checkpoint


class Llama:
    """The model, with room for the keys and values of one sequence of `capacity` tokens."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        dtype: str,
        device: ptxgen.Device,
        capacity: int,
        progress: Callable[[range], Iterable[int]] = iter,
    ) -> None:
        self.config = config = checkpoint.config
        self.dtype, self.device = dtype, device

        def load(name: str, part: str = "weight") -> Any:
            stored = checkpoint.read(name, part, device)
            if isinstance(stored, ptxgen.Quantized):
                return stored
            tensor = ptxgen.tensor(stored, dtype, device)
            return ptxgen.constant(tensor) if stored.ndim == 2 else tensor

        def load_layer(prefix: str) -> dict[str, Any]:
            names = {name: f"{prefix}.self_attn.{name}_proj" for name in "qkvo"}
            names |= {name: f"{prefix}.mlp.{name}_proj" for name in ["gate", "up", "down"]}
            layer = {key: load(name) for key, name in names.items()}
            layer["norm"] = load(f"{prefix}.input_layernorm")
            layer["mlp_norm"] = load(f"{prefix}.post_attention_layernorm")
            # Only some families have these.
            extras = {f"{key}_bias": (name, "bias") for key, name in names.items()}
            extras |= {f"{key}_norm": (f"{prefix}.self_attn.{key}_norm", "weight") for key in "qk"}
            layer |= {key: load(*where) for key, where in extras.items() if checkpoint.has(*where)}
            if "up_bias" in layer:
                raise ValueError("the model has mlp_bias, and a gated product has no bias for `up`")
            return layer

        numbers = progress(range(len(config.windows)))
        self.layers = [load_layer(f"layers.{number}") for number in numbers]
        self.words = load("embed_tokens")
        self.norm = load("norm")
        self.head = load("lm_head") if checkpoint.has("lm_head") else self.words
        self.frequencies = ptxgen.tensor(config.frequencies, "f64", device)
        shape = [len(self.layers), 2, capacity, config.kv_heads, config.head_dim]
        self.cache = ptxgen.empty(shape, dtype, device)
        self.logits = ptxgen.empty([1, self.head.shape[0]], "f32", device)

    def run_layer(self, number: int, x: Tensor, positions: Tensor, length: Tensor) -> None:
        """Adds to x, which is [tokens, width]. The cache then holds `length` tokens."""
        w, config = self.layers[number], self.config
        keys, values = self.cache[number, 0], self.cache[number, 1]
        q = ptxgen.project_qkv(
            x, w["q"], w["k"], w["v"], positions, keys, values,
            norm=w["norm"], eps=config.eps, q_norm=w.get("q_norm"), k_norm=w.get("k_norm"),
            q_bias=w.get("q_bias"), k_bias=w.get("k_bias"), v_bias=w.get("v_bias"),
            frequencies=self.frequencies, interleaved=config.interleaved,
        )  # fmt: skip
        heads = ptxgen.empty(q.shape, self.dtype, self.device)
        ptxgen.attention(
            q.transpose(0, 1), keys.transpose(0, 1), values.transpose(0, 1),
            causal=True, window=config.windows[number], key_lengths=length,
            out=heads.transpose(0, 1),
        )  # fmt: skip
        ptxgen.linear(heads.view(len(x), -1), w["o"], w.get("o_bias"), residual=x, out=x)
        hidden = ptxgen.linear(
            x, w["gate"], up=w["up"], activation="silu", norm=w["mlp_norm"], eps=config.eps
        )
        ptxgen.linear(hidden, w["down"], residual=x, out=x)

    def read(self, tokens: Tensor, positions: Tensor, length: Tensor) -> None:
        """Takes the next tokens in, and leaves the logits of the one after them."""
        x = ptxgen.empty([len(tokens), self.words.shape[1]], self.dtype, self.device)
        ptxgen.embedding(self.words, tokens, out=x)
        for number in range(len(self.layers)):
            self.run_layer(number, x, positions, length)
        ptxgen.linear(x[-1:], self.head, norm=self.norm, eps=self.config.eps, out=self.logits)

    def generate(
        self, prompt: Sequence[int], temperature: float = 0, seed: int = 0
    ) -> Iterator[int]:
        def integers(values: Sequence[int]) -> Tensor:
            return ptxgen.tensor(values, "s32", self.device)

        def choose() -> None:
            ptxgen.sample(self.logits, temperature, seed=seed, offset=draws, out=token)

        token = integers([0])
        draws = integers([0]) if temperature else None
        counters = integers([len(prompt) - 1, len(prompt)])
        position, length = counters[:1], counters[1:]
        self.read(integers(prompt), integers(range(len(prompt))), length)
        choose()
        with self.device.capture() as step:
            ptxgen.advance(counters)
            self.read(token, position, length)
            choose()
        while True:
            yield int(token.numpy()[0])
            step.replay()

    def bytes_of_step(self, length: int) -> int:
        """The weights, keys and values that decoding a token must read."""
        weights = self.head.nbytes + sum(w.nbytes for layer in self.layers for w in layer.values())
        seen = sum(min(length, window or length) for window in self.config.windows)
        return int(weights + seen * self.cache[0, :, 0].nbytes)


def bandwidth_of(device: ptxgen.Device) -> float:
    """In bytes a second: a GPU's peak, or what the host reaches in a large copy."""
    if device.is_gpu:
        return device.bandwidth
    one, other = np.ones((2, 1 << 26), np.uint8)
    return 2 * one.nbytes / min(timeit.repeat(lambda: np.copyto(one, other), number=1, repeat=3))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="The capital of France is")
    add(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a Hub name, a folder or a GGUF file",
    )
    add("--tokenizer", help="a Hub name, a folder or a tokenizer.json, if not the model's own")
    add("--ids", help="token numbers such as 1,2,3 in place of a prompt; it then prints numbers")
    add("--tokens", type=int, default=40, help="the most to generate")
    add("--temperature", type=float, default=0, help="0 takes the likeliest token")
    add("--seed", type=int, default=0)
    add("--logits", type=Path, help="a .npy file for the logits that chose each token")
    add("--dtype", choices=["f32", "f16", "bf16"], help="default: bf16 on a GPU, else f32")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--arch", help="the target whose PTX runs, such as sm_90a")
    add("--processors", type=int, default=0, help="run on the CPU, as a GPU with this many SMs")
    add("--sanitize", action="store_true", help="run on the CPU, and stop at a race or a bad read")
    options = parser.parse_args()
    if options.tokens < 1 or not 0 <= options.temperature < np.inf or not 0 <= options.seed < 2**64:
        parser.error("--tokens must be 1 or more, and --temperature and --seed 0 or more")
    if options.ids is not None:
        numbers = options.ids.split(",")
        if not all(number.strip().isdecimal() for number in numbers):
            parser.error("--ids takes whole numbers with commas between them")
        options.ids = [int(number) for number in numbers]
    if options.logits and (options.logits.is_dir() or not options.logits.parent.is_dir()):
        parser.error(f"--logits needs a file in a folder that exists, not {options.logits}")
    return options


def save(path: Path, array: Any) -> None:
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            np.save(file, array)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def main(options: argparse.Namespace) -> None:
    # The model itself needs none of these packages.
    from checkpoints import open_checkpoint, read_tokenizer
    from tokenizers.decoders import DecodeStream
    from tqdm import tqdm

    device = ptxgen.Device(
        options.device, arch=options.arch, processors=options.processors, sanitize=options.sanitize
    )
    dtype = options.dtype or ("bf16" if device.is_gpu else "f32")
    checkpoint = open_checkpoint(options.model)
    prompt, tokenizer = options.ids, None
    if prompt is None:
        tokenizer = (
            read_tokenizer(options.tokenizer) if options.tokenizer else checkpoint.tokenizer()
        )
        prompt = tokenizer.encode(options.prompt).ids
    if not prompt:
        raise ValueError("the prompt is empty")
    capacity, most = len(prompt) + options.tokens - 1, checkpoint.config.most_tokens
    if capacity > most:
        raise ValueError(
            f"the prompt and --tokens need {capacity} positions, and the model has {most}"
        )
    progress = partial(tqdm, desc="loading", unit="layer", leave=False, disable=None)
    model = Llama(checkpoint, dtype, device, capacity, progress)
    if max(prompt) >= model.words.shape[0]:
        raise ValueError(f"there is no token {max(prompt)}; the model has {model.words.shape[0]}")

    text = DecodeStream(skip_special_tokens=True)

    def show(token: int, is_first: bool) -> None:
        piece = text.step(tokenizer, token) if tokenizer else f"{'' if is_first else ','}{token}"
        print(piece or "", end="", flush=True)

    for token in prompt if tokenizer else []:
        show(token, False)
    logits, times = [], [time.perf_counter()]
    for token in islice(model.generate(prompt, options.temperature, options.seed), options.tokens):
        times.append(time.perf_counter())
        if token < 0 or not options.temperature and np.isnan(model.logits[0, token].numpy()):
            raise ValueError(f"the logits are not numbers; the model may overflow {dtype}")
        if options.logits:
            logits.append(model.logits.numpy()[0])
        show(token, len(times) == 2)
        if tokenizer and token in checkpoint.config.end_tokens:
            break
    if options.logits:
        save(options.logits, np.stack(logits))

    first, *steps = np.diff(times)
    print(f"\n\n{dtype} on {device.label}: {device.name}")
    print(f"first token in {first:.3f} s, after a prompt of {len(prompt)}, compiling included")
    if steps:
        speed = len(steps) / sum(steps)
        traffic = speed * model.bytes_of_step(len(prompt) + len(steps) // 2 + 1)
        share = traffic / bandwidth_of(device)
        print(f"{speed:.1f} tokens a second")
        print(f"{traffic / 1e9:.1f} GB/s, {share:.0%} of the memory's bandwidth")


if __name__ == "__main__":
    try:
        main(parse_options())
    except (ptxgen.Error, ImportError, OSError, ValueError) as error:
        sys.exit(f"llama.py: error: {error}")
