#pragma once

#include <functional>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/elementwise.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/rows.hpp>
#include <ptxgen/runtime.hpp>
#include <variant>

namespace ptxgen::ops {

/// All that decides a kernel's code, but for its target. An elementwise kernel's function stands
/// here as a text.
using KernelKey = std::variant<kernels::GemmSpec, kernels::AttentionSpec, kernels::RowSpec,
                               kernels::MomentsSpec, std::pair<kernels::MapSpec, std::string>>;

/// Launches the kernel of a key, which is generated and compiled on first use. Threads that want
/// the same one wait for one compilation; those that want others do not.
void launch_cached(const Device& device, const KernelKey& key,
                   const std::function<Kernel()>& generate, Arguments arguments,
                   const std::optional<Stream>& stream);

/// Launches the kernel of a spec with the arguments of a call.
template <class Spec, class CallOfSpec>
void launch(Kernel (*generate)(const Spec&, Target), const Spec& spec, const CallOfSpec& call,
            const Device& device, const std::optional<Stream>& stream) {
  launch_cached(
      device, spec, [&] { return generate(spec, device.target()); }, arguments(spec, call), stream);
}

}  // namespace ptxgen::ops
