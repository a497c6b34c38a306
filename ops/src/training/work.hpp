// What the ops of training are put together from.
#pragma once

#include <ptxgen/detail/training.hpp>
#include <ptxgen/ops/training.hpp>

#include "output.hpp"

namespace ptxgen::ops {

/// The launches of one call, on its device and stream.
class Work {
 public:
  Work(Device device, std::optional<Stream> stream)
      : device_(std::move(device)), stream_(std::move(stream)) {}

  const Device& device() const { return device_; }
  const std::optional<Stream>& stream() const { return stream_; }
  Into into(const Tensor& out) const { return {out, stream_}; }

  Tensor scratch(Type type, Shape shape) const {
    return make_tensor(device_, type, std::move(shape), stream_);
  }
  /// Unlike Tensor::fill(), it waits for nothing.
  Tensor fill(const Tensor& tensor, f32 value) const;
  Tensor mapped(Type type, const Shape& shape, const std::vector<Tensor>& inputs,
                const kernels::MapFunction& function) const;
  /// The tensor itself if it has that type, and otherwise a copy.
  Tensor as_type(const Tensor& tensor, Type type) const;
  /// Adds up the axes along which `shape` would be broadcast. If there are any, the result is f32.
  Tensor sum_to(const Tensor& tensor, const Shape& shape) const;

  void launch(const kernels::TrainingSpec& spec, Arguments arguments) const;

 private:
  Device device_;
  std::optional<Stream> stream_;
};

inline std::optional<Tensor> gradient_of(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->grad() : std::nullopt;
}

/// One call of a backward op. It has run its checks once it is made.
class BackwardPass : public Work {
 public:
  /// `first` gives the device's options. The result must have that shape.
  BackwardPass(std::string_view op, const Tensor& first, const Into& into, const Shape& shape,
               backward::Update update);

  const Tensor& result() const { return result_; }
  /// The result's gradient.
  const Tensor& incoming() const { return result_.grad().value(); }
  bool adds() const { return adds_; }

  /// Names the inputs, so that their gradients are checked before any is changed. What the op reads
  /// must not change under it.
  void check_gradients(std::initializer_list<std::optional<Tensor>> inputs) const;
  /// Throws ArgumentError if `is_asked`.
  void refuse_derivative(std::string_view of, bool is_asked) const;

  /// Sums a value to a gradient's shape, and updates the gradient with it, if there is one.
  void give(const std::optional<Tensor>& gradient, const Tensor& value) const;
  /// The same for alpha × a × b, for matrices or stacks of them.
  void give_product(const std::optional<Tensor>& gradient, const Tensor& a, const Tensor& b,
                    f32 alpha, bool adds) const;

  /// Where a kernel writes a gradient: there itself if it `suits`, and otherwise in a copy.
  class Target {
   public:
    Target(const BackwardPass& pass, const Tensor& gradient, bool suits);
    const Tensor& tensor() const { return tensor_; }
    void finish() const;

   private:
    const BackwardPass* pass_;
    std::optional<Tensor> original_;
    Tensor tensor_;
  };

 private:
  std::string_view op_;
  Tensor result_;
  bool adds_;
};

/// Whether each of them that is there begins at a multiple of 16 bytes.
bool are_aligned(std::initializer_list<std::optional<Tensor>> tensors);

}  // namespace ptxgen::ops
