// Capturing a stream of our own as a CUDA graph. CapturedGraph keeps what that uses.
#pragma once

#include "cuda/queue.hpp"

namespace ptxgen::cuda {

// As Backend's.
std::shared_ptr<backend::Queue> begin_capture(const std::shared_ptr<Keeper>& keeper);
std::shared_ptr<backend::Recording> end_capture(const std::shared_ptr<Keeper>& keeper,
                                                backend::Queue& queue);

}  // namespace ptxgen::cuda
