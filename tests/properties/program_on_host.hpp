// What a tree computes, in plain C++. None of the library's semantics is used.
#pragma once

#include <cmath>
#include <cstring>

#include "properties/program.hpp"

namespace ptxgen::test::tree {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

inline int width_of(Type type) { return type == Type::Pred ? 1 : 8 * size_of(type); }

inline Number wrapped(Type type, Wide value) {
  const Wide span = Wide{1} << width_of(type);
  value &= span - 1;
  return static_cast<Number>(is_signed(type) && value >= span / 2 ? value - span : value);
}

inline Number to_half(Number x, int digits, int least_exponent, int most_exponent) {
  if (!std::isfinite(x) || x == 0) return x;
  const int last_place = std::max(std::ilogb(x), least_exponent) - digits + 1;
  x = std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
  return x != 0 && std::ilogb(x) > most_exponent ? x * INFINITY : x;
}

inline Number cast_to(Type to, Type from, Number x) {
  switch (to) {
    case Type::Pred: return x != 0;
    case Type::F16: return to_half(x, 11, -14, 15);
    case Type::BF16: return to_half(static_cast<f32>(x), 8, -126, 127);
    case Type::F32: return static_cast<f32>(x);
    case Type::F64: return static_cast<f64>(x);
    default: break;
  }
  if (is_float(from)) {
    const Number beyond = std::ldexp(1.0L, width_of(to) - int{is_signed(to)});
    x = std::clamp(x, is_signed(to) ? -beyond : 0, beyond - 1);
  }
  return wrapped(to, static_cast<Wide>(x));
}

inline u64 word_of(Type type, Number x) {
  return with_arithmetic_type(type, [&]<class T>(T) { return bits_of(static_cast<T>(x)); });
}
inline Number number_in_word(Type type, u64 word) {
  return with_arithmetic_type(type, [&](auto value) -> Number {
    std::memcpy(&value, &word, sizeof value);
    return value;
  });
}

template <class T>
T on_floats(Op op, T a, T b, T c) {
  switch (op) {
    case Op::Negate: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    // -0 is less than +0.
    case Op::Min: return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b);
    case Op::Max: return a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b);
    default: return std::fma(a, b, c);
  }
}

inline Wide on_integers(Op op, int width, Wide a, Wide b, Wide c) {
  const UnsignedWide product = static_cast<UnsignedWide>(a) * static_cast<UnsignedWide>(b);
  switch (op) {
    case Op::Negate: return -a;
    case Op::Not: return ~a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Div: return a / b;
    case Op::Rem: return a % b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shl: return b < width ? a << b : 0;
    case Op::Shr: return a >> std::min<Wide>(b, width);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::MulHigh: return static_cast<Wide>(product >> width);
    default: return static_cast<Wide>(product + static_cast<UnsignedWide>(c));
  }
}

inline Number calculate(Op op, Type type, Number a, Number b, Number c = 0) {
  if (type == Type::F32)
    return on_floats(op, static_cast<f32>(a), static_cast<f32>(b), static_cast<f32>(c));
  if (type == Type::F64)
    return on_floats(op, static_cast<f64>(a), static_cast<f64>(b), static_cast<f64>(c));
  return wrapped(type, on_integers(op, width_of(type), static_cast<Wide>(a), static_cast<Wide>(b),
                                   static_cast<Wide>(c)));
}

/// Runs one block, a statement at a time for all the threads that reach it.
class HostBlock {
 public:
  HostBlock(const Program& program, u32 block)
      : program_(program), slots_(program.slots, Column(program.threads())) {
    Threads all;
    for (u32 thread = 0; thread < program.threads(); ++thread) {
      const std::array<u32, kFixedSlots> fixed{
          thread % program.block.x, thread / program.block.x, thread, thread % 32, block,
          program.parameter};
      for (std::size_t slot = 0; slot < kFixedSlots; ++slot) slots_[slot][thread] = fixed[slot];
      all.push_back(thread);
    }
    Threads none;
    run(program.body, all, none);
  }

