// An entry, decoded for the interpreter.
#pragma once

#include <ptxgen/module.hpp>
#include <span>
#include <vector>

#include "cpu/lanes.hpp"
#include "cpu/simd/simd.hpp"
#include "ir/ir.hpp"
#include "isa/semantics.hpp"

namespace ptxgen::cpu {

class Group;
struct Step;

/// Where an operand lies in a group's register file.
///
/// A predicate is a LaneMask. Any other value is a row with an element for each lane: 64 bits
/// wide, or else 32 and extended with zeros.
struct Slot {
  u32 offset = 0;
  u8 bits = 0;           ///< the register's width; 1 for a predicate, and 0 for no operand
  bool uniform = false;  ///< the same in every lane, and stored as one vector's worth
  bool negated = false;

  static constexpr u32 kUniformBytes = 64;

  u32 bytes() const { return bits == 1 || uniform ? kUniformBytes : kLanes * (bits == 64 ? 8 : 4); }
  explicit operator bool() const { return bits != 0; }
};

struct Address {
  Slot base;
  Space space = Space::Generic;
  u64 offset = 0;
};

/// The lanes that bring one step to a meeting. Lanes of one warp may come from different steps.
struct Party {
  const Step* step;
  LaneMask lanes;
};

using Action = void (*)(const Step& step, Group& group, LaneMask lanes);
using Exchange = void (*)(std::span<const Party> parties, Group& group);

struct Step {
  enum class Flow : std::uint8_t {
    Straight,  ///< runs `action`
    Branch,
    Exit,
    // The rest wait for other lanes of the warp.
    WholeWarp,  ///< runs `action` once all 32 lanes are at this step
    Members,    ///< runs `exchange` once the lanes in `members` are at steps like this
    Barrier,    ///< arrives at a barrier of the block once the warp's live lanes are at one
  };

  Flow flow = Flow::Straight;
  Slot guard;
  Action action = nullptr;
  LaneKernel kernel = nullptr;
  std::vector<Slot> out;
  std::vector<Slot> in;
  std::array<Address, 2> addresses;
  /// A branch's target, the bytes of a copy, or the groups that a wait leaves.
  u32 number = 0;
  isa::Operation operation;
  Exchange exchange = nullptr;
  Slot members;
  const ir::Instruction* instruction = nullptr;
};

struct Code {
  struct Constant {
    Slot slot;
    u64 bits;
  };
  struct SpecialRegister {
    Slot slot;
    isa::Special special;
    u64 axis;
  };

  std::vector<Step> steps;  ///< the last one exits
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::size_t register_bytes = 0;
  std::size_t static_shared_bytes = 0;  ///< with the padding that aligns dynamic memory
  std::size_t local_bytes = 0;          ///< for each thread
};

/// Where generic addressing shows a state space. The windows lie where no host memory can.
constexpr u64 window_of(Space space) {
  return space == Space::Generic || space == Space::Global
             ? 0
             : u64{0xffff'ff00 + static_cast<u32>(space)} << 32;
}

}  // namespace ptxgen::cpu
