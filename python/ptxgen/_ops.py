"""The ops, which go through PyTorch's dispatcher when that has to see them."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _core
from ._errors import ArgumentError

_F = TypeVar("_F", bound=Callable[..., Any])


def _routed(compiled: _F) -> _F:
    """torch.compile can follow this function, and could not follow the compiled one."""
    name = compiled.__name__

    def op(*args: Any, **keywords: Any) -> Any:
        if "torch" not in sys.modules:
            return compiled(*args, **keywords)
        torch = sys.modules["torch"]
        if not (torch.compiler.is_dynamo_compiling() or torch._C._is_any_autocast_enabled()):
            try:
                return compiled(*args, **keywords)
            except ArgumentError:
                # A tensor that autograd or a tracer follows is refused before anything runs.
                from ptxgen import _torch_calls

                if not _torch_calls.must_dispatch(args, keywords):
                    raise
        from ptxgen import _torch_calls

        return _torch_calls.dispatch(name, args, keywords)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = compiled.__doc__
    return cast(_F, op)


advance = _routed(_core.advance)
argmax = _routed(_core.argmax)
attention = _routed(_core.attention)
batch_norm = _routed(_core.batch_norm)
bias_activation = _routed(_core.bias_activation)
copy = _routed(_core.copy)
cross_entropy = _routed(_core.cross_entropy)
embedding = _routed(_core.embedding)
grouped_matmul = _routed(_core.grouped_matmul)
layer_norm = _routed(_core.layer_norm)
linear = _routed(_core.linear)
linear_cross_entropy = _routed(_core.linear_cross_entropy)
matmul = _routed(_core.matmul)
packed_attention = _routed(_core.packed_attention)
project_qkv = _routed(_core.project_qkv)
rms_norm = _routed(_core.rms_norm)
rope = _routed(_core.rope)
sample = _routed(_core.sample)
scaled_matmul = _routed(_core.scaled_matmul)
softmax = _routed(_core.softmax)
