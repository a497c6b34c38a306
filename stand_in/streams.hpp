// Putting work on a stream, which may be capturing it, and waiting for it.
#pragma once

#include "objects.hpp"

namespace ptxgen::standin {

/// Whether, in the call that this thread is making, the null stream is its own and not the legacy.
inline thread_local bool null_stream_is_per_thread = false;

/// The stream of a handle. A default stream is that of the current context.
Stream& stream_of(const Stream* handle);

/// A context's legacy stream and its blocking streams wait for each other.
std::vector<Stream*> implicitly_ordered_with(const Stream& stream);

/// Throws if the stream cannot take work now, and spoils any capture that it would disturb.
void require_open(const Stream& stream);

/// Queues a node's work, or adds the node to the stream's capture.
void submit(Stream& stream, Node node);

/// Waits for a stream, and throws its context's fault if there is one.
void synchronize(Stream& stream);
void synchronize(Context& context);
/// What every wait of the host ends with.
void conclude_wait(const Context& context);

/// Marks a capture as invalid, and throws.
[[noreturn]] void invalidate(Capture& capture, Result result);
/// For a call that a graph would not replay, such as an allocation or a wait. It fails during a
/// capture, as far as the modes of that and of this thread say.
void require_no_strict_capture();
/// Takes every stream out of a capture.
void end(Capture& capture);

}  // namespace ptxgen::standin
