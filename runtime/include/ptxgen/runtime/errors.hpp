#pragma once

#include <cstddef>
#include <optional>
#include <ptxgen/error.hpp>
#include <ptxgen/type.hpp>
#include <ptxgen/validator/finding.hpp>
#include <string>

namespace ptxgen {

/// The device asked for is absent or unusable.
class NoDevice : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public Error {
 public:
  OutOfMemory(const std::string& device, std::size_t requested, std::size_t free);

  std::size_t requested_bytes() const { return requested_; }
  std::size_t free_bytes() const { return free_; }

 private:
  std::size_t requested_;
  std::size_t free_;
};

/// A device refused a module as invalid. what() ends with the log.
class JitError : public Error {
 public:
  JitError(const std::string& summary, std::string log);

  /// The driver's own words, the interpreter's, or the validator's findings.
  const std::string& log() const { return log_; }

 private:
  std::string log_;
};

/// Something that may be valid, but that this device cannot do.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// A running kernel did something illegal.
///
/// A GPU reports it from a later call, says little, and is unusable until the process restarts.
/// The interpreter reports it from the launch, says where, and stays usable.
class KernelFault : public Error {
 public:
  struct Place {
    int line = 0;  ///< in Module::text()
    Dim3 block;
    Dim3 thread;
  };

  explicit KernelFault(const std::string& what) : Error(what) {}
  /// what() is the finding as text.
  KernelFault(Finding finding, Place place);

  // Only the interpreter gives these.
  const std::optional<Finding>& finding() const { return finding_; }
  const std::optional<Place>& place() const { return place_; }

 private:
  std::optional<Finding> finding_;
  std::optional<Place> place_;
};

/// Any other failure of the CUDA driver.
class DriverError : public Error {
 public:
  DriverError(const std::string& what, int code) : Error(what), code_(code) {}

  /// The CUresult.
  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace ptxgen
