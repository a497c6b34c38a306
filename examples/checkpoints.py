"""Reads a language model for llama.py: a Hub name, a folder of safetensors, or a GGUF file.

Tensors go by their names in Hugging Face's checkpoints, without "model." and ".weight".
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from gguf_tokenizer import gguf_tokenizer
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

import ptxgen


@dataclass(frozen=True)
class Config:
    heads: int
    kv_heads: int
    head_dim: int
    eps: float
    frequencies: NDArray[np.float64]
    windows: list[int]
    """For each layer, how many keys a query sees; 0 for all."""
    most_tokens: int
    end_tokens: frozenset[int] = frozenset()
    interleaved: bool = False


def usual_frequencies(base: float, head_dim: int) -> NDArray[np.float64]:
    return np.power(base, -np.arange(0, head_dim, 2) / head_dim)


class Checkpoint(ABC):
    config: Config

    @abstractmethod
    def has(self, name: str, part: str = "weight") -> bool: ...

    @abstractmethod
    def read(self, name: str, part: str, device: ptxgen.Device) -> NDArray[Any] | ptxgen.Quantized:
        """Floats for the caller to convert, or a quantised matrix that is on the device already."""

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...


class Settings(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise ValueError(f"the model's settings have no {key}")


def require(what: str, value: object, *known: object) -> None:
    if value not in known:
        raise ValueError(f"the model's {what} is {value}, and not {' or '.join(map(str, known))}")


def scaled(frequencies: NDArray[np.float64], rope: Settings) -> NDArray[np.float64]:
    kind = rope.get("rope_type", rope.get("type", "default"))
    require("RoPE scaling", kind, "default", "linear", "llama3")
    if kind == "default":
        return frequencies
    kept = 0.0
    if kind == "llama3":  # It keeps the pairs that turned often in the first context.
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(frequencies * (kept + (1 - kept) / rope["factor"]))


def read_json(path: Path) -> Settings:
    try:
        return Settings(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


# What `transformers` takes for the settings that a config.json leaves out.
QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "sliding_window": 4096},
    "qwen2": QWEN,
    "qwen3": QWEN | {"head_dim": 128},
}


class Safetensors(Checkpoint):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        settings = read_json(folder / "config.json")
        require("architecture", settings["model_type"], *DEFAULTS)
        settings = Settings(DEFAULTS[settings["model_type"]] | settings)
        require("activation", settings.get("hidden_act", "silu"), "silu", "swish")
        if packing := settings.get("quantization_config"):
            require("quantisation", packing.get("quant_method"), "awq", "gptq")
            require("number of bits", packing.get("bits"), 4)
            layout = packing.get("version") or packing.get("checkpoint_format") or "gptq"
            require("layout", layout.lower(), "gemm", "gptq")
        self.is_awq = bool(packing and packing["quant_method"] == "awq")
        self.config = self.config_from(settings)

        # A folder may hold the same weights twice, so an index has the last word.
        index = folder / "model.safetensors.index.json"
        names = read_json(index)["weight_map"].values() if index.exists() else []
        paths = sorted({folder / name for name in names} or folder.glob("model*.safetensors"))
        if not paths:
            raise ValueError(f"{folder} has no model.safetensors")
        self.files = {}
        for path in paths:
            try:
                file = safe_open(path, "numpy")
            except SafetensorError as error:
                raise ValueError(f"{path} cannot be read: {error}") from None
            self.files.update({key.removeprefix("model."): (file, key) for key in file.keys()})  # noqa: SIM118
        # A tied matrix may be stored under either name. If both are there, each is used.
        self.is_tied = settings.get("tie_word_embeddings", False)
        if self.is_tied and "embed_tokens.weight" not in self.files and self.has("lm_head"):
            self.files["embed_tokens.weight"] = self.files.pop("lm_head.weight")

    def config_from(self, settings: Settings) -> Config:
        heads, layers = settings["num_attention_heads"], settings["num_hidden_layers"]
        head_dim = settings.get("head_dim") or settings["hidden_size"] // heads
        rope = Settings(settings.get("rope_scaling") or settings.get("rope_parameters") or {})
        base = rope.get("rope_theta") or settings.get("rope_theta", 10000)
        has_windows = settings["model_type"] == "mistral" or settings.get("use_sliding_window")
        window = (settings.get("sliding_window") or 0) if has_windows else 0
        kinds = settings.get("layer_types") or [
            "sliding" if layer >= settings.get("max_window_layers", 0) else "full"
            for layer in range(layers)
        ]
        generation = self.folder / "generation_config.json"
        ends = read_json(generation) if generation.exists() else settings
        return Config(
            heads=heads,
            kv_heads=settings.get("num_key_value_heads") or heads,
            head_dim=head_dim,
            eps=settings.get("rms_norm_eps", 1e-6),
            frequencies=scaled(usual_frequencies(base, head_dim), rope),
            windows=[window if kind.startswith("sliding") else 0 for kind in kinds],
            most_tokens=settings["max_position_embeddings"],
            end_tokens=frozenset(np.ravel(ends.get("eos_token_id", [])).tolist()),
        )

    def has(self, name: str, part: str = "weight") -> bool:
        is_needed = (name, part) == ("lm_head", "weight") and not self.is_tied
        return is_needed or f"{name}.{part}" in self.files

    def array(self, name: str) -> Any:
        if name not in self.files:
            raise ValueError(f"the model has no {name}")
        file, key = self.files[name]
        require(f"type of {name}", file.get_slice(key).get_dtype(), "F32", "F16", "BF16", "I32")
        return file.get_tensor(key)

    def read(self, name: str, part: str, device: ptxgen.Device) -> NDArray[Any] | ptxgen.Quantized:
        if part != "weight" or not self.has(name, "qweight"):
            return np.asarray(self.array(f"{name}.{part}"))
        codes, zeros, scales = (self.array(f"{name}.{p}") for p in ["qweight", "qzeros", "scales"])
        if self.is_awq:
            return ptxgen.Quantized.from_awq(codes, zeros, scales, device=device)
        groups = self.array(f"{name}.g_idx") if self.has(name, "g_idx") else None
        return ptxgen.Quantized.from_gptq(codes, zeros, scales, groups, device=device)

    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.folder)


def settings_in(file: gguf.GGUFReader, prefix: str) -> Settings:
    fields = (field for name, field in file.fields.items() if name.startswith(prefix))
    return Settings({field.name.removeprefix(prefix): field.contents() for field in fields})


class Gguf(Checkpoint):
    def __init__(self, path: Path) -> None:
        try:
            self.file = gguf.GGUFReader(path)
        except (ValueError, IndexError, KeyError) as error:
            raise ValueError(f"{path} is not a whole GGUF file: {error}") from None
        self.tensors = {tensor.name: tensor for tensor in self.file.tensors}
        family = settings_in(self.file, "general.")["architecture"]
        require("architecture", family, "llama", "qwen2", "qwen3")
        require("number of files", settings_in(self.file, "split.").get("count") or 1, 1)
        own = settings_in(self.file, f"{family}.")
        require("number of experts", own.get("expert_count", 0), 0)
        heads, layers = own["attention.head_count"], own["block_count"]
        head_dim = own.get("attention.key_length") or own["embedding_length"] // heads
        require("width of RoPE", own.get("rope.dimension_count", head_dim), head_dim)
        frequencies = usual_frequencies(own.get("rope.freq_base", 10000), head_dim)
        if "rope_freqs.weight" in self.tensors:
            frequencies /= self.tensors["rope_freqs.weight"].data
        if (kind := own.get("rope.scaling.type", "none")) != "none":
            frequencies = scaled(
                frequencies, Settings(type=kind, factor=own["rope.scaling.factor"])
            )
        self.words = settings_in(self.file, "tokenizer.ggml.")
        ends = [f"{kind}_token_id" for kind in ["eos", "eot", "eom"]]
        self.names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
        self.config = Config(
            heads=heads,
            kv_heads=own.get("attention.head_count_kv", heads),
            head_dim=head_dim,
            eps=own["attention.layer_norm_rms_epsilon"],
            frequencies=frequencies,
            windows=[own.get("attention.sliding_window", 0)] * layers,
            most_tokens=own["context_length"],
            end_tokens=frozenset(self.words[key] for key in ends if key in self.words),
            interleaved=family == "llama",  # The converter reorders the rows of q and k.
        )

    def name_of(self, name: str, part: str) -> str:
        return f"{self.names.get_name(name if name == 'lm_head' else f'model.{name}')}.{part}"

    def has(self, name: str, part: str = "weight") -> bool:
        return self.name_of(name, part) in self.tensors

    def read(self, name: str, part: str, device: ptxgen.Device) -> NDArray[Any] | ptxgen.Quantized:
        if not self.has(name, part):
            raise ValueError(f"the model has no {self.name_of(name, part)}")
        tensor = self.tensors[self.name_of(name, part)]
        kind = tensor.tensor_type.name
        if kind in ["F32", "F16", "BF16"]:
            own = ml_dtypes.bfloat16 if kind == "BF16" else tensor.data.dtype
            return np.asarray(tensor.data.view(own))
        return ptxgen.Quantized.from_gguf(tensor.data, kind, device=device)

    def tokenizer(self) -> Tokenizer:
        return gguf_tokenizer(self.words)


def fetch(name: str, *files: str) -> Path:
    """The file or folder itself, or the folder of a download from the Hub."""
    if Path(name).exists():
        return Path(name)
    if name.endswith((".gguf", ".json")) or name.startswith((".", "/")) or name.count("/") > 1:
        raise ValueError(f"there is no file or folder {name}")
    return Path(snapshot_download(name, allow_patterns=list(files)))


def read_tokenizer(name: str | Path) -> Tokenizer:
    path = fetch(str(name), "tokenizer.json")
    path = path / "tokenizer.json" if path.is_dir() else path
    text = path.read_text(encoding="utf-8-sig")
    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # It raises nothing narrower.
        raise ValueError(f"{path} is not a tokenizer: {error}") from None


def open_checkpoint(name: str) -> Checkpoint:
    path = fetch(name, "*config.json", "tokenizer.json", "model*.safetensors*")
    return Safetensors(path) if path.is_dir() else Gguf(path)
