// The tilings that `ptxgen tune` found fastest, for each device and class of shapes.
// docs/ops.md has the file's format.
#pragma once

#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/runtime/device.hpp>

namespace ptxgen::ops {

/// As kernels::fit(), but with the tiling stored for the device and the call's class, whose name is
/// then the result's `tiling`. The heuristic decides if there is none that the call can take. A
/// spec that names a tiling or a variant gets that.
///
/// The file is read on the first call only, and a fault in it never throws.
kernels::GemmSpec fit_tuned(const kernels::GemmSpec& spec, const kernels::GemmCall& call,
                            const Device& device);
kernels::AttentionSpec fit_tuned(const kernels::AttentionSpec& spec,
                                 const kernels::AttentionCall& call, const Device& device);

/// Reads the file again, for what other processes have stored.
void reload_tuning();

}  // namespace ptxgen::ops
