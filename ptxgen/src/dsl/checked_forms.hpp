#pragma once

#include <array>

#include "ir/ir.hpp"

namespace ptxgen::detail {

/// The kinds of arithmetic instruction that a builder has already held against the table and its
/// target. Unrolled code repeats a few of them thousands of times.
class CheckedForms {
 public:
  /// The form of an earlier instruction that no check could tell from this one, or else null.
  const isa::Form* find(isa::Op op, const isa::Modifiers& modifiers,
                        std::span<const ir::Operand> operands, const ir::Function& function) {
    auto kind = static_cast<u64>(op);
    last_ = nullptr;
    if (operands.size() > kMostOperands) return nullptr;
    for (const ir::Operand& operand : operands) {
      const ir::Atom& atom = operand.atom;
      const bool is_plain = operand.shape == ir::Operand::Shape::Scalar && !operand.second &&
                            !atom.negated &&
                            (atom.is_register() || atom.kind == ir::Atom::Kind::Float32);
      if (!is_plain) return nullptr;
      kind = kind << 8 | (atom.is_register() ? static_cast<u64>(function.type_of(atom)) + 2 : 1);
    }
    kind = kind << 8 | operands.size();
    u64 hash = kind;
    for (const isa::Mod mod : modifiers.all()) hash = hash * 29 + static_cast<u64>(mod);
    last_ = &entries_[hash * 0x9e3779b97f4a7c15 >> 58];
    if (last_->kind != kind || last_->modifiers != modifiers) *last_ = {kind, modifiers};
    return last_->form;
  }

  /// The last instruction that was not found has passed, with this form.
  void pass(const isa::Form* form) {
    if (last_ != nullptr) last_->form = form;
  }

 private:
  static constexpr std::size_t kMostOperands = 4;

  struct Entry {
    u64 kind = 0;
    isa::Modifiers modifiers{};
    const isa::Form* form = nullptr;
  };

  std::array<Entry, 64> entries_{};
  Entry* last_ = nullptr;
};

}  // namespace ptxgen::detail
