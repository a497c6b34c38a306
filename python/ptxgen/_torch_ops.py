"""Registers `torch.ops.ptxgen`, from the compiled functions' own signatures.

PyTorch differentiates only ops that write to no argument. So where a compiled function takes `out`,
its op takes a `dtype`; and a log-sum-exp or a norm's sum is a second result.
"""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from . import _core
from ._core import Device
from ._torch_shapes import RESULTS, second_result

HOOKS = ("inputs", "prologue", "epilogue", "score_mod", "mask_mod")
_SECOND_RESULTS = ("log_sum_exp", "sum")
_MUTATED = {"project_qkv": ("k_cache", "v_cache"), "sample": ("offset",), "advance": ("counters",)}
_READ_THEIR_RESULT = ("softmax", "attention", "packed_attention")
_SCHEMA_TYPES = {
    "float": "float",
    "int": "SymInt",
    "bool": "bool",
    "str": "str",
    "object": "Tensor",
}
_AUTOCAST = {
    "matmul": ("a", "b"),
    "grouped_matmul": ("a", "b"),
    "linear": ("x", "w", "up"),
    "linear_cross_entropy": ("x", "w"),
    "attention": ("q", "k", "v"),
    "packed_attention": ("q", "k", "v"),
}
"""The tensors that go to autocast's type. Their companions may stay float32."""

DEVICES: dict[str, Device] = {}
"""A schema has no place for a Device, so each that a call has named is kept under a key."""

_library = torch.library.Library("ptxgen", "FRAGMENT")


class Parameter(NamedTuple):
    name: str
    type: str
    default: str | None

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + ("" if self.default is None else f"={self.default}")


def _parameters_of(function: Any) -> tuple[list[Parameter], int]:
    """With the number of those that may be given by position."""
    (definition,) = ast.parse(f"def {function.__doc__.splitlines()[0]}: ...").body
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    parameters = []
    for each, default in zip(given.args + given.kwonlyargs, defaults, strict=True):
        kind, is_optional, _ = ast.unparse(each.annotation or ast.Name("object")).partition(" | ")
        schema_type = _SCHEMA_TYPES[kind] + "?" * bool(is_optional)
        spelt = None if default is None else ast.unparse(default)
        parameters.append(Parameter(each.arg, schema_type, spelt))
    return parameters, len(given.args)


