// Writes a tree with the DSL's typed operators, as a user's code would call them.
#pragma once

#include <ptxgen/dsl.hpp>

#include "properties/program.hpp"

namespace ptxgen::test::tree {

class Writer {
 public:
  /// The kernel takes its results, its inputs and the parameter.
  static Kernel kernel_of(const Program& program, const std::string& name, Target target) {
    Builder k(name, target, program.block);
    Writer writer(k, program);
    writer.write(program.body);
    const auto own = k.block_x() * program.threads() + k.thread_index();
    for (std::size_t i = 0; i < program.results.size(); ++i) {
      with_arithmetic_type(program.results[i].type, [&]<class T>(T) {
        store((writer.results_ + i * program.words_per_result() + own).template as<T>(),
              writer.typed<T>(program.results[i]));
      });
    }
    return k.finish(Dim3{program.blocks});
  }

 private:
  /// Carries a Val or a Var of whatever type.
  using Value = detail::Value;

  Writer(Builder& k, const Program& program)
      : k_(k),
        results_(k.buffer<u64>("results")),
        inputs_(k.buffer<u64>("inputs")),
        table_(k.shared<u64>("table", program.threads())) {
    for (const Val<u32>& fixed : {k.thread_x(), k.thread_y(), k.thread_index(), k.lane(),
                                  k.block_x(), k.scalar<u32>("parameter")})
      slots_.push_back(fixed.untyped());
    slots_.resize(program.slots);
  }

  template <class T>
  Val<T> typed(const Expression& e) {
    return Val<T>(write(e));
  }

  Value write(const Expression& e) {
    std::vector<Value> in;
    in.reserve(e.operands.size());
    for (const Expression& operand : e.operands) in.push_back(write(operand));
    if (e.op == Op::Slot) return slots_[e.slot];
    if (e.op == Op::Cast || e.op == Op::Bitcast) return converted(e, in[0]);
    if (e.op == Op::MulWide) {
      return is_signed(e.type) ? mul_wide(Val<s32>(in[0]), Val<s32>(in[1])).untyped()
                               : mul_wide(Val<u32>(in[0]), Val<u32>(in[1])).untyped();
    }
    const bool compares = e.op >= Op::Eq && e.op <= Op::Ge;
    if (e.type == Type::Pred && !compares) return logical(e, in);
    return with_arithmetic_type(compares ? in[0].type : e.type,
                                [&]<class T>(T) { return arithmetic<T>(e, in); });
  }

  static Value converted(const Expression& e, const Value& x) {
    return with_any_type(e.type, [&]<class To>(To) {
      return with_any_type(x.type, [&]<class From>(From) {
        if constexpr (sizeof(To) == sizeof(From)) {
          if (e.op == Op::Bitcast) return Value(bitcast<To>(Val<From>(x)).untyped());
        }
        return Value(cast<To>(Val<From>(x)).untyped());
      });
    });
  }

  static Value logical(const Expression& e, const std::vector<Value>& in) {
    const auto x = [&](std::size_t i) { return Val<bool>(in[i]); };
    switch (e.op) {
      case Op::Constant: return constant<bool>(e.constant != 0).untyped();
      case Op::Not: return (!x(0)).untyped();
      case Op::And: return (x(0) & x(1)).untyped();
      case Op::Or: return (x(0) | x(1)).untyped();
      case Op::Xor: return (x(0) ^ x(1)).untyped();
      default: return select(x(0), x(1), x(2)).untyped();
    }
  }

