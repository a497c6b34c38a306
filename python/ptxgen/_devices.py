"""Devices by name, each opened once."""

import os
from functools import cache

from ._core import Device


@cache
def _opened(name: str) -> Device:
    return Device(name)


# A forked child may have lost the GPU.
os.register_at_fork(after_in_child=_opened.cache_clear)


def as_device(device: Device | str) -> Device:
    """What Device(name) would give now: "cuda" follows the thread's current GPU."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f"a device is a ptxgen.Device or its name, not {type(device).__name__}")
    if device == "auto" and _opened("auto").is_gpu:
        named = os.environ.get("PTXGEN_DEVICE", "")
        device = named if named.startswith("cuda:") else "cuda"
    return _opened(Device("cuda").label if device == "cuda" else device)
