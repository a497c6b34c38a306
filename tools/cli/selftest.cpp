// The cases run in a child process. One that hangs, crashes or breaks the GPU's context costs only
// itself: another child takes up from the next.
#include <fmt/format.h>

#include <algorithm>

#include "cli/child.hpp"
#include "cli/commands.hpp"
#include "cli/launch_comment.hpp"
#include "cli/selftest_cases.hpp"
#include "cli/trial.hpp"
#include "support/files.hpp"

namespace ptxgen::tools {
namespace {

/// The first character of a message from the runner.
enum Tag : char {
  kOpened = 'O',   // the device
  kStarted = 'S',  // a case's name
  kPassed = 'P',
  kFailed = 'F',
  kFinished = 'D',
  kRefused = 'R',  // why nothing can run
};

/// Starting a driver can take a while, however short the limit on a case.
constexpr double kSecondsToOpen = 120;

void dump(const std::filesystem::path& folder, const SelftestCase& test, const Kernel& kernel) {
  std::string name = test.name;
  std::replace(name.begin(), name.end(), ' ', '_');
  std::filesystem::create_directories(folder);
  OutputFile file(folder / (name + ".ptx"));
  file.write({launch_comment(*test.problem, kernel), kernel.ptx()});
  file.commit();
}

std::string run_case(const SelftestCase& test, const Device& device, const Options& options) {
  const Problem& problem = *test.problem;
  try {
    const Kernel kernel = problem.generate(test.card.target, test.card.processors);
    if (options.dump_folder) dump(*options.dump_folder, test, kernel);
    const std::vector<Array> inputs = repeating_inputs(problem, options.seed);
    const Trial trial(problem, device, kernel, inputs);
    trial.launch();
    const Verdict verdict(trial.result(), problem.reference(inputs), problem.precision());
    return static_cast<char>(verdict.is_right() ? kPassed : kFailed) + verdict.text();
  } catch (const FileError&) {
    throw;  // the call's fault, not the kernel's
  } catch (const Error& error) {
    return static_cast<char>(kFailed) + std::string(error.what());
  }
}

void run_cases(const Options& options, int skipped, const Child::Send& send) {
  try {
    const Device device = options.open_device();
    send(static_cast<char>(kOpened) +
         fmt::format("{}: {}, as {}", device.label(), device.name(), device.target().name()));
    for (const SelftestCase& test : selftest_cases(device)) {
      if (test.name.find(options.filter) == std::string::npos || skipped-- > 0) continue;
      send(static_cast<char>(kStarted) + test.name);
      send(run_case(test, device, options));
    }
    send({kFinished});
  } catch (const std::exception& error) {
    send(static_cast<char>(kRefused) + std::string(error.what()));
  }
}

/// Prints and counts what the runner reports.
class Tally {
 public:
  void take(const std::string& message) {
    const std::string text = message.substr(1);
    switch (message.front()) {
      case kOpened:
        if (done() == 0) fmt::print("{}\n", text);
        break;
      case kStarted: current_ = text; break;
      case kFinished: is_finished_ = true; break;
      case kRefused:
        refusal_ = text;
        is_finished_ = true;
        break;
      default:
        ++(message.front() == kPassed ? passed_ : failed_);
        fmt::print("{}  {}: {}\n", message.front() == kPassed ? "ok  " : "FAIL",
                   std::exchange(current_, {}), text);
    }
    std::fflush(stdout);
  }

  int done() const { return passed_ + failed_; }
  bool is_in_case() const { return !current_.empty(); }
  bool is_finished() const { return is_finished_; }

  Status conclude(const Options& options) const {
    if (refusal_) throw Error(*refusal_);
    if (done() == 0)
      throw ArgumentError(fmt::format("no case has '{}' in its name", options.filter));
    fmt::print("{} passed, {} failed\n", passed_, failed_);
    return failed_ == 0 ? Status::Fine : Status::SubjectAtFault;
  }

 private:
  int passed_ = 0;
  int failed_ = 0;
  std::string current_;
  bool is_finished_ = false;
  std::optional<std::string> refusal_;
};

/// Follows one child until the cases run out, or one fails.
void supervise(const Options& options, Tally& tally) {
  Child child([&](const Child::Send& send) { run_cases(options, tally.done(), send); });
  while (!tally.is_finished()) {
    const std::string message =
        child.receive(tally.is_in_case() ? options.timeout_seconds : kSecondsToOpen).value_or("");
    tally.take(message.empty()
                   ? static_cast<char>(tally.is_in_case() ? kFailed : kRefused) + child.silence()
                   : message);
    if (message.empty() || message.front() == kFailed) return;
  }
}

}  // namespace

Status selftest(const Options& options) {
  Tally tally;
  if (options.timeout_seconds == 0)
    run_cases(options, 0, [&](const std::string& message) { tally.take(message); });
  while (!tally.is_finished()) supervise(options, tally);
  return tally.conclude(options);
}

}  // namespace ptxgen::tools
