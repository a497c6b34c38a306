// Rows for integer, bit and floating-point arithmetic, and for comparisons.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

void integers(Row row) {
  for (const Op op : {Op::Sub, Op::Div, Op::Rem}) row(op, "$int", binary());
  for (const Op op : {Op::Add, Op::Min, Op::Max}) row(op, "$int|.u16x2|.s16x2", binary());
  for (const Op op : {Op::Add, Op::Sub}) row(op, ".sat .s32", binary());
  for (const Op op : {Op::Min, Op::Max}) row(op, ".relu .s32|.s16x2", binary(), since(80, 90));
  for (const Op op : {Op::Abs, Op::Neg}) row(op, "$signed", unary());
  row(Op::Mul, ".lo|.hi $int", binary());
  row(Op::Mul, ".wide .u16|.u32|.s16|.s32", {out(Wide), in(T), in(T)});
  row(Op::Mad, ".lo|.hi $int", ternary());
  row(Op::Mad, ".wide .u16|.u32|.s16|.s32", {out(Wide), in(T), in(T), in(Wide)});
  row(Op::Mul24, ".lo|.hi .u32|.s32", binary());
  row(Op::Mad24, ".lo|.hi .u32|.s32", ternary());
  for (const Op op : {Op::Mad, Op::Mad24}) row(op, ".hi .sat .s32", ternary());
  row(Op::Sad, "$int", ternary());
  const Rules dot = {out(U32), in(T), in(Second), in(U32)};
  row(Op::Dp4a, ".u32|.s32 .u32|.s32", dot, since(50, 61));
  row(Op::Dp2a, ".lo|.hi .u32|.s32 .u32|.s32", dot, since(50, 61));
}

void carries(Row row) {
  constexpr Effect kBoth = Effect::ReadsCarry | Effect::WritesCarry;
  for (const Op op : {Op::Add, Op::Sub}) row(op, ".cc $carried", binary(), {}, Effect::WritesCarry);
  for (const Op op : {Op::Addc, Op::Subc}) {
    row(op, ".u32|.s32|.u64|.s64", binary(), {}, Effect::ReadsCarry);
    row(op, ".cc $carried", binary(), {}, kBoth);
  }
  row(Op::Mad, ".lo|.hi .cc $carried", ternary(), since(30, 20), Effect::WritesCarry);
  row(Op::Madc, ".lo|.hi .u32|.s32|.u64|.s64", ternary(), since(30, 20), Effect::ReadsCarry);
  row(Op::Madc, ".lo|.hi .cc $carried", ternary(), since(30, 20), kBoth);
}

void bits(Row row) {
  for (const Op op : {Op::And, Op::Or, Op::Xor}) row(op, "$bits|.pred", binary());
  row(Op::Not, "$bits|.pred", unary());
  row(Op::Cnot, "$bits", unary());
  row(Op::Shl, "$bits", {out(T), in(T), in(U32)});
  row(Op::Shr, "$bits|$int", {out(T), in(T), in(U32)});
  row(Op::Shf, ".l|.r .clamp|.wrap .b32", {out(T), in(T), in(T), in(U32)}, since(31, 32));
  for (const Op op : {Op::Popc, Op::Clz}) row(op, ".b32|.b64", {out(U32), in(T)});
  row(Op::Brev, ".b32|.b64", unary());
  row(Op::Bfind, ".shiftamt? .u32|.u64|.s32|.s64", {out(U32), in(T)});
  row(Op::Fns, ".b32", {out(T), in(T), in(U32), in(S32)}, since(60, 30));
  const OperandRule field = in(U32, Purpose::Other, {0, 255, 1});
  row(Op::Bfe, ".u32|.u64|.s32|.s64", {out(T), in(T), field, field});
  row(Op::Bfi, ".b32|.b64", {out(T), in(T), in(T), field, field});
  row(Op::Bmsk, ".clamp|.wrap .b32", {out(U32), in(U32), in(U32)}, since(76, 70));
  row(Op::Szext, ".clamp|.wrap .u32|.s32", {out(T), in(T), in(U32)}, since(76, 70));
  row(Op::Lop3, ".b32", ternary() + literal({0, 255, 1}), since(43, 50));
  row(Op::Lop3, ".and|.or .b32",
      {always_paired(sinkable(out(T))), in(T), in(T), in(T), literal({0, 255, 1}), in(Pred)},
      since(82, 70));
  row(Op::Prmt, ".b32 .f4e|.b4e|.rc8|.ecl|.ecr|.rc16?", ternary());
}

