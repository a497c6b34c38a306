#pragma once

#include <atomic>
#include <functional>
#include <ptxgen/detail/moments.hpp>
#include <ptxgen/detail/training.hpp>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/elementwise.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/linear.hpp>
#include <ptxgen/kernels/rows.hpp>
#include <ptxgen/kernels/tokens.hpp>
#include <ptxgen/runtime.hpp>
#include <variant>

namespace ptxgen::ops {

/// All that decides a kernel's code, but for its target. An elementwise kernel's function stands
/// here as a text, and a bare type for `advance`.
using KernelKey = std::variant<kernels::GemmSpec, kernels::AttentionSpec, kernels::RowSpec,
                               kernels::MomentsSpec, std::pair<kernels::MapSpec, std::string>,
                               kernels::LinearSpec, kernels::PrologueSpec, kernels::EmbeddingSpec,
                               kernels::RopeSpec, kernels::ChoiceSpec, kernels::TrainingSpec, Type>;

struct CompiledKernel {
  CompiledKernel(Kernel generated, const Device& device);

  /// Keeps it in the cache, which drops the kernel that was used longest ago.
  void note_use() const;

  Kernel kernel;
  Program program;
  mutable std::atomic<u64> last_use = 0;  ///< as a count of compilations
};

/// The kernel of a key, which is generated and compiled on first use. Threads that want the same
/// one wait for one compilation; those that want others do not.
///
/// It may have been loaded through a handle of the device with other options.
std::shared_ptr<const CompiledKernel> compiled(const Device& device, const KernelKey& key,
                                               const std::function<Kernel()>& generate);

}  // namespace ptxgen::ops
