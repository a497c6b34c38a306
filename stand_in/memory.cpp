// Device, managed and pinned memory, and what a pointer says of itself.
#include <bit>
#include <cstring>

#include "cpu/host.hpp"
#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

using Kind = Block::Kind;

constexpr std::size_t kPitchAlignment = 512;

template <class... Arguments>
Address allocate(unsigned flags, Arguments&&... arguments) {
  require_no_strict_capture();
  auto block = std::make_shared<Block>(std::forward<Arguments>(arguments)...);
  block->flags = flags;
  return State::instance().allocations.emplace(block->address(), block).first->first;
}

/// The allocation that begins at an address, or null.
const Block* allocation_at(Address address) {
  const auto& allocations = State::instance().allocations;
  const auto found = allocations.find(address);
  return found != allocations.end() ? found->second.get() : nullptr;
}

/// Waits for the GPU first, unless the memory is stream-ordered: then that is the caller's duty.
void release(const Block& block) {
  require_no_strict_capture();
  State& state = State::instance();
  const Context& context = block.context();
  const Address address = block.address();
  if (!block.is_stream_ordered()) state.schedule.finish(context);
  state.allocations.at(address)->set_usable(false);
  state.allocations.erase(address);
  context.require_sound();
}

const Block& host_block_holding(const void* pointer) {
  const Block* block = Block::holding(std::bit_cast<Address>(pointer));
  require(block != nullptr && block->is_on_host());
  return *block;
}

/// Managed memory is always where both sides can reach it, so a hint is only checked.
void require_managed(Address address, std::size_t bytes) {
  const Block* block = Block::holding(address);
  require(block != nullptr && block->kind() == Kind::Managed && block->holds(address, bytes));
}

/// By the numbers of CUpointer_attribute. Memory that the driver does not know has no block.
void describe(const Block* block, Address address, int attribute, void* place) {
  require(place != nullptr);
  const auto put = [&](auto value_of, decltype(value_of()) otherwise = {}) {
    const auto value = block != nullptr ? value_of() : otherwise;
    std::memcpy(place, static_cast<const void*>(&value),
                sizeof value);  // NOLINT(bugprone-sizeof-expression)
  };
  const bool is_managed = block != nullptr && block->kind() == Kind::Managed;
  switch (attribute) {
    case 1: return put([&] { return block->is_stream_ordered() ? nullptr : &block->context(); });
    case 2: return put([&] { return block->is_on_host() ? MemoryType::Host : MemoryType::Device; });
    case 3: return put([&] { return address; });
    case 4: return put([&] { return block->is_on_host() || is_managed ? address : 0; }, address);
    case 6:   // SYNC_MEMOPS
    case 10:  // IS_LEGACY_CUDA_IPC_CAPABLE
    case 15:  // IS_GPU_DIRECT_RDMA_CAPABLE
      return put([] { return false; });
    case 7: return put([&] { return block->id(); });
    case 8: return put([&] { return int{is_managed}; });
    case 9: return put([&] { return block->gpu().ordinal; }, -2);
    case 11: return put([&] { return block->address(); });
    case 12: return put([&] { return block->bytes(); });
    case 13: return put([] { return true; });  // MAPPED
    case 17: return put([&] { return block->pool(); });
    default: throw Lacking{"it lacks attribute " + std::to_string(attribute)};
  }
}

}  // namespace

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return in_context(__func__, [&](const Context& context) {
    const std::size_t all = State::instance().settings.memory_bytes;
    offer(total, all);
    std::size_t taken = context.gpu->used_bytes;
    const auto is_of_gpu = [&](const Pool& pool) { return pool.gpu == context.gpu; };
    for (const Pool* pool : State::instance().pools.where(is_of_gpu))
      taken += pool->reserved - pool->used;
    offer(free, std::min(all - std::min(taken, all), cpu::host_memory().free));
  });
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return in_context(__func__, [&](Context& context) {
    require(address != nullptr);
    *address = allocate(0, Kind::Device, context, bytes);
  });
}

Result cuMemAllocPitch_v2(Address* address, size_t* pitch, size_t width_bytes, size_t height,
                          unsigned element_bytes) {
  return in_context(__func__, [&](Context& context) {
    require(address != nullptr && width_bytes <= INT32_MAX && height <= UINT32_MAX &&
            (element_bytes == 4 || element_bytes == 8 || element_bytes == 16));
    given(pitch) = round_up(width_bytes, kPitchAlignment);
    *address = allocate(0, Kind::Device, context, *pitch * height);
  });
}

