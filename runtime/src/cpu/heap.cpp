#include "cpu/heap.hpp"

#include <algorithm>
#include <ptxgen/runtime/errors.hpp>

#include "cpu/host.hpp"

namespace ptxgen::cpu {

HostBytes allocate_host(std::size_t bytes, std::size_t alignment) {
  // The spare bytes keep allocations apart, so that a small overrun never lands in a neighbour.
  void* memory = std::aligned_alloc(alignment, round_up(bytes, alignment) + alignment);
  return {static_cast<std::byte*>(memory), [](std::byte* owned) { std::free(owned); }};
}

const Region* Heap::Snapshot::at_or_before(u64 address) const {
  const auto after =
      std::upper_bound(regions_.begin(), regions_.end(), address,
                       [](u64 at, const Region& region) { return at < region.address; });
  return after == regions_.begin() ? nullptr : &*(after - 1);
}

std::shared_ptr<Heap> Heap::instance() {
  static const auto heap = std::make_shared<Heap>();
  return heap;
}

Region Heap::allocate(std::size_t bytes, std::size_t alignment) {
  // The system promises more than it has, and kills the process that collects.
  constexpr std::size_t kWorthAsking = std::size_t{16} << 20;
  const bool fits = bytes < kWorthAsking || bytes <= host_memory().free;
  HostBytes owner = fits ? allocate_host(bytes, alignment) : nullptr;
  if (!owner) throw OutOfMemory("cpu", bytes, host_memory().free);

  const Region region{reinterpret_cast<u64>(owner.get()), bytes, owner.get()};
  const std::scoped_lock lock(mutex_);
  blocks_.emplace(region.address, Block{region, std::move(owner)});
  snapshot_.reset();
  return region;
}

bool Heap::release(u64 address) {
  const std::scoped_lock lock(mutex_);
  snapshot_.reset();
  return blocks_.erase(address) != 0;
}

void Heap::borrow(u64 address, u64 bytes) {
  const std::scoped_lock lock(mutex_);
  borrowed_.emplace(address, bytes);
  snapshot_.reset();
}

void Heap::give_back(u64 address, u64 bytes) {
  const std::scoped_lock lock(mutex_);
  borrowed_.erase(borrowed_.find({address, bytes}));
  snapshot_.reset();
}

std::shared_ptr<const Heap::Snapshot> Heap::snapshot() {
  const std::scoped_lock lock(mutex_);
  if (!snapshot_) {
    auto fresh = std::make_shared<Snapshot>();
    std::vector<std::pair<u64, u64>> ranges(borrowed_.begin(), borrowed_.end());
    for (const auto& [address, block] : blocks_) {
      ranges.emplace_back(address, block.region.bytes);
      fresh->owners_.push_back(block.owner);
    }
    std::sort(ranges.begin(), ranges.end());
    std::vector<Region>& regions = fresh->regions_;
    for (const auto& [address, bytes] : ranges) {
      if (regions.empty() || !regions.back().holds(address, 1))
        regions.push_back({address, 0, host_pointer(address)});
      regions.back().bytes =
          std::max(regions.back().bytes, address + bytes - regions.back().address);
    }
    snapshot_ = std::move(fresh);
  }
  return snapshot_;
}

}  // namespace ptxgen::cpu
