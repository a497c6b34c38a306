// The untyped layer under Val, Var and Ptr, which keeps their templates thin. Not for users.
#pragma once

#include <ptxgen/error.hpp>
#include <ptxgen/type.hpp>
#include <span>
#include <vector>

namespace ptxgen::detail {

class Emitter;

struct Value {
  enum class Kind : std::uint8_t { Constant, Temporary, Variable, MovedFrom };

  Kind kind = Kind::Constant;
  Type type = Type::U32;
  u32 registers = 0;  ///< which declaration
  u32 block = 0;      ///< where it was made
  u64 bits = 0;       ///< a constant's bits, or a register's number
  Emitter* emitter = nullptr;

  static Value constant(Type type, u64 bits) { return {Kind::Constant, type, 0, 0, bits, nullptr}; }
  bool is_constant() const { return kind == Kind::Constant; }
};

/// A value, and the line that uses it.
struct Use {
  Value value;
  Site site;
};

/// An address, with the constant part kept aside so that it folds into accesses.
struct Pointer {
  Space space = Space::Global;
  Value base;
  s64 offset = 0;
};

enum class Unary : std::uint8_t { Negate, Not, Abs, Sqrt, Exp2, Log2, Rcp, Rsqrt, Sin, Cos, Tanh };
enum class Binary : std::uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  Min,
  Max,
  MulWide,
  MulHigh,
  Eq,
  Ne,
  Lt,
  Le,
  Gt,
  Ge,
};

/// A C++ number as a constant of `type`. Throws if it does not fit.
Value literal(Type type, Type written, u64 bits, Site site);
/// The value as it is now, whatever is later assigned to it.
Value snapshot(const Use& use);
void assign(const Value& variable, const Use& source);

Value apply(Unary operation, const Use& a);
Value apply(Binary operation, const Use& a, const Use& b);
Value multiply_add(const Use& a, const Use& b, const Use& c);
Value select(const Use& condition, const Use& a, const Use& b);
Value convert(Type to, const Use& a);
Value reinterpret(Type to, const Use& a);

Pointer select(const Use& condition, const Pointer& a, const Pointer& b);
Pointer advance(const Pointer& pointer, const Use& index, int element_bytes);
/// Where `when` is false, nothing is read and each result is `otherwise`.
std::vector<Value> load(const Pointer& from, int count, const Use& when, const Use& otherwise);
void store(const Pointer& to, std::span<const Value> values, const Use& when);

}  // namespace ptxgen::detail
