#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/measure.hpp"
#include "cli/progress.hpp"
#include "cli/workload.hpp"
#include "stored_tilings.hpp"

namespace ptxgen::tools {
namespace {

constexpr std::size_t kRounds = 5;
constexpr double kRoundSeconds = 0.02;
/// The heuristic's choice stands unless another takes under this part of its time: less is noise.
constexpr double kClearWin = 0.99;

struct Candidate {
  std::string tiling;
  /// Absent if it is out of the running, for which there is a reason.
  std::optional<Program> program{};
  std::string reason{};
  bool is_at_fault = false;
  std::vector<double> rounds{};

  double seconds() const { return program ? median(rounds) : HUGE_VAL; }
};

std::unique_ptr<Problem> problem_to_tune(const KernelOptions& options) {
  for (const std::string& option : options.given) {
    if (option == "--tiling" || option == "--tile" || option == "--variant")
      throw ArgumentError(fmt::format("tune tries every tiling, so it does not take {}", option));
  }
  std::unique_ptr<Problem> problem = problem_from(options);
  if (dynamic_cast<TiledProblem*>(problem.get()) == nullptr)
    throw ArgumentError(options.kernel + " has nothing to tune; gemm and attention have");
  return problem;
}

Candidate audition(const std::string& tiling, TiledProblem& problem, const Device& device,
                   Workload& workload) {
  problem.confine(tiling);
  try {
    Program program = device.load(problem.generate(device.target(), device.processors()));
    if (const std::optional<std::string> fault = workload.find_fault(program))
      return {.tiling = tiling, .reason = "WRONG: " + *fault, .is_at_fault = true};
    return {.tiling = tiling, .program = std::move(program)};
  } catch (const Unsupported& error) {
    return {.tiling = tiling, .reason = std::string("skipped: ") + error.what()};
  } catch (const JitError& error) {
    return {
        .tiling = tiling, .reason = std::string("REFUSED: ") + error.what(), .is_at_fault = true};
  } catch (const KernelFault& error) {
    // A GPU is of no more use to this process.
    throw KernelFault(fmt::format("{}: {}", problem.name(), error.what()));
  }
}

/// Checks every tiling, and times the right ones in turns. The heuristic's choice is first.
std::vector<Candidate> compete(TiledProblem& problem, const Device& device) {
  const std::vector<std::string> tilings = problem.tilings(device.target(), device.processors());
  Progress progress(1 + tilings.size() * (1 + kRounds));
  progress.begin("making the data");
  Workload workload(problem, device);
  std::vector<Candidate> candidates;
  for (const std::string& tiling : tilings) {
    progress.begin("checking " + tiling);
    candidates.push_back(audition(tiling, problem, device, workload));
  }
  for (std::size_t round = 0; round < kRounds; ++round) {
    for (Candidate& candidate : candidates) {
      progress.begin("timing " + candidate.tiling);
      if (!candidate.program) continue;
      candidate.rounds.push_back(
          time_calls(device, kRoundSeconds, [&] { workload.launch(*candidate.program); }));
    }
  }
  return candidates;
}

const Candidate& winner_of(const std::vector<Candidate>& candidates) {
  const Candidate& fastest = *std::min_element(
      candidates.begin(), candidates.end(),
      [](const Candidate& a, const Candidate& b) { return a.seconds() < b.seconds(); });
  return fastest.seconds() < kClearWin * candidates.front().seconds() ? fastest
                                                                      : candidates.front();
}

void print_table(const std::vector<Candidate>& candidates, const Candidate& winner, double flops) {
  fmt::print("{:<30} {:>10} {:>10} {:>8}\n", "tiling", "run ms", "GFLOP/s", "/winner");
  for (const Candidate& each : candidates) {
    if (each.program) {
      fmt::print("{:<30} {:>10.4f} {:>10.1f} {:>7.2f}x{}\n", each.tiling, each.seconds() * 1e3,
                 flops / each.seconds() / 1e9, each.seconds() / winner.seconds(),
                 &each == &candidates.front() ? "  the heuristic's choice" : "");
    } else {
      fmt::print("{:<30} {}\n", each.tiling, each.reason);
    }
  }
}

}  // namespace

Status tune(const Options& options) {
  const std::unique_ptr<Problem> owned = problem_to_tune(options.kernel);
  auto& problem = dynamic_cast<TiledProblem&>(*owned);
  const Device device = options.open_device();
  if (options.list) {
    for (const std::string& tiling : problem.tilings(device.target(), device.processors()))
      fmt::print("{}\t{}\t{}\n", ops::key_of(device), problem.shape_class(), tiling);
    return Status::Fine;
  }
  const std::string file = ops::prepare_tuning_file();
  const std::string name = problem.name();

  const std::vector<Candidate> candidates = compete(problem, device);
  const Candidate& winner = winner_of(candidates);
  fmt::print("{} on {}: {}, as {}\n", name, device.label(), device.name(), device.target().name());
  print_table(candidates, winner, problem.flops());
  if (!winner.program) {
    fmt::print(stderr, "ptxgen: error: no tiling gave the right result, so none is stored\n");
    return Status::SubjectAtFault;
  }
  ops::store_tiling(device, problem.shape_class(), winner.tiling);
  fmt::print("stored {} for {} in {}\n", winner.tiling, problem.shape_class(), file);

  const auto faults = std::count_if(candidates.begin(), candidates.end(),
                                    [](const Candidate& each) { return each.is_at_fault; });
  if (faults == 0) return Status::Fine;
  fmt::print(stderr, "ptxgen: error: {} of the tilings failed, and were discarded\n", faults);
  return Status::SubjectAtFault;
}

}  // namespace ptxgen::tools
