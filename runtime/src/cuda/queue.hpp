#pragma once

#include "backend.hpp"
#include "cuda/context.hpp"

namespace ptxgen::cuda {

/// The context's legacy default stream.
std::shared_ptr<backend::Queue> default_queue(std::shared_ptr<const Context> context);
/// A new stream, which keeps in order with the default one.
std::shared_ptr<backend::Queue> create_queue(std::shared_ptr<const Context> context);

}  // namespace ptxgen::cuda
