"""A framework's streams, with a small framework of our own that needs only the Driver API."""

import ctypes
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, assert_close, call, stand_in
from ptx_samples import SCALE

import ptxgen
from ptxgen import _frameworks, dsl

NON_BLOCKING = 1


def held_by(capsule):
    """The first fields of a DLTensor: its address, and its device's type and number."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_uint64.from_address(address), (ctypes.c_int32 * 2).from_address(address + 8)


def address_of(tensor):
    capsule = tensor.__dlpack__(stream=-1)
    return held_by(capsule)[0].value


class Array:
    def __init__(self, tensor):
        self.tensor = tensor


class Toy(_frameworks.Framework):
    name = "Toy"
    current = ctypes.c_void_p()
    scratches = []

    def empty(self, like, *shape):
        return Array(ptxgen.zeros(shape, like.tensor.dtype, like.tensor.device))

    def empty_of(self, like, dtype, shape):
        return Array(ptxgen.zeros(shape, dtype, like.tensor.device))

    def export(self, array, use):
        return array.tensor.__dlpack__(stream=-1), "", False

    def scratch(self, like, size):
        array = ptxgen.zeros(size, "u8", like.tensor.device)
        self.scratches.append(array)
        return array, address_of(array)

    def stream(self, gpu):
        return self.current.value or 0


@pytest.fixture
def driver(device, monkeypatch):
    """driver("cuInit", 0) makes a call, in the device's context."""
    if not device.is_gpu:
        pytest.skip("test_through_the_stand_in runs this")
    monkeypatch.setitem(_frameworks.FRAMEWORKS, (__name__, "Array"), Toy)
    library = ctypes.CDLL("libcuda.so.1")

    def checked(name, *arguments):
        assert getattr(library, name)(*arguments) == 0, name

    context = ctypes.c_void_p()
    checked("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    checked("cuCtxPushCurrent_v2", context)
    checked("cuStreamCreate", ctypes.byref(Toy.current), NON_BLOCKING)
    yield checked
    checked("cuStreamDestroy_v2", Toy.current)
    checked("cuCtxPopCurrent_v2", ctypes.byref(context))
    checked("cuDevicePrimaryCtxRelease_v2", 0)


@contextmanager
def capture(driver):
    """Gives a function that replays what the block queued on the current stream."""
    graph, ready = ctypes.c_void_p(), ctypes.c_void_p()
    driver("cuStreamBeginCapture_v2", Toy.current, 0)
    yield lambda: driver("cuGraphLaunch", ready, Toy.current)
    driver("cuStreamEndCapture", Toy.current, ctypes.byref(graph))
    driver("cuGraphInstantiateWithFlags", ctypes.byref(ready), graph, ctypes.c_uint64(0))


def test_calls_go_to_the_current_stream(device, driver, normal):
    values = normal(1, 4096), normal(4096, 32), np.zeros((1, 32), "f4")
    a, b, c = (Array(ptxgen.tensor(each, device=device)) for each in values)
    program = ptxgen.load(SCALE)
    with capture(driver) as replay:
        ptxgen.matmul(a, b, out=c)
        program.launch(c, 4.0, grid=1, block=32)
        program.launch(c.tensor, 0.5, grid=1, block=32, stream=Toy.current.value)
    assert not c.tensor.numpy().any()
    replay()
    assert_close(c.tensor.numpy(), 2 * values[0].astype("f8") @ values[1])


def test_a_python_kernel_goes_to_the_current_stream(device, driver):
    @dsl.kernel(block=4)
    def double(k, x: dsl.Buffer[dsl.f32]):
        x[k.thread_x()] *= 2

    x = Array(ptxgen.tensor([1, 2, 3, 4], "f32", device))
    with capture(driver) as replay:
        double[1](x)
        ptxgen.map(lambda v: v + 1, x, out=x)
    assert x.tensor.numpy().tolist() == [1, 2, 3, 4]
    replay()
    driver("cuStreamSynchronize", Toy.current)
    assert x.tensor.numpy().tolist() == [3, 5, 7, 9]
    with pytest.raises(ptxgen.ArgumentError, match="x is on cpu, and the call on cuda:0"):
        double[1](np.ones(4, "f4"), device=device)


def test_the_framework_makes_the_result(device, driver):
    x = Array(ptxgen.zeros([2, 4], device=device))
    device.synchronize()
    assert (ptxgen.softmax(x).tensor.numpy() == 0.25).all()
    device.trim_pool()
    with pytest.raises(ptxgen.ArgumentError, match="bias is ptxgen's.*Toy's stream"):
        ptxgen.bias_activation(x, x.tensor)


def test_the_framework_makes_the_workspace(device, driver):
    a, b = (
        Array(ptxgen.tensor(np.ones(shape, "f4"), device=device))
        for shape in [(1, 4096), (4096, 8)]
    )
    Toy.scratches.clear()
    assert (ptxgen.matmul(a, b).tensor.numpy() == 4096).all()
    assert len(Toy.scratches) == 1


def test_a_framework_that_is_out_of_memory_says_so_itself(device, driver, monkeypatch):
    class Full(list):
        def append(self, array):
            raise MemoryError("the toy is full")

    monkeypatch.setattr(Toy, "scratches", Full())
    a, b = (Array(ptxgen.zeros(shape, device=device)) for shape in [(1, 4096), (4096, 8)])
    with pytest.raises(MemoryError, match="the toy is full"):
        ptxgen.matmul(a, b)


needs_stand_in = pytest.mark.skipif(not (BUILD / "stand-in").exists(), reason="no build here")

PRELUDE = """
import ctypes, os, numpy as np, ptxgen
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
def make_current(gpu):
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), gpu) == 0
    assert cuda.cuCtxSetCurrent(handle) == 0
"""


@needs_stand_in
def test_in_the_stand_in_names_follow_the_current_gpu():
    script = """
assert ptxgen.zeros(1).device.label == "cuda:0"
make_current(1)
assert {ptxgen.zeros(1, device=name).device.label for name in ("auto", "cuda")} == {"cuda:1"}
if os.fork() == 0:
    os._exit(ptxgen.zeros(1).device.is_gpu)
assert os.wait()[1] == 0
"""
    call(sys.executable, "-c", PRELUDE + script, env=stand_in(gpus="9.0,8.6"))


@needs_stand_in
def test_in_the_stand_in_cupy_stays_on_the_arrays_gpu():
    path = os.pathsep.join(sys.path)
    script = Path(__file__).with_name("fake_cupy.py")
    call(sys.executable, script, env={**stand_in(gpus="8.6,8.6"), "PYTHONPATH": path})


@needs_stand_in
@pytest.mark.parametrize("made", ["ptxgen.load(PTX)", "x.__dlpack__()"])
def test_in_the_stand_in_dropping_never_waits(made):
    script = f"""
PTX = {SCALE!r}
x = ptxgen.empty(1 << 20)
held = [{made} for _ in range(300)]
for each in held:
    if isinstance(each, ptxgen.Program):
        each.launch(x, 1.0, grid=1, block=1)
held.clear()
os._exit(0)
"""
    settings = stand_in(fail="cuCtxSynchronize=hang", memory=str(64 << 20))
    call(sys.executable, "-c", PRELUDE + script, env={**settings, "PTXGEN_DEVICE": "cuda"})


@needs_stand_in
def test_through_the_stand_in():
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("ptx", "streams", "tensors")]
    done = call(
        *[sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-k", "not stand_in", *files],
        env={**stand_in(), "PTXGEN_TEST_DEVICE": "cuda"},
    )
    assert "skipped" not in done.stdout
