#pragma once

#include <ptxgen/ops.hpp>

#include "kernel_cache.hpp"
#include "replays.hpp"

namespace ptxgen::ops {

/// The first of an op's options in its signature.
enum OpCode : u64 { kMatmul, kAttention, kRows, kCopy, kBiasActivation };

inline const Tensor* pointer_to(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

/// Takes one call of an op to the device: as a replay of a call like it, or else by way of all the
/// op's checks and choices, whose outcome it keeps. What an op reads must be in the signature.
///
/// Only a launch on the caller's own tensors is kept, and so none that needed a copy.
class Dispatch {
 public:
  /// The tensors include `into.out`. All must outlive it.
  Dispatch(const Into& into, std::initializer_list<u64> options,
           std::initializer_list<const Tensor*> tensors)
      : into_(into),
        device_((*tensors.begin())->device()),
        signature_(std::in_place, options, tensors) {}
  /// For a call that no signature describes.
  Dispatch(const Into& into, const Device& device) : into_(into), device_(device) {}

  /// Queues the call and gives its result, if this thread has made one like it.
  std::optional<Tensor> replay();

  /// Launches the kernel of a key, which writes the op's result to `target`.
  void launch(const KernelKey& key, const std::function<Kernel()>& generate, Arguments arguments,
              const Tensor& target);
  /// The same for the kernel of a spec, with the arguments of a call.
  template <class Spec, class CallOfSpec>
  void launch(Kernel (*generate)(const Spec&, Target), const Spec& spec, const CallOfSpec& call,
              const Tensor& target) {
    launch(
        spec, [&] { return generate(spec, device_.target()); }, arguments(spec, call), target);
  }

 private:
  void run(PreparedPlan& plan) const;

  const Into& into_;
  const Device& device_;
  std::optional<Signature> signature_;
};

}  // namespace ptxgen::ops
