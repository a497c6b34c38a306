// Random trees whose results are defined: none divides an integer by zero, looks at the bits of a
// NaN, races, or has a barrier or a shuffle that only some threads reach.
#pragma once

#include "properties/chance.hpp"
#include "properties/program_on_host.hpp"

namespace ptxgen::test::tree {

class Inventor {
 public:
  static Program program_of(u32 seed) { return Inventor(seed).program_; }

 private:
  using Kind = Statement::Kind;
  static constexpr std::array kWideTypes{Type::U32, Type::S32, Type::F32, Type::F32,
                                         Type::U64, Type::S64, Type::F64};

  struct Name {
    Expression value;
    bool is_variable = false;
    bool is_uniform = false;  ///< the same in all of a block's threads
  };

  /// What may be said at a place in the tree.
  struct Place {
    int depth = 0;
    bool has_all_threads = true;
    bool may_leave = false;
  };

  explicit Inventor(u32 seed) : chance_(seed) {
    program_.block = chance_.among<Dim3>({{32}, {64}, {160}, {256}, {8, 4}, {16, 16}, {24, 4}});
    program_.blocks = 1 + chance_.below(2U);
    program_.parameter = chance_.below(40U);
    program_.table_type = chance_.among(kWideTypes);
    for (const Type type : kArithmeticTypes) {
      for (u32 i = 0; i < kInputs; ++i) program_.inputs.push_back(number(type));
    }
    for (std::size_t slot = 0; slot < kFixedSlots; ++slot)
      names_.push_back({{.op = Op::Slot, .slot = slot}, false, slot >= kBlock});

    Block& body = program_.body;
    body.push_back({Kind::Share, {input(program_.table_type, 0)}});
    for (const Type type : kArithmeticTypes) body.push_back(bind(Kind::Declare, {input(type, 0)}));
    body.push_back(bind(Kind::Declare, {expression(Type::Pred, 2)}));
    for (int i = 0; i < 14; ++i) add_statement(body, {});
    for (const Name& name : std::span(names_).subspan(kFixedSlots)) {
      const bool is_stored = name.value.type != Type::Pred;
      program_.results.push_back(is_stored ? name.value
                                           : Expression{Op::Cast, Type::U32, {name.value}});
    }
  }

  Type any_type() {
    return chance_.one_in(2) ? chance_.among({Type::U32, Type::F32})
                             : chance_.among(kArithmeticTypes);
  }

  Number number(Type type) {
    if (type == Type::Pred) return chance_.below(2);
    const int kind = chance_.below(10);
    if (kind == 0) return number_in_word(type, chance_.bits());
    if (kind < 3) {
      // Beside a power of two, or beside the tie that a narrower type has there.
      const Wide power = Wide{1} << chance_.below(65);
      const Wide near = power + (power >> chance_.among({8, 11, 24, 99})) + chance_.below(3) - 1;
      return cast_to(type, Type::S64, static_cast<Number>(chance_.one_in(3) ? -near : near));
    }
    if (!is_float(type)) return wrapped(type, chance_.below(kind < 6 ? 9 : 300) - (kind % 2) * 4);
    if (kind > 3) return cast_to(type, type, (chance_.below(20001) - 10000) / 1e3L);
    return cast_to(type, type,
                   chance_.among<Number>({0, -0.0L, 1, -1, 0.5, 1e-40L, 6e-8L, 65520, HUGE_VALL,
                                          -HUGE_VALL, std::nanl("")}));
  }

  static Expression fixed(Type type, Number value) { return {Op::Constant, type, {}, value}; }
  static Expression modulo(const Expression& x, u32 limit) {
    return {Op::Rem, Type::U32, {x, fixed(Type::U32, limit)}};
  }

  /// A place in an array, most often in one of the patterns that real kernels have.
  Expression index(u32 limit, int depth) {
    if (chance_.one_in(3)) return modulo(expression(Type::U32, depth), limit);
    const Expression position =
        names_[is_uniform_ ? kBlock : chance_.below<std::size_t>(kParameter)].value;
    const Expression scaled{Op::Fma,
                            Type::U32,
                            {position, fixed(Type::U32, chance_.among({1, 1, 2, 16})),
                             fixed(Type::U32, chance_.below(9))}};
    return modulo(scaled, limit);
  }

  Expression input(Type type, int depth) {
    const bool is_guarded = depth > 0 && chance_.one_in(2);
    return {Op::Input,
            type,
            {index(kInputs, depth),
             is_guarded ? expression(Type::Pred, depth) : fixed(Type::Pred, 1), leaf(type)}};
  }

