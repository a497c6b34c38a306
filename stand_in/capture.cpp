// Beginning and ending a capture, and what may not happen meanwhile.
#include <algorithm>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

bool is_mode(CaptureMode mode) {
  return mode >= CaptureMode::Global && mode <= CaptureMode::Relaxed;
}

Result begin(const char* call, const Stream* handle, CaptureMode mode) {
  return enter(call, [&](State& state) {
    Stream& stream = stream_of(handle);
    stream.context->require_sound();
    require(is_mode(mode));
    require(stream.kind != Stream::Kind::Legacy, Result::CaptureUnsupported);
    require(!stream.end.capture, Result::IllegalState);
    stream.history = nullptr;
    stream.end.capture = state.captures.emplace_back(std::make_shared<Capture>(
        Capture{state.next_id(), mode, state.thread().number, &stream, state.graphs.add({})}));
  });
}

Result describe(const char* call, const Stream* handle, CaptureStatus* status, u64* id = nullptr,
                Graph** graph = nullptr, Node* const** nodes = nullptr, size_t* count = nullptr) {
  return enter(call, [&](State&) {
    const Stream& stream = stream_of(handle);
    for (const Stream* other : implicitly_ordered_with(stream))
      require(!other->end.capture, Result::CaptureImplicit);
    const Capture* capture = stream.end.capture.get();
    given(status) = capture != nullptr ? capture->status : CaptureStatus::None;
    if (*status != CaptureStatus::Active) return;
    offer(id, capture->id);
    offer(graph, capture->graph);
    offer(nodes, stream.end.nodes.data());
    offer(count, stream.end.nodes.size());
  });
}

/// What ending a capture on its first stream gives.
Result outcome_of(const Capture& capture) {
  if (capture.mode != CaptureMode::Relaxed && capture.thread != State::instance().thread().number)
    return Result::CaptureWrongThread;
  if (capture.status != CaptureStatus::Active) return Result::CaptureInvalidated;
  const std::vector<Node*>& followed = capture.origin->end.nodes;
  const bool is_joined = std::all_of(capture.leaves.begin(), capture.leaves.end(), [&](Node* leaf) {
    return std::find(followed.begin(), followed.end(), leaf) != followed.end();
  });
  return is_joined ? Result::Success : Result::CaptureUnjoined;
}

}  // namespace

void invalidate(Capture& capture, Result result) {
  capture.status = CaptureStatus::Invalidated;
  throw result;
}

void require_no_strict_capture() {
  State& state = State::instance();
  const Thread& thread = state.thread();
  if (thread.capture_mode == CaptureMode::Relaxed) return;
  for (const std::shared_ptr<Capture>& capture : state.captures) {
    const bool forbids =
        capture->thread == thread.number
            ? capture->mode != CaptureMode::Relaxed
            : capture->mode == CaptureMode::Global && thread.capture_mode == CaptureMode::Global;
    if (forbids) invalidate(*capture, Result::CaptureUnsupported);
  }
}

void end(Capture& capture) {
  State& state = State::instance();
  capture.status = CaptureStatus::None;
  capture.graph->is_being_captured = false;
  const auto is_in_it = [&](const Stream& stream) { return stream.end.capture.get() == &capture; };
  for (Stream* stream : state.streams.where(is_in_it)) {
    stream->end = {stream->end.task};
    stream->history = nullptr;
  }
  std::erase_if(state.captures, [&](const auto& each) { return each.get() == &capture; });
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return enter(__func__, [&](State& state) {
    require(is_mode(given(mode)));
    std::swap(*mode, state.thread().capture_mode);
  });
}

Result cuStreamBeginCapture(Stream* stream) {
  return begin(__func__, stream, CaptureMode::Relaxed);
}

Result cuStreamBeginCapture_v2(Stream* stream, CaptureMode mode) {
  return begin(__func__, stream, mode);
}

Result cuStreamEndCapture(Stream* handle, Graph** graph) {
  return enter(__func__, [&](State& state) {
    const Stream& stream = stream_of(handle);
    const std::shared_ptr<Capture> capture = stream.end.capture;
    offer(graph, nullptr);
    require(capture != nullptr, Result::IllegalState);
    if (capture->origin != &stream) invalidate(*capture, Result::CaptureUnmatched);
    const Result outcome = outcome_of(*capture);
    end(*capture);
    if (outcome == Result::Success && graph != nullptr) {
      *graph = capture->graph;
      return;
    }
    state.graphs.remove(capture->graph);
    require(outcome == Result::Success, outcome);
  });
}

Result cuStreamIsCapturing(Stream* stream, CaptureStatus* status) {
  return describe(__func__, stream, status);
}

Result cuStreamGetCaptureInfo(Stream* stream, CaptureStatus* status, u64* id) {
  return describe(__func__, stream, status, id);
}

Result cuStreamGetCaptureInfo_v2(Stream* stream, CaptureStatus* status, u64* id, Graph** graph,
                                 Node* const** nodes, size_t* count) {
  return describe(__func__, stream, status, id, graph, nodes, count);
}

Result cuStreamGetCaptureInfo_v3(Stream* stream, CaptureStatus* status, u64* id, Graph** graph,
                                 Node* const** nodes, const void** edges, size_t* count) {
  // Every edge is of the default kind, whose eight bytes are zero.
  static constexpr std::array<u64, 4096> kPlainEdges{};
  offer(edges, kPlainEdges.data());
  return describe(__func__, stream, status, id, graph, nodes, count);
}

}  // namespace ptxgen::standin
