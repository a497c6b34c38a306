// The stand-in libcuda.so.1: the Driver API's calls, carried out by the interpreter.
//
// It is strict where the real driver is, so that code which passes here has a fair chance there: a
// call needs a current context, handles belong to one, limits and the rules of capture hold, and a
// kernel's fault surfaces in a later call and sticks.
#pragma once

#include <deque>
#include <string_view>

#include "block.hpp"
#include "calls.hpp"
#include "schedule.hpp"
#include "settings.hpp"

namespace ptxgen::standin {

/// Everything that the stand-in knows. Calls take turns, under one lock.
class State {
 public:
  static State& instance();

  Settings settings;
  bool is_initialized = false;
  std::shared_ptr<cpu::Heap> heap = cpu::Heap::instance();
  Schedule schedule;

  std::deque<Gpu> gpus;
  Handles<Context> contexts;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Pool> pools;
  Handles<Graph> graphs;
  Handles<GraphInstance> graph_instances;
  Handles<UserObject> user_objects;
  Handles<LoadedModule> modules;
  Handles<Function> functions;
  Handles<Link> links;
  Handles<Library> libraries;
  Handles<LibraryKernel> kernels;
  std::vector<std::shared_ptr<Capture>> captures;  ///< those that have not ended

  std::map<Address, Block*> blocks;
  /// Those that the program has yet to free. Queued work may keep others for a while.
  std::map<Address, std::shared_ptr<Block>> allocations;

  u64 next_id() { return ++last_id_; }
  Thread& thread();

  // These throw the Result that the real driver gives.
  Gpu& gpu(int ordinal);
  /// The context, or for null the current one. It may have faulted.
  Context& context(const Context* handle = nullptr);

  /// A GPU has only a code to give, but there is no reason to keep the rest from a person.
  static void report(std::string_view message);
  void log(std::string_view line) const;

 private:
  State();

  u64 last_id_ = 0;
  std::map<u64, Thread> threads_;
};

/// Runs the body of an exported call, which needs no cuInit().
Result enter_early(std::string_view call, const std::function<void(State&)>& body) noexcept;

template <class Body>
Result enter(std::string_view call, const Body& body) noexcept {
  return enter_early(call, [&](State& state) {
    require(state.is_initialized, Result::NotInitialized);
    body(state);
  });
}

/// As enter(), for a call that needs a current context which has not faulted.
template <class Body>
Result in_context(std::string_view call, const Body& body) noexcept {
  return enter(call, [&](State& state) {
    Context& context = state.context();
    context.require_sound();
    body(context);
  });
}

}  // namespace ptxgen::standin
