"""`ptxgen.torch.accelerate`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from . import _ops

_Model = TypeVar("_Model")
_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def align(parameter: Any) -> None:
    """Moves a parameter that is mapped from a file, where each call would have to copy it."""
    if parameter.data_ptr() % parameter.element_size():
        parameter.data = parameter.data.clone()


def _linear(module: Any, x: Any) -> Any:
    return _ops.linear(x, module.weight, module.bias)


def _transposed_linear(module: Any, x: Any) -> Any:
    return _ops.matmul(x, module.weight, bias=module.bias)


def _layer_norm(module: Any, x: Any) -> Any:
    return _ops.layer_norm(x, module.weight, module.bias, eps=module.eps)


def _rms_norm(module: Any, x: Any) -> Any:
    eps = torch.finfo(torch.float32).eps if module.eps is None else module.eps
    return _ops.rms_norm(x, module.weight, eps=eps)


def _llama_norm(module: Any, x: Any) -> Any:
    out = _ops.rms_norm(x, module.weight, eps=module.variance_epsilon)
    return out.to(torch.promote_types(x.dtype, module.weight.dtype))


def _is_llama_norm(module: Any) -> bool:
    """transformers has a copy of that class for each model, and some differ. So it is tried."""
    weight = getattr(module, "weight", None)
    if not type(module).__name__.endswith("RMSNorm") or not hasattr(module, "variance_epsilon"):
        return False
    if (
        weight is None
        or weight.dim() != 1
        or weight.is_meta
        or type(module).forward.__code__.co_argcount != 2
    ):
        return False
    x = torch.linspace(-1, 3, len(weight), device=weight.device)[None, None]
    trial = {"weight": x[0, 0].flip(0) + 2}
    with torch.no_grad():
        wanted = torch.nn.functional.rms_norm(
            x, weight.shape, trial["weight"], module.variance_epsilon
        )
        got = torch.func.functional_call(module, trial, (x,))
    return bool(torch.allclose(got, wanted, rtol=1e-4, atol=1e-6))


def _forward_for(module: Any) -> Callable[[Any, Any], Any] | None:
    """Only for the very classes, since a subclass may compute anything."""
    kind = type(module)
    if kind is torch.nn.Linear:
        return _linear
    if kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers."):
        return _transposed_linear
    if kind in (torch.nn.LayerNorm, torch.nn.RMSNorm) and len(module.normalized_shape) == 1:
        return _layer_norm if kind is torch.nn.LayerNorm else _rms_norm
    return _llama_norm if _is_llama_norm(module) else None


def accelerate(model: _Model) -> _Model:
    """Has a model's linear layers and norms run on ptxgen's kernels, and returns it.

    The modules stay, with their parameters, hooks and names. Those of other types than float32,
    float16 and bfloat16, and those whose `forward` something else has replaced, are left alone.
    """
    root: Any = model
    for module in root.modules():
        own = [*module.parameters(recurse=False)]
        is_plain = all(type(each) is torch.nn.Parameter and each.dtype in _TYPES for each in own)
        if is_plain and "forward" not in vars(module) and (forward := _forward_for(module)):
            module.forward = partial(forward, module)
            for each in own:
                align(each)
    return model
