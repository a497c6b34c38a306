// A trace is the steps that some lanes of a group take together, as they would take them now.
#pragma once

#include "cpu/async_copies.hpp"
#include "cpu/translate/graph.hpp"

namespace ptxgen::cpu::jit {

class Liveness;

/// Bytes of one buffer, or of one other memory, that are checked together.
struct Range {
  Space space;
  Access access;
  ScalarId origin;  ///< an address
  s64 first;        ///< counting from there
  s64 end;
};

/// Where the lanes of one access lie.
struct Footprint {
  /// None for a shuffle, which reads the home of a node.
  std::optional<u32> range;
  LaneMask lanes;
  u32 bytes = 0;
  PerLane<s32> offsets{};  ///< from the range's origin
};

/// Something that a pass leaves in memory.
struct Effect {
  enum class Kind : u8 {
    Row,        ///< `place` is a slot's offset
    WideRow,    ///< the same, of a Shaped node
    Predicate,  ///< the same
    Home,
    Store,  ///< `place` is a footprint's index, and there is a node for each word
  };

  Kind kind;
  u32 pass;
  u32 place;
  std::vector<NodeId> nodes;
};

/// What the interpreter does between two passes. While there is room for them, starting and
/// committing copies changes no memory yet, so those wait for the end of a pass; any other call
/// ends it.
struct Call {
  u32 after_pass;
  std::span<const Step> steps;
  /// For a `cp.async`, its copies and the ranges that they are to and from.
  std::shared_ptr<const AsyncCopies::Plan> copies{};
  u32 to = 0;
  u32 from = 0;
};

/// How much a trace may take for granted.
enum class Boldness : u8 {
  /// Addresses, masks and branches follow the pattern that they have now.
  Bold,
  /// Nothing, so the interpreter makes the accesses.
  Cautious,
  /// It is bold, but ends before anything that the sanitizer must see.
  Watched,
};

struct Trace {
  explicit Trace(LaneMask traced) : lanes(traced) {}
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  LaneMask lanes;
  Scalars scalars;
  Shapes shapes{scalars, lanes};
  Graph graph;
  std::vector<Range> ranges;
  std::vector<Footprint> footprints;
  std::vector<Effect> effects;  ///< in the order of their passes
  std::vector<Call> calls;
  u32 homes_bytes = 0;

  u32 end = 0;       ///< the step at which the lanes go on
  u32 furthest = 0;  ///< of its steps
  u32 steps = 0;
  u32 steps_translated = 0;
  /// It passes these without waiting, since its lanes are the whole block.
  u32 barriers = 0;
  /// It goes back round a loop, once.
  bool takes_turn = false;
};

/// Follows the trace's lanes from step `pc`, at most until `stop`. The group does not change.
void record(Trace& trace, const Group& group, const Liveness& liveness, u32 pc, u32 stop,
            Boldness boldness, bool may_take_turn);

/// Settles which nodes are computed from their shapes, and gives homes to those that need them.
void settle(Trace& trace);

}  // namespace ptxgen::cpu::jit