  template <class T>
  Value arithmetic(const Expression& e, const std::vector<Value>& in) const {
    const auto x = [&](std::size_t i) { return Val<T>(in[i]); };
    if constexpr (std::is_signed_v<T>) {
      if (e.op == Op::Abs) return abs(x(0)).untyped();
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (e.op == Op::Sqrt) return sqrt(x(0)).untyped();
    } else {
      switch (e.op) {
        case Op::Not: return (~x(0)).untyped();
        case Op::Rem: return (x(0) % x(1)).untyped();
        case Op::And: return (x(0) & x(1)).untyped();
        case Op::Or: return (x(0) | x(1)).untyped();
        case Op::Xor: return (x(0) ^ x(1)).untyped();
        case Op::Shl: return (x(0) << Val<u32>(in[1])).untyped();
        case Op::Shr: return (x(0) >> Val<u32>(in[1])).untyped();
        case Op::MulHigh: return mul_high(x(0), x(1)).untyped();
        default: break;
      }
    }
    switch (e.op) {
      case Op::Constant: return constant<T>(static_cast<T>(e.constant)).untyped();
      case Op::Input: {
        const auto place = (inputs_ + first_input(e.type)).template as<T>() + Val<u32>(in[0]);
        return load_if(Val<bool>(in[1]), place, x(2)).untyped();
      }
      case Op::Table: return load(table_.as<T>() + Val<u32>(in[0])).untyped();
      case Op::Negate: return (-x(0)).untyped();
      case Op::Add: return (x(0) + x(1)).untyped();
      case Op::Sub: return (x(0) - x(1)).untyped();
      case Op::Mul: return (x(0) * x(1)).untyped();
      case Op::Div: return (x(0) / x(1)).untyped();
      case Op::Min: return min(x(0), x(1)).untyped();
      case Op::Max: return max(x(0), x(1)).untyped();
      case Op::Eq: return (x(0) == x(1)).untyped();
      case Op::Ne: return (x(0) != x(1)).untyped();
      case Op::Lt: return (x(0) < x(1)).untyped();
      case Op::Le: return (x(0) <= x(1)).untyped();
      case Op::Gt: return (x(0) > x(1)).untyped();
      case Op::Ge: return (x(0) >= x(1)).untyped();
      case Op::Fma: return fma(x(0), x(1), x(2)).untyped();
      default: return select(Val<bool>(in[0]), x(1), x(2)).untyped();
    }
  }

  void write(const Block& block) {
    using enum Statement::Kind;
    for (const Statement& s : block) {
      const Expression& first = s.operands.front();
      const Builder::Body body = [&] { write(s.body); };
      const Builder::Body otherwise = [&] { write(s.otherwise); };
      switch (s.kind) {
        case If: k_.if_(typed<bool>(first), body, s.otherwise.empty() ? nullptr : otherwise); break;
        case For: {
          const std::array range{typed<u32>(first), typed<u32>(s.operands[1]),
                                 typed<u32>(s.operands[2])};
          k_.for_(range[0], range[1], range[2], [&](const Val<u32>& i) {
            slots_[s.slot] = i.untyped();
            body();
          });
          break;
        }
        case While: k_.while_([&] { return typed<bool>(first); }, body); break;
        case Break: k_.break_if(typed<bool>(first)); break;
        case Continue: k_.continue_if(typed<bool>(first)); break;
        default: with_any_type(first.type, [&]<class T>(T) { write(s, typed<T>(first)); });
      }
    }
  }

  template <class T>
  void write(const Statement& s, const Val<T>& x) {
    using Kind = Statement::Kind;
    Value& slot = slots_[s.slot];
    if (s.kind == Kind::Let) slot = Val<T>(Arg<T>(x)).untyped();
    if (s.kind == Kind::Declare) slot = k_.var<T>(x).untyped();
    if (Var<T> variable(slot); s.kind == Kind::Assign) variable = x;
    if constexpr (sizeof(T) >= 4) {
      if (s.kind == Kind::Shuffle)
        slot = shuffle(s.shuffle, x, typed<u32>(s.operands[1])).untyped();
      if (s.kind == Kind::Reduce) slot = warp_reduce(s.reduction, x, s.lanes).untyped();
      if (s.kind != Kind::Share) return;
      k_.barrier();
      store(table_.as<T>() + k_.thread_index(), x);
      k_.barrier();
    }
  }

  Builder& k_;
  Global<u64> results_;
  Global<u64> inputs_;
  Shared<u64> table_;
  std::vector<Value> slots_;
};

}  // namespace ptxgen::test::tree
