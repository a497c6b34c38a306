"""The Driver API's rules, as tests that any driver should pass.

test_emulate.py runs them on the stand-in. Where there is a GPU, `pytest driver_rules.py` shows
whether NVIDIA's driver agrees.
"""

import ctypes
import os
import threading

import numpy as np
import pytest
from cuda.bindings import driver as cu

PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .global .u32 bonus = 0;
.visible .const .u32 factor = 1;
.visible .entry add(.param .u32 amount, .param .u64 words) .maxntid 256, 1, 1 {
  .reg .b32 %r<5>; .reg .b64 %to, %offset;
  ld.param.u64 %to, [words]; ld.param.u32 %r0, [amount]; mov.u32 %r1, %tid.x;
  mul.wide.u32 %offset, %r1, 4; add.u64 %to, %to, %offset;
  ld.global.u32 %r2, [%to]; ld.global.u32 %r3, [bonus]; ld.const.u32 %r4, [factor];
  mad.lo.u32 %r2, %r0, %r4, %r2; add.u32 %r2, %r2, %r3; st.global.u32 [%to], %r2;
}
\0"""
GLOBAL, LOCAL, RELAXED = map(cu.CUstreamCaptureMode, range(3))
FUNCTION = cu.CUfunction_attribute
POINTER = cu.CUpointer_attribute
only_late = pytest.mark.skipif(
    os.environ.get("PTXGEN_STANDIN_SCHEDULE") != "late", reason="otherwise it is a race"
)


def code(answer):
    return answer[0].name.removeprefix("CUDA_ERROR_")


def ok(answer):
    assert code(answer) == "CUDA_SUCCESS"
    return answer[1] if len(answer) == 2 else answer[1:]


@pytest.fixture(autouse=True)
def context():
    ok(cu.cuInit(0))
    created = ok(cu.cuCtxCreate(None, 0, 0))
    yield created
    ok(cu.cuCtxDestroy(created))


@pytest.fixture
def module(context):
    return ok(cu.cuModuleLoadData(PTX))


@pytest.fixture
def add(module):
    return ok(cu.cuModuleGetFunction(module, b"add"))


@pytest.fixture
def words(context):
    memory = ok(cu.cuMemAlloc(16))
    ok(cu.cuMemsetD32(memory, 0, 4))
    ok(cu.cuCtxSynchronize())
    return memory


@pytest.fixture
def stream(context):
    return ok(cu.cuStreamCreate(0))


def launch(function, amount, memory, stream=0, threads=4, shared=0):
    arguments = ((amount, int(memory)), (ctypes.c_uint32, ctypes.c_void_p))
    return cu.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared, stream, arguments, 0)


def read(memory, count=4):
    host = np.empty(count, np.uint32)
    ok(cu.cuMemcpyDtoH(host, memory, host.nbytes))
    return host.tolist()


def view(address):
    return np.ctypeslib.as_array((ctypes.c_uint32 * 4).from_address(int(address)))


def recorded(stream, flags=0):
    event = ok(cu.cuEventCreate(flags))
    ok(cu.cuEventRecord(event, stream))
    return event


def on_another_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


def instantiated(stream, flags=0):
    return ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), flags))


def test_a_context_is_current_on_one_thread(context):
    assert on_another_thread(lambda: code(cu.cuMemAlloc(4))) == "INVALID_CONTEXT"
    assert int(ok(cu.cuCtxPopCurrent())) == int(context)
    assert int(ok(cu.cuCtxGetCurrent())) == 0
    assert code(cu.cuCtxGetDevice()) == "INVALID_CONTEXT"
    ok(cu.cuCtxSetCurrent(context))
    assert int(ok(cu.cuCtxGetDevice())) == 0


def test_the_primary_context_lives_while_it_is_held():
    assert ok(cu.cuDevicePrimaryCtxGetState(0))[1] == 0
    assert int(ok(cu.cuDevicePrimaryCtxRetain(0))) == int(ok(cu.cuDevicePrimaryCtxRetain(0)))
    for is_active in (1, 0):
        ok(cu.cuDevicePrimaryCtxRelease(0))
        assert ok(cu.cuDevicePrimaryCtxGetState(0))[1] == is_active


def test_handles_belong_to_a_context(add, words, stream):
    other = ok(cu.cuCtxCreate(None, 0, 0))
    assert code(launch(add, 1, words)) == "INVALID_HANDLE"
    assert code(cu.cuEventRecord(ok(cu.cuEventCreate(0)), stream)) == "INVALID_HANDLE"
    ok(cu.cuCtxDestroy(other))


def test_every_attribute_of_a_device_has_a_value():
    values = [ok(cu.cuDeviceGetAttribute(cu.CUdevice_attribute(n), 0)) for n in range(1, 128)]
    assert values[:8] == [1024, 1024, 1024, 64, 2**31 - 1, 65535, 65535, 48 << 10]
    assert code(cu.cuDeviceGet(ok(cu.cuDeviceGetCount()))) == "INVALID_DEVICE"


def test_two_devices_exchange_memory(context, words):
    if ok(cu.cuDeviceGetCount()) < 2:
        pytest.skip("there is one GPU")
    other = ok(cu.cuCtxCreate(None, 0, 1))
    there = ok(cu.cuMemAlloc(16))
    ok(cu.cuMemsetD8(there, 1, 16))
    ok(cu.cuMemcpyPeer(words, context, there, other, 16))
    assert read(words) == [0x01010101] * 4
    assert ok(cu.cuPointerGetAttribute(POINTER.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, there)) == 1
    ok(cu.cuCtxDestroy(other))


def test_memory_is_checked(words):
    host = np.zeros(1 << 22, np.uint32)
    assert code(cu.cuMemAlloc(0)) == "INVALID_VALUE"
    assert code(cu.cuMemAlloc(1 << 46)) == "OUT_OF_MEMORY"
    assert code(cu.cuMemcpyHtoD(words, host, host.nbytes)) == "INVALID_VALUE"
    assert code(cu.cuMemFree(int(words) + 4)) == "INVALID_VALUE"
    ok(cu.cuMemFree(words))
    assert code(cu.cuMemFree(words)) == "INVALID_VALUE"


def test_a_pointer_says_what_it_is(words):
    pinned = ok(cu.cuMemAllocHost(16))
    kind = POINTER.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    pageable = np.zeros(4).ctypes.data
    assert [ok(cu.cuPointerGetAttribute(kind, each)) for each in (pinned, words)] == [1, 2]
    assert code(cu.cuPointerGetAttribute(kind, pageable)) == "INVALID_VALUE"
    assert ok(cu.cuPointerGetAttributes(1, [kind], pageable)) == [0]
    base, size = ok(cu.cuMemGetAddressRange(int(words) + 8))
    assert (int(base), size) == (int(words), 16)


def test_kernels_reach_pinned_registered_and_managed_memory(add):
    own = np.zeros(4, np.uint32)
    ok(cu.cuMemHostRegister(own.ctypes.data, 16, cu.CU_MEMHOSTREGISTER_DEVICEMAP))
    assert code(cu.cuMemHostRegister(own.ctypes.data, 16, 0)) == "HOST_MEMORY_ALREADY_REGISTERED"
    for address in (own.ctypes.data, ok(cu.cuMemAllocHost(16)), ok(cu.cuMemAllocManaged(16, 1))):
        view(address)[:] = [1, 2, 3, 4]
        ok(launch(add, 10, address))
        ok(cu.cuCtxSynchronize())
        assert view(address).tolist() == [11, 12, 13, 14]
    ok(cu.cuMemHostUnregister(own.ctypes.data))
    assert code(cu.cuMemHostUnregister(own.ctypes.data)) == "HOST_MEMORY_NOT_REGISTERED"


def test_a_rectangle_is_filled_and_copied():
    memory, pitch = ok(cu.cuMemAllocPitch(8, 3, 4))
    ok(cu.cuMemsetD2D16(memory, pitch, 5, 4, 3))
    ok(cu.cuMemsetD2D16(int(memory) + pitch + 2, pitch, 7, 1, 2))
    host = np.zeros((2, 4), np.uint16)
    copy = cu.CUDA_MEMCPY2D()
    copy.srcMemoryType, copy.dstMemoryType = cu.CUmemorytype(2), cu.CUmemorytype(1)
    copy.srcDevice, copy.srcPitch, copy.srcXInBytes = memory, pitch, 2
    copy.dstHost, copy.dstPitch = host.ctypes.data, 8
    copy.WidthInBytes, copy.Height = 6, 2
    ok(cu.cuMemcpy2D(copy))
    assert host.tolist() == [[5, 5, 5, 0], [7, 5, 5, 0]]


def test_pageable_memory_is_free_again_when_a_copy_returns(words, stream):
    host = np.full(4, 3, np.uint32)
    ok(cu.cuMemcpyHtoDAsync(words, host, 16, stream))
    host[:] = 0
    ok(cu.cuMemcpyDtoHAsync(host, words, 16, stream))
    assert host.tolist() == [3] * 4


def test_events_order_streams(add, words):
    first, second = (ok(cu.cuStreamCreate(1)) for _ in range(2))
    pinned = ok(cu.cuMemAllocHost(16))
    start = recorded(first)
    ok(launch(add, 5, words, first))
    ok(cu.cuStreamWaitEvent(second, recorded(first), 0))
    ok(cu.cuMemcpyDtoHAsync(pinned, words, 16, second))
    end = recorded(second)
    ok(cu.cuEventSynchronize(end))
    assert view(pinned).tolist() == [5] * 4
    assert ok(cu.cuEventElapsedTime(start, end)) > 0
    assert code(cu.cuEventElapsedTime(start, recorded(first, flags=2))) == "INVALID_HANDLE"


@only_late
def test_work_that_nothing_waits_for_is_not_done(add, words):
    apart = ok(cu.cuStreamCreate(1))
    start = recorded(apart)
    ok(launch(add, 5, words, apart))
    assert code(cu.cuEventElapsedTime(start, recorded(apart))) == "NOT_READY"
    assert read(words) == [0] * 4
    ok(cu.cuStreamQuery(apart))
    assert read(words) == [5] * 4


@only_late
def test_pooled_memory_is_not_there_for_a_stream_that_did_not_wait():
    first, second = (ok(cu.cuStreamCreate(1)) for _ in range(2))
    memory = ok(cu.cuMemAllocAsync(16, first))
    ok(cu.cuMemsetD8Async(memory, 0, 16, second))
    assert code(cu.cuStreamSynchronize(second)) == "ILLEGAL_ADDRESS"


def test_a_host_function_runs_in_order(add, stream):
    pinned = ok(cu.cuMemAllocHost(16))
    view(pinned)[:] = 0
    seen = []
    note = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: seen.append(view(pinned).tolist()))
    ok(launch(add, 2, pinned, stream))
    ok(cu.cuLaunchHostFunc(stream, cu.CUhostFn(ctypes.cast(note, ctypes.c_void_p).value), 0))
    ok(launch(add, 2, pinned, stream))
    ok(cu.cuStreamSynchronize(stream))
    assert seen == [[2] * 4]


def test_a_pool_counts_its_memory(add, stream):
    properties = cu.CUmemPoolProps()
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    pool = ok(cu.cuMemPoolCreate(properties))
    threshold, reserved, used = map(cu.CUmemPool_attribute, (4, 5, 7))
    ok(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(1 << 40)))
    memory = ok(cu.cuMemAllocFromPoolAsync(4096, pool, stream))
    ok(cu.cuMemsetD32Async(memory, 1, 4, stream))
    ok(launch(add, 1, memory, stream))
    assert read(memory) == [2] * 4
    assert int(ok(cu.cuMemPoolGetAttribute(pool, used))) == 4096
    ok(cu.cuMemFreeAsync(memory, stream))
    ok(cu.cuStreamSynchronize(stream))
    assert int(ok(cu.cuMemPoolGetAttribute(pool, used))) == 0
    assert int(ok(cu.cuMemPoolGetAttribute(pool, reserved))) >= 4096
    ok(cu.cuMemPoolTrimTo(pool, 0))
    assert int(ok(cu.cuMemPoolGetAttribute(pool, reserved))) == 0
    ok(cu.cuMemPoolDestroy(pool))
    assert code(cu.cuMemPoolDestroy(ok(cu.cuDeviceGetDefaultMemPool(0)))) == "INVALID_VALUE"


def test_a_graph_replays_what_a_capture_did_not_run(add, words, stream):
    side = ok(cu.cuStreamCreate(0))
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    ok(launch(add, 1, words, stream))
    ok(cu.cuStreamWaitEvent(side, recorded(stream), 0))
    assert int(ok(cu.cuStreamIsCapturing(side))) == 1
    ok(launch(add, 10, words, side))
    ok(cu.cuStreamWaitEvent(stream, recorded(side), 0))
    graph = ok(cu.cuStreamEndCapture(stream))
    assert ok(cu.cuGraphGetNodes(graph))[1] == 2
    instance = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphDestroy(graph))
    assert read(words) == [0] * 4
    for _ in range(3):
        ok(cu.cuGraphLaunch(instance, stream))
    assert read(words) == [33] * 4


@pytest.mark.parametrize(
    "misstep, error",
    [
        ("cu.cuStreamSynchronize(stream)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuStreamQuery(stream)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuStreamSynchronize(apart)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuCtxSynchronize()", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuMemAlloc(4)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuMemAllocHost(4)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuMemAllocAsync(4, apart)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuMemFree(words)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuModuleUnload(module)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuEventQuery(earlier)", "STREAM_CAPTURE_UNSUPPORTED"),
        ("cu.cuEventQuery(recorded(stream))", "CAPTURED_EVENT"),
        ("cu.cuStreamWaitEvent(stream, earlier, 0)", "STREAM_CAPTURE_ISOLATION"),
        ("cu.cuMemsetD8Async(words, 0, 4, 0)", "STREAM_CAPTURE_IMPLICIT"),
    ],
)
def test_what_invalidates_a_capture(misstep, error, module, add, words, stream):
    apart = ok(cu.cuStreamCreate(1))
    earlier = recorded(apart)
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    answers = [eval(misstep), launch(add, 1, words, stream), cu.cuStreamEndCapture(stream)]
    assert list(map(code, answers)) == [error] + ["STREAM_CAPTURE_INVALIDATED"] * 2
    ok(cu.cuStreamWaitEvent(stream, earlier, 0))


def test_what_a_capture_survives(words, stream):
    assert code(cu.cuStreamBeginCapture(0, GLOBAL)) == "STREAM_CAPTURE_UNSUPPORTED"
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    assert code(cu.cuStreamIsCapturing(0)) == "STREAM_CAPTURE_IMPLICIT"
    assert code(cu.cuStreamBeginCapture(stream, GLOBAL)) == "ILLEGAL_STATE"
    assert code(cu.cuMemFreeAsync(words, stream)) == "INVALID_VALUE"
    ok(cu.cuModuleLoadData(PTX))
    before = ok(cu.cuThreadExchangeStreamCaptureMode(RELAXED))
    ok(cu.cuMemAlloc(4))
    ok(cu.cuThreadExchangeStreamCaptureMode(before))
    ok(cu.cuStreamEndCapture(stream))


@pytest.mark.parametrize(
    "mode, result", [(GLOBAL, "STREAM_CAPTURE_UNSUPPORTED"), (LOCAL, "CUDA_SUCCESS")]
)
def test_only_a_global_capture_binds_other_threads(mode, result, context, stream):
    ok(cu.cuStreamBeginCapture(stream, mode))
    answer = on_another_thread(lambda: cu.cuCtxSetCurrent(context) and cu.cuMemAlloc(4))
    cu.cuStreamEndCapture(stream)
    assert code(answer) == result


def test_a_capture_ends_joined_and_on_its_own_thread(add, words, stream):
    side = ok(cu.cuStreamCreate(0))
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    ok(cu.cuStreamWaitEvent(side, recorded(stream), 0))
    ok(launch(add, 1, words, side))
    assert code(cu.cuStreamEndCapture(stream)) == "STREAM_CAPTURE_UNJOINED"
    ok(cu.cuStreamBeginCapture(stream, LOCAL))
    assert code(on_another_thread(lambda: cu.cuStreamEndCapture(stream))).endswith("WRONG_THREAD")


def test_a_graph_allocates_and_frees(add, words, stream):
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    scratch = ok(cu.cuMemAllocAsync(16, stream))
    ok(cu.cuMemcpyDtoDAsync(scratch, words, 16, stream))
    ok(launch(add, 4, scratch, stream))
    ok(cu.cuMemcpyDtoDAsync(words, scratch, 16, stream))
    ok(cu.cuMemFreeAsync(scratch, stream))
    instance = instantiated(stream)
    for _ in range(2):
        ok(cu.cuGraphLaunch(instance, stream))
    assert read(words) == [8] * 4


@pytest.mark.parametrize("flags, relaunch", [(0, "INVALID_VALUE"), (1, "CUDA_SUCCESS")])
def test_what_a_graph_leaves_allocated_must_be_freed(flags, relaunch, stream):
    ok(cu.cuStreamBeginCapture(stream, GLOBAL))
    result = ok(cu.cuMemAllocAsync(16, stream))
    ok(cu.cuMemsetD32Async(result, 9, 4, stream))
    instance = instantiated(stream, flags)
    ok(cu.cuGraphLaunch(instance, stream))
    assert code(cu.cuGraphLaunch(instance, stream)) == relaunch
    ok(cu.cuGraphExecDestroy(instance))
    assert read(result) == [9] * 4
    ok(cu.cuMemFreeAsync(result, stream))


def test_the_host_writes_a_modules_variables(module, add, words):
    for name, value in ((b"bonus", 100), (b"factor", 3)):
        address, size = ok(cu.cuModuleGetGlobal(module, name))
        ok(cu.cuMemcpyHtoD(address, np.array([value], np.uint32), size))
    ok(launch(add, 2, words))
    assert read(words) == [106] * 4
    assert code(cu.cuModuleGetGlobal(module, b"absent")) == "NOT_FOUND"
    assert code(cu.cuModuleGetFunction(module, b"absent")) == "NOT_FOUND"


def test_a_librarys_kernel_is_launched_as_it_is(words):
    library = ok(cu.cuLibraryLoadData(PTX, [], [], 0, [], [], 0))
    kernel = ok(cu.cuLibraryGetKernel(library, b"add"))
    assert ok(cu.cuKernelGetName(kernel)) == b"add"
    assert ok(cu.cuKernelGetParamInfo(kernel, 1)) == (8, 8)
    ok(cu.cuMemsetD32(ok(cu.cuLibraryGetGlobal(library, b"bonus"))[0], 10, 1))
    limit = FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    ok(cu.cuKernelSetAttribute(limit, 60000, kernel, 0))
    ok(launch(kernel, 1, words, shared=60000))
    ok(launch(ok(cu.cuKernelGetFunction(kernel)), 2, words))
    assert read(words) == [23] * 4
    ok(cu.cuLibraryUnload(library))


def test_a_linked_binary_loads(words):
    link = ok(cu.cuLinkCreate(0, [], []))
    ptx = cu.CUjitInputType.CU_JIT_INPUT_PTX
    ok(cu.cuLinkAddData(link, ptx, PTX, len(PTX), b"add.ptx", 0, [], []))
    binary = ctypes.string_at(*ok(cu.cuLinkComplete(link)))
    ok(cu.cuLinkDestroy(link))
    ok(launch(ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(binary)), b"add")), 6, words))
    assert read(words) == [6] * 4
    if b"stand-in" in binary:
        assert code(cu.cuModuleLoadData(binary.replace(b"mad.lo", b"mad.hi"))) == "INVALID_IMAGE"
        assert code(cu.cuModuleLoadData(binary[:-40] + b"\0")) == "INVALID_IMAGE"
        assert code(cu.cuModuleLoadData(binary.replace(b"sm_90", b"sm_86"))) == "NO_BINARY_FOR_GPU"


def test_a_bad_module_is_refused_with_a_log():
    log = bytearray(1000)
    options = list(map(cu.CUjit_option, (5, 6)))
    broken = PTX.replace(b"%r1, %tid.x", b"%nowhere, %tid.x")
    assert code(cu.cuModuleLoadDataEx(broken, 2, options, [log, len(log)])) == "INVALID_PTX"
    assert b"%nowhere" in log
    assert code(cu.cuModuleLoadData(PTX.replace(b"7.0", b"9.9"))) == "UNSUPPORTED_PTX_VERSION"
    assert code(cu.cuModuleLoad(b"/no/such/file.ptx")) == "FILE_NOT_FOUND"


def test_arguments_may_come_in_one_buffer(add, words):
    buffer = np.array([7, int(words)], np.uint64)
    size = ctypes.c_size_t(buffer.nbytes)
    extra = np.array([1, buffer.ctypes.data, 2, ctypes.addressof(size), 0], np.uint64)
    ok(cu.cuLaunchKernel(add, 1, 1, 1, 4, 1, 1, 0, 0, 0, extra.ctypes.data))
    assert read(words) == [7] * 4


def test_a_launch_keeps_within_limits(add, words):
    assert ok(cu.cuFuncGetAttribute(FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, add)) == 256
    for beyond in ({"threads": 0}, {"threads": 257}, {"shared": 50000}):
        assert code(launch(add, 1, words, **beyond)) == "INVALID_VALUE"
    limit = FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert code(cu.cuFuncSetAttribute(add, limit, 1 << 20)) == "INVALID_VALUE"
    arguments = ((1, int(words)), (ctypes.c_uint32, ctypes.c_void_p))
    too_many = cu.cuLaunchCooperativeKernel(add, 1 << 20, 1, 1, 4, 1, 1, 0, 0, arguments)
    assert code(too_many) == "COOPERATIVE_LAUNCH_TOO_LARGE"


def test_occupancy_follows_threads_and_shared_memory(add):
    threads, shared, reserved, processors = (
        ok(cu.cuDeviceGetAttribute(cu.CUdevice_attribute(n), 0)) for n in (39, 81, 111, 16)
    )
    resident = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
    assert ok(resident(add, 256, 0)) == threads // 256
    assert ok(resident(add, 32, 40 << 10)) == shared // ((40 << 10) + reserved)
    best = ok(cu.cuOccupancyMaxPotentialBlockSize(add, None, 0, 0))
    assert best == (threads // 256 * processors, 256)
