"""`ptxgen.torch.AdamW`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from . import _core
from ._core import Device
from ._errors import ArgumentError
from ._torch_layers import align


def _in_memory_order(tensors: Sequence[Any]) -> Sequence[Any]:
    """Views that are contiguous, for a parameter that is transposed or channels-last."""
    first = tensors[0]
    if first.is_contiguous():
        return tensors
    order = sorted(range(first.dim()), key=first.stride, reverse=True)
    return [each.permute(order) for each in tensors]


class AdamW(torch.optim.Optimizer):  # type: ignore[misc]
    """PyTorch's AdamW, with one launch for each group of parameters.

    Parameters of 16 bits get float32 masters, and every moment is float32. With `max_norm`, a step
    takes the gradients as `clip_grad_norm_` would leave them, and their norm is then in `norm`.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        max_norm: float | None = None,
        device: Device | str | None = None,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"max_norm": max_norm})
        self._device = device

    norm: Any = None
    _device: Device | str | None = None

    def _state_of(self, parameter: Any) -> dict[str, Any]:
        align(parameter)
        state: dict[str, Any] = self.state[parameter]
        if "step" not in state:
            state["step"] = 0
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.zeros_like(parameter, dtype=torch.float32)
        if parameter.dtype != torch.float32:
            if "master" not in state:
                state["master"] = parameter.float()
            elif state.get("version") != parameter._version:
                # Someone else has written to the parameter, and what they changed must stand.
                master = state["master"]
                master.copy_(
                    torch.where(master.to(parameter.dtype) == parameter, master, parameter)
                )
        return state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            self._update()
        return loss

    def _update(self) -> None:
        groups = [
            (group, [each for each in group["params"] if each.grad is not None])
            for group in self.param_groups
        ]
        gradients = [each.grad for _, parameters in groups for each in parameters]
        if any(each.is_cuda for each in gradients[:1]) and torch.cuda.is_current_stream_capturing():
            raise ArgumentError(
                "AdamW cannot be captured, since each replay would be the same step"
            )
        if gradients and any(group.get("max_norm") is not None for group, _ in groups):
            self.norm = _core._gradient_norm(gradients, self._device)
        for group, parameters in groups:
            batches = defaultdict(list)
            for each in parameters:
                batches[int(self._state_of(each)["step"]) + 1, each.device].append(each)
            for (step, _), batch in batches.items():
                self._launch(group, step, batch)

    def _launch(self, group: dict[str, Any], step: int, parameters: list[Any]) -> None:
        states = [self.state[each] for each in parameters]
        rows = [
            _in_memory_order(
                [each, each.grad, state.get("master", each), state["exp_avg"], state["exp_avg_sq"]]
            )
            for each, state in zip(parameters, states, strict=True)
        ]
        most = group.get("max_norm")
        beta1, beta2 = group["betas"]
        rates = float(group["lr"]), beta1, beta2, group["eps"], group["weight_decay"]
        _core._adamw(
            rows, step, *rates, None if most is None else self.norm, most or 0, self._device
        )
        for each, state in zip(parameters, states, strict=True):
            state["step"], state["version"] = step, each._version

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The base class would round each state to its parameter's type."""
        super().load_state_dict(state_dict)
        numbers = [number for group in state_dict["param_groups"] for number in group["params"]]
        parameters = [each for group in self.param_groups for each in group["params"]]
        for number, parameter in zip(numbers, parameters, strict=True):
            for name, saved in state_dict["state"].get(number, {}).items():
                if name in ("exp_avg", "exp_avg_sq", "master"):
                    own = torch.empty_like(parameter, dtype=torch.float32)
                    self.state[parameter][name] = own.copy_(saved)
            self.state.get(parameter, {}).pop("version", None)
