#include "state.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <ptxgen/runtime/errors.hpp>
#include <thread>

#include "support/descriptor.hpp"

namespace ptxgen::standin {
namespace {

/// What is kept of the calls themselves.
struct Doorway {
  /// Never destroyed, since its users' static objects may outlive ours.
  static Doorway& instance() {
    static auto* const doorway = new Doorway;
    return *doorway;
  }

  std::mutex mutex;
  std::map<std::string_view, std::size_t> counts;
  std::map<std::string, Result, std::less<>> failing_once;
  std::set<std::string> told;

  void tell_once(const std::string& message) {
    if (told.insert(message).second) State::report(message);
  }

  void inject_failure(std::string_view call, const Settings& settings) {
    if (const auto once = failing_once.find(call); once != failing_once.end())
      throw Result{failing_once.extract(once).mapped()};
    const auto always = settings.failures.find(call);
    if (always == settings.failures.end()) return;
    while (!always->second) std::this_thread::sleep_for(std::chrono::hours(1));
    throw Result{*always->second};
  }
};

std::atomic<bool> is_forked_after_init = false;
thread_local bool is_in_call = false;

Result attempt(std::string_view call, const std::function<void(State&)>& body, Doorway& doorway) {
  const auto lack = [&](std::string_view what) {
    doorway.tell_once(fmt::format("{} is not supported{}{}", call, what.empty() ? "" : ": ", what));
    return Result::NotSupported;
  };
  State* state = nullptr;
  try {
    state = &State::instance();
    ++doorway.counts[call];
    doorway.inject_failure(call, state->settings);
    body(*state);
    return Result::Success;
  } catch (Result result) {
    return result;
  } catch (const Lacking& lacking) {
    return lack(lacking.what);
  } catch (const Unsupported& error) {
    return lack(error.what());
  } catch (const OutOfMemory&) {
    return Result::OutOfMemory;
  } catch (const std::bad_alloc&) {
    return Result::OutOfMemory;
  } catch (const ArgumentError& error) {
    doorway.tell_once(state != nullptr ? fmt::format("{}: {}", call, error.what()) : error.what());
    return Result::InvalidValue;
  } catch (const std::exception& error) {
    doorway.tell_once(fmt::format("{}: {}", call, error.what()));
    return Result::Unknown;
  }
}

}  // namespace

State::State() : settings(Settings::from_environment()) {
  for (const Version capability : settings.gpus) {
    Gpu& added = gpus.emplace_back(Gpu{static_cast<int>(gpus.size()), capability});
    added.primary = contexts.add({&added, next_id()});
    added.current_pool = added.default_pool = pools.add({&added});
  }
  pthread_atfork(nullptr, nullptr, [] {
    if (instance().is_initialized) is_forked_after_init = true;
  });
}

State& State::instance() {
  static auto* const state = new State;
  return *state;
}

Thread& State::thread() {
  // Only a number is thread-local, so that a static object's destructor can still make calls.
  thread_local u64 number = 0;
  if (number == 0) number = next_id();
  return threads_.try_emplace(number, Thread{number}).first->second;
}

Gpu& State::gpu(int ordinal) {
  require(ordinal >= 0 && ordinal < static_cast<int>(gpus.size()), Result::InvalidDevice);
  return gpus[static_cast<std::size_t>(ordinal)];
}

Context& State::context(const Context* handle) {
  if (handle == nullptr && !thread().contexts.empty()) handle = thread().contexts.back();
  require(contexts.contains(handle), Result::InvalidContext);
  Context& found = contexts.at(handle);
  require(found.is_alive, Result::ContextIsDestroyed);
  return found;
}

void State::report(std::string_view message) {
  if (message.ends_with('\n')) message.remove_suffix(1);
  std::fputs(fmt::format("stand-in libcuda: {}\n", message).c_str(), stderr);
}

void State::log(std::string_view line) const {
  if (settings.log_path.empty()) return;
  const tools::Descriptor file(open(settings.log_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file.write_all(std::string(line) + '\n')) report("cannot write to " + settings.log_path);
}

Result enter_early(std::string_view call, const std::function<void(State&)>& body) noexcept {
  if (is_forked_after_init) return Result::NotInitialized;
  if (is_in_call) return Result::NotPermitted;  // from a host function
  Doorway& doorway = Doorway::instance();
  const std::scoped_lock lock(doorway.mutex);
  is_in_call = true;
  const Result result = attempt(call, body, doorway);
  is_in_call = false;
  return result;
}

void ptxgenStandInFailOnce(const char* call, int result) {
  enter_early(__func__, [&](State&) { Doorway::instance().failing_once[call] = Result{result}; });
}

std::size_t ptxgenStandInCalls(const char* call) {
  std::size_t count = 0;
  enter_early(__func__, [&](State&) {
    const auto& counts = Doorway::instance().counts;
    if (const auto found = counts.find(call); found != counts.end()) count = found->second;
  });
  return count;
}

std::size_t ptxgenStandInLiveObjects() {
  std::size_t count = 0;
  enter_early(__func__, [&](State& state) {
    const auto is_created = [](const Context& context) {
      return context.is_alive && &context != context.gpu->primary;
    };
    count = state.thread().contexts.size() + state.contexts.where(is_created).size() +
            state.streams.where([](const Stream& stream) { return !stream.is_default(); }).size() +
            state.events.size() + state.allocations.size() + state.pools.size() -
            state.gpus.size() + state.graphs.size() + state.graph_instances.size() +
            state.modules.size() + state.links.size() + state.libraries.size();
    for (const Gpu& gpu : state.gpus) count += static_cast<std::size_t>(gpu.holders);
  });
  return count;
}

}  // namespace ptxgen::standin