  Expression leaf(Type type) {
    std::vector<const Name*> fitting;
    for (const Name& name : names_) {
      if (name.value.type == type && (name.is_uniform || !is_uniform_)) fitting.push_back(&name);
    }
    return fitting.empty() || chance_.one_in(4) ? fixed(type, number(type))
                                                : chance_.among(fitting)->value;
  }

  Expression without_nans(Type type, int depth) {
    Expression x = expression(type, depth);
    if (!is_float(type)) return x;
    return {Op::Select, type, {{Op::Eq, Type::Pred, {x, x}}, x, fixed(type, 3)}};
  }

  /// Neither 0 nor -1.
  Expression divisor(Type type, int depth) {
    const Expression x = expression(type, depth);
    const Expression next{Op::Add, type, {x, fixed(type, 1)}};
    const Expression product{Op::Mul, type, {x, next}};
    return {Op::Select, type, {{Op::Eq, Type::Pred, {product, fixed(type, 0)}}, fixed(type, 7), x}};
  }

  Expression conversion(Type type, int depth) {
    const Type from = chance_.one_in(8) ? Type::Pred : any_type();
    Expression x =
        is_float(type) && chance_.one_in(2) ? expression(from, depth) : without_nans(from, depth);
    if (from != Type::Pred && size_of(from) == size_of(type) && chance_.one_in(2))
      return {Op::Bitcast, type, {without_nans(from, depth)}};
    if (chance_.one_in(3)) {
      const bool may_be_nan = is_float(type) && is_float(from);
      const Type stored = may_be_nan || chance_.one_in(2) ? chance_.among({Type::F16, Type::BF16})
                                                          : chance_.among({Type::U8, Type::S8});
      x = Expression{Op::Cast, stored, {x}};
    }
    return {Op::Cast, type, {x}};
  }

  Expression expression(Type type, int depth) {
    using enum Op;
    if (depth-- <= 0 || chance_.one_in(8)) return leaf(type);
    const Op op = type == Type::Pred
                      ? chance_.among({Eq, Ne, Lt, Lt, Le, Gt, Ge, And, Or, Xor, Not, Select, Cast})
                  : is_float(type)
                      ? chance_.among({Add, Sub, Mul, Div, Fma, Fma, Min, Max, Negate, Abs, Sqrt,
                                       Select, Cast, Input, Table})
                      : chance_.among({Add, Add,     Sub,     Mul,    Div,  Rem,  Fma,   Min,
                                       Max, Negate,  Abs,     Not,    And,  Or,   Xor,   Shl,
                                       Shr, MulHigh, MulWide, Select, Cast, Cast, Input, Table});
    const auto of = [&](Type wanted) { return expression(wanted, depth); };
    switch (op) {
      case Input: return input(type, depth);
      case Table:
        return {Cast,
                type,
                {type == program_.table_type || !is_float(program_.table_type)
                     ? Expression{Table, program_.table_type, {index(program_.threads(), depth)}}
                     : of(type)}};
      case Cast: return conversion(type, depth);
      case Abs: return {is_signed(type) || is_float(type) ? Abs : Not, type, {of(type)}};
      case Negate:
      case Not:
      case Sqrt: return {op, type, {of(type)}};
      case Div:
      case Rem: return {op, type, {of(type), is_float(type) ? of(type) : divisor(type, depth)}};
      case Shl:
      case Shr: return {op, type, {of(type), modulo(of(Type::U32), chance_.among({16U, 70U}))}};
      case MulWide: {
        const Type half = is_signed(type) ? Type::S32 : Type::U32;
        return {Cast, type, {{op, is_signed(type) ? Type::S64 : Type::U64, {of(half), of(half)}}}};
      }
      case Fma: return {op, type, {of(type), of(type), of(type)}};
      case Select: return {op, type, {of(Type::Pred), of(type), of(type)}};
      default: {
        const Type operand = op >= Eq ? any_type() : type;
        return {op, type, {of(operand), of(operand)}};
      }
    }
  }

  /// An operand of a statement, which all of a block's threads agree on if it is `uniform`.
  Expression operand(Type type, bool uniform = false) {
    is_uniform_ = uniform;
    Expression made = expression(type, 1 + chance_.below(3));
    is_uniform_ = false;
    return made;
  }

