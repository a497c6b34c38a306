#pragma once

#include "dsl/emitter.hpp"

namespace ptxgen::detail {

/// The result of an instruction without effects: a constant if its sources all are.
Value evaluate_or_emit(Type result, isa::Op op, const isa::Modifiers& modifiers,
                       std::initializer_list<Use> sources);

}  // namespace ptxgen::detail
