"""Frames for small kernels of sm_100a."""

import ptxgen


def aligned(array):
    """A tensor of an array's words. NumPy's own memory is not aligned for a 256-bit access."""
    return ptxgen.tensor(array.view("i4"), device="cpu")


def kernel(body, threads=128, cluster=1):
    """It has the buffers %x and %y, 16 KiB of `tile` at the address %tile, and an `mbarrier`."""
    return f""".version 8.8
.target sm_100a
.address_size 64
.entry run(.param .u64 x, .param .u64 y) .reqntid {threads} .reqnctapercluster {cluster}
{{
  .shared .align 1024 .b8 tile[16384];
  .shared .align 8 .b64 mbarrier;
  .shared .align 4 .b32 address;
  .reg .pred %p, %is_first, %is_first_warp;
  .reg .b16 %h<4>;
  .reg .b32 %t, %tile, %columns, %own, %r<16>;
  .reg .b64 %x, %y, %a, %b, %d<4>;
  mov.u32 %t, %tid.x;
  mov.u32 %tile, tile;
  setp.eq.u32 %is_first, %t, 0;
  setp.lt.u32 %is_first_warp, %t, 32;
  ld.param.u64 %x, [x];
  ld.param.u64 %y, [y];
{body}
  ret;
}}
"""


ALLOCATE = "@%is_first_warp tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [address], 32;"
FREE = "@%is_first_warp tcgen05.dealloc.cta_group::1.sync.aligned.b32 %columns, 32;"
COMMIT = "@%is_first tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [mbarrier];"
AWAIT = "$wait: mbarrier.try_wait.parity.shared.b64 %p, [mbarrier], 0; @!%p bra $wait;"
EIGHT = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"


def in_tensor_memory(body):
    """Thread t has row t of x, 32 bytes, in %r0 to %r7. %a describes all 128 rows in shared memory,
    and %b the first 8. Afterwards y gets the first 8 columns of tensor memory."""
    return kernel(f"""
  {ALLOCATE}
  @%is_first mbarrier.init.shared.b64 [mbarrier], 1;
  mad.wide.u32 %x, %t, 32, %x;
  mad.wide.u32 %y, %t, 32, %y;
  ld.global.v8.b32 {EIGHT}, [%x];
  mad.lo.u32 %r8, %t, 16, %tile;
  st.shared.v4.b32 [%r8], {{%r0, %r1, %r2, %r3}};
  st.shared.v4.b32 [%r8+2048], {{%r4, %r5, %r6, %r7}};
  fence.proxy.async; // operands
  bar.sync 0;
  ld.shared.b32 %columns, [address];
  and.b32 %r8, %t, 96;
  mad.lo.u32 %own, %r8, 0x10000, %columns;
  shr.u32 %r8, %tile, 4;
  cvt.u64.u32 %a, %r8;
  or.b64 %a, %a, 0x0000400800800000;
  mov.b64 %b, %a;
{body}
  {COMMIT}
  {AWAIT}
  tcgen05.ld.sync.aligned.32x32b.x8.b32 {EIGHT}, [%own];
  tcgen05.wait::ld.sync.aligned;
  st.global.v8.b32 [%y], {EIGHT};
  bar.sync 0; // last
  {FREE}""")


def mma(kind, types, rest, a="%a", flags=0):
    """128×8, into the first columns. `types` are the numbers of D's, A's and B's."""
    d, of_a, of_b = types
    descriptor = d << 4 | of_a << 7 | of_b << 10 | 1 << 17 | 8 << 24 | flags
    operands = f"[%columns], {a}, %b, {descriptor}, {rest}"
    return f"@%is_first tcgen05.mma.cta_group::1.kind::{kind} {operands};"


STORE = f"""tcgen05.st.sync.aligned.32x32b.x8.b32 [%own+8], {EIGHT};
  tcgen05.wait::st.sync.aligned;
  bar.sync 0; // stored"""
