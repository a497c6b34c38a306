"""Builds a tokenizer from what a GGUF file has under `tokenizer.ggml.`."""

from collections.abc import Mapping
from typing import Any

import gguf
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

Metadata = Mapping[str, Any]

# How each family cuts text into words, by GGUF's name for it.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = {"llama-bpe": WORDS % r"\p{N}{1,3}", "qwen2": WORDS % r"\p{N}", "smollm": r"\p{N}"}


def gguf_tokenizer(words: Metadata) -> Tokenizer:
    kind = words.get("pre") if words.get("model") == "gpt2" else words.get("model")
    if kind not in [*PATTERNS, "gpt-2", "llama"]:
        raise ValueError(f"the model's tokenizer is {kind}; name its own with --tokenizer")
    tokens = words["tokens"]
    numbers = {token: number for number, token in enumerate(tokens)}
    tokenizer = (
        sentencepiece(words, numbers) if kind == "llama" else byte_pairs(words, numbers, kind)
    )
    for token, role in zip(tokens, words["token_type"], strict=True):
        if role in [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]:
            is_special = role == gguf.TokenType.CONTROL
            tokenizer.add_tokens([AddedToken(token, special=is_special, normalized=False)])
    if words.get("add_bos_token", kind in ["llama", "llama-bpe"]):
        tokenizer.post_processor = processors.TemplateProcessing(
            single="start $A", special_tokens=[("start", words["bos_token_id"])]
        )
    return tokenizer


def byte_pairs(words: Metadata, numbers: dict[str, int], kind: str) -> Tokenizer:
    merges = [tuple(merge.split(" ")) for merge in words["merges"]]
    tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=kind == "llama-bpe"))
    cuts = [pre_tokenizers.Split(Regex(PATTERNS[kind]), "isolated")] if kind in PATTERNS else []
    as_bytes = pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=kind in ["gpt-2", "smollm"]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*cuts, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentencepiece(words: Metadata, numbers: dict[str, int]) -> Tokenizer:
    """It has scores for merges: any two pieces that make a third, the likeliest first."""
    scores = words["scores"]
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(numbers, key=lambda token: -scores[numbers[token]])
        for cut in range(1, len(token))
        if token[:cut] in numbers and token[cut:] in numbers
    ]
    tokenizer = Tokenizer(models.BPE(numbers, merges, byte_fallback=True))
    spaces = [normalizers.Replace(" ", "▁")]
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if words.get("add_space_prefix", True):
        spaces.append(normalizers.Prepend("▁"))
        steps.append(decoders.Strip(" ", left=1))
    tokenizer.normalizer = normalizers.Sequence(spaces)
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer
