#pragma once

#include "flow/provenance.hpp"

namespace ptxgen::validator {

/// All that dataflow tells of one function. Analyses compute facts once; rules only ask questions.
struct Facts {
  Facts(const ir::Module& whole, const ir::Function& root, const FunctionSet& unsound,
        bool any_callee_synchronizes)
      : module(whole),
        calls_may_synchronize(any_callee_synchronizes),
        program(whole, root, unsound),
        flow(program),
        graph(program, flow),
        provenances(trace_provenance(program, graph)) {}
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;

  const Provenance& provenance(const Operand& operand) const { return provenances[operand.node]; }

  /// Whether an address may lie in a space. A generic one of unknown origin may lie in any.
  bool may_be_in(const Address& address, Space space) const {
    if (address.space != Space::Generic) return address.space == space;
    const Provenance& origin = provenance(address.base);
    if (origin.is_address()) return origin.may_point_into(space);
    return space == Space::Global || origin.is_unknown;
  }

  const ir::Module& module;
  bool calls_may_synchronize;  ///< those that are not inlined
  Program program;
  ControlFlow flow;
  ValueGraph graph;
  std::vector<Provenance> provenances;
};

}  // namespace ptxgen::validator
