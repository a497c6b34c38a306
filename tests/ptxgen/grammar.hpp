#pragma once

#include <string_view>

namespace ptxgen::test {

/// Each part of the grammar that compilers seldom or never use. test_table.py has ptxas assemble
/// it.
constexpr std::string_view kGrammar = R"ptx(
.version 9.0
.target compute_90, texmode_independent
.address_size 64
# 1 "left by the preprocessor"

.file 1 "kernels\\caf\303\251.cu", 1700000000, 512
.file 2 "header.cuh"

.global .texref picture;
.global .samplerref sampler = { addr_mode_0 = clamp_to_border, filter_mode = nearest };
.global .surfref canvas;
.align 16 .global .u32 table[4] = {1 + 2, (.s64)-1 >> 1, WARP_SZ * 2};
.global .v2 .f32 pairs[2] = {{1.0 / 4.0, -2.5}, {0.0, 1e3}};
.global .u8 bytes[] = {0xFF(generic(table)+4), 0xFF00(generic(table)+4), 0xFF00(0x1234)};
.global .attribute(.managed) .f32 everywhere;
.global .u32 counter<3>;
.global .u32 zeros[2] = {};

.func (.param .b32 result) twice(.param .b32 x);
.func (.param .b32 result) doubled(.param .b32 x);
.global .u64 functions[1] = {twice};

.func (.param .b32 result) twice(.param .b32 x)
{
  .reg .b32 r;
  ld.param.b32 r, [x];
  shl.b32 r, r, 1;
  st.param.b32 [result], r;
  ret;
}
.alias doubled, twice;

.func stop() .noreturn { trap; }

.func (.reg .u32 sum) total(.reg .v2 .u32 both) { add.u32 sum, both.x, both.g; ret; }

.visible .entry everything(.param .u64 .ptr.global.align 16 out, .param .texref other)
.maxnreg 64 .reqnctapercluster 2 .explicitcluster .pragma "nounroll";
{
  .reg .b32 r<8>;
  .reg .b64 d<2>;
  .reg .f32 f<4>;
  .reg .v4 .f32 colour;
  .reg .v2 .u32 pair<2>;
  .reg .v4 .u32 place;

  .loc 1 10 3
  ld .param .u64 d0, [out];
  .loc 2 20 5, function_name name + 1, inlined_at 1 10 3
  mov.v4.u32 place, %tid;
  .loc 2 30 7, function_name name, inlined_at 2 20 5
  ld.global.u32 r0, table[2];
  .loc 1 11 1
  mov.u64 d1, pairs[1];
  ld.global.u32 r2, [counter2];
  ld.global.f32 f0, [d0].unified;
  ld.global.v2.u32 pair1, [d0 + 4 * 2];
  add.u32 r3, place.y, pair1.x;
  ld.global.u32 r1, table[r0 + 1];
  mov.u32 r4, %pm3;
  mov.u64 d1, %pm3_64;

  tex.2d.v4.f32.f32 colour, [picture, sampler, {f0, f0}];
  txq.width.b32 r5, [other];
  sust.b.1d.b32.trap [canvas, {r0}], {r1};
  vmad.s32.s32.s32 r6, -r1.b0, r2.h1, r3;
  vadd4.u32.u32.u32 r7.b310, r1.b7654, r2, r3;

  call (r0), total, (pair1);
  {
    .param .b32 argument;
    .param .b32 answer;
    signature: .callprototype (.param .b32 _) _ (.param .b32 _);
    callees: .calltargets twice, doubled;
    ld.global.u64 d1, [functions];
    st.param.b32 [argument], r0;
    call (answer), d1, (argument), signature;
    ld.param.b32 r0, [answer];
    st.param.b32 [argument], r0;
    call (answer), d1, (argument), callees;
    ld.param.b32 r0, [answer];
  }
  cases: .branchtargets case<2>, done;
  brx.idx r0, cases;
case0:
  st.global.v4.f32 [d0], colour;
case1:
  st.global.v4.u32 [d0+16], {r4, r5, r6, r7};
done:
  ret;
}

.section .debug_str
{
name:
  .b8 95, 102, 0
}
)ptx";

}  // namespace ptxgen::test
