#include "settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <ptxgen/error.hpp>

#include "cpu/host.hpp"
#include "support/stand_in_log.hpp"
#include "support/text.hpp"

namespace ptxgen::standin {
namespace {

using tools::number_in;
using tools::split;
using tools::split_once;

constexpr int kMaxProcessors = 4096;

class Variable {
 public:
  Variable(const char* name, std::string_view fallback = {}) : name_(name) {
    const char* value = std::getenv(name);
    text = value != nullptr ? value : fallback;
  }

  std::vector<std::string_view> items() const {
    return text.empty() ? std::vector<std::string_view>{} : split(text, ',');
  }

  template <class T>
  T number(T fallback, T least, T most = std::numeric_limits<T>::max()) const {
    const std::optional<T> value = text.empty() ? fallback : number_in<T>(text);
    if (!value || *value < least) refuse(fmt::format("a whole number, from {} up", least));
    if (*value > most) refuse(fmt::format("at most {}", most));
    return *value;
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    throw ArgumentError(fmt::format("{} is '{}', and should be {}", name_, text, wanted));
  }

  std::string_view text;

 private:
  const char* name_;
};

std::vector<Version> installed_gpus() {
  const Variable variable("PTXGEN_STANDIN_GPUS", "9.0");
  std::vector<Version> gpus;
  for (const std::string_view item : variable.items()) {
    const auto parts = split_once(item, '.');
    const int major = parts ? number_in<int>(parts->first).value_or(-1) : -1;
    const int minor = parts ? number_in<int>(parts->second).value_or(-1) : -1;
    if (major < 1 || major > 99 || minor < 0 || minor > 9)
      variable.refuse("compute capabilities, as in 9.0,8.6");
    gpus.push_back({major, minor});
  }
  return gpus;
}

/// As in the real driver, an entry that names no GPU ends the list.
std::vector<Version> visible(const std::vector<Version>& gpus) {
  constexpr const char* kName = "CUDA_VISIBLE_DEVICES";
  if (std::getenv(kName) == nullptr) return gpus;
  std::vector<Version> chosen;
  for (const std::string_view item : Variable(kName).items()) {
    const std::size_t index = number_in<std::size_t>(item).value_or(gpus.size());
    if (index >= gpus.size()) break;
    chosen.push_back(gpus[index]);
  }
  return chosen;
}

/// The symbol of that name, and the other versions of the call of that name.
std::vector<std::string_view> symbols_named(std::string_view wanted) {
  constexpr std::pair<std::string_view, std::string_view> kCalls[] = {
#define CALL(name, suffix, since, types) {#name, #name #suffix},
#include "calls.def"
  };
  std::vector<std::string_view> symbols;
  for (const auto& [name, symbol] : kCalls) {
    if (name == wanted || symbol == wanted) symbols.push_back(symbol);
  }
  return symbols;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  settings.version = Variable("PTXGEN_STANDIN_VERSION").number(settings.version, 1000);
  settings.gpus = visible(installed_gpus());
  settings.memory_bytes =
      Variable("PTXGEN_STANDIN_MEMORY").number<std::size_t>(cpu::host_memory().total, 1);
  const int threads = Variable("PTXGEN_STANDIN_THREADS").number(0, 0);
  settings.threads = threads != 0 ? std::min(threads, 4096) : cpu::host_cores();
  const Variable processors("PTXGEN_STANDIN_PROCESSORS");
  settings.processors = processors.number(settings.threads, 1, kMaxProcessors);
  settings.are_processors_named = !processors.text.empty();

  const Variable schedule("PTXGEN_STANDIN_SCHEDULE", "early");
  if (schedule.text != "early" && schedule.text != "late") schedule.refuse("early or late");
  settings.is_late = schedule.text == "late" && Variable("CUDA_LAUNCH_BLOCKING").text != "1";

  Inspection& inspection = settings.inspection;
  inspection.sanitize = Variable("PTXGEN_STANDIN_SANITIZE").number(0, 0) != 0;
  inspection.worst_error = Variable("PTXGEN_STANDIN_WORST_ERROR").number(0, 0) != 0;
  inspection.seed = Variable("PTXGEN_STANDIN_SEED").number<u64>(0, 0);
  inspection.max_steps = Variable("PTXGEN_STANDIN_MAX_STEPS").number<u64>(0, 0);
  for (const std::string_view rule : Variable("PTXGEN_STANDIN_DISABLE").items())
    inspection.disabled.emplace_back(rule);
  settings.log_path = Variable(kLogVariable).text;

  const Variable failures("PTXGEN_STANDIN_FAIL");
  for (const std::string_view item : failures.items()) {
    const auto parts = split_once(item, '=');
    if (!parts || (parts->second != "hang" && !number_in<int>(parts->second)))
      failures.refuse("calls and codes, as in cuInit=100,cuLaunchKernel=hang");
    const std::vector<std::string_view> symbols = symbols_named(parts->first);
    if (symbols.empty()) failures.refuse(fmt::format("calls that exist, unlike {}", parts->first));
    for (const std::string_view symbol : symbols)
      settings.failures.emplace(symbol, number_in<int>(parts->second));
  }
  return settings;
}

}  // namespace ptxgen::standin
