// What the environment asks of the stand-in. docs/emulate.md lists the variables.
#pragma once

#include <map>
#include <optional>
#include <ptxgen/runtime/inspection.hpp>
#include <ptxgen/target.hpp>
#include <string>
#include <vector>

namespace ptxgen::standin {

struct Settings {
  /// Throws ArgumentError, which names the variable.
  static Settings from_environment();

  int version = 13000;
  std::vector<Version> gpus;  ///< those that are visible
  std::size_t memory_bytes = 0;
  int threads = 1;
  int processors = 1;  ///< the multiprocessors that each GPU reports
  bool are_processors_named = false;
  /// Whether queued work is put off until something waits for it.
  bool is_late = false;
  Inspection inspection;
  std::string log_path;  ///< see log.hpp
  /// The code that a symbol always fails with. One that has none hangs.
  std::map<std::string, std::optional<int>, std::less<>> failures;
};

}  // namespace ptxgen::standin
