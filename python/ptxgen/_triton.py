"""Runs the PTX that Triton compiles for a GPU on the interpreter.

Triton cannot launch without a driver, so this does what its launcher does: it specialises the
kernel on its arguments, has it compiled, and lowers the arguments to the entry's parameters.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from . import _core
from ._errors import ArgumentError, KernelFault, Unsupported
from ._frameworks import NUMPY_NAMES
from ._ptx import Extent, load
from ._records import TensorMap
from ._tensors import empty
from ._triton_copies import copy_of

Grid = Extent | Callable[[dict[str, Any]], Extent]

_FLOATS: dict[str, Callable[[float], object]] = {
    "fp16": np.float16,
    # The launcher truncates.
    "bf16": lambda value: np.uint16(np.float32(value).view("u4") >> 16),
    "fp32": np.float32,
    "fp64": np.float64,
}
_SWIZZLE_BYTES = (0, 32, 64, 128)


@dataclass(eq=False)
class _Pointer:
    """An array, with the two things that Triton asks of a tensor."""

    array: Any
    dtype: str
    address: int

    def data_ptr(self) -> int:
        return self.address


def _for_triton(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _Pointer(value, value.dtype.name, value.ctypes.data)
    if isinstance(value, _core.Tensor):
        return _Pointer(value, NUMPY_NAMES[value.dtype], _core.address_of(value))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        items = map(_for_triton, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return value


def _by_name(kernel: Any, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip(kernel.arg_names, arguments, strict=False)), **named}


def _under_heuristics(kernel: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
    """The kernel under any @heuristics, whose choices are added to `named`."""
    from triton.runtime import Heuristics

    while isinstance(kernel, Heuristics):
        for name, heuristic in kernel.values.items():
            named[name] = heuristic(_by_name(kernel, arguments, named))
        kernel = kernel.fn
    return kernel


@dataclass
class _Call:
    """A kernel that is compiled for its arguments."""

    compiled: Any
    """The CompiledKernel that a GPU would be given."""
    values: tuple[Any, ...]
    """One for each of the kernel's parameters."""
    meta: dict[str, Any]
    """What a grid that is a function is given."""


def _compile(
    kernel: Any, capability: int, arguments: Sequence[Any], named: dict[str, Any]
) -> _Call:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import JITFunction, create_function_from_signature

    kernel = _under_heuristics(kernel, arguments, named)
    if not isinstance(kernel, JITFunction):
        raise TypeError(
            "the kernel must be a @triton.jit function, with TRITON_INTERPRET unset, "
            f"not {type(kernel).__name__}"
        )
    meta = _by_name(kernel, arguments, named)
    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    named = {name: _for_triton(value) for name, value in named.items()}
    named["debug"] = named.get("debug", kernel.debug) or triton.knobs.runtime.debug
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound, specialization, rest = bind(*map(_for_triton, arguments), **named)
    options, *typing = kernel._pack_args(backend, named, bound, specialization, rest)
    compiled = triton.compile(ASTSource(kernel, *typing), target, vars(options))
    return _Call(compiled, tuple(bound.values()), {**bound, **meta})


def _descriptor_parameters(descriptor: Any, layout: dict[str, Any] | None) -> list[object]:
    base, shape, strides = descriptor.base, descriptor.shape, descriptor.strides
    # Triton 3.6 has no such flag.
    tf32 = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
    if layout is None:
        # Before sm_90 there are no tensor maps.
        return [base, *shape, *strides, descriptor.padding == "nan", *tf32, *shape, *strides]
    if descriptor.padding != "zero" or layout["fp4_padded"] or layout.get("is_im2col"):
        raise Unsupported(
            "a tensor descriptor must be tiled, be padded with zeros, and hold no fp4"
        )
    swizzle = _SWIZZLE_BYTES[layout["swizzle"]]
    tensor_map = TensorMap(base, layout["block_size"], swizzle, shape, strides, any(tf32))
    return [tensor_map, *shape, *strides]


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


@lru_cache(maxsize=64)
def _loaded(ptx: str) -> _core.Program:
    return load(ptx, "cpu")


