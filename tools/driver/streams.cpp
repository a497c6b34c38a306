// Streams and events. Work is done as it is queued, so there is never anything to wait for.
#include "driver/state.hpp"

namespace ptxgen::cuda {

Result cuStreamCreate(StreamHandle* stream, unsigned /*flags*/) {
  return in_context(__func__, [&](OpaqueContext& context) { *stream = context.streams.add({}); });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return in_context(__func__, [&](OpaqueContext& context) { context.streams.remove(stream); });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return in_context(__func__, [&](const OpaqueContext& context) { context.check_stream(stream); });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned /*flags*/) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    context.check_stream(stream);
    context.events.at(event);
  });
}

Result cuEventCreate(EventHandle* event, unsigned /*flags*/) {
  return in_context(__func__, [&](OpaqueContext& context) { *event = context.events.add({}); });
}

Result cuEventDestroy_v2(EventHandle event) {
  return in_context(__func__, [&](OpaqueContext& context) { context.events.remove(event); });
}

Result cuEventRecord(EventHandle event, StreamHandle stream) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    context.check_stream(stream);
    context.events.at(event).recorded = std::chrono::steady_clock::now();
  });
}

Result cuEventQuery(EventHandle event) {
  return in_context(__func__, [&](const OpaqueContext& context) { context.events.at(event); });
}

Result cuEventSynchronize(EventHandle event) {
  return in_context(__func__, [&](const OpaqueContext& context) { context.events.at(event); });
}

Result cuEventElapsedTime(float* milliseconds, EventHandle start, EventHandle end) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    const auto from = context.events.at(start).recorded;
    const auto to = context.events.at(end).recorded;
    require(from && to, Result::InvalidHandle);
    *milliseconds = std::chrono::duration<float, std::milli>(*to - *from).count();
  });
}

}  // namespace ptxgen::cuda
