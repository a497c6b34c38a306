"""What only the CPU device does: guard read-only arrays, heed Ctrl-C, and stand for a card."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from ptx_samples import COPY, HEADER

import ptxgen


def mapped_file():
    np.save("seven.npy", np.array([7], "u4"))
    return np.load("seven.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.frombuffer(b"\7\0\0\0", "u4"),
        lambda: np.broadcast_to(np.uint32(7), 4),
        mapped_file,
    ],
)
def test_a_read_only_array_is_read_and_never_written(make):
    frozen, free, program = make(), np.zeros(1, "u4"), ptxgen.load(COPY)
    program.launch(frozen, free, grid=1, block=1)
    assert free[0] == 7
    with pytest.raises(ptxgen.KernelFault, match="write .* is to read-only memory"):
        program.launch(free + 1, frozen, grid=1, block=32)
    assert frozen[0] == 7


def test_memory_that_is_also_passed_as_writable_is_written():
    whole = np.array([7, 0], "u4")
    ptxgen.load(COPY).launch(np.broadcast_to(whole, (2, 2)), whole[1:], grid=1, block=1)
    assert whole.tolist() == [7, 7]


ENDLESS = HEADER + ".entry endless() { again: bra again; }"


@pytest.mark.parametrize(
    "work",
    [
        f"ptxgen.load({ENDLESS!r}).launch(grid=1, block=1)",
        f"ptxgen.load({ENDLESS!r}).launch(grid=64, block=256, sanitize=True)",
        "ptxgen.attention(*[np.ones((1 << 20, 64), 'f2')] * 3, device=h100)",
    ],
    ids=["a kernel", "many blocks", "an op"],
)
def test_ctrl_c_ends_a_kernel_and_the_process_goes_on(work):
    script = f"""
import signal, numpy as np, ptxgen
h100 = ptxgen.Device("cpu", arch="sm_90a", processors=132)
signal.signal(signal.SIGINT, signal.default_int_handler)
with ptxgen.trace() as launches:
    try:
        print(flush=True)
        {work}
    except KeyboardInterrupt:
        print(len(launches), ptxgen.softmax(np.zeros((512, 2), "f4"), device=h100).max())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].split()[1] == b"0.5"
        finally:
            child.kill()


def test_the_worst_error_is_of_a_launch_or_a_device():
    ptx = f"""{HEADER} .entry e(.param .u64 p) {{ .reg .b64 %p; .reg .f32 %x; ld.param.u64 %p, [p];
        ld.global.f32 %x, [%p]; rcp.approx.f32 %x, %x; st.global.f32 [%p], %x; }}"""

    def reciprocal_of_one(device="cpu", **options):
        x = np.ones(1, "f4")
        ptxgen.load(ptx, device).launch(x, grid=1, block=1, **options)
        return x.item()

    assert reciprocal_of_one(seed=1) == 1
    assert reciprocal_of_one(worst_error=True, seed=1) == 1 + 2**-23
    assert reciprocal_of_one(ptxgen.Device("cpu", worst_error=True, seed=2)) == 1 - 2**-23


def test_a_trace_shows_what_an_h100_would_run():
    h100 = ptxgen.Device("cpu", arch="sm_90a", processors=132, sanitize=True)
    x = np.ones((2560, 64), "f2")
    with ptxgen.trace() as outer:
        with ptxgen.trace() as inner:
            assert (ptxgen.matmul(x, x.T, device=h100) == 64).all()
            assert len(inner) == 1
        ptxgen.softmax(x)
    ptxgen.softmax(x)
    assert (len(inner), len(outer), h100.processors) == (1, 2, 132)
    assert inner[0].grid == (132, 1, 1) and inner[0].block == (384, 1, 1)
    assert f".entry {inner[0].name}(" in inner[0].ptx and "wgmma.mma_async" in inner[0].ptx
    assert "softmax" in outer[1].name


def test_the_sanitizer_follows_our_tensors_through_other_handles_and_libraries():
    checked = ptxgen.Device("cpu", sanitize=True)
    x = ptxgen.empty(4, device="cpu")
    with pytest.raises(ptxgen.KernelFault, match="nothing has written"):
        ptxgen.softmax(x, device=checked)
    np.from_dlpack(x)[:] = 0
    assert (ptxgen.softmax(x, device=checked).numpy() == 0.25).all()
