#pragma once

#include "cpu/code.hpp"
#include "cpu/module_data.hpp"

namespace ptxgen::cpu {

/// Decodes every entry of a module, in the order of Module::entries().
///
/// Throws JitError for PTX that is invalid, and Unsupported for what the interpreter lacks; both
/// name the line. The result points into the module.
std::vector<Code> decode(const Module& module, const ModuleData& data, const Simd& simd);

}  // namespace ptxgen::cpu
