"""The CPU as each kind of GPU, and tensors on it."""

import numpy as np
from harness import rounded

import ptxgen

PROCESSORS = {"sm_75": 40, "sm_80": 108, "sm_86": 84, "sm_89": 128, "sm_100a": 148, "sm_120a": 170}


def card(arch="sm_90a", **options):
    """It picks what a real card would, and the sanitizer is on."""
    return ptxgen.Device(
        "cpu", arch=arch, processors=PROCESSORS.get(arch, 132), **{"sanitize": True, **options}
    )


def normal(rng, shape, dtype, device, deviation=1.0):
    """A tensor, and its values in float64."""
    values = rounded(rng.standard_normal(shape) * deviation, dtype)
    return ptxgen.tensor(values, dtype, device), values


def poisoned(shape, dtype, device):
    return ptxgen.tensor(np.full(shape, np.nan), dtype, device)
