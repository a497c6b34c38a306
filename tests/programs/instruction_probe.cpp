// instruction_probe DEVICE [LIMIT [FILTER]]: runs about LIMIT instructions from each row of the
// table, on a device and on the interpreter's scalar semantics, and reports each difference. Only
// those whose names contain FILTER run. `instruction_probe --print TARGET` writes the kernels.
// If PTXGEN_PROBE_VECTORS names a file, some of the device's results are appended to it.
//
// Exit status: 0 if all agree, 1 if not, 2 if the call is at fault.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <ptxgen/runtime.hpp>
#include <sstream>

#include "runtime/scratch.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "testing/sample_probes.hpp"

namespace {

using namespace ptxgen;
using test::Probe;

constexpr u32 kBlocks = 8;
constexpr std::size_t kDefaultLimit = 24;
constexpr std::size_t kMostFaults = 20;

/// How far a run has come. A fault leaves a GPU unusable, so a new process takes over from here.
struct Progress {
  static constexpr const char* kVariable = "PTXGEN_PROBE_PROGRESS";

  std::size_t done = 0;
  std::size_t failures = 0;
  std::size_t faults = 0;

  static Progress inherited() {
    Progress progress;
    if (const char* text = std::getenv(kVariable))
      std::istringstream(text) >> progress.done >> progress.failures >> progress.faults;
    return progress;
  }
  void bequeath() const {
    setenv(kVariable, fmt::format("{} {} {}", done, failures, faults).c_str(), 1);
  }
};

/// The interpreter without its vector kernels.
Device open_reference(Target target) {
  const test::ScopedVariable level("PTXGEN_SIMD", "scalar");
  return Device::open("cpu", {.threads = 1, .target = target});
}

std::vector<u8> results_of(const Device& device, const Program& program, std::size_t entry,
                           const std::vector<u8>& inputs) {
  const Buffer<u8> records = device.upload(inputs);
  program.run(Launch{.entry = program.module().entries()[entry].name,
                     .grid = {kBlocks},
                     .block = {Probe::kThreads},
                     .arguments = {DeviceSpan(records.memory())}});
  return records.download();
}

void keep_vectors(const Probe& probe, std::span<const u8> inputs, std::span<const u8> got,
                  std::span<const u8> wanted) {
  const char* path = std::getenv("PTXGEN_PROBE_VECTORS");
  if (path == nullptr) return;
  std::ofstream file(path, std::ios::app);
  file << "# " << probe.instruction << '\n' << test::test_vectors(probe, inputs, got, wanted);
  if (!file.flush()) throw tools::FileError(path, "cannot be written");
}

class Comparison {
 public:
  Comparison(Device device, Progress& progress)
      : device_(std::move(device)),
        reference_(open_reference(device_.target())),
        progress_(progress) {}

  /// Throws KernelFault or DriverError, with the probe at fault counted, if the device is spoilt.
  void run(std::span<const Probe> probes) {
    std::optional<std::pair<Program, Program>> programs;
    try {
      const Module module = test::module_of(probes, device_.target());
      programs.emplace(device_.load(module), reference_.load(module));
    } catch (const Error& error) {
      if (probes.size() == 1) return finish(probes[0], error.what());
      // Some are refused. The halves will tell which.
      run(probes.first(probes.size() / 2));
      return run(probes.subspan(probes.size() / 2));
    }
    for (std::size_t i = 0; i < probes.size(); ++i) {
      const std::vector<u8> inputs =
          test::inputs_for(probes[i], std::size_t{kBlocks} * Probe::kThreads);
      try {
        const std::vector<u8> wanted = results_of(reference_, programs->second, i, inputs);
        const std::vector<u8> got = results_of(device_, programs->first, i, inputs);
        keep_vectors(probes[i], inputs, got, wanted);
        finish(probes[i], test::find_difference(probes[i], inputs, got, wanted));
      } catch (const Error& error) {
        finish(probes[i], error.what());
        throw;
      }
    }
  }

 private:
  void finish(const Probe& probe, const std::optional<std::string>& failure) {
    ++progress_.done;
    if (!failure) return;
    ++progress_.failures;
    fmt::print("{}: {}\n", probe.instruction, *failure);
    std::fflush(stdout);
  }

  Device device_;
  Device reference_;
  Progress& progress_;
};

/// Oldest version first, so that an old driver refuses whole modules only at the end.
std::vector<Probe> all_probes(Target target, std::size_t limit, std::string_view filter) {
  std::vector<Probe> probes;
  for (const isa::Form& form : isa::all_forms()) {
    for (Probe& probe : test::probes_of(form, target, limit)) {
      if (probe.instruction.find(filter) != std::string::npos) probes.push_back(std::move(probe));
    }
  }
  std::stable_sort(probes.begin(), probes.end(),
                   [](const Probe& a, const Probe& b) { return a.version < b.version; });
  return probes;
}

int probe(const Device& device, std::size_t limit, std::string_view filter, char** command) {
  constexpr std::size_t kPerModule = 64;
  const std::vector<Probe> probes = all_probes(device.target(), limit, filter);
  if (probes.empty()) throw ArgumentError(fmt::format("no instruction's name has '{}'", filter));
  Progress progress = Progress::inherited();
  Comparison comparison(device, progress);
  try {
    while (progress.done < probes.size()) {
      const std::span<const Probe> rest = std::span(probes).subspan(progress.done);
      comparison.run(rest.first(std::min(rest.size(), kPerModule)));
    }
  } catch (const Error&) {
    if (++progress.faults < kMostFaults) {
      progress.bequeath();
      execv("/proc/self/exe", command);
    }
    fmt::print("stopped after {} faults\n", progress.faults);
  }
  fmt::print("{}/{} instructions agree between {} and the scalar semantics, for {}\n",
             progress.done - progress.failures, probes.size(), device.label(),
             device.target().name());
  return progress.failures == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    const std::optional<std::size_t> limit =
        words.size() > 1 ? tools::number_in<std::size_t>(words[1]) : kDefaultLimit;
    if (words.size() == 2 && words[0] == "--print") {
      const Target target = Target::parse(words[1]);
      fmt::print("{}", test::module_of(all_probes(target, kDefaultLimit, ""), target).text());
      return 0;
    }
    if (words.empty() || words.size() > 3 || !limit)
      throw ArgumentError("usage: instruction_probe DEVICE [LIMIT [FILTER]] | --print TARGET");
    DeviceOptions options;
    if (words[0] == "cpu") options.target = Target{90, Target::Reach::Exact};
    return probe(Device::open(words[0], options), *limit, words.size() > 2 ? words[2] : "", argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "instruction_probe: %s\n", error.what());
    return 2;
  }
}
