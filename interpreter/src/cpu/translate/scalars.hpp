// What a translation works out once for all its lanes, before it changes anything.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "cpu/code.hpp"

namespace ptxgen::cpu::jit {

/// 0 is the constant zero.
using ScalarId = u32;
/// Some guards that must all hold; 0 for none.
using Proof = ScalarId;
using Table = PerLane<u64>;

/// A 64-bit value, or a guard.
struct Scalar {
  enum class Op : u8 {
    Constant,
    Read32,  ///< from the register file, `number` bytes in
    Read64,
    Add,
    Sub,
    Mul,
    Div,  ///< fails as a guard does, if b is zero
    And,
    Or,
    Xor,
    Shr,
    Min,
    Max,
    // The guards.
    Within,  ///< a - `number` is at most `span`
    Row,     ///< each lane of the row that `a` was read from holds that, plus its entry in `table`
    Both,
  };

  Op op = Op::Constant;
  ScalarId a = 0;
  ScalarId b = 0;
  u64 number = 0;
  u64 span = 0;
  const Table* table = nullptr;
  u64 seen = 0;            ///< the value that it has in the group that is being traced
  bool is_settled = true;  ///< the same for one group throughout a launch
  bool is_demanded = false;
};

/// Guards cost nothing until something demands them.
class Scalars {
 public:
  using Op = Scalar::Op;

  const Scalar& operator[](ScalarId id) const { return all_[id]; }
  std::size_t size() const { return all_.size(); }
  bool is_constant(ScalarId id) const { return all_[id].op == Op::Constant; }

  ScalarId constant(u64 value);
  ScalarId read(Op op, u32 offset, u64 seen, bool is_settled);
  ScalarId apply(Op op, ScalarId a, ScalarId b);
  ScalarId with_constant(Op op, ScalarId a, u64 b) { return apply(op, a, constant(b)); }

  // Each of these must hold of the values that are seen.

  Proof within(ScalarId value, u64 least, u64 span);
  /// That some bits of a value are as they are now.
  Proof as_seen(ScalarId value, u64 bits);
  /// The value must have been read from the row at `offset`.
  Proof row(ScalarId value, u32 offset, const Table& table);
  Proof both(Proof a, Proof b);

  void demand(Proof proof);
  /// Whether all its guards have been demanded.
  bool is_free(Proof proof);
  /// The demanded guards that are settled, or else the others.
  std::vector<Proof> guards(bool settled) const;
  /// Some scalars and all that they are made from, each after its operands.
  std::vector<ScalarId> with_operands(std::span<const ScalarId> wanted) const;

 private:
  ScalarId add(Scalar scalar);

  std::vector<Scalar> all_{{.is_demanded = true}};
  std::map<std::tuple<Op, ScalarId, ScalarId, u64, u64>, ScalarId> known_;
};

}  // namespace ptxgen::cpu::jit
