#pragma once

#include "cuda/driver.hpp"

namespace ptxgen::cuda {

/// A hold on a GPU's primary context, the one that other libraries in the process share.
/// Whatever was made in the context keeps one of these, and so is released first.
class Context {
 public:
  /// Makes a context current on this thread while it lives, then restores the caller's.
  class Scope {
   public:
    explicit Scope(const Context& context) { PTXGEN_CUDA(cuCtxPushCurrent_v2, context.handle_); }
    ~Scope() { pop(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  explicit Context(DeviceHandle device) : device_(device) {
    PTXGEN_CUDA(cuDevicePrimaryCtxRetain, &handle_, device);
  }
  ~Context() { Driver::instance().cuDevicePrimaryCtxRelease_v2(device_); }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// For destructors. Failures are ignored: after a fault, or the driver's shutdown, there is
  /// nothing left to release.
  template <class Release>
  void release(const Release& release) const noexcept {
    if (Driver::instance().cuCtxPushCurrent_v2(handle_) != Result::Success) return;
    release(Driver::instance());
    pop();
  }

 private:
  static void pop() {
    ContextHandle popped = nullptr;
    Driver::instance().cuCtxPopCurrent_v2(&popped);
  }

  DeviceHandle device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace ptxgen::cuda
