"""Runs the PTX that Triton compiles for a GPU on the interpreter.

Triton cannot launch without a driver, so this does what its launcher does: it specialises the
kernel on its arguments, has it compiled, and lowers the arguments to the entry's parameters.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import _core
from ._errors import ArgumentError, Unsupported
from ._ptx import Extent, load
from ._records import TensorMap
from ._tensors import empty

Grid = Extent | Callable[[dict[str, Any]], Extent]

_FLOATS: dict[str, Callable[[float], object]] = {
    "fp16": np.float16,
    # The launcher truncates.
    "bf16": lambda value: np.uint16(np.float32(value).view("u4") >> 16),
    "fp32": np.float32,
    "fp64": np.float64,
}
_SWIZZLE_BYTES = (0, 32, 64, 128)


class _Pointer:
    """A NumPy array, with the two things that Triton asks of a tensor."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype = array.dtype.name

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)


def _for_triton(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _Pointer(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        items = map(_for_triton, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return value


def _undecorated(kernel: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """The JITFunction under @autotune and @heuristics, whose choices are added to `named`."""
    from triton.runtime import Autotuner, Heuristics, JITFunction

    while not isinstance(kernel, JITFunction):
        if not isinstance(kernel, Autotuner | Heuristics):
            raise TypeError(
                "the kernel must be a @triton.jit function, with TRITON_INTERPRET unset, "
                f"not {type(kernel).__name__}"
            )
        positional = dict(zip(kernel.arg_names, arguments, strict=False))
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                named[name] = heuristic({**positional, **named})
        else:
            config = kernel.configs[0]
            named.update({**config.all_kwargs(), **named})
            if config.pre_hook is not None:
                config.pre_hook({**positional, **named})
        kernel = kernel.fn
    return kernel


def _compiled(
    kernel: Any, capability: int, arguments: Sequence[Any], named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The CompiledKernel that a GPU would be given, and the arguments by name."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    named = {name: _for_triton(value) for name, value in named.items()}
    named["debug"] = named.get("debug", kernel.debug) or triton.knobs.runtime.debug
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound, specialization, rest = bind(*map(_for_triton, arguments), **named)
    options, *typing = kernel._pack_args(backend, named, bound, specialization, rest)
    return triton.compile(ASTSource(kernel, *typing), target, vars(options)), bound


def _descriptor_parameters(descriptor: Any, layout: dict[str, Any] | None) -> list[object]:
    base, shape, strides = descriptor.base, descriptor.shape, descriptor.strides
    if layout is None:
        # Before sm_90 there are no tensor maps.
        return [base, *shape, *strides, descriptor.padding == "nan", *shape, *strides]
    if descriptor.padding != "zero" or layout["fp4_padded"]:
        raise Unsupported("a tensor descriptor can be padded only with zeros, and not hold fp4")
    swizzle = _SWIZZLE_BYTES[layout["swizzle"]]
    return [TensorMap(base, layout["block_size"], swizzle, shape, strides), *shape, *strides]


def _parameters(kind: Any, value: Any, layouts: Iterator[dict[str, Any]]) -> Iterator[object]:
    """What the entry takes for one argument of a Triton type."""
    if isinstance(kind, tuple):
        for each_kind, each in zip(kind, value, strict=True):
            yield from _parameters(each_kind, each, layouts)
    elif kind.startswith("tensordesc"):
        yield from _descriptor_parameters(value, next(layouts, None))
    elif kind in _FLOATS:
        yield _FLOATS[kind](value)
    elif kind.startswith("*"):
        # triton.reinterpret() wraps a tensor to change its type.
        if type(value).__name__ == "TensorWrapper":
            value = value.base
        yield value.array if isinstance(value, _Pointer) else value
    elif kind != "constexpr":
        yield value


def _writable_copy(array: Any) -> Any:
    """It has the same strides, since the kernel was told those."""
    reach = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
    memory = np.empty(max(reach, 0) + array.itemsize, "u1")
    copy = np.ndarray(array.shape, array.dtype, memory, strides=array.strides)
    copy[...] = array
    return copy


@lru_cache(maxsize=64)
def _loaded(ptx: str) -> _core.Program:
    return load(ptx, "cpu")


def run_triton(
    kernel: Any,
    grid: Grid,
    /,
    *arguments: Any,
    arch: str = "sm_80",
    sanitize: bool = False,
    disable: Sequence[str] = (),
    max_steps: int = 0,
    **named: Any,
) -> Any:
    """Does what `kernel[grid](*arguments, **named)` would do on a GPU, on the interpreter.

    Triton compiles the kernel for `arch`, and its PTX runs on NumPy arrays or CPU tensors, in
    place. An autotuned kernel takes its first configuration, less what `named` overrides.
    `sanitize`, `disable` and `max_steps` are as in Program.launch. Returns Triton's CompiledKernel.
    """
    number = re.fullmatch(r"sm_(\d+)a?", arch)
    if number is None:
        raise ArgumentError(f"arch is a name such as sm_80 or sm_90, not '{arch}'")
    kernel = _undecorated(kernel, arguments, named)
    compiled, bound = _compiled(kernel, int(number[1]), arguments, named)
    facts = compiled.metadata

    if callable(grid):
        grid = grid({**bound, **dict(zip(kernel.arg_names, arguments, strict=False)), **named})
    if isinstance(grid, int):
        grid = [grid]
    if 0 in grid:
        return compiled
    # A program is a cluster of blocks along x.
    blocks = (grid[0] * facts.num_ctas, *grid[1:])

    layouts = iter(facts.tensordesc_meta or ())
    parameters = list(
        _parameters(tuple(compiled.src.signature.values()), tuple(bound.values()), layouts)
    )
    for size in (facts.global_scratch_size, facts.profile_scratch_size):
        parameters.append(empty([size * math.prod(blocks)], "u8", "cpu") if size else None)

    # The interpreter cannot keep a kernel from writing to its arguments.
    copies = {
        id(each): (each, _writable_copy(each))
        for each in parameters
        if isinstance(each, np.ndarray)
        and not each.flags.writeable
        and min(each.strides, default=0) >= 0
    }
    _loaded(compiled.asm["ptx"]).launch(
        *(copies[id(each)][1] if id(each) in copies else each for each in parameters),
        grid=blocks,
        block=32 * facts.num_warps,
        cluster=facts.num_ctas,
        shared=facts.shared,
        sanitize=sanitize,
        disable=disable,
        max_steps=max_steps,
    )
    if any(array.tobytes() != copy.tobytes() for array, copy in copies.values()):
        raise ArgumentError(f"{facts.name} wrote to a read-only array")
    return compiled
