// Rows for the video instructions, which work on the bytes and halves of a word.
#include <fmt/format.h>

#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

constexpr OperandRule selecting(Selection selection, OperandRule rule) {
  rule.selection = selection;
  return rule;
}

constexpr OperandRule kPart = selecting(Selection::Part, in(U32));

void scalars(Row row) {
  // A third source is either for a second operation, or for the result to be merged into.
  const auto add = [&](Op op, std::string_view modifiers) {
    row(op, modifiers, {out(U32), kPart, kPart});
    row(op, modifiers, {selecting(Selection::Part, out(U32)), kPart, kPart, in(U32)});
    row(op, fmt::format("{} .add|.min|.max", modifiers), {out(U32), kPart, kPart, in(U32)});
  };
  for (const Op op : {Op::Vadd, Op::Vsub, Op::Vabsdiff, Op::Vmin, Op::Vmax})
    add(op, "$word $word $word .sat?");
  for (const Op op : {Op::Vshl, Op::Vshr}) add(op, "$word $word .u32 .sat? .clamp|.wrap");
  add(Op::Vset, "$word $word $order");

  const OperandRule factor = with(kPart, &OperandRule::may_be_negated);
  row(Op::Vmad, "$word $word $word .po? .sat? .shr7|.shr15?",
      {out(U32), factor, factor, with(in(U32), &OperandRule::may_be_negated)});
}

void vectors(Row row, std::initializer_list<Op> arithmetic, Op comparison, Selection mask,
             Selection elements) {
  const OperandRule word = with(in(U32), &OperandRule::needs_register);
  const Rules operands = {selecting(mask, out(U32)), selecting(elements, word),
                          selecting(elements, word), word};
  for (const Op op : arithmetic) row(op, "$word $word $word .sat|.add?", operands, since(30, 30));
  row(comparison, "$word $word $order .add?", operands, since(30, 30));
}

}  // namespace

void add_video(Row row) {
  scalars(row);
  vectors(row, {Op::Vadd2, Op::Vsub2, Op::Vavrg2, Op::Vabsdiff2, Op::Vmin2, Op::Vmax2}, Op::Vset2,
          Selection::HalfMask, Selection::Halves);
  vectors(row, {Op::Vadd4, Op::Vsub4, Op::Vavrg4, Op::Vabsdiff4, Op::Vmin4, Op::Vmax4}, Op::Vset4,
          Selection::ByteMask, Selection::Bytes);
}

}  // namespace ptxgen::isa::rows
