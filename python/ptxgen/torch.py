"""ptxgen in PyTorch: `torch.ops.ptxgen`, an optimiser, and layers for an existing model.

With `transformers` installed, importing this also gives `attn_implementation="ptxgen"`.
"""

import importlib.util

from . import _torch_ops as _torch_ops
from ._torch_adamw import AdamW
from ._torch_layers import accelerate

if importlib.util.find_spec("transformers"):
    from . import _transformers as _transformers

__all__ = ["AdamW", "accelerate"]
