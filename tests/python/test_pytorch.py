"""PyTorch's tensors, on the CPU and on a GPU if there is one."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import absent, assert_close
from ptx_samples import COPY, SCALE

import ptxgen

try:
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx
except ImportError:
    absent("PyTorch")

F = torch.nn.functional

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU for PyTorch here")
TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(got, wanted):
    assert type(got) is torch.Tensor and got.device == wanted.device
    assert_close(got.double().cpu().numpy(), wanted.double().cpu().numpy(), TYPES[got.dtype])


class WithoutExchange(torch.Tensor):
    """Passes as a tensor did before PyTorch had DLPack's C exchange API."""

    __dlpack_c_exchange_api__ = None
    __torch_function__ = torch._C._disabled_torch_function_impl


@pytest.mark.parametrize("dtype", TYPES)
def test_each_op_on_strided_views(place, dtype):
    def normal(*shape):
        return torch.randn(*shape, device=place).to(dtype)

    x, weights, gamma, beta = normal(2, 40, 96)[..., 32:], normal(48, 64), normal(64), normal(64)
    wide = x.double()
    assert ptxgen.matmul(x, weights.T).dtype == dtype
    check(ptxgen.matmul(x, weights.T), wide @ weights.double().T)
    check(ptxgen.softmax(x.transpose(1, 2)), wide.transpose(1, 2).softmax(-1))
    check(
        ptxgen.layer_norm(x, gamma, beta), F.layer_norm(wide, [64], gamma.double(), beta.double())
    )
    check(ptxgen.rms_norm(x, gamma), F.rms_norm(wide, [64], gamma.double(), 1e-5))
    check(ptxgen.bias_activation(x, beta, "gelu-erf"), F.gelu(wide + beta))
    q, k, v = normal(2, 40, 3, 4, 64).permute(2, 0, 3, 1, 4)
    wanted = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    check(ptxgen.attention(q, k, v, causal=True), wanted)


def test_out_is_written_in_place(place):
    x, whole = torch.randn(4, 8, device=place), torch.zeros(4, 16, device=place)
    view = whole[:, 1::2]
    assert ptxgen.softmax(x, out=view) is view
    check(whole[:, 1::2], x.double().softmax(-1))
    assert not whole[:, ::2].any()
    assert ptxgen.softmax(x[:0]).shape == (0, 8)
    check(ptxgen.matmul(x[0], x[0]), x[0] @ x[0])


WRITERS = {
    "out": lambda x, y: ptxgen.softmax(y, out=x),
    "a view as out": lambda x, y: ptxgen.copy(y[0], out=x[1]),
    "sum": lambda x, y: ptxgen.rms_norm(y, residual=y, sum=x),
    "log_sum_exp": lambda x, y: ptxgen.attention(y, y, y, log_sum_exp=x[0, :4]),
    "a kernel's pointer": lambda x, y: ptxgen.load(COPY).launch(y, x, grid=1, block=1),
}


@pytest.mark.parametrize("kind", [torch.Tensor, WithoutExchange])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_autograd_notices_what_is_written_and_nothing_else(place, write, kind):
    weights = torch.ones(4, 8, device=place, requires_grad=True)
    x, y = (torch.randn(4, 8, device=place) for _ in range(2))
    spoiled, sound = (weights * x).sum(), (weights * y).sum()
    write(x.as_subclass(kind), y.as_subclass(kind))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spoiled.backward()
    sound.backward()
    assert torch.equal(weights.grad, y)


def test_a_refused_call_changes_no_version_and_inference_tensors_have_none():
    x = torch.zeros(4)
    with pytest.raises(ptxgen.ShapeError):
        ptxgen.softmax(torch.zeros(5), out=x)
    assert x._version == 0
    with torch.inference_mode():
        y = torch.zeros(4)
        assert (ptxgen.softmax(y, out=y) == 0.25).all()


@pytest.mark.parametrize("kind", [torch.nn.Parameter, WithoutExchange])
def test_a_gradient_is_never_lost_in_silence(place, kind):
    x = torch.randn(4, 8, device=place)
    tracked = (
        kind(x).requires_grad_()
        if kind is torch.nn.Parameter
        else x.as_subclass(kind).requires_grad_()
    )
    assert ptxgen.softmax(tracked).requires_grad
    with torch.no_grad():
        check(ptxgen.softmax(tracked), x.softmax(-1))


