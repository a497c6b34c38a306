#pragma once

#include <ptxgen/ops/tensor.hpp>

namespace ptxgen::ops {

/// Each channel's mean, spread and factor, as channel_moments() gives them.
std::vector<Tensor> moments_of(const Tensor& x, f32 eps, const std::optional<Stream>& stream);

}  // namespace ptxgen::ops
