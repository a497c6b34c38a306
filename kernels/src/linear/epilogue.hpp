#pragma once

#include "linear/inputs.hpp"

namespace ptxgen::kernels {

/// A tile's sums in shared memory, [layer][token][feature], on their way to the output.
///
/// The MMAs leave a token's features in many threads. From here one thread can take neighbours, and
/// with them their partners: in `up`, or on the other side of a head.
class SumsOfTile {
 public:
  /// Allocates them.
  SumsOfTile(const LinearInputs& in, int layers, int tokens);

  Shared<f32> at(Arg<u32> layer, Arg<u32> token, Arg<u32> feature) const;
  /// The floats from one token to another, so many later.
  int distance(int tokens) const { return tokens * pitch_; }
  /// Adds up the layers in order, applies all that follows the product, and stores. `thread` is the
  /// rank among the kLinearThreads that take part, which must have met at a barrier.
  void finish(const FeatureTile& tile, const Val<u32>& first_token, const Val<u32>& thread) const;

 private:
  Vals<f32> add_layers(const Val<u32>& token, const Val<u32>& feature) const;

  const LinearInputs& in_;
  int layers_;
  int tokens_;
  int pitch_;
  Shared<f32> data_;
};

}  // namespace ptxgen::kernels
