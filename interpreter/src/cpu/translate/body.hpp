// The body of a loop over vectors, as a list of instructions with no registers yet.
#pragma once

#include <string>
#include <unordered_map>

#include "cpu/translate/graph.hpp"

namespace ptxgen::cpu::jit {

/// A translation's constants. Each is aligned as a vector.
class Pool {
 public:
  template <class Array>
  u32 add(const Array& values) {
    return add_bytes({reinterpret_cast<const char*>(values.data()), sizeof values});
  }
  const std::string& bytes() const { return bytes_; }

 private:
  u32 add_bytes(std::string_view bytes);

  std::string bytes_;
  std::unordered_map<std::string, u32> offsets_;
};

struct Memory {
  /// The first few move on with the vector.
  enum class Base : u8 {
    Rows,
    WideRows,
    Predicates,
    Homes,
    PoolRows,
    PoolWideRows,
    Pointer,  ///< the body's, by `index`
    Registers,
    Pool,
    Scalar,  ///< by `index`
    Spills,
  };

  Base base = Base::Rows;
  s32 offset = 0;
  u32 index = 0;

  static Memory at(Base base, u32 offset) { return {base, static_cast<s32>(offset)}; }
  Memory operator+(u32 bytes) const { return {base, offset + static_cast<s32>(bytes), index}; }
  bool moves() const { return base <= Base::Pointer; }
  auto operator<=>(const Memory&) const = default;
};

/// An address that is worked out for each vector.
struct Pointer {
  std::optional<u32> range;  ///< whose origin it counts from, or else from the homes
  /// Where in the pool there is a 64-bit distance for each vector, unless all are zero.
  std::optional<u32> distances;
  /// What it points at may change at any time, so each load is made only once.
  bool is_volatile = false;

  bool operator==(const Pointer&) const = default;
};

/// An instruction, by its place in the body; 0 for none.
using Ref = u32;

struct Instruction {
  VectorOp op = VectorOp::None;
  std::array<Ref, 3> operands{};
  /// An immediate operand, or how many bytes are moved.
  u32 number = 0;
  Memory memory{};
  u32 part = 0;  ///< which of its lower half's pieces a Write of less than that takes
  /// What a write destroys, which must first be read if it is still needed.
  Ref victim = 0;

  bool is_read() const { return op >= VectorOp::Fetch && op <= VectorOp::Widen; }
  bool has_effect() const { return op >= VectorOp::Write; }
};

class Body {
 public:
  using Op = VectorOp;

  Body(Pool& pool, u32 vectors) : pool_(&pool), vectors_(vectors) {}

  /// A bit for each vector that a turn of the loop begins at.
  u32 vectors() const { return vectors_; }
  u32 first_vector() const { return static_cast<u32>(std::countr_zero(vectors_)); }
  /// The lanes of the first vector that are in a set.
  u32 lanes_in(LaneMask lanes) const { return lanes.byte(first_vector()); }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<Pointer>& pointers() const { return pointers_; }
  Pool& pool() const { return *pool_; }

  Ref add(const Instruction& instruction);
  Ref apply(Op op, Ref a, Ref b = 0, u32 number = 0) { return add({op, {a, b, 0}, number}); }
  /// b in some lanes, and a in the rest.
  Ref blend(Ref a, Ref b, u32 lanes);
  Ref read(Op op, Memory memory, u32 bytes = kVectorBytes);
  Ref constant(const std::array<u32, kVectorLanes>& words);
  Ref constant(u32 word);
  /// Each lane's own entry.
  Ref table(const PerLane<u32>& words);
  u32 pointer(const Pointer& pointer);

  /// Makes a finished body do two or four vectors at once, if there are registers for that. A long
  /// chain of instructions otherwise leaves the processor with nothing to do meanwhile.
  void interleave();

 private:
  u32 most_values_alive() const;
  /// The place that a vector so many further on has.
  Memory further(Memory memory, u32 vectors);
  void interleave_with(u32 distance);

  Pool* pool_;
  u32 vectors_;
  std::vector<Instruction> instructions_{1};
  std::vector<Pointer> pointers_;
  std::map<std::tuple<Memory, Op, u32>, Ref> reads_;
  std::unordered_map<u32, Ref> constants_;
};

}  // namespace ptxgen::cpu::jit
