// Copies and fills. Each is of a rectangle, which most often has one row.
#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

/// The most pageable bytes that a copy takes in at once, to deliver after it has returned.
constexpr std::size_t kStagingBytes = std::size_t{1} << 20;

struct Extent {
  std::size_t width;
  std::size_t height = 1;

  bool is_empty() const { return width == 0 || height == 0; }
};

/// One side of a copy, as the caller names it.
struct Place {
  Address address;
  bool is_device;
  std::size_t pitch = 0;
};

Place on_device(Address address) { return {address, true}; }
Place anywhere(Address address) { return {address, false}; }
Place anywhere(const void* pointer) { return anywhere(std::bit_cast<Address>(pointer)); }

Place place_of(const Copy2d::Side& side, std::size_t width) {
  require_supported(side.type != MemoryType::Array, "there are no CUDA arrays");
  require(side.type >= MemoryType::Host && side.type <= MemoryType::Unified);
  const std::size_t pitch = side.pitch != 0 ? side.pitch : width;
  const Address base = side.type == MemoryType::Host ? side.host : side.device;
  require(base != 0);
  return {base + side.y * pitch + side.x_bytes, side.type == MemoryType::Device, pitch};
}

/// A place that has been checked.
class Rows {
 public:
  Rows(Place place, Extent extent) : place_(place) {
    const Block* block = Block::holding(place.address);
    require(extent.height == 1 || (place.pitch >= extent.width &&
                                   extent.height - 1 <= (SIZE_MAX - extent.width) / place.pitch));
    const std::size_t reach = (extent.height - 1) * place.pitch + extent.width;
    require(block != nullptr ? block->holds(place.address, reach)
                             : !place.is_device && place.address != 0);
    is_pageable_ = block == nullptr;
    is_on_host_ = is_pageable_ || block->is_on_host();
    if (block != nullptr) block_ = block->weak_from_this();
  }

  bool is_pageable() const { return is_pageable_; }
  bool is_on_host() const { return is_on_host_; }
  Address row(std::size_t y) const { return place_.address + y * place_.pitch; }

  /// For the time when the work runs.
  void require_usable() const {
    const std::shared_ptr<const Block> block = block_.lock();
    if (is_pageable_ || (block && block->is_usable())) return;
    throw WorkFault{Result::IllegalAddress,
                    fmt::format("a copy or a fill reaches {:#x}, which has been freed, or is not "
                                "yet allocated in its stream's order",
                                place_.address)};
  }

 private:
  Place place_;
  std::weak_ptr<const Block> block_;
  bool is_pageable_;
  bool is_on_host_;
};

void move_rows(const Rows& to, const Rows& from, Extent extent) {
  to.require_usable();
  from.require_usable();
  for (std::size_t y = 0; y < extent.height; ++y) {
    std::memmove(cpu::host_pointer(to.row(y)), cpu::host_pointer(from.row(y)), extent.width);
    State::instance().heap->note_written(to.row(y), extent.width);
  }
}

/// Takes the source's bytes now, for a copy that runs later.
Work staged(const Rows& to, const Rows& from, Extent extent) {
  auto bytes = std::make_shared<std::vector<std::byte>>(extent.width * extent.height);
  const Rows stage({std::bit_cast<Address>(bytes->data()), false, extent.width}, extent);
  move_rows(stage, from, extent);
  return [to, stage, extent, bytes] { move_rows(to, stage, extent); };
}

/// A call that is given no stream uses the default one, and can neither be captured nor return
/// while the host's memory is in use.
using MaybeStream = std::optional<const Stream*>;
constexpr MaybeStream kSynchronous;

Stream& open_stream(MaybeStream handle) {
  Stream& stream = stream_of(handle.value_or(nullptr));
  if (!handle && stream.end.capture) invalidate(*stream.end.capture, Result::CaptureUnsupported);
  require_open(stream);
  return stream;
}

void copy(Place to_place, Place from_place, Extent extent, MaybeStream handle) {
  Stream& stream = open_stream(handle);
  if (extent.is_empty()) return;
  const Rows to(to_place, extent);
  const Rows from(from_place, extent);
  const Work direct = [to, from, extent] { move_rows(to, from, extent); };
  if (stream.end.capture) return submit(stream, {NodeType::Copy, direct});

  Schedule& schedule = State::instance().schedule;
  if (from.is_pageable() && !to.is_on_host() && extent.width <= kStagingBytes / extent.height) {
    if (!handle) schedule.finish(schedule.add(stream, {}));
    stream.context->require_sound();
    return submit(stream, {NodeType::Copy, staged(to, from, extent)});
  }
  submit(stream, {NodeType::Copy, direct});
  if (to.is_pageable() || from.is_pageable() ||
      (!handle && (to.is_on_host() || from.is_on_host()))) {
    schedule.finish(stream.end.task);
    stream.context->require_sound();
  }
}

