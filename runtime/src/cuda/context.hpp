#pragma once

#include "cuda/driver.hpp"

namespace ptxgen::cuda {

/// Lets this thread make calls that the driver would refuse while any thread captures a graph, for
/// fear that they were meant to be part of it.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Driver& driver) : driver_(driver) { exchange(); }
  ~OutsideCapture() { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchange() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

  const Driver& driver_;
  CaptureMode mode_ = CaptureMode::Relaxed;
};

/// A hold on a GPU's primary context, the one that other libraries in the process share.
/// Whatever was made in the context keeps one of these, and so is released first.
class Context {
 public:
  /// Makes a context current on this thread while it lives, then restores the caller's.
  class Scope {
   public:
    explicit Scope(const Context& context) {
      check(driver.cuCtxPushCurrent_v2(context.handle_), "cuCtxPushCurrent_v2");
    }
    ~Scope() { pop(driver); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    const Driver& driver = Driver::usable();
  };

  explicit Context(DeviceHandle device) : device_(device) {
    PTXGEN_CUDA(cuDevicePrimaryCtxRetain, &handle_, device);
  }
  ~Context() {
    const Driver& driver = Driver::instance();
    if (driver.devices != 0) driver.cuDevicePrimaryCtxRelease_v2(device_);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// For destructors. Failures are ignored: after a fault, a fork or the driver's shutdown, there
  /// is nothing left to release.
  template <class Release>
  void release(const Release& release) const noexcept {
    const Driver& driver = Driver::instance();
    if (driver.devices == 0 || driver.cuCtxPushCurrent_v2(handle_) != Result::Success) return;
    const OutsideCapture relaxed(driver);
    release(driver);
    pop(driver);
  }

 private:
  static void pop(const Driver& driver) {
    ContextHandle popped = nullptr;
    driver.cuCtxPopCurrent_v2(&popped);
  }

  DeviceHandle device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace ptxgen::cuda
