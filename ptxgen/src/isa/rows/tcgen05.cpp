// Rows for tensor memory, and for the dense MMAs that work in it.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

using enum Purpose;

constexpr Effect kMeets = Effect::WarpCollective;
constexpr Effect kRunsOn = Effect::ReadsMemory | Effect::WritesMemory | Effect::Asynchronous;
constexpr OperandRule kPlace{.role = Role::TensorAddress, .type = U32, .purpose = Control};
constexpr OperandRule kDescriptor = in(U64, Control);

void allocation(Row row) {
  const OperandRule columns = in(U32, Control, {32, 512, 32});
  constexpr Effect kChanges = kMeets | Effect::WritesMemory;
  row(Op::Tcgen05Alloc, "$group .sync .aligned .shared::cta? .b32", {address(Destination), columns},
      kTensorMemory, kChanges);
  row(Op::Tcgen05Dealloc, "$group .sync .aligned .b32", {in(U32, Control), columns}, kTensorMemory,
      kChanges);
  row(Op::Tcgen05Relinquish, "$group .sync .aligned", {}, kTensorMemory, kChanges);
}

void moves(Row row) {
  constexpr Effect kMoves = kMeets | Effect::Asynchronous;
  const auto both = [&](std::string_view shape, std::string_view longest, const Rules& place) {
    std::string modifiers = ".sync .aligned ";
    modifiers.append(shape).append(" .x1|.x2|.x4|.x8|.x16|.x32").append(longest);
    Rules load{out(B32, OperandRule::kPerMove)};
    for (const OperandRule& rule : place) load.push_back(rule);
    row(Op::Tcgen05Ld, modifiers + " .pack::16b? .b32", load, kTensorMemory,
        kMoves | Effect::ReadsMemory);
    row(Op::Tcgen05St, modifiers + " .unpack::16b? .b32",
        place + in_register(in(B32, OperandRule::kPerMove)), kTensorMemory,
        kMoves | Effect::WritesMemory);
  };
  both(".16x64b|.32x32b", "|.x64|.x128", {kPlace});
  both(".16x128b", "|.x64", {kPlace});
  both(".16x256b", "", {kPlace});
  both(".16x32bx2", "|.x64|.x128", {kPlace, literal({}, Control)});
  for (const std::string_view shape :
       {".128x128b|.128x256b", ".64x128b .warpx2::02_13|.warpx2::01_23", ".32x128b .warpx4"})
    row(Op::Tcgen05Cp, std::string("$group ").append(shape), {kPlace, kDescriptor}, kTensorMemory,
        kRunsOn);
}

void products(Row row, int blocks, const OperandRule& a) {
  const auto form = [&](std::string_view kind, const Rules& operands, Needs needs) {
    std::string modifiers = blocks == 1 ? ".cta_group::1 " : ".cta_group::2 ";
    modifiers.append(kind).append(
        " .collector::a::fill|.collector::a::use|.collector::a::lastuse|.collector::a::discard?");
    row(Op::Tcgen05Mma, modifiers, operands, needs, kRunsOn);
  };
  const Rules start = {kPlace, a, kDescriptor, in(U32, Control)};
  const OperandRule adds = in(Pred, Control);
  OperandRule lanes_left_out = in_register(in(B32, Control));
  lanes_left_out.count = 4 * blocks;
  for (const Rules& plain : {start + adds, start + lanes_left_out + adds}) {
    form(".kind::f16|.kind::tf32|.kind::f8f6f4", plain, kTensorMemory);
    form(".kind::i8", plain, since(86, 100, Limit::TensorIntegers));
    form(".kind::f16|.kind::tf32", plain + literal({0, 15, 1}, Control),
         since(86, 100, Limit::Sm100Family));
  }
  const Rules scaled = start + kPlace + kPlace + adds;
  for (const std::string_view kind : {".kind::mxf8f6f4|.kind::mxf4 .block_scale .block32?",
                                      ".kind::mxf4nvf4 .block_scale .block16|.block32"})
    form(kind, scaled, since(88, 100, Limit::TensorMemory));
  for (const std::string_view kind :
       {".kind::mxf8f6f4 .block_scale .scale_vec::1X", ".kind::mxf4 .block_scale .scale_vec::2X",
        ".kind::mxf4nvf4 .block_scale .scale_vec::2X|.scale_vec::4X"})
    form(kind, scaled, since(86, 100, Limit::TensorMemoryExact));
}

void ordering(Row row) {
  for (const Op op : {Op::Tcgen05WaitLd, Op::Tcgen05WaitSt})
    row(op, ".sync .aligned", {}, kTensorMemory, kMeets | Effect::OrdersMemory);
  for (const Op op : {Op::Tcgen05FenceBefore, Op::Tcgen05FenceAfter})
    row(op, "", {}, kTensorMemory, Effect::OrdersMemory);
  const std::string commit = "$group .mbarrier::arrive::one .shared::cluster? ";
  row(Op::Tcgen05Commit, commit + ".b64", {address(Mbarrier)}, kTensorMemory,
      kRunsOn | Effect::OrdersMemory);
  row(Op::Tcgen05Commit, commit + ".multicast::cluster .b64",
      {address(Mbarrier), in_register(in(U16, CtaMask))}, kTensorMemory,
      kRunsOn | Effect::OrdersMemory);
}

}  // namespace

void add_tcgen05(Row row) {
  allocation(row);
  moves(row);
  for (const int blocks : {1, 2}) {
    for (const OperandRule& a : {kDescriptor, kPlace}) products(row, blocks, a);
  }
  ordering(row);
}

}  // namespace ptxgen::isa::rows
