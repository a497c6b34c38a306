"""Capturing ops, and replaying them."""

import gc
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import call, stand_in

import ptxgen
from ptxgen import dsl


def test_a_replay_runs_on_the_tensors_as_they_are_then(device):
    table = ptxgen.tensor(np.arange(40).reshape(5, 8), "f32", device)
    ids = ptxgen.tensor([0], "s32", device)
    with device.capture() as graph:
        row = ptxgen.embedding(table, ids)
        square = ptxgen.matmul(ptxgen.copy(row), row.transpose())
        ptxgen.advance(ids, 2)
    assert ids.numpy() == 0
    del table, row
    gc.collect()
    for first in [0, 16, 32]:
        # This would take the memory of whatever the graph had not kept.
        ptxgen.tensor(np.full((5, 8), np.nan), "f32", device)
        graph.replay()
        assert square.numpy() == (np.arange(first, first + 8) ** 2).sum()


def test_a_python_kernel_is_captured(device):
    @dsl.kernel(block=1)
    def count(k, x: dsl.View[dsl.s32], by: dsl.s32):
        x[1] += by

    x = ptxgen.zeros(2, "s32", device)
    with device.capture() as graph:
        count[1](x, 5)
        y = ptxgen.map(lambda v: v / 2, x)
    graph.replay()
    graph.replay()
    assert x.numpy().tolist() == [0, 10] and y.numpy().tolist() == [0, 5]


def test_a_replayed_sample_draws_afresh(device):
    logits, offset = ptxgen.zeros((1, 9999), "f32", device), ptxgen.zeros(1, "u64", device)
    with device.capture() as graph:
        token = ptxgen.sample(logits, offset=offset)
    assert len({graph.replay() or token.numpy().item() for _ in range(5)}) == 5


def test_splits_have_their_tickets_cleared_at_each_replay(device):
    a = ptxgen.tensor(np.ones((1, 8192)), "f32", device)
    with device.capture() as graph:
        sums = [ptxgen.matmul(a, a.transpose(), alpha=i) for i in range(300)]
    for _ in range(2):
        graph.replay()
        assert [c.numpy().item() for c in sums] == [8192 * i for i in range(300)]


def test_what_cannot_be_recorded_is_refused_and_the_device_goes_on(device):
    x = ptxgen.tensor([1, 2], "f32", device)
    with device.capture() as empty:
        pass
    empty.replay()
    for words, mistake in [
        ("cannot wait", x.numpy),
        ("cannot wait", device.synchronize),
        ("cannot wait", lambda: ptxgen.zeros(1, "f32", device)),
        ("capturing already", device.capture().__enter__),
        ("replayed during a capture", empty.replay),
    ]:
        with pytest.raises(ptxgen.ArgumentError, match=words), device.capture() as graph:
            ptxgen.softmax(x, out=x)
            mistake()
        with pytest.raises(ptxgen.ArgumentError, match="has ended without an error"):
            graph.replay()
    assert ptxgen.copy(x).numpy().tolist() == [1, 2]


def test_other_threads_are_not_captured(device):
    counter = ptxgen.tensor([0], "s32", device)
    with device.capture() as graph:
        other = threading.Thread(target=ptxgen.advance, args=[counter, 10])
        other.start()
        other.join()
        ptxgen.advance(counter)
    graph.replay()
    assert counter.numpy() == 11


def test_a_graph_keeps_numpy_arrays_and_reads_them_in_place():
    cpu, x = ptxgen.Device("cpu"), np.ones((2, 3), "f4")
    with cpu.capture() as graph:
        y = ptxgen.matmul(ptxgen.copy(x), np.full(3, 2, "f4"))
        with pytest.raises(ptxgen.ArgumentError, match="negative stride"):
            ptxgen.copy(x[::-1])
    gc.collect()
    x[1] = 5
    graph.replay()
    assert y.tolist() == [6, 30]


@pytest.mark.parametrize("gpus", ["8.0", "9.0"])
def test_all_that_holds_for_a_cuda_graph(gpus):
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        Path(__file__),
        "-k",
        "not cuda_graph",
    ]
    call(*words, env={**stand_in(gpus=gpus), "PTXGEN_TEST_DEVICE": "cuda"})
