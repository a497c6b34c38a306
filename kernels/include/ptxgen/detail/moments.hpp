// The first half of ops::batch_norm(). Not for users.
#pragma once

#include <ptxgen/kernel.hpp>

namespace ptxgen::kernels {

/// Each channel's mean and biased variance, as a batch norm needs them.
struct MomentsSpec {
  Type type = Type::F32;
  /// Reads neighbouring channels together, which suits a `length` of under 8.
  bool across_channels = false;

  auto operator<=>(const MomentsSpec&) const = default;
};

/// The entry `channel_moments` takes (x, mean, variance, batch, channels, length): x is a dense
/// [batch, channels, length], and the two results are f32 [channels].
Kernel channel_moments(const MomentsSpec& spec, Target target);

}  // namespace ptxgen::kernels
