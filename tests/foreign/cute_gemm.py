"""cute_gemm.py TYPE MAJORS M N BLOCKS LOAD: prints the PTX of a CuTe DSL GEMM for sm_100a.

It computes one M × N tile of f32 from the tensor maps of A and B, with K fixed at five stages'
worth. MAJORS says which axis of each is contiguous, as in "kn". BLOCKS is 2 for a pair. LOAD is
the shape in which the accumulators are read. The compiler reads its settings only once, so this is
a program.
"""

import os
import sys
import tempfile
from pathlib import Path

DUMPS = tempfile.TemporaryDirectory()
os.environ |= {
    "CUTE_DSL_ARCH": "sm_100a",
    "CUTE_DSL_DISABLE_FILE_CACHING": "1",
    "CUTE_DSL_DUMP_DIR": DUMPS.name,
    "CUTE_DSL_KEEP": "ptx",
}

import cutlass  # noqa: E402
from cutlass import cute, pipeline, utils  # noqa: E402
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, tcgen05  # noqa: E402
from cutlass.utils import blackwell_helpers as helpers  # noqa: E402

TYPES = {"f16": "Float16", "bf16": "BFloat16", "tf32": "TFloat32", "e4m3": "Float8E4M3FN"}
TYPE = getattr(cutlass, TYPES[sys.argv[1]])
MAJORS = sys.argv[2]
M, N, BLOCKS = map(int, sys.argv[3:6])
LOAD = getattr(tcgen05, f"Ld{sys.argv[6]}Op")
TILE = M, N, 1024 // TYPE.width
STEPS, STAGES = 5, 2


def make_mma():
    modes = [OperandMajorMode.K if each == "k" else OperandMajorMode.MN for each in MAJORS]
    group = tcgen05.CtaGroup.TWO if BLOCKS == 2 else tcgen05.CtaGroup.ONE
    return helpers.make_trivial_tiled_mma(TYPE, TYPE, *modes, cutlass.Float32, group, (M, N))


def layouts_for(mma):
    return [
        helpers.make_smem_layout_a(mma, TILE, TYPE, STAGES),
        helpers.make_smem_layout_b(mma, TILE, TYPE, STAGES),
    ]


def stage_of(layout):
    return cute.select(layout, mode=[0, 1, 2])


