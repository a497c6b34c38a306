// Events, which order one stream after another, and so also fork and join a capture.
#include <algorithm>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

constexpr unsigned kDisableTiming = 2;
constexpr unsigned kInterprocess = 4;
constexpr unsigned kExternal = 1;

void require_plain(unsigned flags) {
  require(flags <= kExternal);
  require_supported(flags != kExternal, "an event cannot be a node of a graph");
}

Result record(const char* call, Event* handle, const Stream* stream_handle, unsigned flags) {
  return enter(call, [&](State& state) {
    Event& event = state.events.at(handle);
    Stream& stream = stream_of(stream_handle);
    require(event.context == stream.context, Result::InvalidHandle);
    require_plain(flags);
    require_open(stream);
    event.point = stream.end.capture ? stream.end : Point{state.schedule.add(stream, {})};
  });
}

/// Whether the event marks a point of a capture, which must still be under way.
bool is_captured(const Event& event) {
  const auto& capture = event.point.capture;
  require(!capture || capture->status != CaptureStatus::None);
  return capture != nullptr;
}

void wait_for(const Event& event) {
  if (is_captured(event)) invalidate(*event.point.capture, Result::CapturedEvent);
  require_no_strict_capture();
  State::instance().schedule.finish(event.point.task);
  conclude_wait(*event.context);
}

void follow_in_capture(Stream& stream, const Point& point) {
  if (stream.kind == Stream::Kind::Legacy) invalidate(*point.capture, Result::CaptureImplicit);
  if (stream.end.capture && stream.end.capture != point.capture) {
    point.capture->status = CaptureStatus::Invalidated;
    invalidate(*stream.end.capture, Result::CaptureMerge);
  }
  stream.history = nullptr;
  stream.end.capture = point.capture;
  std::vector<Node*>& nodes = stream.end.nodes;
  for (Node* node : point.nodes) {
    if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) nodes.push_back(node);
  }
}

Result measure(const char* call, float* milliseconds, const Event* start, const Event* end) {
  return enter(call, [&](State& state) {
    const auto time_of = [&](const Event* handle) {
      const Event& event = state.events.at(handle);
      require(!is_captured(event), Result::CapturedEvent);
      require(event.is_timed && event.point.task, Result::InvalidHandle);
      require(event.point.task->finished.has_value(), Result::NotReady);
      return *event.point.task->finished;
    };
    const auto from = time_of(start);
    given(milliseconds) = std::chrono::duration<float, std::milli>(time_of(end) - from).count();
  });
}

}  // namespace

Result cuEventCreate(Event** event, unsigned flags) {
  return in_context(__func__, [&](Context& context) {
    const bool is_timed = (flags & kDisableTiming) == 0;
    require(event != nullptr && flags < 2 * kInterprocess && !(is_timed && flags >= kInterprocess));
    *event = State::instance().events.add({&context, is_timed});
  });
}

Result cuEventDestroy_v2(Event* event) {
  return enter(__func__, [&](State& state) { state.events.remove(event); });
}

Result cuEventRecord(Event* event, Stream* stream) { return record(__func__, event, stream, 0); }

Result cuEventRecordWithFlags(Event* event, Stream* stream, unsigned flags) {
  return record(__func__, event, stream, flags);
}

Result cuStreamWaitEvent(Stream* stream_handle, Event* handle, unsigned flags) {
  return enter(__func__, [&](State& state) {
    Stream& stream = stream_of(stream_handle);
    const Event& event = state.events.at(handle);
    require_plain(flags);
    require_open(stream);
    if (is_captured(event)) return follow_in_capture(stream, event.point);
    if (!event.point.task) return;
    if (stream.end.capture) invalidate(*stream.end.capture, Result::CaptureIsolation);
    state.schedule.add(stream, {}, event.point.task);
  });
}

/// Asking is what makes late work run, or a program that polls would never end.
Result cuEventQuery(Event* event) {
  return enter(__func__, [&](State& state) { wait_for(state.events.at(event)); });
}

Result cuEventSynchronize(Event* event) {
  return enter(__func__, [&](State& state) { wait_for(state.events.at(event)); });
}

Result cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return measure(__func__, milliseconds, start, end);
}

Result cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
  return measure(__func__, milliseconds, start, end);
}

}  // namespace ptxgen::standin
