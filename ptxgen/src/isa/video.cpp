#include "isa/video.hpp"

namespace ptxgen::isa {

Selector::Selector(std::string_view text) {
  if (text.empty()) return;
  bits = text[0] == 'b' ? 8 : 16;
  count = static_cast<u8>(text.size() - 1);
  for (const char digit : text.substr(1)) parts = static_cast<u16>(parts << 4 | (digit - '0'));
}

Video::Video(const Modifiers& modifiers, std::span<const ir::Operand> operands)
    : secondary(modifiers.pick({Mod::Add, Mod::Min, Mod::Max})),
      comparison(modifiers.pick({Mod::Eq, Mod::Ne, Mod::Lt, Mod::Le, Mod::Gt, Mod::Ge})),
      saturates(modifiers.has(Mod::Sat)),
      wraps(modifiers.has(Mod::Wrap)),
      adds_one(modifiers.has(Mod::Po)) {
  // A comparison names no type for its result, which is unsigned.
  const int first_source = comparison == Mod::None ? 1 : 0;
  d_is_signed = first_source == 1 && modifiers.format(0) == Mod::S32;
  a_is_signed = modifiers.format(first_source) == Mod::S32;
  b_is_signed = modifiers.format(first_source + 1) == Mod::S32;
  if (modifiers.has(Mod::Shr7)) scale = 7;
  if (modifiers.has(Mod::Shr15)) scale = 15;
  if (operands.empty()) return;
  d = Selector(operands[0].suffix_text());
  a = Selector(operands[1].suffix_text());
  b = Selector(operands[2].suffix_text());
  negates_product = operands[1].atom.negated != operands[2].atom.negated;
  negates_c = operands.size() > 3 && operands[3].atom.negated;
}

}  // namespace ptxgen::isa
