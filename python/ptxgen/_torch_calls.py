"""Turns a call of `ptxgen.matmul` and its like into one of `torch.ops.ptxgen`.

torch.compile follows `dispatch`, so that keeps to plain Python.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import _core
from ._errors import ShapeError
from ._frameworks import PyTorch
from ._records import Constant
from ._torch_ops import DEVICES, HOOKS, OPS

_framework = PyTorch()
_PLAIN = (torch.Tensor, int, float, str, type(None), _core.Device)


def _plain(value: Any) -> Any:
    return value.array if isinstance(value, Constant) else value


def _can_dispatch(args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Not with a hook, quantised weights, or another library's array."""
    values = [_plain(each) for each in [*args, *keywords.values()]]
    has_tensors = any(isinstance(each, torch.Tensor) for each in values)
    return has_tensors and all(isinstance(each, _PLAIN) for each in values)


def must_dispatch(args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    tensors = [
        each for each in map(_plain, [*args, *keywords.values()]) if isinstance(each, torch.Tensor)
    ]
    return (
        _can_dispatch(args, keywords)
        and any(map(_framework.follower_of, tensors))
        and not any(map(_framework.has_tangent, tensors))
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _key_of(device: _core.Device, identity: int) -> str:
    """torch.compile guards the identity, and would not guard the device."""
    DEVICES[f"#{identity}"] = device
    return f"#{identity}"


def _write(name: str, keyword: str, to: Any, value: Any) -> None:
    if to.shape != value.shape:
        raise ShapeError(f"{name}: {keyword} must have shape {[*value.shape]}, not {[*to.shape]}")
    to.copy_(value)


def dispatch(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    op = OPS[name]
    given = dict(zip(op.keywords, args, strict=False))
    is_sound = len(args) <= op.positional and all(
        each in op.keywords and each not in given for each in keywords
    )
    if not is_sound or not _can_dispatch(args, keywords):
        return op.compiled(*args, **keywords)
    given = {
        key: _plain(value)
        for key, value in {**given, **keywords}.items()
        if value is not None and key not in HOOKS
    }
    out = given.pop("out", None)
    second = given.pop(op.second, None) if op.second else None
    if out is not None:
        given["dtype"] = out.dtype
        if name == "copy":
            given["x"] = given["x"].expand(out.shape)
    if second is not None and op.second == "sum":
        given["sum_dtype"] = second.dtype
    if isinstance(given.get("device"), _core.Device):
        given["device"] = _key_of(given["device"], id(given["device"]))

    result = getattr(torch.ops.ptxgen, name)(**given)
    if op.second:
        result, made = result
        if second is not None:
            _write(name, op.second, second, made)
    if out is None:
        return result
    _write(name, "out", out, result)
    return out
