"""What a launch checks, and what makes it trace again."""

import argparse
import dataclasses
import functools
import os
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, call

import ptxgen
from ptxgen import dsl

F = dsl.Buffer[dsl.f32]
SCALE = 1.0


@dsl.kernel(block=256)
def saxpy(k, a: dsl.f32, x: F, y: F, n: dsl.u32 = 3):
    i = k.block_x() * 256 + k.thread_x()
    with k.if_(i < n):
        y[i] = a * x[i] + y[i]


def test_arguments_follow_pythons_rules(device):
    x, y = (ptxgen.tensor(each, "f32", device) for each in ([1, 2, 3], [10, 20, 30]))
    saxpy[1](2, x, y)
    saxpy[1, 1, 1](np.float32(1), y=y, x=x, n=np.int64(2))
    saxpy[0](5.0, x, y)
    assert y.numpy().tolist() == [13, 26, 36]
    for keywords, reason in [({"a": 1}, "given a twice"), ({"m": 1}, "no parameter 'm'")]:
        with pytest.raises(ptxgen.ArgumentError, match=reason):
            saxpy[1](1, x, y, **keywords)


def test_a_repeated_launch_follows_its_arrays_and_numbers():
    x, y, z = np.float32([[1, 2, 3], [10, 20, 30], [100, 200, 300]])
    wanted = {id(each): each.astype("f8") for each in (x, y, z)}
    for a, source, sink in [(1, x, x), (1, x, y), (1, y, z), (2, y, z), (1, z, z), (1, z, x)]:
        saxpy[1](a, source, sink)
        wanted[id(sink)] = wanted[id(sink)] + a * wanted[id(source)]
        assert all((each == wanted[id(each)]).all() for each in (x, y, z))


def test_pytorch_hears_of_what_is_written():
    torch = pytest.importorskip("torch")
    x, y = torch.ones(3), torch.ones(3)
    saxpy[1](2.0, x, y)
    assert y.tolist() == [3, 3, 3] and (x._version, y._version) == (0, 1)
    with pytest.raises(ptxgen.ArgumentError, match="requires a gradient"):
        saxpy[1](2.0, x.requires_grad_(), y)


def test_a_gpus_tensors_are_checked_at_every_launch():
    pytest.importorskip("torch")
    folders = [str(Path(ptxgen.__file__).parents[1]), str(ROOT / "bench")]
    script = Path(__file__).with_name("as_if_on_a_gpu.py")
    call(sys.executable, script, env={"PYTHONPATH": os.pathsep.join(folders)})


def test_what_is_written_must_be_writable_and_distinct():
    @dsl.kernel(block=3)
    def copy(k, x: dsl.View, y: dsl.View):
        y[k.thread_x()] = x[k.thread_x()]

    y = np.zeros(3, "f4")
    copy[1](np.broadcast_to(np.float32(7), 3), y)
    assert (y == 7).all()
    with pytest.raises(ptxgen.ShapeError, match="y is written.*overlaps itself"):
        copy[1](y, np.lib.stride_tricks.as_strided(y, (3,), (0,)))
    y.flags.writeable = False
    with pytest.raises(ptxgen.KernelFault, match="read-only"):
        copy[1](np.ones(3, "f4"), y)


def storing(source):
    """A function that gives what a kernel stores of `source()`, and how often it has traced."""
    traces = []

    @dsl.kernel(block=1)
    def kernel(k, out: F):
        traces.append(None)
        out[0] = source()

    def launch():
        out = np.zeros(1, "f4")
        kernel[1](out)
        return out.item(), len(traces)

    return launch


@dataclasses.dataclass
class Settings:
    scale: float = 1.0

    @property
    def derived(self):
        return self.scale


class Slotted:
    __slots__ = ["scale"]


def helper():
    return SCALE