  Number value_of(const Expression& e, u32 thread) const {
    std::array<Number, 3> in{};
    for (std::size_t i = 0; i < e.operands.size(); ++i) in[i] = value_of(e.operands[i], thread);
    const auto [a, b, c] = in;
    switch (e.op) {
      case Op::Constant: return e.constant;
      case Op::Slot: return slots_[e.slot][thread];
      case Op::Input:
        return b != 0 ? program_.inputs.at(first_input(e.type) + static_cast<u32>(a)) : c;
      case Op::Table: return table_.at(static_cast<u32>(a));
      case Op::Cast: return cast_to(e.type, e.operands[0].type, a);
      case Op::Bitcast: return number_in_word(e.type, word_of(e.operands[0].type, a));
      case Op::Eq: return a == b;
      case Op::Ne: return a != b;
      case Op::Lt: return a < b;
      case Op::Le: return a <= b;
      case Op::Gt: return a > b;
      case Op::Ge: return a >= b;
      case Op::Select: return a != 0 ? b : c;
      default: return calculate(e.op, e.type, a, b, c);
    }
  }

 private:
  using Column = std::vector<Number>;
  using Threads = std::vector<u32>;

  Column column_of(const Expression& e, const Threads& threads) const {
    Column column(program_.threads());
    for (const u32 thread : threads) column[thread] = value_of(e, thread);
    return column;
  }

  /// Moves out the threads for which the condition holds.
  Threads take_if(const Expression& condition, Threads& threads) const {
    const auto rest = std::partition(threads.begin(), threads.end(),
                                     [&](u32 thread) { return value_of(condition, thread) == 0; });
    Threads taken(rest, threads.end());
    threads.erase(rest, threads.end());
    return taken;
  }
  static void join(Threads& threads, const Threads& more) {
    threads.insert(threads.end(), more.begin(), more.end());
  }

  /// Leaves in `active` those that come to the block's end, and adds to `continuing`.
  void run(const Block& block, Threads& active, Threads& continuing) {
    using enum Statement::Kind;
    for (const Statement& s : block) {
      if (active.empty()) return;
      const Expression& first = s.operands.front();
      switch (s.kind) {
        case If: {
          Threads chosen = take_if(first, active);
          run(s.body, chosen, continuing);
          run(s.otherwise, active, continuing);
          join(active, chosen);
          break;
        }
        case For:
        case While: loop(s, active); break;
        case Break: take_if(first, active); break;
        case Continue: join(continuing, take_if(first, active)); break;
        case Share: table_ = column_of(first, active); break;
        case Shuffle: shuffle(s, active); break;
        case Reduce: reduce(s, active); break;
        default:
          for (const u32 thread : active) slots_[s.slot][thread] = value_of(first, thread);
      }
    }
  }

  void loop(const Statement& s, Threads active) {
    const bool counts = s.kind == Statement::Kind::For;
    const Column end = counts ? column_of(s.operands[1], active) : Column();
    const Column step = counts ? column_of(s.operands[2], active) : Column();
    if (counts) slots_[s.slot] = column_of(s.operands[0], active);
    while (!active.empty()) {
      std::erase_if(active, [&](u32 thread) {
        return counts ? slots_[s.slot][thread] >= end[thread]
                      : value_of(s.operands[0], thread) == 0;
      });
      Threads continuing;
      run(s.body, active, continuing);
      join(active, continuing);
      if (!counts) continue;
      for (const u32 thread : active) slots_[s.slot][thread] += step[thread];
    }
  }

  void shuffle(const Statement& s, const Threads& all) {
    const Column values = column_of(s.operands[0], all);
    for (const u32 thread : all) {
      const u32 lane = thread % 32;
      const auto n = static_cast<u32>(value_of(s.operands[1], thread));
      const u32 source = s.shuffle == Shuffle::Index ? n
                         : s.shuffle == Shuffle::Xor ? lane ^ n
                         : s.shuffle == Shuffle::Up  ? lane - n
                                                     : lane + n;
      slots_[s.slot][thread] = values[source < 32 ? thread - lane + source : thread];
    }
  }

  void reduce(const Statement& s, const Threads& all) {
    const Op op = s.reduction == Reduce::Sum   ? Op::Add
                  : s.reduction == Reduce::Min ? Op::Min
                                               : Op::Max;
    const Column values = column_of(s.operands[0], all);
    const auto lanes = static_cast<u32>(s.lanes);
    for (u32 first = 0; first < values.size(); first += lanes) {
      Number total = values[first];
      for (u32 lane = 1; lane < lanes; ++lane)
        total = calculate(op, s.operands[0].type, total, values[first + lane]);
      std::fill_n(&slots_[s.slot][first], lanes, total);
    }
  }

  const Program& program_;
  std::vector<Column> slots_;
  Column table_;
};

}  // namespace ptxgen::test::tree
