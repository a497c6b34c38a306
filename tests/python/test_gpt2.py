"""examples/gpt2.py beside `transformers`, on whichever device there is."""

import importlib.util
import json
import os
import re
import sys
from itertools import islice

import numpy as np
import pytest
from harness import ROOT, call

import ptxgen

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

SCRIPT = ROOT / "examples" / "gpt2.py"
specification = importlib.util.spec_from_file_location("gpt2", SCRIPT)
gpt2 = importlib.util.module_from_spec(specification)
specification.loader.exec_module(gpt2)

PROMPT = "The quick brown fox jumps over the lazy dog, and then it decides that it is time to"
# Over 300 of GPT-2's tokens.
LONG_PROMPT = """\
The lighthouse at the end of the northern pier had been dark for eleven years when the harbour \
board finally agreed to repair it. Nobody in the town could remember who held the key, so the \
first morning was spent taking the door off its hinges. Inside, the workers found a table, two \
chairs, a stack of damp logbooks, and a kettle that still had water in it. The stairs were sound, \
but the rail had rusted through in three places, and the foreman would let only one person climb \
at a time. At the top, the great lens stood under a sheet, exactly as the last keeper had left it. \
It was made of more than two hundred pieces of glass, and not one of them was cracked.

The repairs took the whole summer. An electrician came from the city every Tuesday, and a retired \
teacher dried the logbooks page by page in her kitchen. She read them as she went. Most entries \
gave only the wind, the weather and the ships that had passed, but now and then the keeper had \
added a line about his daughter, his garden, or a seal that slept on the rocks below. By September \
she had typed out all forty years, and the library had promised to keep a copy. The fishermen, who \
had said from the start that their instruments made a lighthouse useless, began to stop by in the \
evenings to ask how the work was going. On the night that the lamp was to be lit again, almost \
everyone in the town walked down to the water, and the children were allowed to stay up late to \
see it. The mayor had written a speech, but the wind was so strong that nobody could hear a word."""
HUB = pytest.mark.skipif("PTXGEN_TEST_HUB" not in os.environ, reason="only test-models downloads")


def greedy(reference, prompt, count=20):
    """The prompt with that many more tokens, and the logits after each."""
    tokens = list(prompt)
    with torch.no_grad():
        while True:
            logits = reference(torch.tensor([tokens])).logits[0].numpy()
            if len(tokens) == len(prompt) + count:
                return tokens, logits
            tokens.append(int(logits[-1].argmax()))


def logits_of(model, tokens, prompt_length):
    """The prompt is read at once, and each later token through the cache."""
    model.length = 0
    steps = [tokens[:prompt_length], *([token] for token in tokens[prompt_length:])]
    return np.concatenate([model.logits(model.read(step)) for step in steps])


def random_model(folder, **options):
    """Saves a small GPT-2 whose tokens are bytes."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 257, "n_positions": 128, "n_embd": 128, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes | options, bos_token_id=256, eos_token_id=256)
    model = transformers.GPT2LMHeadModel(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)

    byte_level = tokenizers.pre_tokenizers.ByteLevel
    letters = [*sorted(byte_level.alphabet()), "<|endoftext|>"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: i for i, c in enumerate(letters)}, [])
    )
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model, tokenizer.encode(PROMPT).ids


def compare(folder, reference, prompt, half_limit):
    device = ptxgen.Device()
    tokens, wanted = greedy(reference, prompt)
    errors = {}
    for dtype in ("f32", "f16"):
        model = gpt2.Gpt2(folder, dtype, device)
        errors[dtype] = np.abs(logits_of(model, tokens, len(prompt)) - wanted).max()
        generated = list(islice(model.generate(prompt), 20))
        same = sum(np.equal(generated, tokens[len(prompt) :]))
        print(
            f"{dtype} on {device.name}: logits of up to {np.abs(wanted).max():.1f} are within "
            f"{errors[dtype]:.2g}, and {same} of 20 greedy tokens are the same"
        )
        assert same == 20 or dtype != "f32"
    assert errors["f32"] <= 1e-3
    assert errors["f16"] <= half_limit * np.abs(wanted).max()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "activation_function": "gelu",
            "n_inner": 200,
            "scale_attn_by_inverse_layer_idx": True,
            "tie_word_embeddings": False,
        },
    ],
)
def test_a_random_model(tmp_path, options):
    compare(tmp_path, *random_model(tmp_path, **options), half_limit=4e-3)


@HUB
def test_distilgpt2():
    folder = gpt2.folder_of("distilbert/distilgpt2")
    prompt = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
    compare(folder, transformers.GPT2LMHeadModel.from_pretrained(folder), prompt, half_limit=4e-3)


def check_as_an_h100(folder, reference, count):
    """Runs the script in f16 on a prompt of 300 tokens, with the sanitizer."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(LONG_PROMPT).ids[:300]
    tokens, _ = greedy(reference, prompt, count)
    h100 = ["--arch", "sm_90a", "--processors", 132, "--sanitize", "--trace"]
    words = ["--model", folder, "--dtype", "f16", "--tokens", count, *h100]
    printed = call(sys.executable, SCRIPT, tokenizer.decode(prompt), *words).stdout
    print(printed)
    text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
    assert printed.startswith(f"{text}\n\nf16 on cpu")
    assert "\n300 tokens of prompt" in printed
    for launch in [
        "gemm +wgmma",
        "flash_attention_causal +wgmma",
        "flash_attention_causal +mma.sync",
    ]:
        assert re.search(rf"\d  {launch} ", printed)


def test_a_random_model_on_the_kernels_of_an_h100(tmp_path):
    reference, _ = random_model(tmp_path, n_positions=320)
    check_as_an_h100(tmp_path, reference, count=8)


@HUB
def test_distilgpt2_on_the_kernels_of_an_h100():
    folder = gpt2.folder_of("distilbert/distilgpt2")
    check_as_an_h100(folder, transformers.GPT2LMHeadModel.from_pretrained(folder), count=20)


def test_the_script(tmp_path):
    random_model(tmp_path)

    def run(*words, **options):
        return call(sys.executable, SCRIPT, "--model", tmp_path, *words, **options)

    # It stops where the positions end.
    printed = run(PROMPT, "--tokens", 999).stdout
    assert printed.startswith(PROMPT)
    assert re.search(rf"{128 - len(PROMPT)} more at [\d.]+ tokens per second", printed)
    assert re.search(r"\d+ kernels compiled: .*gemm.*flash_attention", printed)

    assert "sm_90x" in run("--arch", "sm_90x", status=1).stderr
    assert "prompt is empty" in run("", status=1).stderr
    assert "takes 128 tokens, not 200" in run("x" * 200, status=1).stderr
    (tmp_path / "model.safetensors").write_text("cut short")
    assert "model.safetensors cannot be read" in run(status=1).stderr
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    assert "a llama, not a gpt2" in run(status=1).stderr
