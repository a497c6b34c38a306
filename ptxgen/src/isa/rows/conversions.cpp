// Rows for moves, and for conversions of numbers and of addresses.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

void moves(Row row) {
  constexpr int kParts = OperandRule::kParts;
  row(Op::Mov, "$bits|$int|.pred|.f32|.f64", {out(T), symbolic(in(T))});
  row(Op::Mov, ".b128", unary());
  row(Op::Mov, "$bits|.b128", {out(T), in(T, kParts)});
  row(Op::Mov, "$bits|.b128", {out(T, kParts), in(T)});
  row(Op::Mov, ".v2|.v4 $bits|$int|.f32|.f64",
      {out(T, kPerModifier), symbolic(in(T, kPerModifier))});
}

void addresses(Row row) {
  row(Op::Cvta, ".to? $window .u32|.u64", {out(T), symbolic(in(T))});
  row(Op::Isspacep, "$window", {out(Pred), symbolic(in(U64))}, {}, Effect::Machine);
  row(Op::Mapa, ".shared::cluster? .u32|.u64", {out(T), symbolic(in(T)), in(U32)}, since(78, 90),
      Effect::Machine);
  row(Op::Getctarank, ".shared::cluster? .u32|.u64", {out(U32), symbolic(in(T))}, since(78, 90),
      Effect::Machine);
}

void numbers(Row row) {
  const Rules convert = {wider(out(T)), wider(in(Second))};
  row(Op::Cvt, ".sat? $anyint $anyint", {wider(out(T)), symbolic(wider(in(Second)))});
  row(Op::Cvt, "$roundint .ftz? .sat? $anyint .f32", convert);
  row(Op::Cvt, "$roundint .sat? $anyint .f16|.f64", convert);
  row(Op::Cvt, "$round .ftz? .sat? .f32 $anyint|.f64", convert);
  row(Op::Cvt, "$round .sat? .f16|.f64 $anyint", convert);
  row(Op::Cvt, "$round .ftz? .sat? .f16 .f32", convert);
  row(Op::Cvt, "$round .sat? .f16 .f64", convert);
  row(Op::Cvt, ".ftz? .sat? .f32 .f16", convert);
  row(Op::Cvt, ".ftz? .sat? .f64 .f32", convert);
  row(Op::Cvt, ".sat? .f64 .f16", convert);
  row(Op::Cvt, "$roundint? .ftz? .sat? .f32 .f32", convert);
  row(Op::Cvt, "$roundint? .sat? .f64 .f64", convert);
  row(Op::Cvt, "$roundint? .sat? .f16 .f16", convert);
}

void alternate_formats(Row row) {
  const Rules one = {out(T), in(Second)};
  const Rules two = one + in(Second);
  row(Op::Cvt, ".rn|.rz .relu? .satfinite@81/70? .f16 .f32", {wider(out(T)), wider(in(Second))});
  row(Op::Cvt, ".rn|.rz .relu? .satfinite@81/70? .bf16 .f32", one);
  row(Op::Cvt, ".rn|.rz .relu? .satfinite@81/0? .f16x2|.bf16x2 .f32", two, since(70, 80));
  row(Op::Cvt, ".ftz@78/90? .f32 .bf16", one, since(71, 80));
  row(Op::Cvt, "$round .ftz? .bf16 .f32", one);
  row(Op::Cvt, "$round .bf16 $anyint|.f64", one, since(78, 90));
  row(Op::Cvt, "$round? .bf16 .f16", one, since(78, 90));
  row(Op::Cvt, "$round? .f16 .bf16", one, since(78, 90));
  row(Op::Cvt, "$roundint? .bf16 .bf16", one, since(78, 90));
  row(Op::Cvt, "$roundint $anyint .bf16", one, since(78, 90));
  row(Op::Cvt, ".f64 .bf16", one, since(78, 90));
  row(Op::Cvt, ".rna .satfinite@81/0? .tf32 .f32", one);
  row(Op::Cvt, ".rn|.rz .satfinite@86/100? .relu? .tf32 .f32", one, since(78, 90));
  row(Op::Cvt, ".rn .satfinite .relu? .e4m3x2|.e5m2x2 .f32", two, since(78, 89));
  row(Op::Cvt, ".rn .satfinite .relu? .e4m3x2|.e5m2x2 .f16x2", one, since(78, 89));
  row(Op::Cvt, ".rn .relu? .f16x2 .e4m3x2|.e5m2x2", one, since(78, 89));

  constexpr Needs kBlackwell = since(86, 100, Limit::Specific);
  row(Op::Cvt, ".rn .satfinite .relu? .e2m1x2|.e2m3x2|.e3m2x2 .f32", two, kBlackwell);
  row(Op::Cvt, ".rn .satfinite .relu? .e2m1x2 .f16x2", one, kBlackwell);
  row(Op::Cvt, ".rn .relu? .f16x2 .e2m1x2|.e2m3x2|.e3m2x2", one, kBlackwell);
  row(Op::Cvt, ".rz|.rp .satfinite? .ue8m0x2 .f32", two, kBlackwell);
  row(Op::Cvt, ".rz|.rp .satfinite? .ue8m0x2 .bf16x2", one, kBlackwell);
  row(Op::Cvt, ".rn .bf16x2 .ue8m0x2", one, kBlackwell);

  const Rules pack = {out(U32), in(S32), in(S32)};
  row(Op::CvtPack, ".sat .u16|.s16 .s32", pack, since(65, 72));
  row(Op::CvtPack, ".sat .u8|.s8 .s32 .b32", pack + in(B32), since(65, 72));
  row(Op::CvtPack, ".sat .u2|.s2|.u4|.s4 .s32 .b32", pack + in(B32), since(65, 75));
}

}  // namespace

void add_conversions(Row row) {
  moves(row);
  addresses(row);
  numbers(row);
  alternate_formats(row);
}

}  // namespace ptxgen::isa::rows
