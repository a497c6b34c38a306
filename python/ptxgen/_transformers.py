"""Registers `attn_implementation="ptxgen"`."""

from typing import Any

from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from . import _ops
from ._errors import ArgumentError


def attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Any = None,
    position_bias: Any = None,
    **_: Any,
) -> tuple[Any, None]:
    """The mask holds any padding and window. Where it would be only causal, there is none."""
    if dropout:
        raise ArgumentError(
            "ptxgen's attention has no dropout; set the model's to 0, or call eval()"
        )
    if position_bias is not None:
        raise ArgumentError("ptxgen's attention takes no position bias")
    queries = query.shape[2]
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(is_causal and attention_mask is None and queries > 1)
    if causal:
        # The first query then lines up with the first key: any more keys are an empty cache's.
        key, value = key[:, :, :queries], value[:, :, :queries]
    result = _ops.attention(
        query,
        key,
        value,
        causal=causal,
        scale=scaling,
        softcap=softcap,
        sinks=None if s_aux is None else s_aux.float(),
        mask=None if attention_mask is None else attention_mask[..., : key.shape[2]],
    )
    return result.transpose(1, 2).contiguous(), None


AttentionInterface.register("ptxgen", attend)
AttentionMaskInterface.register("ptxgen", sdpa_mask)
