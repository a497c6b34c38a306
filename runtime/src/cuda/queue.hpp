#pragma once

#include "backend.hpp"
#include "cuda/context.hpp"

namespace ptxgen::cuda {

/// A stream that is somebody else's to destroy. Null is the context's legacy default stream.
std::shared_ptr<backend::Queue> wrap_queue(std::shared_ptr<const Context> context,
                                           StreamHandle stream);
/// A new stream, which keeps in order with the default one.
std::shared_ptr<backend::Queue> create_queue(std::shared_ptr<const Context> context);

}  // namespace ptxgen::cuda
