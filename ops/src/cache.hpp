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

/// The program for a key, generated and compiled on first use. Threads that want the same one wait
/// for one compilation; those that want others do not.
Program cached_program(const Device& device, const KernelKey& key,
                       const std::function<Kernel()>& generate);

/// Launches the kernel of a spec with the arguments of a call.
template <class Spec, class CallOfSpec>
void launch(Kernel (*generate)(const Spec&, Target), const Spec& spec, const CallOfSpec& call,
            const Device& device, const std::optional<Stream>& stream) {
  Arguments all = arguments(spec, call);
  cached_program(device, spec, [&] {
    return generate(spec, device.target());
  }).launch(std::move(all), {stream});
}

}  // namespace ptxgen::ops
