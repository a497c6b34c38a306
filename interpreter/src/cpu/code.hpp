// An entry, decoded for the interpreter.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <ptxgen/module.hpp>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cpu/heap.hpp"
#include "cpu/lanes.hpp"
#include "cpu/simd/simd.hpp"
#include "ir/ir.hpp"
#include "isa/semantics.hpp"
#include "launch/addresses.hpp"
#include "ordering/mma_registers.hpp"

namespace ptxgen::cpu {

class Group;
class MmaRun;
class Translator;
struct Step;

/// Where an operand lies in a group's register file.
///
/// A predicate is a LaneMask. Any other value is a row with an element for each lane: 64 bits
/// wide, or else 32 and extended with zeros. A 128-bit register is two operands, its low half
/// first.
struct Slot {
  u32 offset = 0;
  u8 bits = 0;           ///< the register's width; 1 for a predicate, and 0 for no operand
  bool uniform = false;  ///< the same in every lane, and stored for one warp
  bool negated = false;
  bool is_last_use = false;  ///< of a source: no later step reads this value

  u32 bytes() const {
    return bits == 1 ? 64 : (uniform ? kWarpLanes : kLanes) * (bits == 64 ? 8 : 4);
  }
  explicit operator bool() const { return bits != 0; }
};

inline bool shares_slot(std::span<const Slot> some, std::span<const Slot> others) {
  return std::find_first_of(others.begin(), others.end(), some.begin(), some.end(),
                            [](Slot a, Slot b) { return a.offset == b.offset; }) != others.end();
}

struct Address {
  Slot base;
  Space space = Space::Generic;
  bool reaches_cluster = false;  ///< may be in another block's shared memory
  /// The shared array that it is worked out from, where that is sure: an index into Code::arrays.
  std::optional<u16> array{};
  /// If each thread's base stays the same for a whole launch, an index into Group::surveys.
  std::optional<u16> settled{};
  u64 offset = 0;
};

/// The lanes that bring one step to a meeting. Lanes of one warp may come from different steps.
struct Party {
  const Step* step;
  LaneMask lanes;
};

using Action = void (*)(const Step& step, Group& group, LaneMask lanes);
using Exchange = void (*)(std::span<const Party> parties, Group& group);
/// Gives each lane the step at which it goes on.
using Jumper = void (*)(const Step& step, Group& group, LaneMask lanes, PerLane<u32>& targets);
/// Returns the lanes that need wait no longer.
using Attempt = LaneMask (*)(const Step& step, Group& group, LaneMask lanes);

struct Step {
  enum class Flow : std::uint8_t {
    Straight,  ///< runs `action`
    Branch,
    Jump,  ///< runs `jump`
    Exit,
    Waits,  ///< runs `attempt` until it lets the lanes pass
    // The rest wait for other lanes of the warp.
    WholeWarp,  ///< runs `action` once all 32 lanes are at this step
    Members,    ///< runs `exchange` once the lanes in `members` are at steps like this
    Barrier,    ///< arrives at a barrier of the block once the warp's live lanes are at one
  };

  Flow flow = Flow::Straight;
  /// A step that the decoder added, and that is no instruction of the program's.
  bool is_implicit = false;
  /// Each lane computes its results from its own operands.
  bool is_arithmetic = false;
  /// It is `bar.sync` for the whole block, on a barrier that exists.
  bool is_plain_barrier = false;
  /// It is in Code::prologue too, and here does nothing.
  bool is_hoisted = false;
  /// An index into Code::mma_uses, or 0 if it uses no register of `wgmma`.
  u32 mma_use = 0;
  /// That begins here.
  std::shared_ptr<const MmaRun> mma_run;
  Slot guard;
  Action action = nullptr;
  LaneKernel kernel = nullptr;
  MoveKernel move = nullptr;
  std::vector<Slot> out;
  std::vector<Slot> in;
  std::array<Address, 3> addresses;
  /// A branch's target, the bytes of a copy, the groups that a wait leaves, a product's set of
  /// accumulators, or an index into one of the code's tables.
  u32 number = 0;
  isa::Operation operation;
  Exchange exchange = nullptr;
  Jumper jump = nullptr;
  Attempt attempt = nullptr;
  Slot members;
  const ir::Instruction* instruction = nullptr;
  validator::MemoryEffects memory;

