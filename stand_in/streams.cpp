#include "streams.hpp"

#include <algorithm>

#include "state.hpp"

namespace ptxgen::standin {
namespace {

constexpr std::uintptr_t kLegacyHandle = 1;
constexpr std::uintptr_t kPerThreadHandle = 2;
constexpr unsigned kNonBlocking = 1;
constexpr int kGreatestPriority = -5;

Result create(const char* call, Stream** stream, unsigned flags, int priority) {
  return in_context(call, [&](Context& context) {
    State& state = State::instance();
    require(stream != nullptr && flags <= kNonBlocking);
    const auto kind = flags == kNonBlocking ? Stream::Kind::NonBlocking : Stream::Kind::Blocking;
    *stream = state.streams.add(
        {&context, state.next_id(), kind, std::clamp(priority, kGreatestPriority, 0)});
  });
}

/// For a call that needs a current context only to find a default stream.
template <class Body>
Result on_stream(const char* call, const Stream* handle, const Body& body) {
  return enter(call, [&](State&) { body(stream_of(handle)); });
}

/// It runs at once under either schedule, since the host may wait for it by means of its own.
void call_host(Stream& stream, Work work) {
  submit(stream, {NodeType::Host, std::move(work)});
  if (!stream.end.capture) State::instance().schedule.finish(stream.end.task);
}

}  // namespace

Stream& stream_of(const Stream* handle) {
  State& state = State::instance();
  auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number > kPerThreadHandle) return state.streams.at(handle);
  if (number == 0) number = null_stream_is_per_thread ? kPerThreadHandle : kLegacyHandle;
  const bool is_legacy = number == kLegacyHandle;
  Context& context = state.context();
  Stream*& stream = context.default_streams[is_legacy ? 0 : state.thread().number];
  if (stream == nullptr) {
    stream = state.streams.add(
        {&context, state.next_id(), is_legacy ? Stream::Kind::Legacy : Stream::Kind::PerThread});
  }
  return *stream;
}

std::vector<Stream*> implicitly_ordered_with(const Stream& stream) {
  if (stream.kind == Stream::Kind::NonBlocking) return {};
  return State::instance().streams.where([&](const Stream& other) {
    return other.context == stream.context && other.kind != Stream::Kind::NonBlocking &&
           (other.kind == Stream::Kind::Legacy) != (stream.kind == Stream::Kind::Legacy);
  });
}

void require_open(const Stream& stream) {
  stream.context->require_sound();
  if (const auto& capture = stream.end.capture)
    return require(capture->status == CaptureStatus::Active, Result::CaptureInvalidated);
  for (const Stream* other : implicitly_ordered_with(stream)) {
    if (other->end.capture) invalidate(*other->end.capture, Result::CaptureImplicit);
  }
}

void submit(Stream& stream, Node node) {
  require_open(stream);
  Capture* capture = stream.end.capture.get();
  if (capture == nullptr) {
    Schedule& schedule = State::instance().schedule;
    node.type == NodeType::Kernel ? schedule.add_launch(stream, std::move(node.work))
                                  : schedule.add(stream, std::move(node.work));
    return;
  }
  stream.history = nullptr;
  Node* added = capture->graph->nodes.emplace_back(std::make_shared<Node>(std::move(node))).get();
  for (Node* earlier : stream.end.nodes) capture->leaves.erase(earlier);
  capture->leaves.insert(added);
  stream.end.nodes = {added};
}

void conclude_wait(const Context& context) {
  const auto is_of_gpu = [&](const Pool& pool) { return pool.gpu == context.gpu; };
  for (Pool* pool : State::instance().pools.where(is_of_gpu))
    pool->trim_to(pool->release_threshold);
  context.require_sound();
}

void synchronize(Stream& stream) {
  if (stream.end.capture) invalidate(*stream.end.capture, Result::CaptureUnsupported);
  require_open(stream);
  require_no_strict_capture();
  Schedule& schedule = State::instance().schedule;
  schedule.finish(schedule.add(stream, {}));
  conclude_wait(*stream.context);
}

void synchronize(Context& context) {
  State& state = State::instance();
  for (const std::shared_ptr<Capture>& capture : state.captures) {
    if (capture->origin->context == &context) invalidate(*capture, Result::CaptureUnsupported);
  }
  state.schedule.finish(context);
  const auto is_of_context = [&](const Stream& each) { return each.context == &context; };
  for (Stream* stream : state.streams.where(is_of_context)) stream->history = nullptr;
  conclude_wait(context);
}

Result cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return in_context(__func__, [&](Context&) {
    offer(least, 0);
    offer(greatest, kGreatestPriority);
  });
}

Result cuStreamCreate(Stream** stream, unsigned flags) {
  return create(__func__, stream, flags, 0);
}

Result cuStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
  return create(__func__, stream, flags, priority);
}

Result cuStreamDestroy_v2(Stream* handle) {
  return enter(__func__, [&](State& state) {
    const Stream& stream = state.streams.at(handle);
    if (const std::shared_ptr<Capture> capture = stream.end.capture;
        capture && capture->origin == handle) {
      end(*capture);
      state.graphs.remove(capture->graph);
    }
    // The legacy stream must still follow its work, and there will be no stream to say so.
    if (stream.kind == Stream::Kind::Blocking) state.schedule.finish(stream.end.task);
    state.streams.remove(handle);
  });
}

Result cuStreamGetFlags(Stream* handle, unsigned* flags) {
  return on_stream(__func__, handle, [&](const Stream& stream) {
    given(flags) = stream.kind == Stream::Kind::NonBlocking ? kNonBlocking : 0;
  });
}

Result cuStreamGetPriority(Stream* handle, int* priority) {
  return on_stream(__func__, handle, [&](Stream& stream) { given(priority) = stream.priority; });
}

Result cuStreamGetId(Stream* handle, u64* id) {
  return on_stream(__func__, handle, [&](Stream& stream) { given(id) = stream.id; });
}

Result cuStreamGetDevice(Stream* handle, int* device) {
  return on_stream(__func__, handle,
                   [&](Stream& stream) { given(device) = stream.context->gpu->ordinal; });
}

Result cuStreamGetCtx(Stream* handle, Context** context) {
  return on_stream(__func__, handle, [&](Stream& stream) { given(context) = stream.context; });
}

Result cuStreamGetCtx_v2(Stream* handle, Context** context, void** green_context) {
  return on_stream(__func__, handle, [&](Stream& stream) {
    given(context) = stream.context;
    offer(green_context, nullptr);
  });
}

/// Asking is what makes late work run, or a program that polls would never end.
Result cuStreamQuery(Stream* handle) {
  return on_stream(__func__, handle, [](Stream& stream) { synchronize(stream); });
}

Result cuStreamSynchronize(Stream* handle) {
  return on_stream(__func__, handle, [](Stream& stream) { synchronize(stream); });
}

Result cuStreamAddCallback(Stream* handle, StreamCallback callback, void* data, unsigned flags) {
  return on_stream(__func__, handle, [&](Stream& stream) {
    require(callback != nullptr && flags == 0);
    if (stream.end.capture) invalidate(*stream.end.capture, Result::CaptureUnsupported);
    call_host(stream, {});
    callback(handle, stream.context->fault, data);
  });
}

Result cuLaunchHostFunc(Stream* handle, HostFunction function, void* data) {
  return on_stream(__func__, handle, [&](Stream& stream) {
    require(function != nullptr);
    call_host(stream, [=] { function(data); });
  });
}

}  // namespace ptxgen::standin
