// The words that rows of the instruction table are written in.
#pragma once

#include "isa/table.hpp"

namespace ptxgen::isa::rows {

using enum Type;
using Role = OperandRule::Role;
using Limit = Needs::Limit;
using Rules = std::vector<OperandRule>;

constexpr TypeRule T = TypeRule::From::First;
constexpr TypeRule Second = TypeRule::From::Second;
constexpr TypeRule Wide = TypeRule::From::TwiceFirst;
constexpr int kPerModifier = OperandRule::kPerModifier;

constexpr OperandRule out(TypeRule type, int count = 0) { return {Role::Out, type, count}; }
constexpr OperandRule in(TypeRule type, int count = 0) { return {Role::In, type, count}; }
constexpr OperandRule in(TypeRule type, Purpose purpose, Bounds bounds = {}) {
  return {.role = Role::In, .type = type, .purpose = purpose, .bounds = bounds};
}
constexpr OperandRule literal(Bounds bounds = {}, Purpose purpose = Purpose::Other) {
  return {.role = Role::Literal, .type = U32, .purpose = purpose, .bounds = bounds};
}
constexpr OperandRule address(Purpose purpose, std::int8_t space = 0) {
  return {.role = Role::Address, .type = U64, .purpose = purpose, .space = space};
}

constexpr OperandRule with(OperandRule rule, bool OperandRule::*flag) {
  rule.*flag = true;
  return rule;
}
constexpr OperandRule optional(OperandRule rule) { return with(rule, &OperandRule::optional); }
constexpr OperandRule wider(OperandRule rule) { return with(rule, &OperandRule::may_be_wider); }
constexpr OperandRule symbolic(OperandRule rule) { return with(rule, &OperandRule::may_be_symbol); }
constexpr OperandRule sinkable(OperandRule rule) { return with(rule, &OperandRule::may_be_sink); }
constexpr OperandRule in_register(OperandRule rule) {
  return with(rule, &OperandRule::needs_register);
}
constexpr OperandRule paired(OperandRule rule) { return with(rule, &OperandRule::takes_predicate); }
constexpr OperandRule always_paired(OperandRule rule) {
  return with(paired(rule), &OperandRule::needs_predicate);
}

constexpr Needs kTensorMemory = since(86, 100, Limit::TensorMemory);
constexpr Bounds kNotNegative{0, std::numeric_limits<int>::max(), 1};

inline Rules unary() { return {out(T), in(T)}; }
inline Rules binary() { return {out(T), in(T), in(T)}; }
inline Rules ternary() { return {out(T), in(T), in(T), in(T)}; }

Rules operator+(const Rules& first, const OperandRule& last);

/// Adds a row each time that it is called.
struct Row {
  std::vector<Form>& forms;

  void operator()(Op op, std::string_view modifiers, Rules operands, Needs needs = {},
                  Effect effects = Effect::None) const;
};

void add_arithmetic(Row row);
void add_conversions(Row row);
void add_video(Row row);
void add_memory(Row row);
void add_synchronisation(Row row);
void add_matrices(Row row);
void add_tcgen05(Row row);

}  // namespace ptxgen::isa::rows
