// The weights of a linear layer. docs/models.md is the guide.
#pragma once

#include <ptxgen/kernels/weight_format.hpp>
#include <ptxgen/ops/tensor.hpp>

namespace ptxgen {

/// A [rows, cols] matrix that stays quantised on its device, and never changes. Copies share it.
///
/// It is repacked on the host, for `device` or else that of its first tensor. A wrong shape, type
/// or format throws ArgumentError.
class Quantized {
 public:
  /// `blocks` is u8 [rows, bytes of a row]. GgufType::all() has the formats.
  static Quantized from_gguf(const Tensor& blocks, std::string_view format,
                             const std::optional<Device>& device = {});
  // The 4-bit tensors of a layer, as its checkpoint holds them.
  static Quantized from_awq(const Tensor& qweight, const Tensor& qzeros, const Tensor& scales,
                            const std::optional<Device>& device = {});
  static Quantized from_gptq(const Tensor& qweight, const Tensor& qzeros, const Tensor& scales,
                             const std::optional<Tensor>& g_idx = {},
                             const std::optional<Device>& device = {});
  /// For a format of your own. If there is an `order`, the reader's column i is the matrix's
  /// column order[i].
  Quantized(const Device& device, kernels::WeightFormat format, s64 rows, s64 cols,
            const kernels::WeightReader& read, const std::vector<s32>& order = {});

  const Device& device() const { return strips().device(); }
  const Shape& shape() const;
  const kernels::WeightFormat& format() const;
  /// All that it takes on its device.
  std::size_t bytes() const;

  // What kernels are given.
  const Tensor& strips() const;
  const std::optional<Tensor>& order() const;

  bool has_order_of(const Quantized& other) const;
  /// Equal for two that have one shape, format and order.
  u64 kind() const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// Rounds a matrix of floats to "q4_0", "q5_0" or "q8_0", as llama.cpp does.
Quantized quantize(const Tensor& w, std::string_view format,
                   const std::optional<Device>& device = {});

/// A [features, depth] matrix, plain or quantised.
class Weights {
 public:
  Weights(Tensor plain, bool is_constant = false)
      : stored_(std::move(plain)), is_constant_(is_constant) {}
  Weights(const Quantized& quantized)
      : stored_(quantized.strips()), quantized_(quantized), is_constant_(true) {}

  const Shape& shape() const { return quantized_ ? quantized_->shape() : stored_.shape(); }
  /// The plain tensor, or the strips.
  const Tensor& stored() const { return stored_; }
  const std::optional<Quantized>& quantized() const { return quantized_; }
  /// No kernel that may still be running writes to them.
  bool is_constant() const { return is_constant_; }

 private:
  Tensor stored_;
  std::optional<Quantized> quantized_;
  bool is_constant_ = false;
};

/// Waits for the device, and promises that no later kernel writes to w. An op can then fetch it
/// while the kernel before is ending.
Weights constant(const Tensor& w);

}  // namespace ptxgen
