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
  template <class Op, class First, class... Others>
  Dispatch(Op /*op*/, const typename Op::Options& options, const First& first,
           const Others&... others)
      : into_(options.into), device_(stored_in(first).device()) {
    const auto has_hooks = [&](const auto&... hooks) {
      return (is_given(options.*hooks.member) || ...);
    };
    if (std::apply(has_hooks, Op::kHooks)) return;
    constexpr std::size_t kMost = 2 + sizeof...(others) + std::tuple_size_v<decltype(Op::kOptions)>;
    Listing<kMost> listing;
    listing.add(std::bit_cast<std::uintptr_t>(&Op::kName));
    listing.add(first);
    (listing.add(others), ...);
    declared::for_each_option<Op>([&](const auto& option) { listing.add(options.*option.member); });
    listing.add(options.into.out);
    signature_.emplace(std::span(listing.words).first(listing.word_count),
                       std::span(listing.tensors).first(listing.tensor_count));
  }
  /// For a call that no signature describes.
  Dispatch(const Into& into, const Device& device) : into_(into), device_(device) {}

  /// For a call of several launches.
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
  /// The words and tensors of a signature, for up to `Most` operands and options.
  template <std::size_t Most>
  struct Listing {
    std::array<u64, Most> words;
    std::array<const Tensor*, 2 * Most> tensors;
    std::size_t word_count = 0;
    std::size_t tensor_count = 0;

    void add(Scalar auto number) { words.at(word_count++) = bits_of(number); }
    void add(Activation activation) { add(static_cast<u64>(activation)); }
    void add(const std::optional<f32>& number) { add(number ? bits_of(*number) : ~u64{0}); }
    void add(const Tensor* tensor) { tensors.at(tensor_count++) = tensor; }
    void add(const Tensor& tensor) { add(&tensor); }
    void add(const std::optional<Tensor>& tensor) { add(pointer_to(tensor)); }
    void add(const Weights& weights) {
      const std::optional<Quantized>& quantized = weights.quantized();
      add(quantized ? quantized->kind() : u64{weights.is_constant()});
      add(weights.stored());
      add(quantized ? pointer_to(quantized->order()) : nullptr);
    }
    void add(const std::optional<Weights>& weights) { weights ? add(*weights) : add(~u64{0}); }
  };

  static bool is_given(const std::vector<Tensor>& inputs) { return !inputs.empty(); }
  static bool is_given(const auto& function) { return static_cast<bool>(function); }
  static const Tensor& stored_in(const Tensor& tensor) { return tensor; }
  static const Tensor& stored_in(const Weights& weights) { return weights.stored(); }

  void run(PreparedPlan& plan) const;

  const Into& into_;
  const Device& device_;
  std::optional<Signature> signature_;
};

}  // namespace ptxgen::ops