def _launch(call: _Call, grid: Grid, inspection: dict[str, Any]) -> None:
    compiled, facts = call.compiled, call.compiled.metadata
    if callable(grid):
        grid = grid(call.meta)
    if isinstance(grid, int):
        grid = [grid]
    if 0 in grid:
        return
    # A program is a cluster of blocks along x.
    blocks = (grid[0] * facts.num_ctas, *grid[1:])

    layouts = iter(facts.tensordesc_meta or ())
    parameters = list(_parameters(tuple(compiled.src.signature.values()), call.values, layouts))
    for size in (facts.global_scratch_size, facts.profile_scratch_size):
        parameters.append(empty([size * math.prod(blocks)], "u8", "cpu") if size else None)

    _loaded(compiled.asm["ptx"]).launch(
        *parameters,
        grid=blocks,
        block=32 * facts.num_warps,
        cluster=facts.num_ctas,
        shared=facts.shared,
        **inspection,
    )


def _configurations(tuner: Any, arguments: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    """Those that Triton could choose for these arguments, without any that `named` makes alike."""
    configs = tuner.configs
    if len(configs) > 1 and tuner.early_config_prune:
        configs = tuner.early_config_prune(configs, _by_name(tuner, arguments, {}), **named)
    distinct: dict[object, Any] = {}
    for config in configs:
        chosen = {name: each for name, each in config.all_kwargs().items() if name not in named}
        distinct.setdefault((repr(chosen), config.pre_hook), config)
    return list(distinct.values())


def _run_autotuned(
    tuner: Any,
    capability: int,
    arguments: Sequence[Any],
    named: dict[str, Any],
    launch: Callable[[_Call], None],
) -> Any:
    """Runs the first configuration on the arguments, and each other on a copy of what they held."""
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime.errors import PTXASError

    configs = _configurations(tuner, arguments, named)
    pristine = copy_of((arguments, named)) if len(configs) > 1 else None
    first = None
    refusals = ""
    for config in configs:
        if first is not None:
            arguments, named = copy_of(pristine)
        chosen = {**config.all_kwargs(), **named}
        if config.pre_hook is not None:
            config.pre_hook(_by_name(tuner, arguments, chosen))
        # Triton's autotuner passes over these too.
        try:
            call = _compile(tuner.fn, capability, arguments, chosen)
        except (CompileTimeAssertionFailure, PTXASError) as error:
            refusals += f"\n{config}: {error}"
            continue
        if (shared := call.compiled.metadata.shared) > _core.shared_bytes_limit(capability):
            refusals += f"\n{config}: a block cannot have {shared} bytes of shared memory"
            continue
        try:
            launch(call)
        except KernelFault as fault:
            fault.args = (f"{fault}\nnote: in the autotune configuration {config}",)
            raise
        first = first or call.compiled
    if first is None:
        raise ArgumentError(f"no autotune configuration can run on sm_{capability}{refusals}")
    return first


def run_triton(
    kernel: Any,
    grid: Grid,
    /,
    *arguments: Any,
    arch: str = "sm_80",
    sanitize: bool = False,
    disable: Sequence[str] = (),
    max_steps: int = 0,
    worst_error: bool = False,
    **named: Any,
) -> Any:
    """Does what `kernel[grid](*arguments, **named)` would do on a GPU, on the interpreter.

    Triton compiles the kernel for `arch`, and its PTX runs in place on NumPy arrays, or on
    PyTorch's or ptxgen's CPU tensors. An autotuned kernel runs in every configuration, less what
    `named` overrides: the first on the arrays, and the others on copies. `sanitize`, `seed`,
    `disable`, `max_steps` and `worst_error` are as in Program.launch, but a kernel's own `seed`
    that is not given by position takes that keyword. Returns Triton's CompiledKernel, of the first
    configuration.
    """
    from triton.runtime import Autotuner

    number = re.fullmatch(r"sm_(\d+)a?", arch)
    if number is None:
        raise ArgumentError(f"arch is a name such as sm_80 or sm_90, not '{arch}'")
    inspection = {
        "sanitize": sanitize,
        "disable": disable,
        "max_steps": max_steps,
        "worst_error": worst_error,
    }
    if "seed" not in getattr(kernel, "arg_names", [])[len(arguments) :]:
        inspection["seed"] = named.pop("seed", 0)

    kernel = _under_heuristics(kernel, arguments, named)
    if isinstance(kernel, Autotuner):
        return _run_autotuned(
            kernel, int(number[1]), arguments, named, lambda call: _launch(call, grid, inspection)
        )
    call = _compile(kernel, int(number[1]), arguments, named)
    _launch(call, grid, inspection)
    return call.compiled
