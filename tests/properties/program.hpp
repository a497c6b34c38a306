// A kernel as a tree, which can be both written in the DSL and run on the host.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <ptxgen/dsl/warp.hpp>
#include <vector>

namespace ptxgen::test::tree {

/// Holds any value of any type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

constexpr std::array kArithmeticTypes{Type::U16, Type::S16, Type::U32, Type::S32,
                                      Type::U64, Type::S64, Type::F32, Type::F64};
/// The input buffer has this many elements of each of those, at this many words from each other.
constexpr u32 kInputs = 512;

// clang-format off
enum class Op : u8 {
  Constant, Slot, Input, Table,
  Negate, Not, Abs, Sqrt, Cast, Bitcast,
  Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, MulHigh, MulWide,
  Eq, Ne, Lt, Le, Gt, Ge,
  Fma, Select,
};
// clang-format on

struct Expression {
  Op op = Op::Constant;
  Type type = Type::U32;
  std::vector<Expression> operands{};
  Number constant = 0;
  std::size_t slot = 0;
};

/// Values and variables are kept in numbered slots. The first few are there from the start.
enum FixedSlot : std::size_t {
  kThreadX,
  kThreadY,
  kThreadIndex,
  kLane,
  kBlock,
  kParameter,
  kFixedSlots
};

struct Statement {
  enum class Kind : u8 {
    Let,       ///< slot = operand, as a Val
    Declare,   ///< the same, as a Var
    Assign,    ///< to a Var
    If,        ///< operand, body, otherwise
    For,       ///< slot counts from, up to and by the three operands
    While,     ///< operand, body
    Break,     ///< if operand
    Continue,  ///< if operand
    Share,     ///< between two barriers, each thread puts operand in its place in the table
    Shuffle,   ///< slot = the first operand, of the lane that the second chooses
    Reduce,    ///< slot = operand, over runs of `lanes`
  };

  Kind kind;
  std::vector<Expression> operands;
  std::size_t slot = 0;
  std::vector<Statement> body{};
  std::vector<Statement> otherwise{};
  Shuffle shuffle{};
  Reduce reduction{};
  int lanes = 0;
};
using Block = std::vector<Statement>;

struct Program {
  Dim3 block;
  u32 blocks = 0;
  u32 parameter = 0;
  Type table_type = Type::U32;
  std::vector<Number> inputs;  ///< type by type
  std::size_t slots = kFixedSlots;
  Block body;
  /// Each thread stores these at its end.
  std::vector<Expression> results;

  u32 threads() const { return static_cast<u32>(block.volume()); }
  /// A result has a word for each thread of each block.
  std::size_t words_per_result() const { return std::size_t{threads()} * blocks; }
};

inline std::size_t first_input(Type type) {
  const auto* place = std::find(kArithmeticTypes.begin(), kArithmeticTypes.end(), type);
  return static_cast<std::size_t>(place - kArithmeticTypes.begin()) * kInputs;
}

/// Calls `visit` with a value of the host's type.
template <class Visit>
auto with_arithmetic_type(Type type, const Visit& visit) {
  switch (type) {
    case Type::U16: return visit(u16{});
    case Type::S16: return visit(s16{});
    case Type::U32: return visit(u32{});
    case Type::S32: return visit(s32{});
    case Type::U64: return visit(u64{});
    case Type::S64: return visit(s64{});
    case Type::F32: return visit(f32{});
    default: return visit(f64{});
  }
}

template <class Visit>
auto with_any_type(Type type, const Visit& visit) {
  switch (type) {
    case Type::Pred: return visit(bool{});
    case Type::U8: return visit(u8{});
    case Type::S8: return visit(s8{});
    case Type::F16: return visit(f16{});
    case Type::BF16: return visit(bf16{});
    default: return with_arithmetic_type(type, visit);
  }
}

}  // namespace ptxgen::test::tree
