#pragma once

#include "cpu/translate/arithmetic.hpp"
#include "cpu/translate/trace.hpp"

namespace ptxgen::cpu::jit {

/// The register file as a trace sees it. A value goes to its row only when it is flushed.
class Registers {
 public:
  Registers(Trace& trace, const Group& group, bool has_shapes)
      : trace_(trace), graph_(trace.graph), group_(group), has_shapes_(has_shapes) {}

  /// A register that is first read as a float is not observed, and so has no shape.
  Value read(Slot slot, bool is_float = false);
  /// The value must have a node, a shape or a mask.
  void write(Slot slot, const Value& value);
  /// Gives a value a node if it can have one, and tells the node what it may become.
  Value with_node(Value value);
  /// Whether a slot is as it was when the trace began.
  bool is_untouched(Slot slot) const;

  /// Due before the interpreter takes a step, in the pass that ends there.
  void hand_over(const Step& step);
  /// Flushes what is live before a step.
  void finish(const Liveness& liveness, u32 pc);

  /// `selp`. It has no node and no shape if there is no way.
  Value select(const Value& where, const Value& yes, const Value& no);

 private:
  struct State {
    std::optional<Value> value;
    u8 bits = 0;
    NodeId row = 0;     ///< that reads what is in memory
    u32 free_from = 0;  ///< the first pass that may write there
    bool is_dirty = false;
    bool is_touched = false;
  };

  bool is_sink(Slot slot) const;
  Value first_read(Slot slot, State& state, bool has_shape);
  void flush(u32 offset, State& state);
  void overwrite(State& state, u32 pass);

  Trace& trace_;
  Graph& graph_;
  const Group& group_;
  bool has_shapes_;
  std::map<u32, State> states_;
};

}  // namespace ptxgen::cpu::jit
