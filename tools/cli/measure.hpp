#pragma once

#include "cli/trial.hpp"

namespace ptxgen::tools {

/// One problem's times, in seconds. Each but the load is a median.
struct Measurement {
  std::string name;
  double flops = 0;
  double bytes = 0;     ///< of the inputs and the output
  double generate = 0;  ///< from the description to the PTX's text
  double load = 0;
  double run = 0;
  std::optional<double> sanitized_run;  ///< only on the CPU

  std::string peer;  ///< its name, or why there is none
  std::optional<double> peer_run;
  /// Our result against the peer's.
  std::optional<Verdict> agreement;
};

double median(std::vector<double> values);
/// The device's mean time for one call, over about that many seconds that follow a warm-up call.
double time_calls(const Device& device, double seconds, const std::function<void()>& work);

/// Times a problem and its peer in alternating rounds, on the same normally distributed inputs.
Measurement measure(const Problem& problem, const Device& device);

}  // namespace ptxgen::tools
