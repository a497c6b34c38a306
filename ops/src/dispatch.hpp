#pragma once

#include <ptxgen/detail/declared_ops.hpp>

#include "kernel_cache.hpp"
#include "replays.hpp"

namespace ptxgen::ops {

inline const Tensor* pointer_to(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

/// Takes one call of an op to the device: as a replay of a call like it, or else by way of all the
/// op's checks and choices, whose outcome it keeps. What an op reads must be in its declaration.
///
/// Only a launch on the caller's own tensors is kept, and so none that needed a copy.
class Dispatch {
 public:
  /// For a declared op. Its options and operands must outlive the dispatch.
  template <class Op, std::same_as<Tensor>... Tensors>
  Dispatch(Op /*op*/, const typename Op::Options& options, const Tensor& first,
           const Tensors&... others)
      : into_(options.into), device_(first.device()) {
    constexpr std::size_t kOptions = std::tuple_size_v<decltype(Op::kOptions)>;
    std::array<u64, 1 + kOptions> words{std::bit_cast<std::uintptr_t>(&Op::kName)};
    std::array<const Tensor*, 2 + sizeof...(others) + kOptions> tensors{&first, &others...};
    std::size_t word = 1;
    std::size_t tensor = 1 + sizeof...(others);
    declared::for_each_option<Op>(
        [&]<class Options, class T>(const declared::Option<Options, T>& option) {
          if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
            tensors.at(tensor++) = pointer_to(options.*option.member);
          } else {
            words.at(word++) = word_of(options.*option.member);
          }
        });
    tensors.at(tensor++) = pointer_to(options.into.out);
    signature_.emplace(std::span(words).first(word), std::span(tensors).first(tensor));
  }
  /// For a call that no signature describes.
  Dispatch(const Into& into, const Device& device) : into_(into), device_(device) {}

  /// For a call with hooks, whose traces are in no signature.
  void never_replay() { signature_.reset(); }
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
  static u64 word_of(Scalar auto number) { return bits_of(number); }
  static u64 word_of(Activation activation) { return static_cast<u64>(activation); }
  static u64 word_of(const std::optional<f32>& number) {
    return number ? bits_of(*number) : ~u64{0};
  }

  void run(PreparedPlan& plan) const;

  const Into& into_;
  const Device& device_;
  std::optional<Signature> signature_;
};

}  // namespace ptxgen::ops