Result cuMemAllocManaged(Address* address, size_t bytes, unsigned flags) {
  return in_context(__func__, [&](Context& context) {
    require(address != nullptr && (flags == 1 || flags == 2));
    *address = allocate(0, Kind::Managed, context, bytes);
  });
}

Result cuMemFree_v2(Address address) {
  return in_context(__func__, [&](Context&) {
    if (address == 0) return;
    const Block* block = allocation_at(address);
    require(block != nullptr && !block->is_on_host());
    release(*block);
  });
}

Result cuMemAllocHost_v2(void** pointer, size_t bytes) {
  return in_context(__func__, [&](Context& context) {
    require(pointer != nullptr);
    *pointer = bytes != 0 ? cpu::host_pointer(allocate(0, Kind::Pinned, context, bytes)) : nullptr;
  });
}

Result cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return in_context(__func__, [&](Context& context) {
    require(pointer != nullptr && flags < 8);
    *pointer =
        bytes != 0 ? cpu::host_pointer(allocate(flags, Kind::Pinned, context, bytes)) : nullptr;
  });
}

Result cuMemFreeHost(void* pointer) {
  return in_context(__func__, [&](Context&) {
    if (pointer == nullptr) return;
    const Block* block = allocation_at(std::bit_cast<Address>(pointer));
    require(block != nullptr && block->kind() == Kind::Pinned);
    release(*block);
  });
}

Result cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned flags) {
  return in_context(__func__, [&](Context& context) {
    const auto address = std::bit_cast<Address>(pointer);
    require(address != 0 && bytes != 0 && bytes <= ~address && flags < 16);
    require(!Block::any_overlaps(address, bytes), Result::HostMemoryAlreadyRegistered);
    allocate(flags, Kind::Registered, context, address, bytes);
  });
}

Result cuMemHostUnregister(void* pointer) {
  return in_context(__func__, [&](Context&) {
    const Block* block = allocation_at(std::bit_cast<Address>(pointer));
    require(block != nullptr && block->kind() == Kind::Registered, Result::HostMemoryNotRegistered);
    release(*block);
  });
}

Result cuMemHostGetDevicePointer_v2(Address* address, void* pointer, unsigned flags) {
  return in_context(__func__, [&](Context&) {
    require(flags == 0);
    host_block_holding(pointer);
    given(address) = std::bit_cast<Address>(pointer);
  });
}

Result cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return in_context(__func__, [&](Context&) { given(flags) = host_block_holding(pointer).flags; });
}

Result cuMemGetAddressRange_v2(Address* base, size_t* bytes, Address address) {
  return in_context(__func__, [&](Context&) {
    const Block* block = Block::holding(address);
    require(block != nullptr, Result::NotFound);
    offer(base, block->address());
    offer(bytes, block->bytes());
  });
}

Result cuMemPrefetchAsync(Address address, size_t bytes, int /*device*/, Stream* stream) {
  return in_context(__func__, [&](Context&) {
    require_open(stream_of(stream));
    require_managed(address, bytes);
  });
}

Result cuMemPrefetchAsync_v2(Address address, size_t bytes, MemoryLocation /*location*/,
                             unsigned /*flags*/, Stream* stream) {
  return cuMemPrefetchAsync(address, bytes, 0, stream);
}

Result cuMemAdvise(Address address, size_t bytes, int /*advice*/, int /*device*/) {
  return in_context(__func__, [&](Context&) { require_managed(address, bytes); });
}

Result cuMemAdvise_v2(Address address, size_t bytes, int advice, MemoryLocation location) {
  return cuMemAdvise(address, bytes, advice, location.id);
}

Result cuPointerGetAttribute(void* value, int attribute, Address address) {
  return enter(__func__, [&](State&) {
    constexpr int kHostPointer = 4;
    const Block* block = Block::holding(address);
    require(block != nullptr);
    require(attribute != kHostPointer || block->is_on_host() || block->kind() == Kind::Managed);
    describe(block, address, attribute, value);
  });
}

Result cuPointerGetAttributes(unsigned count, int* attributes, void** values, Address address) {
  return enter(__func__, [&](State&) {
    require(attributes != nullptr && values != nullptr);
    for (unsigned i = 0; i < count; ++i)
      describe(Block::holding(address), address, attributes[i], values[i]);
  });
}

}  // namespace ptxgen::standin