def changes(monkeypatch):
    """Each is a source of 1, and a way to make it a source of 2."""
    this = sys.modules[__name__]
    module = types.ModuleType("settings_of_a_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    settings, space, slotted = Settings(), types.SimpleNamespace(scale=1), Slotted()
    cell = module.scale = slotted.scale = 1
    table, nested, array = [1], {"a": [(0, {"b": 1})]}, np.ones(2)

    class Kind:
        scale = 1

        def get(self):
            return self.scale

        def __call__(self):
            return self.scale

    def set_cell():
        nonlocal cell
        cell = 2

    def defaulted(value=1):
        return value

    def imported():
        import settings_of_a_test

        return settings_of_a_test.scale

    own, options = Kind(), argparse.Namespace(scale=1)
    vectorized = np.vectorize(helper)
    patch = functools.partial(functools.partial, monkeypatch.setattr)
    return {
        "global": (lambda: SCALE, patch(this, "SCALE", 2)),
        "helper's global": (lambda: helper(), patch(this, "SCALE", 2)),
        "helper": (lambda: helper(), patch(this, "helper", lambda: 2)),
        "code": (helper, patch(helper, "__code__", (lambda: 2).__code__)),
        "built-in": (lambda: abs(1), patch(this, "abs", lambda _: 2, raising=False)),
        "closure": (lambda: cell, set_cell),
        "default": (defaulted, patch(defaulted, "__defaults__", (2,))),
        "module": (lambda: module.scale, patch(module, "scale", 2)),
        "import": (imported, patch(module, "scale", 2)),
        "property": (lambda: settings.derived, patch(settings, "scale", 2)),
        "asdict": (lambda: sum(dataclasses.astuple(settings)), patch(settings, "scale", 2)),
        "namespace": (lambda: space.scale, patch(space, "scale", 2)),
        "slot": (lambda: slotted.scale, patch(slotted, "scale", 2)),
        "class": (own.get, patch(Kind, "scale", 2)),
        "hidden class": (own, patch(own, "scale", 2)),
        "method": (lambda: own.get(), patch(Kind, "get", lambda _: 2)),
        "options": (lambda: options.scale, patch(options, "scale", 2)),
        "vectorize": (lambda: int(vectorized()), patch(this, "SCALE", 2)),
        "list": (lambda: sum(table), lambda: table.append(1)),
        "partial": (functools.partial(sum, table), lambda: table.append(1)),
        "nested": (lambda: nested["a"][0][1]["b"], lambda: nested["a"][0][1].update(b=2)),
        "array": (lambda: array[1], lambda: array.fill(2)),
    }


with pytest.MonkeyPatch.context() as _patch:
    CHANGES = list(changes(_patch))


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_traced_and_nothing_else_is(name, monkeypatch):
    source, change = changes(monkeypatch)[name]
    launch = storing(source)
    assert [launch(), launch()] == [(1, 1)] * 2
    change()
    assert [launch(), launch()] == [(2, 2)] * 2


def test_what_cannot_be_watched_is_traced_at_every_launch(monkeypatch):
    launch = storing(lambda: float(os.environ["SCALE"]))
    for count, scale in enumerate([1, 1, 2], 1):
        monkeypatch.setenv("SCALE", str(scale))
        with pytest.warns(UserWarning, match="traced at every launch"):
            assert launch() == (scale, count)


@pytest.mark.filterwarnings("ignore:kernel is traced at every launch")
def test_a_pytorch_module_is_never_stale():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Dropout(0.25))
    launch = storing(lambda: model[0].p)
    assert launch()[0] == 0.25
    model[0].p = 0.5
    assert launch()[0] == 0.5


def test_equal_constants_share_a_trace():
    traces = []

    @dsl.kernel(block=1)
    def kernel(k, out: F, flag: dsl.pred, *, constant):
        traces.append(None)
        out[0] = dsl.where(flag, 1.0, 2.0)

    out = np.zeros(1, "f4")
    makers = [np.int64, np.float32, range, Settings, lambda n: {"a": [n]}]
    for make in [*makers, lambda n: dsl.TileFormat(dsl.f16, (n, 8))]:
        traces.clear()
        for flag, number in [(True, 8), (False, 8), (True, 16)]:
            kernel[1](out, flag, constant=make(number))
            assert out == 2 - flag
        assert len(traces) == 2


def test_constants_specialise():
    traced = []

    @dsl.kernel(block=1)
    def kernel(k, out: F, constant):
        traced.append(repr(constant))
        out[0] = np.ravel(constant)[0]

    out, table = np.zeros(1, "f4"), [5]
    distinct = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), 1000, table]
    for constant in distinct:
        kernel[1](out, constant)
        kernel[1](out, table if constant is table else eval(repr(constant)))
        assert out.tobytes() == np.float32(np.ravel(constant)[0]).tobytes()
    assert traced == [repr(each) for each in distinct]
    table[0] = 6
    kernel[1](out, table)
    assert out == 6
    assert kernel.ptx(constant=1) != kernel.ptx(constant=2)
    with pytest.raises(ptxgen.ArgumentError, match="give it as constant=..."):
        kernel.ptx()


def test_annotations_may_be_strings():
    def make(dtype):
        @dsl.kernel(block=1)
        def kernel(k: "dsl.Builder", out: "dsl.Buffer[dtype]", value: "dtype"):
            out[0] = value

        return kernel

    out = np.zeros(1, "i8")
    make(dsl.s64)[1](out, -(2**40))
    assert out == -(2**40)


def test_the_linter_stops_every_launch_unless_its_rule_is_disabled():
    def racy(k, x: F):
        tile = k.shared(dsl.f32, 64)
        tile[k.thread_x()] = 1
        x[k.thread_x()] = tile[63 - k.thread_x()]

    kernel, x = dsl.kernel(block=64)(racy), np.full(64, 7, "f4")
    for _ in range(2):
        with pytest.raises(ptxgen.BuildError) as caught:
            kernel[1](x)
        assert [each.rule for each in caught.value.findings] == ["missing-barrier"]
    assert (x == 7).all()
    dsl.kernel(block=64, disable=["missing-barrier"])(racy)[1](x)
    assert (x != 7).all()


def test_threads_share_a_kernel():
    @dsl.kernel(block=32)
    def fill(k, out: F, value: int):
        out[k.thread_x()] = value

    results = np.zeros((4, 300, 32), "f4")

    def work(own):
        for value, out in enumerate(own):
            fill[1](out, value)

    threads = [threading.Thread(target=work, args=[own]) for own in results]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert (results == np.arange(300)[:, None]).all()
