// What a video instruction says beyond its opcode, in its modifiers and on its operands.
#pragma once

#include <span>

#include "ir/ir.hpp"

namespace ptxgen::isa {

/// `.b2`, `.h10` and the like.
struct Selector {
  u8 bits = 32;   ///< of each part
  u8 count = 0;   ///< of parts; 0 if there is no selector
  u16 parts = 0;  ///< the digits as written, in hexadecimal

  Selector() = default;
  /// From text such as "b310", which may be empty.
  explicit Selector(std::string_view text);

  /// The last that is written is the 0th.
  unsigned part(unsigned n) const { return parts >> 4 * n & 15U; }
};

struct Video {
  Selector d;
  Selector a;
  Selector b;
  Mod secondary = Mod::None;  ///< `.add`, `.min` or `.max`, with c
  Mod comparison = Mod::None;
  bool d_is_signed = false;
  bool a_is_signed = false;
  bool b_is_signed = false;
  bool saturates = false;
  bool wraps = false;  ///< a shift's count
  // Of vmad.
  bool negates_product = false;
  bool negates_c = false;
  bool adds_one = false;
  u8 scale = 0;  ///< the bits that it shifts out

  Video() = default;
  /// With no operands, it is as if they had no selector and no sign.
  Video(const Modifiers& modifiers, std::span<const ir::Operand> operands);
};

}  // namespace ptxgen::isa
