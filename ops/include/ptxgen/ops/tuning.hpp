// The tilings that `ptxgen tune` found fastest, for each device and class of shapes.
// docs/ops.md has the file's format.
#pragma once

#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/runtime/device.hpp>
#include <string>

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

/// Names the calls that share a stored tiling: those alike in types, layout, alignment and options,
/// whose sizes round up to the same of 1, 2, 3, 4, 6, 8, 12, 16 and so on. The spec is a fitted
/// one.
std::string shape_class(const kernels::GemmSpec& spec, const kernels::GemmCall& call);
std::string shape_class(const kernels::AttentionSpec& spec, const kernels::AttentionCall& call);

/// Makes the file's folder if need be, and returns the file's path. Throws Error if store_tiling()
/// plainly would, so that this is known before the timing.
std::string prepare_tuning_file();
/// Adds or replaces one entry, for this process and later ones. Any number of threads and processes
/// may do so at once. Throws Error, and leaves the file as it was.
void store_tiling(const Device& device, const std::string& shape_class, const std::string& tiling);

/// Reads the file again, for what other processes have stored.
void reload_tuning();

}  // namespace ptxgen::ops
