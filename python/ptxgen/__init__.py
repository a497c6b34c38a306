"""PTX kernels generated at run time, and an interpreter that runs any PTX without a GPU.

The ops take NumPy arrays, PyTorch tensors, CuPy arrays or this module's own tensors, run where
the arrays are, and return the same kind:

    c = ptxgen.matmul(a, b)
"""

from ._core import (
    Device,
    Launch,
    Program,
    Tensor,
    __version__,
    attention,
    bias_activation,
    cached_kernels,
    clear_kernel_cache,
    copy,
    devices,
    layer_norm,
    matmul,
    packed_attention,
    reload_tuning,
    rms_norm,
    softmax,
)
from ._errors import (
    ArgumentError,
    DriverError,
    Error,
    JitError,
    KernelFault,
    NoDevice,
    OutOfMemory,
    ParseError,
    ShapeError,
    Unsupported,
)
from ._ptx import lint, load
from ._records import Finding, TensorMap
from ._tensors import empty, tensor, zeros
from ._tools import emit
from ._trace import trace
from ._triton import run_triton

__all__ = [
    "ArgumentError",
    "Device",
    "DriverError",
    "Error",
    "Finding",
    "JitError",
    "KernelFault",
    "Launch",
    "NoDevice",
    "OutOfMemory",
    "ParseError",
    "Program",
    "ShapeError",
    "Tensor",
    "TensorMap",
    "Unsupported",
    "__version__",
    "attention",
    "bias_activation",
    "cached_kernels",
    "clear_kernel_cache",
    "copy",
    "devices",
    "emit",
    "empty",
    "layer_norm",
    "lint",
    "load",
    "matmul",
    "packed_attention",
    "reload_tuning",
    "rms_norm",
    "run_triton",
    "softmax",
    "tensor",
    "trace",
    "zeros",
]
