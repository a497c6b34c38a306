"""`attn_implementation="ptxgen"`, `accelerate` and examples/finetune.py, beside transformers."""

import copy
import os
import runpy
import sys
from pathlib import Path

import pytest
from harness import ROOT, call

import ptxgen

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("ptxgen.torch").accelerate

SCRIPT = ROOT / "examples" / "finetune.py"
needs_hub = pytest.mark.skipif(
    "PTXGEN_TEST_HUB" not in os.environ, reason="make test-models runs it"
)

SIZES = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.2,
    "pad_token_id": 0,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SIZES),
    "mistral": lambda: transformers.MistralConfig(**SIZES, sliding_window=5),
    "gemma2": lambda: transformers.Gemma2Config(
        **SIZES, sliding_window=5, attn_logit_softcapping=2.0
    ),
    "gpt2": lambda: transformers.GPT2Config(
        vocab_size=99, n_embd=64, n_layer=2, n_head=4, attn_pdrop=0, resid_pdrop=0, embd_pdrop=0
    ),
}


def ours_from(model):
    ours = accelerate(copy.deepcopy(model))
    ours.set_attn_implementation("ptxgen")
    return ours


@pytest.fixture(params=CONFIGS)
def pair(request):
    torch.manual_seed(0)
    config = CONFIGS[request.param]()
    theirs = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return ours_from(theirs).eval(), theirs.eval()


def batch(padding):
    ids = torch.randint(3, 99, (2, 12))
    return {
        "input_ids": ids,
        "attention_mask": (torch.arange(12) >= torch.tensor([[0], [padding]])).long(),
    }


@pytest.mark.parametrize("padding", [0, 4])
def test_the_gradients_agree(pair, padding):
    inputs = batch(padding)
    labels = inputs["input_ids"].masked_fill(torch.arange(12) <= padding, -100)
    with ptxgen.trace() as launches:
        ours, theirs = (
            torch.autograd.grad(each(**inputs, labels=labels).loss, [*each.parameters()])
            for each in pair
        )
    assert [each.name for each in launches].count("attention_backward_dq") == 2
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("padding", [0, 4])
def test_generate(pair, padding, cache):
    options = batch(padding) | {
        "max_new_tokens": 8,
        "do_sample": False,
        "cache_implementation": cache,
    }
    assert torch.equal(*(each.generate(**options, disable_compile=True) for each in pair))


def test_a_whole_model_compiles(pair):
    ours, theirs = pair
    ids = batch(0)["input_ids"]
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        *(each(ids, use_cache=False).logits for each in (compiled, theirs)), atol=1e-4, rtol=0
    )


def test_dropout_is_refused():
    model = ours_from(
        transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, attention_dropout=0.1))
    )
    with pytest.raises(ptxgen.ArgumentError, match="no dropout"):
        model.train()(**batch(0))


@needs_hub
def test_smollm2_generates_the_same_tokens_for_a_left_padded_batch():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    prompts = ["The capital of France is", "Once upon a time, in a small town by the sea, there"]
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    assert not inputs["attention_mask"].all()
    load = transformers.AutoModelForCausalLM.from_pretrained
    ours = accelerate(load(name, dtype=torch.float32, attn_implementation="ptxgen"))
    theirs = load(name, dtype=torch.float32)
    with ptxgen.trace() as launches:
        tokens = [
            each.generate(**inputs, max_new_tokens=16, do_sample=False) for each in (ours, theirs)
        ]
    assert torch.equal(*tokens)
    assert sum(each.name.startswith("flash_attention") for each in launches) == 16 * 30


@needs_hub
def test_fine_tuning_follows_pytorch():
    finetune = runpy.run_path(str(SCRIPT))
    ours, tokenizer = finetune["load"]("distilbert/distilgpt2")
    theirs = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    batches = [
        *finetune["batches_of"](tokenizer((ROOT / "LICENSE").read_text()).input_ids, 2, 16, 20)
    ]
    optimizer, wanted = torch.optim.AdamW(theirs.parameters(), 5e-5), []
    for ids in batches:
        loss = theirs(ids, labels=ids).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimizer.step()
        wanted.append(loss.item())
    got = [*finetune["train"](ours, batches, 5e-5)]
    apart = max(abs(a - b) for a, b in zip(got, wanted))
    print(f"from {got[0]:.3f} to {got[-1]:.3f}, at most {apart:.1e} apart")
    assert got == pytest.approx(wanted, abs=1e-3)


@needs_hub
def test_the_example_as_a_command():
    env = {"PYTHONPATH": str(Path(ptxgen.__file__).parents[1])}
    Path("text.txt").write_text("Ça va très bien. " * 9, encoding="utf-8-sig")
    options = ["--steps", 2, "--batch", 1, "--length", 8]
    call(sys.executable, SCRIPT, "text.txt", *options, "--save", "tuned", env=env)
    assert Path("loss.png").read_bytes().startswith(b"\x89PNG")
    assert transformers.AutoModelForCausalLM.from_pretrained("tuned").config.n_layer == 6
    assert (
        "too short"
        in call(sys.executable, SCRIPT, "text.txt", "--length", 500, status=2, env=env).stderr
    )