Result copy(const char* call, Place to, Place from, std::size_t bytes, MaybeStream stream) {
  return in_context(call, [&](Context&) { copy(to, from, {bytes}, stream); });
}

Result copy(const char* call, const Copy2d* described, MaybeStream stream) {
  return in_context(call, [&](Context&) {
    const Extent extent{given(described).width_bytes, described->height};
    copy(place_of(described->to, extent.width), place_of(described->from, extent.width), extent,
         stream);
  });
}

/// The width is in elements.
template <class T>
Result fill(const char* call, Address address, std::size_t pitch, T value, Extent extent,
            MaybeStream handle) {
  return in_context(call, [&](Context&) {
    Stream& stream = open_stream(handle);
    if (extent.is_empty()) return;
    require((address | pitch) % sizeof(T) == 0 && extent.width <= SIZE_MAX / sizeof(T));
    const Rows to({address, true, pitch}, {extent.width * sizeof(T), extent.height});
    submit(stream, {NodeType::Fill, [to, value, extent] {
                      to.require_usable();
                      for (std::size_t y = 0; y < extent.height; ++y) {
                        std::fill_n(std::bit_cast<T*>(to.row(y)), extent.width, value);
                        State::instance().heap->note_written(to.row(y), extent.width * sizeof(T));
                      }
                    }});
    if (!handle && to.is_on_host()) State::instance().schedule.finish(stream.end.task);
  });
}

}  // namespace

Result cuMemcpy(Address to, Address from, size_t bytes) {
  return copy(__func__, anywhere(to), anywhere(from), bytes, kSynchronous);
}
Result cuMemcpyAsync(Address to, Address from, size_t bytes, Stream* stream) {
  return copy(__func__, anywhere(to), anywhere(from), bytes, stream);
}
Result cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) {
  return copy(__func__, on_device(to), anywhere(from), bytes, kSynchronous);
}
Result cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream* stream) {
  return copy(__func__, on_device(to), anywhere(from), bytes, stream);
}
Result cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
  return copy(__func__, anywhere(to), on_device(from), bytes, kSynchronous);
}
Result cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream* stream) {
  return copy(__func__, anywhere(to), on_device(from), bytes, stream);
}
Result cuMemcpyDtoD_v2(Address to, Address from, size_t bytes) {
  return copy(__func__, on_device(to), on_device(from), bytes, kSynchronous);
}
Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
  return copy(__func__, on_device(to), on_device(from), bytes, stream);
}
Result cuMemcpyPeer(Address to, Context* /*to_context*/, Address from, Context* /*from_context*/,
                    size_t bytes) {
  return copy(__func__, on_device(to), on_device(from), bytes, kSynchronous);
}
Result cuMemcpyPeerAsync(Address to, Context* /*to_context*/, Address from,
                         Context* /*from_context*/, size_t bytes, Stream* stream) {
  return copy(__func__, on_device(to), on_device(from), bytes, stream);
}
Result cuMemcpy2D_v2(const Copy2d* described) { return copy(__func__, described, kSynchronous); }
Result cuMemcpy2DUnaligned_v2(const Copy2d* described) {
  return copy(__func__, described, kSynchronous);
}
Result cuMemcpy2DAsync_v2(const Copy2d* described, Stream* stream) {
  return copy(__func__, described, stream);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTXGEN_FILLS(bits)                                                                 \
  Result cuMemsetD##bits##_v2(Address to, u##bits value, size_t count) {                   \
    return fill(__func__, to, 0, value, {count}, kSynchronous);                            \
  }                                                                                        \
  Result cuMemsetD##bits##Async(Address to, u##bits value, size_t count, Stream* stream) { \
    return fill(__func__, to, 0, value, {count}, stream);                                  \
  }                                                                                        \
  Result cuMemsetD2D##bits##_v2(Address to, size_t pitch, u##bits value, size_t width,     \
                                size_t height) {                                           \
    return fill(__func__, to, pitch, value, {width, height}, kSynchronous);                \
  }                                                                                        \
  Result cuMemsetD2D##bits##Async(Address to, size_t pitch, u##bits value, size_t width,   \
                                  size_t height, Stream* stream) {                         \
    return fill(__func__, to, pitch, value, {width, height}, stream);                      \
  }
// NOLINTEND(bugprone-macro-parentheses)
PTXGEN_FILLS(8)
PTXGEN_FILLS(16)
PTXGEN_FILLS(32)

}  // namespace ptxgen::standin
