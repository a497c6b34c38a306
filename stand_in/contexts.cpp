// Contexts, and each thread's stack of them.
#include "modules.hpp"
#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

/// Destroys all that is in a context, and mends it.
void empty(Context& context) {
  State& state = State::instance();
  state.schedule.finish(context);
  for (const std::shared_ptr<Capture>& capture : std::vector(state.captures)) {
    if (capture->origin->context != &context) continue;
    end(*capture);
    state.graphs.remove(capture->graph);
  }
  const auto is_in_it = [&](const auto& object) { return object.context == &context; };
  for (LoadedModule* module : state.modules.where(is_in_it)) unload(*module);
  state.streams.remove_if(is_in_it);
  state.events.remove_if(is_in_it);
  state.links.remove_if(is_in_it);
  // A pool's memory belongs to no context, but after a fault no stream could free it.
  std::erase_if(state.allocations, [&](const auto& entry) {
    const Block& block = *entry.second;
    return &block.context() == &context &&
           (!block.is_stream_ordered() || context.fault != Result::Success);
  });
  context = {context.gpu, state.next_id(), context.flags, context.is_alive};
}

Result create(const char* call, Context** created, unsigned flags, int device, bool is_plain) {
  return enter(call, [&](State& state) {
    require(created != nullptr);
    require_supported(is_plain, "a context cannot have an affinity, or share with graphics");
    *created = state.contexts.add({&state.gpu(device), state.next_id(), flags, true});
    state.thread().contexts.push_back(*created);
  });
}

Result destroy(const char* call, Context* handle) {
  return enter(call, [&](State& state) {
    require(handle != nullptr);
    Context& context = state.context(handle);
    require(&context != context.gpu->primary, Result::InvalidContext);
    empty(context);
    context.is_alive = false;
    std::vector<Context*>& stack = state.thread().contexts;
    if (!stack.empty() && stack.back() == handle) stack.pop_back();
  });
}

/// By the numbers of CUlimit. A limit is remembered, and has no effect on the interpreter.
std::size_t& limit_of(Context& context, int limit) {
  constexpr std::array<std::size_t, 7> kDefaults = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};
  require(limit >= 0 && limit < std::ssize(kDefaults), Result::UnsupportedLimit);
  return context.limits.try_emplace(limit, kDefaults[static_cast<std::size_t>(limit)])
      .first->second;
}

}  // namespace

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  return enter(__func__, [&](State& state) {
    Gpu& gpu = state.gpu(device);
    given(context) = gpu.primary;
    gpu.primary->is_alive = true;
    ++gpu.holders;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return enter(__func__, [&](State& state) {
    Gpu& gpu = state.gpu(device);
    require(gpu.holders > 0, Result::InvalidContext);
    if (--gpu.holders > 0) return;
    empty(*gpu.primary);
    gpu.primary->is_alive = false;
  });
}

Result cuDevicePrimaryCtxReset_v2(int device) {
  return enter(__func__, [&](State& state) { empty(*state.gpu(device).primary); });
}

Result cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags) {
  return enter(__func__, [&](State& state) { state.gpu(device).primary->flags = flags; });
}

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  return enter(__func__, [&](State& state) {
    given(flags) = state.gpu(device).primary->flags;
    given(is_active) = state.gpu(device).primary->is_alive;
  });
}

Result cuCtxCreate_v2(Context** context, unsigned flags, int device) {
  return create(__func__, context, flags, device, true);
}

Result cuCtxCreate_v3(Context** context, void* /*affinities*/, int count, unsigned flags,
                      int device) {
  return create(__func__, context, flags, device, count == 0);
}

Result cuCtxCreate_v4(Context** context, ContextParameters* parameters, unsigned flags,
                      int device) {
  return create(__func__, context, flags, device,
                parameters == nullptr ||
                    (parameters->affinity_count == 0 && parameters->graphics == nullptr));
}

Result cuCtxDestroy_v2(Context* context) { return destroy(__func__, context); }
Result cuCtxDetach(Context* context) { return destroy(__func__, context); }

Result cuCtxPushCurrent_v2(Context* context) {
  return enter(__func__, [&](State& state) {
    require(state.contexts.contains(context), Result::InvalidContext);
    state.thread().contexts.push_back(context);
  });
}

Result cuCtxPopCurrent_v2(Context** context) {
  return enter(__func__, [&](State& state) {
    std::vector<Context*>& stack = state.thread().contexts;
    require(!stack.empty(), Result::InvalidContext);
    offer(context, stack.back());
    stack.pop_back();
  });
}

Result cuCtxSetCurrent(Context* context) {
  return enter(__func__, [&](State& state) {
    require(context == nullptr || state.contexts.contains(context), Result::InvalidContext);
    std::vector<Context*>& stack = state.thread().contexts;
    if (!stack.empty()) stack.pop_back();
    if (context != nullptr) stack.push_back(context);
  });
}

Result cuCtxGetCurrent(Context** context) {
  return enter(__func__, [&](State& state) {
    const std::vector<Context*>& stack = state.thread().contexts;
    given(context) = stack.empty() ? nullptr : stack.back();
  });
}

Result cuCtxGetDevice(int* device) {
  return enter(__func__, [&](State& state) { given(device) = state.context().gpu->ordinal; });
}

Result cuCtxGetDevice_v2(int* device, Context* context) {
  return enter(__func__,
               [&](State& state) { given(device) = state.context(context).gpu->ordinal; });
}

Result cuCtxGetFlags(unsigned* flags) {
  return enter(__func__, [&](State& state) { given(flags) = state.context().flags; });
}

Result cuCtxGetId(Context* context, u64* id) {
  return enter(__func__, [&](State& state) { given(id) = state.context(context).id; });
}

Result cuCtxGetApiVersion(Context* context, unsigned* version) {
  return enter(__func__, [&](State& state) {
    state.context(context);
    given(version) = 3020;
  });
}

Result cuCtxSynchronize() {
  return enter(__func__, [](State& state) { synchronize(state.context()); });
}

Result cuCtxSynchronize_v2(Context* context) {
  return enter(__func__, [&](State& state) { synchronize(state.context(context)); });
}

Result cuCtxGetLimit(size_t* value, int limit) {
  return in_context(__func__, [&](Context& context) { given(value) = limit_of(context, limit); });
}

Result cuCtxSetLimit(int limit, size_t value) {
  return in_context(__func__, [&](Context& context) { limit_of(context, limit) = value; });
}

Result cuCtxGetCacheConfig(int* preference) {
  return in_context(__func__,
                    [&](Context& context) { given(preference) = context.cache_preference; });
}

Result cuCtxSetCacheConfig(int preference) {
  return in_context(__func__, [&](Context& context) {
    require(is_cache_preference(preference));
    context.cache_preference = preference;
  });
}

Result cuCtxEnablePeerAccess(Context* peer, unsigned flags) {
  return in_context(__func__, [&](Context& context) {
    require(peer != nullptr && flags == 0);
    require(State::instance().context(peer).gpu != context.gpu, Result::PeerAccessUnsupported);
    require(context.peers.insert(peer).second, Result::PeerAccessAlreadyEnabled);
  });
}

Result cuCtxDisablePeerAccess(Context* peer) {
  return in_context(__func__, [&](Context& context) {
    require(context.peers.erase(peer) == 1, Result::PeerAccessNotEnabled);
  });
}

}  // namespace ptxgen::standin