def test_a_tangent_is_never_lost_in_silence():
    x, forward_ad = torch.randn(4, 8), torch.autograd.forward_ad
    with forward_ad.dual_level():
        check(ptxgen.softmax(x), x.softmax(-1))
        with pytest.raises(ptxgen.ArgumentError, match="tangent"):
            ptxgen.softmax(forward_ad.make_dual(x, x))


@torch.library.custom_op("ptxgen_tests::double", mutates_args=())
def wrapped_double(x: torch.Tensor) -> torch.Tensor:
    return ptxgen.map(lambda v: 2 * v, x)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "trace",
    [
        *([torch.jit.trace] if hasattr(torch.jit, "trace") else []),  # gone from PyTorch 2.16
        lambda function, x: make_fx(function)(x),
        lambda function, x: make_fx(function, pre_dispatch=True)(x),
    ],
)
def test_a_trace_never_misses_a_call(trace):
    x, y = torch.randn(2, 4, 8)
    with pytest.raises(ptxgen.ArgumentError, match="custom_op"):
        trace(lambda x: ptxgen.map(lambda v: 2 * v, x), x)
    check(trace(lambda x: ptxgen.softmax(wrapped_double(x)) + 1, x)(y), (2 * y).softmax(-1) + 1)


def test_a_negated_view_has_its_sign(place):
    x = torch.randn(4, 8, dtype=torch.cfloat, device=place).conj().imag
    assert x.is_neg()
    check(ptxgen.softmax(x), x.softmax(-1))


def test_tensors_without_plain_memory():
    with pytest.raises(ptxgen.ArgumentError, match="softmax: x"):
        ptxgen.softmax(torch.ones(2, 2).to_sparse())
    assert ptxgen.softmax(torch.ones(2, 2, device="meta")).is_meta


def test_kinds_mix_on_the_cpu():
    a, b = torch.randn(3, 4), torch.randn(4, 5)
    check(ptxgen.matmul(a, b.numpy()), a @ b)
    assert type(ptxgen.matmul(a.numpy(), b)) is np.ndarray


def test_our_tensors_are_shared(place, normal):
    ours = ptxgen.tensor(normal(4, 8), "bf16", place)[:, 2:]
    theirs = torch.from_dlpack(ours)
    theirs.fill_(3)
    assert theirs.dtype == torch.bfloat16 and theirs.device.type == place
    assert (ours.numpy() == 3).all()


def test_any_ptx(place):
    x = torch.arange(32.0, device=place)
    ptxgen.load(SCALE).launch(x[16:], 2, grid=1, block=16)
    assert x.tolist() == [*range(16), *range(32, 64, 2)]


def test_triton_on_cpu_tensors():
    pytest.importorskip("triton")
    from triton_samples import TensorDescriptor, axpy, double_rows

    x, y = torch.randn(40, 32), torch.zeros(40, 32, dtype=torch.bfloat16)
    ptxgen.run_triton(axpy, (5,), x, y, 2.0, x.numel(), BLOCK=256)
    assert torch.equal(y, (2 * x).bfloat16())
    y = torch.zeros_like(x)
    ptxgen.run_triton(
        double_rows, (3,), TensorDescriptor.from_tensor(x, [16, 32]), y, 40, arch="sm_90"
    )
    assert torch.equal(y, 2 * x)


def keep_busy():
    """Queues about 50 ms of work, so that what runs on another stream would overtake it."""
    torch.cuda._sleep(100_000_000)


