#pragma once

#include "ir/ir.hpp"

namespace ptxgen::detail {

/// Turns `add t, a, b; mov v, t;` into `add v, a, b;` where nothing else mentions `t`.
///
/// An assignment cannot do this itself, since a copy of its Val may yet be used. Without it, a
/// loop of `sum = fma(a, b, sum)` would be twice as long.
void fuse_assignments(ir::Function& function);

/// Drops the branch targets that nothing branches to, and numbers the rest in order.
void drop_unused_labels(ir::Function& function);

}  // namespace ptxgen::detail
