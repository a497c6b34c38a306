#include "cli/measure.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "cli/progress.hpp"
#include "support/host_memory.hpp"

namespace ptxgen::tools {
namespace {

constexpr int kGenerationsPerRound = 31;
constexpr int kRounds = 7;
constexpr double kRoundSeconds = 0.1;

template <class Work>
double host_seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double time_round(const Device& device, const std::function<void()>& work) {
  // A BLAS's threads spin for a while after a call, and would take cores from whatever is next.
  if (!device.is_gpu()) std::this_thread::sleep_for(std::chrono::milliseconds(150));
  return time_calls(device, kRoundSeconds, work);
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

double time_calls(const Device& device, double seconds, const std::function<void()>& work) {
  const Stream& stream = device.default_stream();
  const auto time = [&](int calls) {
    const Event start = stream.record();
    for (int i = 0; i < calls; ++i) work();
    return stream.record().since(start).count() / calls;
  };
  return time(static_cast<int>(std::clamp(seconds / time(1), 1.0, 1000.0)));
}

Measurement measure(const Problem& problem, const Device& device) {
  Measurement result;
  result.name = problem.name();
  if (problem.output_bytes() == 0) throw ArgumentError(result.name + " has no work to time");
  require_host_memory(host_bytes(problem, true));
  result.flops = problem.flops();
  result.bytes = static_cast<double>(problem.bytes());

  Progress progress(1 + kRounds);
  progress.begin("making the data");
  const auto generate = [&] { return problem.generate(device.target(), device.processors()); };
  const Kernel kernel = generate();
  result.load = host_seconds([&] { device.load(kernel); });

  const std::vector<Array> inputs = random_inputs(problem, 0);
  const Trial trial(problem, device, kernel, inputs);
  std::optional<Peer> peer;
  try {
    peer = problem.peer(device, inputs);
    result.peer = peer->name;
  } catch (const Unsupported& error) {
    result.peer = error.what();
  }

  std::vector<double> generations;
  std::vector<double> ours;
  std::vector<double> theirs;
  std::vector<double> sanitized;
  const RunOptions sanitizing{.inspection = Inspection{.sanitize = true}};
  for (int round = 0; round < kRounds; ++round) {
    progress.begin("timing " + result.name);
    ours.push_back(time_round(device, [&] { trial.launch(); }));
    if (!device.is_gpu() && round % 2 == 1)
      sanitized.push_back(time_round(device, [&] { trial.launch(sanitizing); }));
    for (int i = 0; i < kGenerationsPerRound; ++i) generations.push_back(host_seconds(generate));
    if (peer) theirs.push_back(time_round(device, peer->run));
  }
  result.generate = median(generations);
  result.run = median(ours);
  if (!sanitized.empty()) result.sanitized_run = median(sanitized);
  if (peer) result.peer_run = median(theirs);
  if (peer && peer->result)
    result.agreement.emplace(trial.result(), peer->result(), problem.precision());
  return result;
}

}  // namespace ptxgen::tools