void floats(Row row) {
  const OperandRule pair = in_register(in(T));
  for (const Op op : {Op::Add, Op::Sub, Op::Mul}) {
    row(op, "$round? .ftz? .sat? .f32", binary());
    row(op, "$round? .f64", binary());
    row(op, ".rn? .ftz? .sat? $half", binary(), since(42, 53));
    row(op, ".rn? $bhalf", binary(), since(78, 90));
    row(op, "$round? .ftz? .f32x2", {out(T), pair, pair});
  }
  row(Op::Fma, "$round .ftz? .f32x2", {out(T), pair, pair, pair});
  for (const Op op : {Op::Fma, Op::Mad}) {
    row(op, "$round .ftz? .sat? .f32", ternary());
    row(op, "$round .f64", ternary());
  }
  row(Op::Mad, ".ftz? .sat? .f32", ternary(), since(0, 0, Limit::BeforeIsa3_2));
  row(Op::Fma, ".rn .ftz? .sat|.relu? $half", ternary(), since(42, 53));
  row(Op::Fma, ".rn .relu? $bhalf", ternary());
  row(Op::Fma, ".rn .oob .relu? $half|$bhalf", ternary());
  row(Op::Div, "$round|.approx|.full .ftz? .f32", binary());
  row(Op::Div, "$round .f64", binary());
  for (const Op op : {Op::Min, Op::Max}) {
    row(op, ".ftz? .NaN? .f32|$half@70/80", binary());
    row(op, ".f64", binary());
    row(op, ".NaN? $bhalf", binary());
    row(op, ".ftz? .NaN? .xorsign .abs .f32|$half", binary());
    row(op, ".NaN? .xorsign .abs $bhalf", binary());
    row(op, ".ftz? .NaN? .abs? .f32", ternary(), since(88, 100));
  }
  for (const Op op : {Op::Abs, Op::Neg}) {
    row(op, ".ftz? .f32", unary());
    row(op, ".f64|$bhalf", unary());
    row(op, ".ftz? $half", unary(), since(op == Op::Abs ? 65 : 60, 53));
  }
  row(Op::Copysign, ".f32|.f64", binary());
  row(Op::Testp, ".finite|.infinite|.number|.notanumber|.normal|.subnormal .f32|.f64",
      {out(Pred), in(T)});
}

void functions(Row row) {
  for (const Op op : {Op::Rcp, Op::Sqrt}) {
    row(op, "$round|.approx .ftz? .f32", unary());
    row(op, "$round .f64", unary());
  }
  row(Op::Rcp, ".approx .ftz .f64", unary());
  row(Op::Rsqrt, ".approx .ftz? .f32", unary());
  row(Op::Rsqrt, ".approx .ftz@40/20? .f64", unary());
  for (const Op op : {Op::Sin, Op::Cos, Op::Lg2, Op::Ex2}) row(op, ".approx .ftz? .f32", unary());
  row(Op::Ex2, ".approx $half", unary(), since(70, 75));
  row(Op::Ex2, ".approx .ftz $bhalf", unary(), since(78, 90));
  row(Op::Tanh, ".approx .f32|$half", unary(), since(70, 75));
  row(Op::Tanh, ".approx $bhalf", unary(), since(78, 90));
}

void comparisons(Row row) {
  // Each comparison can also be combined with a predicate.
  const auto both = [&](Op op, std::string_view order, std::string_view types, const Rules& rules,
                        Needs needs = {}) {
    row(op, std::string(order).append(" ").append(types), rules, needs);
    row(op, std::string(order).append(" $logic ").append(types), rules + in(Pred), needs);
  };
  const Rules setp = {paired(sinkable(out(Pred))), in(T), in(T)};
  both(Op::Setp, ".eq|.ne", "$bits", setp);
  both(Op::Setp, "$order", "$signed", setp);
  both(Op::Setp, "$order|.lo|.ls|.hi|.hs", "$unsigned", setp);
  both(Op::Setp, "$floatorder", ".ftz? .f32", setp);
  both(Op::Setp, "$floatorder", ".f64", setp);
  const Rules one = {out(Pred), in(T), in(T)};
  both(Op::Setp, "$floatorder", ".ftz? .f16", one, since(42, 53));
  both(Op::Setp, "$floatorder", ".ftz? .f16x2", setp, since(42, 53));
  both(Op::Setp, "$floatorder", ".bf16", one, since(78, 90));
  both(Op::Setp, "$floatorder", ".bf16x2", setp, since(78, 90));

  const Rules set = {out(T), in(Second), in(Second)};
  both(Op::Set, ".eq|.ne", "$truth $bits", set);
  both(Op::Set, "$order", "$truth $signed", set);
  both(Op::Set, "$order|.lo|.ls|.hi|.hs", ".u32|.s32|.f32 $unsigned", set);
  both(Op::Set, "$order", ".f16@42/53|.bf16@78/90 $unsigned", set);
  both(Op::Set, "$floatorder", ".ftz? .u32|.s32|.f32|.f16@42/53 .f32", set);
  both(Op::Set, "$floatorder", "$truth .f64", set);
  both(Op::Set, "$floatorder", ".bf16 .f16|.f32", set, since(78, 90));
  both(Op::Set, "$floatorder", ".ftz? .f16 .f16", set, since(42, 53));
  both(Op::Set, "$floatorder", ".ftz? .u16|.s16|.u32|.s32 .f16", set, since(65, 53));
  both(Op::Set, "$floatorder", ".ftz? .f16x2|.u32@65/0|.s32@65/0 .f16x2", set, since(42, 53));
  both(Op::Set, "$floatorder", ".u16|.s16|.u32|.s32 .bf16", set, since(78, 90));
  both(Op::Set, "$floatorder", ".bf16x2|.u32|.s32 .bf16x2", set, since(78, 90));

  row(Op::Selp, "$bits|$int|.f32|.f64", binary() + in(Pred));
  row(Op::Slct, "$bits|$int|.f32|.f64 .s32", binary() + in(Second));
  row(Op::Slct, ".ftz? $bits|$int|.f32|.f64 .f32", binary() + in(Second));
}

}  // namespace

void add_arithmetic(Row row) {
  integers(row);
  carries(row);
  bits(row);
  floats(row);
  functions(row);
  comparisons(row);
}

}  // namespace ptxgen::isa::rows
