#include "cpu/heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <ptxgen/runtime/errors.hpp>
#include <utility>

#include "cpu/host.hpp"

namespace ptxgen::cpu {

HostBytes allocate_host(std::size_t bytes, std::size_t alignment) {
  // The spare bytes keep allocations apart, so that a small overrun never lands in a neighbour.
  void* memory = std::aligned_alloc(alignment, round_up(bytes, alignment) + alignment);
  // With small pages, each row of a tile is on a page of its own, and faults cost more than copies.
  constexpr u64 kHugePage = u64{2} << 20;
  const u64 first = round_up(reinterpret_cast<u64>(memory), kHugePage);
  const u64 end = (reinterpret_cast<u64>(memory) + bytes) / kHugePage * kHugePage;
  if (memory != nullptr && first < end) madvise(host_pointer(first), end - first, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [](std::byte* owned) { std::free(owned); }};
}

const Region* Heap::Snapshot::at_or_before(u64 address) const {
  const auto after =
      std::upper_bound(regions_.begin(), regions_.end(), address,
                       [](u64 at, const Region& region) { return at < region.address; });
  return after == regions_.begin() ? nullptr : &*(after - 1);
}

void Heap::Snapshot::assume_written() const {
  std::call_once(assumed_, [this] {
    for (const std::shared_ptr<Block>& block : blocks_) block->written.add_all();
  });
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
  blocks_.emplace(region.address, std::make_shared<Block>(std::move(owner), bytes));
  snapshot_.reset();
  return region;
}

void Heap::release(u64 address, bool quarantine) {
  constexpr std::size_t kMaxRemembered = 256;
  constexpr u64 kMaxQuarantinedBytes = u64{256} << 20;
  const std::scoped_lock lock(mutex_);
  snapshot_.reset();
  const auto node = blocks_.extract(address);
  const Block& block = *node.mapped();
  quarantine &= block.bytes <= kMaxQuarantinedBytes;
  released_.push_front({{address, block.bytes}, quarantine ? block.owner : nullptr});
  quarantined_bytes_ += quarantine ? block.bytes : 0;
  while (released_.size() > kMaxRemembered || quarantined_bytes_ > kMaxQuarantinedBytes) {
    if (released_.back().quarantined) quarantined_bytes_ -= released_.back().region.bytes;
    released_.pop_back();
  }
}

std::optional<Region> Heap::find_released(u64 address) {
  const std::scoped_lock lock(mutex_);
  for (const Released& released : released_) {
    if (released.region.holds(address, 1)) return released.region;
  }
  return std::nullopt;
}

void Heap::note_written(u64 address, u64 bytes) {
  const std::scoped_lock lock(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return;
  const auto& [first, block] = *std::prev(after);
  if (Region{first, block->bytes}.holds(address, bytes)) block->written.add(address - first, bytes);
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
    std::vector<Region> ranges;
    ranges.reserve(borrowed_.size() + blocks_.size());
    for (const auto& [address, bytes] : borrowed_)
      ranges.push_back({address, bytes, host_pointer(address)});
    for (const auto& [address, block] : blocks_) {
      ranges.push_back({address, block->bytes, block->owner.get(), &block->written});
      fresh->blocks_.push_back(block);
    }
    std::sort(ranges.begin(), ranges.end(),
              [](const Region& a, const Region& b) { return a.address < b.address; });
    std::vector<Region>& regions = fresh->regions_;
    for (const Region& range : ranges) {
      if (regions.empty() || !regions.back().holds(range.address, 1)) {
        regions.push_back(range);
        continue;
      }
      // Whoever lends memory can write to it unseen.
      Region& merged = regions.back();
      for (Written* written : {std::exchange(merged.written, nullptr), range.written}) {
        if (written != nullptr) written->add_all();
      }
      merged.bytes = std::max(merged.bytes, range.address + range.bytes - merged.address);
    }
    snapshot_ = std::move(fresh);
  }
  return snapshot_;
}

}  // namespace ptxgen::cpu
