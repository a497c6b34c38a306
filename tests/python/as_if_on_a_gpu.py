"""Launches a Python kernel on PyTorch tensors that pass for a GPU's, through the null driver."""

import ctypes

import numpy as np
import pytest
import torch
from python_launch import BUILD, pass_off_as_cuda

import ptxgen
from ptxgen import dsl

ctypes.CDLL(f"{BUILD}/bench/null-driver/libcuda.so.1")
pass_off_as_cuda(torch)


@dsl.kernel(block=32)
def copy(k, x: dsl.View[dsl.f32], y: dsl.Buffer[dsl.f32]):
    y[0] = x[0, 0]


x, y = torch.zeros(4, 4), torch.zeros(8)
with ptxgen.trace() as launches:
    for source in [x, x.clone(), x.T, x]:
        copy[1](source, y[:4])
assert ["x_stride1" in each.ptx for each in launches] == [False, False, True, False]
assert (x._version, y._version) == (0, 4)
for wrong, reason in [
    (y[:4].int(), "must hold f32"),
    (y[::2], "must be contiguous"),
    (y[:4].clone().requires_grad_(), "requires a gradient"),
    (np.zeros(4, "f4"), "is on cpu"),
]:
    with pytest.raises(ptxgen.ArgumentError, match=reason):
        copy[1](x, wrong)