@cute.kernel
def kernel(a_atom: cute.CopyAtom, a: cute.Tensor, b_atom: cute.CopyAtom, b: cute.Tensor,
           c: cute.Tensor):  # fmt: skip
    mma = make_mma()
    cluster = cute.make_layout((BLOCKS, 1, 1, 1))
    thread, rank = cute.arch.thread_idx()[0], cute.arch.block_idx()[0]
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    shared = utils.SmemAllocator()
    words = shared.allocate_array(cutlass.Int64, 2 * STAGES + 4)
    a_layout, b_layout = layouts_for(mma)
    a_tiles = shared.allocate_tensor(TYPE, a_layout.outer, 1024, a_layout.inner)
    b_tiles = shared.allocate_tensor(TYPE, b_layout.outer, 1024, b_layout.inner)

    one = pipeline.CooperativeGroup(pipeline.Agent.Thread)
    filler, emptier = pipeline.PipelineTmaUmma.create(
        barrier_storage=words,
        num_stages=STAGES,
        producer_group=one,
        consumer_group=one,
        tx_count=(M + N) * 128,
        cta_layout_vmnk=cluster,
    ).make_participants()
    summer, reader = pipeline.PipelineUmmaAsync.create(
        barrier_storage=words + 2 * STAGES,
        num_stages=1,
        producer_group=one,
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 128 * BLOCKS),
        cta_layout_vmnk=cluster,
    ).make_participants()
    memory = utils.TmemAllocator(
        cute.recast_ptr(words + 2 * STAGES + 2, dtype=cutlass.Int32),
        barrier_for_retrieve=pipeline.NamedBarrier(1, 128),
        is_two_cta=BLOCKS == 2,
        two_cta_tmem_dealloc_mbar_ptr=words + 2 * STAGES + 3,
    )
    pipeline.pipeline_init_arrive((BLOCKS, 1), is_relaxed=True)
    pipeline.pipeline_init_wait((BLOCKS, 1))
    memory.allocate(256)
    memory.wait_for_alloc()
    layout = mma.make_fragment_C(mma.partition_shape_C((M, N))).layout
    sums = cute.make_tensor(memory.retrieve_ptr(cutlass.Float32), layout)
    memory.relinquish_alloc_permit()

    own = mma.get_slice(rank)
    a_steps = own.partition_A(cute.local_tile(a, (M, TILE[2]), (0, None)))
    b_steps = own.partition_B(cute.local_tile(b, (N, TILE[2]), (0, None)))
    alone = cute.make_layout(1)
    a_to, a_from = cpasync.tma_partition(
        a_atom, 0, alone, cute.group_modes(a_tiles, 0, 3), cute.group_modes(a_steps, 0, 3)
    )
    b_to, b_from = cpasync.tma_partition(
        b_atom, 0, alone, cute.group_modes(b_tiles, 0, 3), cute.group_modes(b_steps, 0, 3)
    )
    left, right = mma.make_fragment_A(a_tiles), mma.make_fragment_B(b_tiles)

    if warp == 0:
        for step in cutlass.range(STEPS, unroll=1):
            free = filler.acquire_and_advance()
            cute.copy(a_atom, a_from[None, step], a_to[None, free.index], tma_bar_ptr=free.barrier)
            cute.copy(b_atom, b_from[None, step], b_to[None, free.index], tma_bar_ptr=free.barrier)
        filler.tail()
    if warp == 1 and rank == 0:
        result = summer.acquire_and_advance()
        for step in cutlass.range(STEPS, unroll=1):
            full = emptier.wait_and_advance()
            for part in cutlass.range_constexpr(4):
                mma.set(tcgen05.Field.ACCUMULATE, step + part != 0)
                at = None, None, part, full.index
                cute.gemm(mma, sums, left[at], right[at], sums)
            full.release()
        result.commit()

    reader.wait_and_advance()
    whole = sums[(None, None), 0, 0]
    load = tcgen05.make_tmem_copy(
        cute.make_copy_atom(LOAD(tcgen05.Repetition.x2), c.element_type), whole
    )
    to = load.get_slice(thread).partition_D(own.partition_C(c)[(None, None), 0, 0])
    values = cute.make_rmem_tensor(to.shape, cutlass.Float32)
    cute.copy(load, load.get_slice(thread).partition_S(whole), values)
    cute.arch.fence_view_async_tmem_load()
    cute.autovec_copy(values, to)
    cute.arch.sync_threads()
    memory.free(sums.iterator)


@cute.jit
def gemm(a_data: cute.Pointer, b_data: cute.Pointer, c_data: cute.Pointer):
    def matrix(data, rows, cols, is_row_major):
        strides = (cols, 1) if is_row_major else (1, rows)
        return cute.make_tensor(data, cute.make_layout((rows, cols), stride=strides))

    mma = make_mma()
    copy = cpasync.CopyBulkTensorTileG2SOp(mma.op.cta_group)
    a_layout, b_layout = layouts_for(mma)
    a = matrix(a_data, M, STEPS * TILE[2], MAJORS[0] == "k")
    b = matrix(b_data, N, STEPS * TILE[2], MAJORS[1] == "k")
    cluster = BLOCKS, 1, 1, 1
    kernel(
        *cute.nvgpu.make_tiled_tma_atom_A(copy, a, stage_of(a_layout), TILE, mma, cluster),
        *cute.nvgpu.make_tiled_tma_atom_B(copy, b, stage_of(b_layout), TILE, mma, cluster),
        matrix(c_data, M, N, True),
    ).launch(grid=(BLOCKS, 1, 1), block=(128, 1, 1), cluster=(BLOCKS, 1, 1))


pointers = [
    cute.runtime.make_ptr(each, 0, cute.AddressSpace.gmem, assumed_align=16)
    for each in (TYPE, TYPE, cutlass.Float32)
]
cute.compile(gemm, *pointers)
(dump,) = Path(DUMPS.name).rglob("*.ptx")
print(dump.read_text().replace("\0", ""))
