"""examples/llama.py beside `transformers` and llama.cpp, on whichever device there is."""

import importlib
import json
import os
import re
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, call
from weights import int4_tensors

import ptxgen

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
gguf = pytest.importorskip("gguf")
safetensors = pytest.importorskip("safetensors.numpy")

sys.path.append(str(ROOT / "examples"))
llama, checkpoints = map(importlib.import_module, ["llama", "checkpoints"])

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three primary colours of light are"
LLAMA_CPP = Path(os.environ.get("PTXGEN_TEST_LLAMA_CPP", ""))
HUB = pytest.mark.skipif("PTXGEN_TEST_HUB" not in os.environ, reason="only test-models downloads")


def run(*words, **options):
    return call(sys.executable, ROOT / "examples" / "llama.py", *words, **options)


def error_of(path, reference, prompt, count=6, dtype="f32", device=None):
    """The largest error of the logits that choose so many tokens, over the largest logit."""
    checkpoint = checkpoints.open_checkpoint(str(path))
    model = llama.Llama(checkpoint, dtype, device or ptxgen.Device(), len(prompt) + count)
    steps = [(token, model.logits.numpy()[0]) for token in islice(model.generate(prompt), count)]
    tokens, logits = zip(*steps, strict=True)
    assert list(tokens) == np.argmax(logits, -1).tolist()
    with torch.no_grad():
        wanted = reference(torch.tensor([[*prompt, *tokens[:-1]]])).logits[0, -count:].numpy()
    error = np.abs(logits - wanted).max() / np.abs(wanted).max()
    print(f"{Path(path).name} in {dtype}: {error:.1e} of the largest logit")
    return error


def random_model(family, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "hidden_size": 128, "intermediate_size": 256}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


