// An instruction that each lane computes alone, in two ways: as vectors, and as a shape.
#pragma once

#include "cpu/translate/graph.hpp"

namespace ptxgen::cpu::jit {

/// What a trace knows of a register. One of 64 bits has no node, and so is no use without a shape.
struct Value {
  NodeId node = 0;
  std::optional<Shape> shape{};
  std::optional<KnownMask> mask{};
  /// Of a predicate that all lanes agree on: 1 or 0, with no guard on which.
  std::optional<Shape> truth{};
};

/// The result, with the very bits that the interpreter gives, or 0 if there is no way.
NodeId compute(Graph& graph, const Step& step, std::span<const Value> sources);
/// The result's shape or mask, if its sources' give it one.
Value predict(Shapes& shapes, Scalars& scalars, LaneMask lanes, const Step& step,
              std::span<const Value> sources);

/// The bits of a type, of at most 32, from a word's low end and extended to `bits`.
NodeId extend(Graph& graph, NodeId word, Type type, u32 bits = 32);

}  // namespace ptxgen::cpu::jit
