#pragma once

#include "cli/problem.hpp"

namespace ptxgen::tools {

/// A problem's buffers on a device, for any of its tilings to be checked and timed on.
class Workload {
 public:
  /// The problem must outlive it.
  Workload(const TiledProblem& problem, const Device& device);

  /// Takes the next of several sets of buffers, so that a GPU's cache holds none of the data.
  void launch(const Program& program);
  /// Launches, and says what is wrong with the result, if anything is. Every element must have been
  /// written, and a sample of the rows must match float64.
  std::optional<std::string> find_fault(const Program& program);

 private:
  struct Buffers {
    std::vector<Allocation> inputs;
    Allocation output;
    Arguments arguments;
  };

  const TiledProblem* problem_;
  std::vector<Buffers> sets_;
  std::size_t launches_ = 0;
  std::vector<std::size_t> sampled_rows_;
  std::vector<double> wanted_;
};

}  // namespace ptxgen::tools
