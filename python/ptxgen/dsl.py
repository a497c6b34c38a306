"""Kernels in Python: the C++ builder, driven by a function that is run once and leaves PTX.

    @dsl.kernel(block=256)
    def double(k, x: dsl.Buffer[dsl.f32], n: dsl.u32):
        i = k.block_x() * 256 + k.thread_x()
        with k.if_(i < n):
            x[i] *= 2

    double[blocks](xs, len(xs))

The compiled module supplies the rest of this one. dsl.pyi describes all of it.
"""

import sys

from . import _core
from ._kernels import Kernel as Kernel
from ._kernels import kernel as kernel

_core._bind_dsl(sys.modules[__name__])