@needs_gpu
@pytest.mark.parametrize("kind", [torch.Tensor, WithoutExchange])
def test_work_is_queued_on_the_current_stream(kind):
    values, x = torch.randn(64, 64, device="cuda"), torch.zeros(64, 64, device="cuda")
    program = ptxgen.load(SCALE, "cuda")
    program.launch(x, 1.0, grid=1, block=64)
    ptxgen.matmul(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.empty_like(x)
        keep_busy()
        x.copy_(values)
        program.launch(x.as_subclass(kind), 2.0, grid=1, block=64)
        y = ptxgen.matmul(x.as_subclass(kind), values)
        assert not side.query(), "something waited"
        x.zero_()
    side.synchronize()
    check(y, torch.cat([2 * values[:1], values[1:]]).double() @ values.double())


@needs_gpu
def test_a_consumer_of_our_tensor_waits_for_it(normal):
    values = normal(64, 64)
    x = ptxgen.tensor(values, device="cuda")
    y = ptxgen.copy(ptxgen.zeros([64, 64], device="cuda"))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        seen = torch.zeros(64, 64, device="cuda")
    torch.cuda.synchronize()
    keep_busy()
    ptxgen.copy(x, out=y)
    with torch.cuda.stream(side):
        seen.copy_(torch.from_dlpack(y))
    side.synchronize()
    assert (seen.cpu().numpy() == values).all()


@needs_gpu
@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("rows", [1, 256])
def test_a_graph_replays_the_ops(is_warm, rows):
    """One row splits K and the keys, which takes workspaces. The softmax takes a copy."""

    def normal(*shape):
        return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)

    x, weights, k, v = (
        normal(rows, 8192),
        normal(8192, 256) / 90,
        normal(2, 8192, 128),
        normal(2, 8192, 128),
    )

    def step():
        q = ptxgen.matmul(ptxgen.rms_norm(x), weights, activation="silu")
        attended = ptxgen.attention(q.view(rows, 2, 128).transpose(0, 1), k, v)
        return ptxgen.softmax(attended.transpose(0, 2)), attended

    ptxgen.clear_kernel_cache()
    if is_warm:
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert all(map(torch.equal, captured, step()))


@needs_gpu
def test_a_graph_replays_a_backward_pass():
    x = torch.randn(2, 70, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)

    def loss_of(x):
        return ptxgen.attention(*[ptxgen.rms_norm(x)] * 3, causal=True).square().sum()

    graphed = torch.cuda.make_graphed_callables(loss_of, (x.detach().clone().requires_grad_(),))
    assert torch.equal(*(torch.autograd.grad(each(x), x)[0] for each in (graphed, loss_of)))


@needs_gpu
def test_threads_on_streams_of_their_own():
    b = torch.randn(512, 384, device="cuda", dtype=torch.float16)
    torch.cuda.synchronize()
    ptxgen.clear_kernel_cache()

    def work(thread):
        with torch.cuda.stream(torch.cuda.Stream()):
            for step in range(20):
                a = torch.randn(1 + 37 * thread + step, 512, device="cuda", dtype=torch.float16)
                check(ptxgen.matmul(a, b), a.double() @ b.double())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@needs_gpu
def test_a_thread_that_has_not_used_cuda():
    x, y = torch.randn(2, 8, 64, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ptxgen.softmax, x, out=y).result()
    check(y, x.softmax(-1))


@needs_gpu
def test_between_collectives():
    distributed = torch.distributed
    store = distributed.FileStore(os.path.abspath("store"), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCCL_SOCKET_IFNAME", "lo")
        distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        try:
            a, b = torch.randn(2, 256, 256, device="cuda", dtype=torch.bfloat16)
            gathered = torch.empty_like(a)
            distributed.all_gather_into_tensor(gathered, a)
            partial = ptxgen.matmul(gathered, b)
            distributed.all_reduce(partial, async_op=True).wait()
            check(ptxgen.bias_activation(partial, b[0]), a.double() @ b.double() + b[0])
        finally:
            distributed.destroy_process_group()


@needs_gpu
def test_places_and_libraries_are_not_mixed_on_a_gpu():
    x = torch.ones(4, 4, device="cuda")
    with pytest.raises(ptxgen.ArgumentError, match="b is on cpu, and the call on cuda:0"):
        ptxgen.matmul(x, x.cpu())
    with pytest.raises(ptxgen.ArgumentError, match="b is ptxgen's.*PyTorch's stream"):
        ptxgen.matmul(x, ptxgen.zeros([4, 4], device="cuda"))
    check(ptxgen.softmax(x.cpu().pin_memory()), x.cpu() / 4)


@needs_gpu
def test_cupy_on_its_current_stream(normal):
    cupy = pytest.importorskip("cupy")
    values = normal(64, 64)
    source, x = cupy.asarray(values), cupy.zeros((64, 64), "f4")
    ptxgen.matmul(x, source.T)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            keep_busy()
        x[...] = source
        y = ptxgen.matmul(x, source.T)
        assert type(y) is cupy.ndarray
        assert_close(y.get(), values.astype("f8") @ values.T)