class Op:
    def __init__(self, name: str) -> None:
        self.name = name
        self.compiled = getattr(_core, name)
        own, self.positional = _parameters_of(self.compiled)
        self.keywords = [each.name for each in own]
        """Of the compiled function."""
        self.second = next((each for each in _SECOND_RESULTS if each in self.keywords), None)
        self.parameters = [
            each for each in own if each.name not in (*HOOKS, *_SECOND_RESULTS, "out", "device")
        ]
        if self.second == "sum":
            self.parameters.append(Parameter("sum_dtype", "ScalarType?", "None"))
        if "out" in self.keywords:
            self.parameters.append(Parameter("dtype", "ScalarType?", "None"))
        self.parameters.append(Parameter("device", "str?", "None"))
        self.names = [each.name for each in self.parameters]
        self._defaults = [ast.literal_eval(each.default or "None") for each in self.parameters]
        self._register()

    def _named(self, values: Sequence[Any]) -> dict[str, Any]:
        """The dispatcher leaves out the last arguments if they are their defaults."""
        return dict(zip(self.names, [*values, *self._defaults[len(values) :]], strict=True))

    def _keywords_for(self, given: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in given.items() if name in self.keywords}
        return own | {"device": DEVICES.get(given["device"], given["device"])}

    def _new_result(self, given: dict[str, Any]) -> Any:
        shape, dtype = RESULTS[self.name](given)
        return given[self.names[0]].new_empty(shape, dtype=given["dtype"] or dtype)

    def _run(self, *values: Any) -> Any:
        given = self._named(values)
        keywords = self._keywords_for(given)
        if given.get("dtype"):
            keywords["out"] = self._new_result(given)
        if not self.second:
            return self.compiled(**keywords)
        second = second_result(self.name, given)
        if given.get("sum_dtype", True):
            keywords[self.second] = second
        return self.compiled(**keywords), second

    def _fake(self, *values: Any) -> Any:
        given = self._named(values)
        result = self._new_result(given) if self.name in RESULTS else None
        return (result, second_result(self.name, given)) if self.second else result

    def _register(self) -> None:
        mutated = _MUTATED.get(self.name, ())
        formals = [
            each._replace(type=each.type.replace("Tensor", f"Tensor(a{place}!)"))
            if each.name in mutated
            else each
            for place, each in enumerate(self.parameters)
        ]
        results = "(Tensor, Tensor)" if self.second else "Tensor" if self.name in RESULTS else "()"
        schema = f"({', '.join(map(str, formals))}) -> {results}"
        custom = torch.library.custom_op(
            f"ptxgen::{self.name}", self._run, mutates_args=mutated, schema=schema
        )
        custom.register_fake(self._fake)
        if hasattr(_core, f"_{self.name}_backward"):
            self._register_backward()
            custom.register_autograd(self._backward, setup_context=self._save)
        elif self.name == "copy":
            custom.register_autograd(
                lambda context, gradient: (gradient, None, None)[: len(context.needs_input_grad)]
            )
        if self.name in _AUTOCAST:
            _library.impl(self.name, lambda *values: self._autocast("cpu", values), "AutocastCPU")
            _library.impl(self.name, lambda *values: self._autocast("cuda", values), "AutocastCUDA")

    def _autocast(self, place: str, values: Sequence[Any]) -> Any:
        dtype = torch.get_autocast_dtype(place)
        given = self._named(values)
        for name, value in given.items():
            is_companion = name not in _AUTOCAST[self.name]
            kinds = (torch.float16, torch.bfloat16, *([] if is_companion else [torch.float32]))
            if isinstance(value, torch.Tensor) and value.dtype in kinds:
                given[name] = value.to(dtype)
        with torch.autocast(place, enabled=False):
            return getattr(torch.ops.ptxgen, self.name)(*given.values())

    # The backward pass is an op too. It has no derivative, and so a second one raises.

    def _register_backward(self) -> None:
        leading = (
            "Tensor gradient, Tensor? of_second, Tensor? result, Tensor? second, bool[] wanted"
        )
        schema = f"({leading}, {', '.join(map(str, self.parameters))}) -> Tensor[]"
        custom = torch.library.custom_op(
            f"ptxgen::{self.name}_backward", self._run_backward, mutates_args=(), schema=schema
        )
        custom.register_fake(lambda *values: [*self._new_gradients(values[4], values[5:]).values()])

    def _new_gradients(self, wanted: Sequence[bool], values: Sequence[Any]) -> dict[str, Any]:
        given = zip(self.names, wanted, values, strict=False)
        return {name: torch.empty_like(value) for name, is_wanted, value in given if is_wanted}

    def _run_backward(
        self,
        gradient: Any,
        of_second: Any,
        result: Any,
        second: Any,
        wanted: Sequence[bool],
        *values: Any,
    ) -> list[Any]:
        keywords = self._keywords_for(self._named(values))
        made = self._new_gradients(wanted, values)
        gradients = made | {"out": gradient}
        if self.second and second is not None:
            keywords[self.second] = second
            if of_second is not None:
                gradients[self.second] = of_second
        # An op that does not read its result needs only something of that shape and type.
        out = gradient if result is None else result
        getattr(_core, f"_{self.name}_backward")(**keywords, out=out, gradients=gradients)
        return [*made.values()]

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        result, second = output if self.second else (output, None)
        if not self._named(inputs).get("sum_dtype", True):
            ctx.mark_non_differentiable(second)
            second = None
        ctx.set_materialize_grads(False)
        ctx.result_like = result.shape, result.dtype
        ctx.others = [None if isinstance(each, torch.Tensor) else each for each in inputs]
        tensors = [each if isinstance(each, torch.Tensor) else None for each in inputs]
        ctx.save_for_backward(result if self.name in _READ_THEIR_RESULT else None, second, *tensors)

    def _backward(self, ctx: Any, gradient: Any, of_second: Any = None) -> tuple[Any, ...]:
        result, second, *tensors = ctx.saved_tensors
        if gradient is None:
            shape, dtype = ctx.result_like
            gradient = tensors[0].new_zeros(shape, dtype=dtype)
        values = [
            other if each is None else each for each, other in zip(tensors, ctx.others, strict=True)
        ]
        wanted = list(ctx.needs_input_grad)
        backward = getattr(torch.ops.ptxgen, f"{self.name}_backward")
        made = iter(backward(gradient, of_second, result, second, wanted, *values))
        return tuple(next(made) if is_wanted else None for is_wanted in wanted)


OPS = {name: Op(name) for name in [*RESULTS, "advance"]}