LLAMA_3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0}
LLAMA_3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    "family, options",
    [
        ("llama", {"rope_parameters": LLAMA_3, "tie_word_embeddings": True}),
        ("llama", {"attention_bias": True}),
        ("mistral", {"sliding_window": 7}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
        ("qwen3", {"head_dim": 64}),
    ],
)
def test_a_random_model_in_shards(tmp_path, family, options):
    reference = random_model(family, **options)
    reference.save_pretrained(tmp_path, max_shard_size="300KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert error_of(tmp_path, reference, range(40, 80)) <= 1e-4
    h100 = ptxgen.Device("cpu", arch="sm_90a", processors=132, sanitize=True)
    assert error_of(tmp_path, reference, range(300), 3, "f16", h100) <= 1e-2


@pytest.mark.parametrize("format", ["awq", "gptq", "gptq-act-order"])
def test_a_random_model_in_int4(tmp_path, format):
    reference, rng = random_model("qwen2"), np.random.default_rng(0)
    reference.save_pretrained(tmp_path)
    tensors = safetensors.load_file(tmp_path / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        packed, values = int4_tensors(format, *tensors.pop(name).shape, rng, group=32)
        tensors |= {name.replace("weight", part): each.copy() for part, each in packed.items()}
        reference.get_parameter(name).data = torch.tensor(values).float()
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    change(tmp_path, quantization_config={"quant_method": format.split("-")[0], "bits": 4})
    assert error_of(tmp_path, reference, range(20)) <= 1e-4


def change(folder, *dropped, **settings):
    file = folder / "config.json"
    kept = {key: value for key, value in json.loads(file.read_text()).items() if key not in dropped}
    file.write_text(json.dumps(kept | settings))


@pytest.mark.parametrize(
    "family, dropped, settings",
    [
        ("llama", [], {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
        ("llama", ["rope_parameters"], {"rope_theta": 99.0, "tie_word_embeddings": True}),
        ("llama", ["max_position_embeddings", "rms_norm_eps"], {"hidden_act": "swish"}),
        (
            "qwen2",
            ["layer_types", "max_window_layers"],
            {"use_sliding_window": True, "sliding_window": 3},
        ),
    ],
)
def test_a_config_means_what_it_does_to_transformers(tmp_path, family, dropped, settings):
    random_model(family, rope_parameters={"rope_theta": 500.0}).save_pretrained(tmp_path)
    change(tmp_path, *dropped, **settings)
    assert error_of(tmp_path, in_transformers(tmp_path), range(20), 2) <= 1e-4


def test_the_script(tmp_path):
    random_model("llama", max_position_embeddings=64).save_pretrained(tmp_path)
    printed = run("--model", tmp_path, "--ids", "1,2", "--tokens", 3, "--logits", "l.npy").stdout
    assert printed.startswith(",".join(map(str, np.load("l.npy").argmax(-1))) + "\n")
    assert re.search(r"first token in .*\n.* tokens a second\n.*% of the memory's", printed)

    def refusal(*words):
        return run("--model", tmp_path, "--ids", 1, *words, status=1).stderr

    assert "no token 300" in refusal("--ids", 300)
    assert "need 65 positions, and the model has 64" in refusal("--tokens", 65)
    assert "there is no file or folder" in refusal("--model", "absent.gguf")
    assert "is not a whole GGUF file" in refusal("--model", "l.npy")
    change(tmp_path, rope_parameters={"rope_type": "yarn"})
    assert "RoPE scaling is yarn" in refusal()
    change(tmp_path, quantization_config={"quant_method": "bitsandbytes"})
    assert "quantisation is bitsandbytes" in refusal()
    change(tmp_path, model_type="gemma")
    assert "architecture is gemma" in refusal()
    (tmp_path / "config.json").write_text("")
    assert "config.json cannot be read" in refusal()


@pytest.fixture(scope="module")
def smol():
    """Its folder, and the prompt's tokens."""
    folder = checkpoints.fetch(SMOL, "*.json", "*.safetensors", "merges.txt")
    return folder, checkpoints.read_tokenizer(folder).encode(PROMPT).ids


def in_transformers(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)


@pytest.fixture(scope="module")
def smol_files(smol, tmp_path_factory):
    """By llama.cpp's name for the format."""
    folder = tmp_path_factory.mktemp("gguf")
    whole = folder / "BF16.gguf"
    call(sys.executable, LLAMA_CPP / "convert_hf_to_gguf.py", smol[0], "--outfile", whole)
    for format in ["Q8_0", "Q4_K_M"]:
        call(LLAMA_CPP / "bin" / "llama-quantize", whole, folder / f"{format}.gguf", format)
    return {file.stem: file for file in folder.iterdir()}


@HUB
def test_smollm2(smol):
    folder, prompt = smol
    assert error_of(folder, in_transformers(folder), prompt) <= 1e-4


@HUB
@pytest.mark.parametrize("format", ["BF16", "Q8_0", "Q4_K_M"])
def test_a_gguf_file_gives_the_logits_of_its_dequantised_weights(smol, smol_files, format):
    file = smol_files[format]
    assert error_of(file, in_transformers(file.parent, gguf_file=file.name), smol[1]) <= 1e-4


@HUB
def test_q8_0_gives_the_text_of_llama_cpp(smol_files):
    file = smol_files["Q8_0"]
    theirs = call(LLAMA_CPP / "bin" / "llama-simple", "-m", file, "-n", 12, PROMPT).stdout
    ours = run(PROMPT, "--model", file, "--tokens", 12, "--dtype", "f32").stdout
    print(ours)
    assert len(theirs) > len(PROMPT) + 12 and ours.startswith(theirs.rstrip() + "\n")


@HUB
@pytest.mark.parametrize("kind", ["gpt-2", "llama-bpe", "llama-spm", "qwen2"])
def test_a_tokenizer_from_gguf_gives_the_tokens_of_llama_cpp(kind):
    path = LLAMA_CPP / "models" / f"ggml-vocab-{kind}.gguf"
    tokenizer = checkpoints.gguf_tokenizer(
        checkpoints.settings_in(gguf.GGUFReader(path), "tokenizer.ggml.")
    )
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    for text, line in zip(texts, Path(f"{path}.out").read_text().splitlines(), strict=False):
        tokens = tokenizer.encode(text, add_special_tokens=False).ids
        assert tokens == list(map(int, line.split())), text
        assert tokenizer.decode(tokens) == text


def decoding(file, prompt, **options):
    """The model on an H100's kernels, and its tokens after the first."""
    h100 = ptxgen.Device("cpu", arch="sm_90a", processors=132, **options)
    model = llama.Llama(checkpoints.open_checkpoint(str(file)), "bf16", h100, 512)
    tokens = model.generate(prompt)
    with ptxgen.trace() as launches:
        next(tokens)
    return model, tokens, launches


@HUB
@pytest.mark.parametrize("format", ["BF16", "Q4_K_M"])
def test_a_token_is_one_replay_with_the_sanitizer_silent(smol, smol_files, format):
    _, tokens, launches = decoding(smol_files[format], smol[1], sanitize=True)
    step = launches[[launch.name for launch in launches].index("advance") :]
    print(f"{len(step)} launches of {len({launch.ptx for launch in step})} kernels")
    assert len(step) <= 155
    ptxgen.clear_kernel_cache()
    with ptxgen.trace() as later:
        assert len(list(islice(tokens, 2))) == 2
    assert later == [] and ptxgen.cached_kernels() == []


@HUB
@pytest.mark.parametrize("format, with_norms", [("BF16", 1.05), ("Q8_0", 1.05), ("Q4_K_M", 1.06)])
def test_a_token_reads_its_weights_and_cache_once(smol, smol_files, format, with_norms):
    model, tokens, _ = decoding(smol_files[format], smol[1], profile=True)

    def loaded():
        """Matrices, keys and values come by cp.async. Half the scalars are the norms' weights."""
        lines = model.device.profile()
        kinds = ["cp.async", "ld.global.b16"]
        moved = [sum(x.global_bytes_moved for x in lines if kind in x.text) for kind in kinds]
        return np.divide(moved, [1, 2])

    before = loaded()
    next(tokens)
    copies, norms = (loaded() - before) / model.bytes_of_step(len(smol[1]) + 1)
    print(f"{copies:.3f} times their bytes, and {norms:.3f} for each block's reading of a norm")
    assert 0.99 <= copies <= 1.05 and 0 < norms <= with_norms - copies
