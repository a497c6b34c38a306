// The symbols that are not calls of their own, and finding a call by name.
#include <algorithm>
#include <type_traits>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

constexpr u64 kPerThreadFlag = 2;

template <auto kCall>
struct PerThread;
template <class... Types, Result (*kCall)(Types...)>
struct PerThread<kCall> {
  static Result call(Types... arguments) {
    null_stream_is_per_thread = true;
    const Result result = kCall(arguments...);
    null_stream_is_per_thread = false;
    return result;
  }
};

Result refuse(std::string_view call) {
  return enter_early(call, [&](State&) {
    throw Lacking{
        call == "cuGetExportTable" ? "NVRTC does without it, and the CUDA runtime API cannot" : ""};
  });
}

}  // namespace

// A second symbol for a function is an indirect one, which spares spelling out its parameters.
// The loader asks for it before a sanitizer has started.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTXGEN_EXPORT_AS(symbol, function)                                              \
  using symbol##_type = std::remove_pointer_t<decltype(function)>;                      \
  __attribute__((no_sanitize("address", "thread"))) symbol##_type* resolve_##symbol() { \
    return function;                                                                    \
  }                                                                                     \
  __attribute__((visibility("default"), ifunc("resolve_" #symbol))) symbol##_type symbol;

extern "C" {
#define PER_THREAD(symbol, suffix) PTXGEN_EXPORT_AS(symbol##suffix, &PerThread<symbol>::call)
#define EARLIER(name, since) PTXGEN_EXPORT_AS(name, &name##_v2)
#include "calls.def"

// A caller's arguments are ignored, which every ABI of Linux allows.
#define X(symbol) \
  [[gnu::visibility("default")]] Result symbol() { return refuse(#symbol); }
#include "missing.def"
#undef X
}
// NOLINTEND(bugprone-macro-parentheses)

namespace {

/// One version of a call.
struct Symbol {
  std::string_view name;
  int since;
  void* legacy;
  void* per_thread = legacy;
};

template <class Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

std::vector<Symbol> list_symbols() {
  std::vector<Symbol> symbols = {
#define X(symbol) {#symbol, 0, untyped(symbol)},
#include "missing.def"
#undef X
#define CALL(name, suffix, since, types) {#name, since, untyped(name##suffix)},
#define EARLIER(name, since) {#name, since, untyped(name##_v2)},
#include "calls.def"
  };
  const std::map<void*, void*> twins = {
#define PER_THREAD(symbol, suffix) {untyped(symbol), untyped(PerThread<symbol>::call)},
#include "calls.def"
  };
  for (Symbol& symbol : symbols) {
    if (twins.contains(symbol.legacy)) symbol.per_thread = twins.at(symbol.legacy);
  }
  return symbols;
}

Result look_up(const char* call, const char* name, void** function, int version, u64 flags,
               Lookup* outcome) {
  return enter_early(call, [&](const State& state) {
    static const auto* const symbols = new std::vector(list_symbols());
    given(function) = nullptr;
    require(name != nullptr && version <= state.settings.version && flags <= kPerThreadFlag);
    const std::string_view wanted = name;
    const Symbol* best = nullptr;
    bool is_known = false;
    for (const Symbol& symbol : *symbols) {
      if (symbol.name != wanted) continue;
      is_known = true;
      if (symbol.since <= version && (best == nullptr || symbol.since > best->since))
        best = &symbol;
    }
    if (best != nullptr) *function = flags == kPerThreadFlag ? best->per_thread : best->legacy;
    offer(outcome, best != nullptr ? Lookup::Found
                   : is_known      ? Lookup::VersionTooLow
                                   : Lookup::NoSuchSymbol);
  });
}

}  // namespace

Result cuGetProcAddress(const char* name, void** function, int version, u64 flags) {
  return look_up(__func__, name, function, version, flags, nullptr);
}

Result cuGetProcAddress_v2(const char* name, void** function, int version, u64 flags,
                           Lookup* outcome) {
  return look_up(__func__, name, function, version, flags, outcome);
}

}  // namespace ptxgen::standin
