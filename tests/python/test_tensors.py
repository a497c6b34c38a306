"""The module's own tensors, on PTXGEN_TEST_DEVICE."""

import gc

import numpy as np
import pytest
from harness import assert_close, rounded
from numpy.testing import assert_array_equal

import ptxgen


@pytest.mark.parametrize(
    ("kind", "name"), [("f2", "f16"), ("f8", "f64"), ("i1", "s8"), (">u4", "u32")]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3)])
def test_there_and_back(device, kind, name, shape):
    values = np.arange(np.prod(shape)).astype(kind).reshape(shape).T
    tensor = ptxgen.tensor(values, device=device)
    assert (tensor.shape, tensor.dtype, tensor.device) == (values.shape, name, device)
    assert_array_equal(tensor.numpy(), values)
    assert tensor.numpy().dtype.name == values.dtype.name


def test_both_ways_copy(device):
    values = np.ones(4, "f4")
    tensor = ptxgen.tensor(values, device=device)
    values[0] = 2
    tensor.numpy()[1] = 3
    np.asarray(tensor)[2] = 4
    assert np.asarray(tensor, "f8").tobytes() == np.ones(4).tobytes()
    assert_array_equal(ptxgen.zeros(2, "s32", device).numpy(), [0, 0])


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_ops_give_tensors(device, normal, dtype):
    a, b = normal(33, 48), normal(24, 48)
    c = ptxgen.matmul(ptxgen.tensor(a, dtype, device), ptxgen.tensor(b, dtype, device).transpose())
    assert repr(c) == f"<ptxgen.Tensor {dtype} [33, 24] on {device.label}>"
    assert_close(c.numpy(), rounded(a, dtype) @ rounded(b, dtype).T, dtype)


@pytest.mark.parametrize(
    "index",
    [
        1,
        np.int64(-1),
        (),
        np.s_[1:, -2],
        np.s_[..., 1:-1],
        np.s_[0, ..., 2],
        np.s_[0, 1, ..., 2],
        np.s_[:, 3:1],
        np.s_[-9:99],
    ],
)
def test_indices_are_numpys(device, normal, index):
    values = normal(3, 4, 5)
    assert_array_equal(ptxgen.tensor(values, device=device)[index].numpy(), values[index])


def test_views_share_memory(device, normal):
    whole, part = ptxgen.zeros([4, 6], device=device), normal(4, 2)
    view = whole.view(24).view((4, 6)).view(4, 3, -1)[:, 1]
    assert (view.strides, len(view), len(list(view))) == ((6, 1), 4, 4)
    ptxgen.copy(ptxgen.tensor(part, device=device), out=view)
    assert_array_equal(whole.numpy(), np.pad(part, [(0, 0), (2, 2)]))


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda t: t[3], IndexError),
        (lambda t: t[-4], IndexError),
        (lambda t: t[2**70], IndexError),
        (lambda t: t[0, 0, 0], IndexError),
        (lambda t: t[..., ...], IndexError),
        (lambda t: t[::2], IndexError),
        (lambda t: ptxgen.softmax(t, device=0), TypeError),
        (lambda t: t[True], TypeError),
        (lambda t: t[0.5], TypeError),
        (lambda t: t.view(5, -1), ptxgen.ShapeError),
        (lambda t: t.transpose(0, 2), ptxgen.ShapeError),
        (lambda t: ptxgen.empty([-1], device=t.device), ptxgen.ShapeError),
        (lambda t: ptxgen.empty([1], "float", t.device), ptxgen.ArgumentError),
        (lambda t: ptxgen.tensor(["text"], device=t.device), ptxgen.ArgumentError),
        (lambda t: ptxgen.empty([2**48], device=t.device), MemoryError),
    ],
)
def test_misuse(device, misuse, error):
    with pytest.raises(error):
        misuse(ptxgen.zeros([3, 4], device=device))


def test_dlpack_shares_a_tensor_and_keeps_it(normal):
    values = normal(4, 6)
    tensor = ptxgen.tensor(values, device="cpu")[1:, 2:].transpose()
    shared = np.from_dlpack(tensor)
    ptxgen.bias_activation(tensor, tensor, out=tensor)
    del tensor
    gc.collect()
    assert_array_equal(shared, 2 * values[1:, 2:].T)


def test_a_devices_options_follow_its_tensors():
    unwritten = ptxgen.empty([4, 32], device=ptxgen.Device("cpu", sanitize=True))
    with pytest.raises(ptxgen.KernelFault, match="uninitialized-memory"):
        ptxgen.softmax(unwritten)


def test_a_given_device_overrides_a_tensors_own():
    x = ptxgen.zeros([4, 32], device="cpu")
    y = ptxgen.softmax(x, device=ptxgen.Device("cpu", arch="sm_120"))
    assert y.device.arch == "sm_120"
    assert_array_equal(y.numpy(), np.full((4, 32), 1 / 32))


def test_devices_are_not_mixed(device):
    assert device in ptxgen.devices() and ptxgen.devices()[-1].label == "cpu"
    if not device.is_gpu:
        return
    here, there = np.ones((2, 2), "f4"), ptxgen.zeros([2, 2], device=device)
    with pytest.raises(ptxgen.ArgumentError, match="b is on cpu, and the call on cuda:"):
        ptxgen.matmul(there, here)
    with pytest.raises(ptxgen.ArgumentError, match="x is on cpu, and the call on cuda:"):
        ptxgen.softmax(here, device="cuda")