  /// A statement that fills a new slot, which has the type of its first operand.
  Statement bind(Kind kind, std::vector<Expression> operands, bool uniform = false) {
    const std::size_t slot = program_.slots++;
    names_.push_back({{Op::Slot, operands[0].type, {}, 0, slot}, kind == Kind::Declare, uniform});
    return {kind, std::move(operands), slot};
  }

  Block block(Place place) {
    const std::size_t outer_names = names_.size();
    ++place.depth;
    Block statements;
    for (int left = 1 + chance_.below(4); left > 0; --left) add_statement(statements, place);
    statements.push_back(assignment());
    names_.resize(outer_names);
    return statements;
  }

  Statement assignment() {
    Name name;
    while (!name.is_variable) name = chance_.among(names_);
    const Type type = name.value.type;
    // Most keep something of the old value, so that earlier mistakes show.
    const Expression fresh = operand(type);
    const Expression mixed{type == Type::Pred ? Op::Xor : Op::Add, type, {name.value, fresh}};
    return {Kind::Assign, {chance_.one_in(3) ? fresh : mixed}, name.value.slot};
  }

  Statement branch(const Place& place, bool uniform) {
    // If only some threads left a loop, the others could not meet in it.
    const bool may_leave = place.may_leave && (uniform || !place.has_all_threads);
    const Place inside{place.depth, uniform && place.has_all_threads, may_leave};
    return {Kind::If,
            {operand(Type::Pred, uniform)},
            0,
            block(inside),
            chance_.one_in(2) ? block(inside) : Block()};
  }

  Statement counted_loop(const Place& place, bool uniform) {
    const auto below = [&](u32 limit) { return modulo(operand(Type::U32, uniform), limit); };
    const Expression step{Op::Add, Type::U32, {below(2), fixed(Type::U32, 1)}};
    Statement loop = bind(
        Kind::For, {below(2), chance_.one_in(2) ? below(6) : fixed(Type::U32, 3), step}, uniform);
    loop.body = block({place.depth, uniform && place.has_all_threads, true});
    names_.pop_back();
    return loop;
  }

  /// Its counter goes down before anything can skip that, and nothing else assigns to it.
  void add_open_loop(Block& statements, const Place& place) {
    statements.push_back(bind(Kind::Declare, {modulo(operand(Type::U32), 4)}));
    names_.back().is_variable = false;
    const Expression left = names_.back().value;
    Block body = block({place.depth, false, true});
    body.insert(body.begin(),
                {Kind::Assign, {{Op::Sub, Type::U32, {left, fixed(Type::U32, 1)}}}, left.slot});
    statements.push_back(
        {Kind::While, {{Op::Ne, Type::Pred, {left, fixed(Type::U32, 0)}}}, 0, body});
  }

  Statement exchange() {
    const Type type = chance_.among(kWideTypes);
    if (chance_.one_in(3)) return {Kind::Share, {operand(program_.table_type)}};
    if (chance_.one_in(2)) {
      Statement s = bind(Kind::Shuffle, {operand(type), modulo(operand(Type::U32), 32)});
      s.shuffle = chance_.among({Shuffle::Index, Shuffle::Xor, Shuffle::Up, Shuffle::Down});
      return s;
    }
    Statement s = bind(Kind::Reduce, {operand(type)});
    // A sum of floats would depend on its order.
    s.reduction =
        chance_.among({is_float(type) ? Reduce::Max : Reduce::Sum, Reduce::Min, Reduce::Max});
    s.lanes = 1 << chance_.below(6);
    return s;
  }

  void add_statement(Block& statements, const Place& place) {
    const int kind = chance_.below(place.depth < 3 ? 14 : 9);
    const bool uniform = chance_.one_in(3);
    if (kind == 13) return add_open_loop(statements, place);
    statements.push_back([&]() -> Statement {
      if (kind >= 11) return counted_loop(place, uniform);
      if (kind >= 9) return branch(place, uniform);
      if (kind >= 7 && place.may_leave)
        return {chance_.among({Kind::Break, Kind::Continue}),
                {operand(Type::Pred, place.has_all_threads)}};
      if (kind >= 5 && place.has_all_threads) return exchange();
      if (kind >= 2) return assignment();
      const Type type = chance_.one_in(8) ? Type::Pred : any_type();
      return kind == 0 ? bind(Kind::Let, {operand(type, uniform)}, uniform)
                       : bind(Kind::Declare, {operand(type, uniform)});
    }());
  }

  Chance chance_;
  Program program_;
  std::vector<Name> names_;  ///< those in scope
  bool is_uniform_ = false;  ///< whether the expression being made must be
};

}  // namespace ptxgen::test::tree
