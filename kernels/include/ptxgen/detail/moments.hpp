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

/// The entry `channel_moments` takes (x, mean, spread, factor, batch, channels, length, eps): x is
/// a dense [batch, channels, length], and the three results are f32 [channels]. The factor is a
/// power of two, and 1 unless the channel's squares leave the range of f32. The mean, and the
/// spread, which is the variance plus eps, are those of the channel times its factor.
Kernel channel_moments(const MomentsSpec& spec, Target target);

}  // namespace ptxgen::kernels
