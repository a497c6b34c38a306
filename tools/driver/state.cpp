#include "driver/state.hpp"

#include <cstdlib>
#include <thread>

#include "support/text.hpp"

namespace ptxgen::cuda {
namespace {

using tools::number_in;
using tools::split;
using tools::split_once;

std::string_view setting(const char* name, std::string_view fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

}  // namespace

State::State()
    : version(number_in<int>(setting("PTXGEN_STANDIN_VERSION", "")).value_or(13000)),
      memory_bytes(number_in<std::size_t>(setting("PTXGEN_STANDIN_MEMORY", ""))
                       .value_or(interpreter.memory().total)) {
  for (const std::string_view capability : split(setting("PTXGEN_STANDIN_GPUS", "9.0"), ',')) {
    if (const auto parts = split_once(capability, '.'))
      gpus.push_back(
          {{number_in<int>(parts->first).value_or(0), number_in<int>(parts->second).value_or(0)}});
  }
  for (const std::string_view failure : split(setting("PTXGEN_STANDIN_FAIL", ""), ',')) {
    if (const auto parts = split_once(failure, '=')) always_failing.emplace(*parts);
  }
}

State& State::instance() {
  // Never destroyed, since its users' static objects may outlive ours.
  static auto* const state = new State;
  return *state;
}

std::vector<OpaqueContext*>& State::context_stack() {
  thread_local std::vector<OpaqueContext*> stack;
  return stack;
}

OpaqueContext& State::gpu(DeviceHandle device) {
  require(is_initialized, Result::NotInitialized);
  require(device >= 0 && device < static_cast<int>(gpus.size()), Result::InvalidDevice);
  return gpus[static_cast<std::size_t>(device)];
}

OpaqueContext& State::current() {
  require(!context_stack().empty() && context_stack().back()->holders > 0, Result::InvalidContext);
  OpaqueContext& context = *context_stack().back();
  require(context.fault == Result::Success, context.fault);
  return context;
}

void State::inject_failure(std::string_view call) {
  if (const auto once = failing_once.find(call); once != failing_once.end())
    throw Result{failing_once.extract(once).mapped()};
  const auto always = always_failing.find(call);
  if (always == always_failing.end()) return;
  while (always->second == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
  throw Result{number_in<int>(always->second).value_or(static_cast<int>(Result::Unknown))};
}

void ptxgenStandInFailOnce(const char* call, int result) {
  enter(__func__, [&](State& state) { state.failing_once[call] = Result{result}; });
}

std::size_t ptxgenStandInLiveObjects() {
  std::size_t count = State::context_stack().size();
  enter(__func__, [&](const State& state) {
    for (const OpaqueContext& gpu : state.gpus) {
      count += static_cast<std::size_t>(gpu.holders) + gpu.memory.size() + gpu.streams.size() +
               gpu.events.size() + gpu.modules.size();
    }
  });
  return count;
}

}  // namespace ptxgen::cuda
