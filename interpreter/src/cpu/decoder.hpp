#pragma once

#include <ptxgen/runtime/errors.hpp>
#include <variant>

#include "cpu/code.hpp"
#include "cpu/module_data.hpp"

namespace ptxgen::cpu {

struct DecodedEntry {
  std::variant<Code, Unsupported> outcome;

  bool can_run() const { return outcome.index() == 0; }
  /// Throws Unsupported, with the line, if the entry uses what the interpreter lacks.
  const Code& code() const;
};

/// Decodes every entry of a module, in the order of Module::entries(). The result points into the
/// module. Throws JitError for PTX that is invalid, and Unsupported for a module past the limits.
std::vector<DecodedEntry> decode(const Module& module, const ModuleData& data, const Simd& simd);

}  // namespace ptxgen::cpu
