#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <ptxgen/kernel.hpp>
#include <ptxgen/runtime/inspection.hpp>
#include <ptxgen/runtime/stream.hpp>

namespace ptxgen {

class Device;

struct RunOptions {
  std::optional<Stream> stream{};  ///< else the device's default stream
  /// Scratch memory for a plan that needs some. Without it, the run takes some from the pool.
  std::optional<DeviceSpan> workspace{};
  std::optional<Inspection> inspection{};  ///< else the device's
};

/// A module compiled for one device. Copies share it, and any thread may launch it.
///
/// A launch is checked, then queued: a GPU may still be at work when the call returns. Nothing
/// waits, so a launch can be captured in a CUDA graph.
class Program {
 public:
  /// Calls the kernel with one argument for each of its inputs. The kernel works out its grid.
  template <std::convertible_to<Argument>... Args>
  void launch(const Args&... arguments) const {
    launch(Arguments{Argument(arguments)...});
  }
  template <std::convertible_to<Argument>... Args>
  void launch(const Stream& stream, const Args&... arguments) const {
    launch(Arguments{Argument(arguments)...}, {.stream = stream});
  }
  void launch(Arguments arguments, const RunOptions& options = {}) const;

  /// Runs launches that are spelled out. This is the only way to run a bare Module.
  /// If any of them is invalid, none runs.
  void run(const Plan& plan, const RunOptions& options = {}) const;
  void run(const Launch& launch, const RunOptions& options = {}) const;

  const Module& module() const;

 private:
  friend Device;
  friend class PreparedPlan;
  struct Contents;
  Program(const Device& device, const Module& module, std::optional<Kernel> kernel);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace ptxgen
