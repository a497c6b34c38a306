// Memory that is allocated and freed in a stream's order, from a pool or within a graph.
#include <algorithm>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

enum PoolAttribute {
  kFirstReusePolicy = 1,
  kReleaseThreshold = 4,
  kReserved,
  kMostReserved,
  kUsed,
  kMostUsed
};

Pool& pool_of(const Pool* handle) {
  const Handles<Pool>& pools = State::instance().pools;
  require(pools.contains(handle));
  return pools.at(handle);
}

/// Null for an attribute of another kind.
int* policy_of(Pool& pool, int attribute) {
  if (attribute < kFirstReusePolicy || attribute >= kReleaseThreshold) return nullptr;
  return &pool.reuse_policies[static_cast<std::size_t>(attribute - kFirstReusePolicy)];
}

u64& count_of(Pool& pool, int attribute) {
  switch (attribute) {
    case kReleaseThreshold: return pool.release_threshold;
    case kReserved: return pool.reserved;
    case kMostReserved: return pool.most_reserved;
    case kUsed: return pool.used;
    case kMostUsed: return pool.most_used;
    default: throw Result::InvalidValue;
  }
}

void allocate(Address* address, std::size_t bytes, const Pool& pool, Stream& stream) {
  State& state = State::instance();
  given(address) = 0;
  require_open(stream);
  const bool is_captured = stream.end.capture != nullptr;
  if (!is_captured) require_no_strict_capture();
  if (bytes == 0) return;
  const auto block = is_captured
                         ? std::make_shared<Block>(Block::Kind::OfGraph, *stream.context, bytes)
                         : std::make_shared<Block>(Block::Kind::Pooled, *stream.context, bytes,
                                                   state.pools.share(&pool));
  submit(stream, {NodeType::Allocate, [block] { block->set_usable(true); }, block});
  if (!is_captured) state.allocations.emplace(block->address(), block);
  *address = block->address();
}

/// A graph can free only what it, or another graph, has allocated.
std::shared_ptr<Block> block_to_free_in(const Graph& graph, Address address) {
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), [&](const auto& node) {
    return node->block && node->block->address() == address;
  });
  if (last != graph.nodes.rend()) {
    require((*last)->type == NodeType::Allocate);
    return (*last)->block;
  }
  Block* block = Block::holding(address);
  require(block != nullptr && block->kind() == Block::Kind::OfGraph && block->address() == address);
  return block->shared_from_this();
}

std::shared_ptr<Block> take_allocation(Address address) {
  auto& allocations = State::instance().allocations;
  const auto found = allocations.find(address);
  require(found != allocations.end() && !found->second->is_on_host());
  require_no_strict_capture();
  return allocations.extract(found).mapped();
}

}  // namespace

Result cuDeviceGetDefaultMemPool(Pool** pool, int device) {
  return enter(__func__, [&](State& state) { given(pool) = state.gpu(device).default_pool; });
}

Result cuDeviceGetMemPool(Pool** pool, int device) {
  return enter(__func__, [&](State& state) { given(pool) = state.gpu(device).current_pool; });
}

Result cuDeviceSetMemPool(int device, Pool* pool) {
  return enter(__func__, [&](State& state) {
    require(pool_of(pool).gpu == &state.gpu(device));
    pool->gpu->current_pool = pool;
  });
}

Result cuMemPoolCreate(Pool** pool, const PoolProperties* properties) {
  return enter(__func__, [&](State& state) {
    require(pool != nullptr && given(properties).kind == PoolProperties::Kind::Pinned);
    require_supported(properties->location.kind == MemoryLocation::Kind::Device &&
                          properties->shareable_handles == 0,
                      "a pool is on a device, and cannot be shared between processes");
    *pool = state.pools.add({&state.gpu(properties->location.id),
                             properties->max_bytes != 0 ? properties->max_bytes : SIZE_MAX});
  });
}

/// What has been allocated from it stays valid.
Result cuMemPoolDestroy(Pool* pool) {
  return enter(__func__, [&](State& state) {
    Gpu& gpu = *pool_of(pool).gpu;
    require(pool != gpu.default_pool);
    if (pool == gpu.current_pool) gpu.current_pool = gpu.default_pool;
    state.pools.remove(pool);
  });
}

Result cuMemPoolGetAttribute(Pool* pool, int attribute, void* value) {
  return enter(__func__, [&](State&) {
    if (const int* policy = policy_of(pool_of(pool), attribute)) {
      given(static_cast<int*>(value)) = *policy;
    } else {
      given(static_cast<u64*>(value)) = count_of(*pool, attribute);
    }
  });
}

Result cuMemPoolSetAttribute(Pool* pool, int attribute, void* value) {
  return enter(__func__, [&](State&) {
    if (int* policy = policy_of(pool_of(pool), attribute)) {
      *policy = given(static_cast<int*>(value)) != 0;
      return;
    }
    const u64 count = given(static_cast<u64*>(value));
    if (attribute == kReleaseThreshold) {
      pool->release_threshold = count;
      return;
    }
    // A high-water mark can only be reset, to the present level.
    require(count == 0 && (attribute == kMostReserved || attribute == kMostUsed));
    count_of(*pool, attribute) = attribute == kMostUsed ? pool->used : pool->reserved;
  });
}

Result cuMemPoolTrimTo(Pool* pool, size_t bytes) {
  return enter(__func__, [&](State&) { pool_of(pool).trim_to(bytes); });
}

Result cuMemAllocAsync(Address* address, size_t bytes, Stream* handle) {
  return enter(__func__, [&](State&) {
    Stream& stream = stream_of(handle);
    allocate(address, bytes, *stream.context->gpu->current_pool, stream);
  });
}

Result cuMemAllocFromPoolAsync(Address* address, size_t bytes, Pool* pool, Stream* stream) {
  return enter(__func__,
               [&](State&) { allocate(address, bytes, pool_of(pool), stream_of(stream)); });
}

Result cuMemFreeAsync(Address address, Stream* handle) {
  return enter(__func__, [&](State&) {
    Stream& stream = stream_of(handle);
    require_open(stream);
    if (address == 0) return;
    const std::shared_ptr<Block> block = stream.end.capture
                                             ? block_to_free_in(*stream.end.capture->graph, address)
                                             : take_allocation(address);
    submit(stream, {NodeType::Free, [block] { block->set_usable(false); }, block});
  });
}

}  // namespace ptxgen::standin