  /// A load or a store that other threads may watch, or spin on.
  bool is_strong() const { return is_atomic(memory.reading.kind); }
  bool has(isa::Mod modifier) const { return instruction->modifiers.has(modifier); }
};

/// Where an argument or a result of a call is: in a register, or in the frame of a function.
struct Place {
  Slot slot;  ///< the value, or the address of the frame
  u32 bytes = 0;
  std::optional<u32> frame_offset{};
};

/// A function that the entry may come to call.
struct Routine {
  enum class Builtin : std::uint8_t { None, Print, AssertionFailure };
  struct FrameAddress {
    Slot slot;
    u64 offset;
  };

  const ir::Function* function = nullptr;
  Builtin builtin = Builtin::None;
  u32 first_step = 0;
  u32 frame_bytes = 0;
  u32 frame_alignment = 0;
  std::vector<Place> parameters;
  std::vector<Place> results;
  std::vector<FrameAddress> frame_addresses;  ///< which a call sets
  /// Every function has registers of its own, so only one that is recursive saves them.
  std::vector<Slot> saved;

  /// What a call takes of the stack, with as much for a return address and registers as a GPU's.
  u64 stack_bytes() const { return frame_bytes + 16 + sizeof(u32) * saved.size(); }
};

struct CallSite {
  Slot callee;  ///< its address
  std::vector<Place> arguments;
  std::vector<Place> results;
};

struct Code {
  struct Constant {
    Slot slot;
    u64 bits;
    bool is_shared_address;  ///< so each block of a cluster adds its own base
  };
  struct SharedArray {
    const ir::Variable* variable;
    u64 offset;
  };
  struct SpecialRegister {
    Slot slot;
    isa::Special special;
    u64 axis;
  };

  /// Callees come before their callers, so that lanes which skip a call wait for those in it.
  std::vector<Step> steps;
  u32 first_step = 0;
  /// What a group does once, for all the blocks that it will stand for.
  std::vector<Step> prologue;
  const ir::Function* entry = nullptr;
  std::unordered_map<u64, Routine> routines;  ///< by address
  std::vector<CallSite> calls;
  std::vector<std::vector<u32>> jump_tables;
  std::vector<validator::RegisterUse> mma_uses{1};
  std::vector<std::string> mma_registers;  ///< the names of those that the uses number
  bool has_fence = false;
  bool can_release = false;
  /// Whether the result of any strong read is used. If none is, nothing is gained by acquiring.
  bool can_acquire = false;
  bool has_cluster_barrier = false;
  /// Whether any barrier is more than a `bar.sync` of the whole block.
  bool has_partial_barrier = false;
  u16 settled_addresses = 0;
  std::vector<SharedArray> arrays;  ///< the static ones
  std::vector<Constant> constants;  ///< in the order of their slots
  Slot sink;                        ///< for results of any width that nobody reads
  std::vector<SpecialRegister> specials;
  /// The offsets of the other slots that do not change for a group during a launch.
  std::unordered_set<u32> settled_slots;
  std::size_t register_bytes = 0;
  std::size_t static_shared_bytes = 0;     ///< with the padding that aligns dynamic memory
  Region reserved_shared;                  ///< the part of that which CUDA's libraries use, zeroed
  std::size_t frame_bytes = 0;             ///< the entry's own local memory, for each thread
  std::size_t stack_bytes = 0;             ///< beyond that, for calls and `alloca`
  std::shared_ptr<Translator> translator;  ///< null if all is interpreted

  /// A step's number, by which the ordering model knows it.
  u32 site_of(const Step& step) const { return static_cast<u32>(&step - steps.data()); }
};

/// A shared address has the rank of its block in the cluster above this many bits of offset.
constexpr unsigned kSharedOffsetBits = 24;

}  // namespace ptxgen::cpu
