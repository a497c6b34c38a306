#pragma once

#include "linear/inputs.hpp"

namespace ptxgen::kernels {

/// A thread's share of a sum of squares. A second, scaled sum stands in where the first overflows.
class Squares {
 public:
  using Total = std::function<Val<f32>(const Val<f32>& own)>;

  explicit Squares(Builder& k)
      : plain_(k.var<f32>(0.0F, "squares")), scaled_(k.var<f32>(0.0F, "squares")) {}

  void add(const Vals<f32>& values);
  /// `total` adds a value over the threads that share the `count` elements.
  Val<f32> root_mean(int count, const Total& total) const;

 private:
  Var<f32> plain_;
  Var<f32> scaled_;
};

/// Reads rows of x in their order, with every thread of the block, and applies the prologue.
struct PreparedRows {
  const TokenInputs& in;
  const HookViews& of_hook;
  Val<u32> first_token;
  int tokens;  ///< a power of two
  int cols;    ///< at least the depth. Past that, and past the last token, there are zeros.
  /// Neighbouring threads take neighbouring elements, so that a hook's own loads are coalesced.
  bool is_scalar = false;

  /// Takes neighbours in one of the rows, which count from the first.
  using Store = std::function<void(const Val<u32>& row, const Val<u32>& col,
                                   const Vals<f32>& values, const Val<bool>& exists)>;
  void write(const Store& store) const;
};

}  // namespace ptxgen::kernels
