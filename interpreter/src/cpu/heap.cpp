#include "cpu/heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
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

HostBytes allocate_filled(std::size_t bytes, int filler) {
  HostBytes memory = allocate_host(bytes);
  if (!memory) throw OutOfMemory("cpu", bytes, host_memory().free);
  std::memset(memory.get(), filler, bytes);
  return memory;
}

Region Heap::View::find_afresh(u64 address, u64 bytes, Access access) {
  auto known = found_.upper_bound(address);
  if (known == found_.begin() || !(--known)->second.region.allows(address, bytes, access)) {
    auto [region, block] = heap_.find(address, bytes, access);
    if (!region.allows(address, bytes, access))
      return {region.address, region.bytes, region.host, nullptr, region.is_read_only};
    if (block && !are_stores_followed_) block->written.add_all();
    known = found_.try_emplace(region.address).first;
    known->second.region = region;
    if (block) known->second.block = std::move(block);
  }
  return recent_[turn_++ % recent_.size()] = known->second.region;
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
  return region;
}

void Heap::release(u64 address, bool quarantine) {
  constexpr std::size_t kMaxRemembered = 256;
  constexpr u64 kMaxQuarantinedBytes = u64{256} << 20;
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(address);
  if (--found->second->holders != 0) return;
  const auto node = blocks_.extract(found);
  const Block& block = *node.mapped();
  quarantine &= block.bytes <= kMaxQuarantinedBytes;
  released_.push_front({{address, block.bytes}, quarantine ? block.owner : nullptr});
  quarantined_bytes_ += quarantine ? block.bytes : 0;
  while (released_.size() > kMaxRemembered || quarantined_bytes_ > kMaxQuarantinedBytes) {
    if (released_.back().quarantined) quarantined_bytes_ -= released_.back().region.bytes;
    released_.pop_back();
  }
}

std::shared_ptr<void> Heap::keep(u64 address) {
  const std::shared_ptr<Heap> heap = instance();
  std::optional<u64> allocation;
  std::vector<Loan> loans;
  {
    const std::scoped_lock lock(heap->mutex_);
    if (const auto [written, offset] = heap->written_at(address, 1); written != nullptr) {
      allocation = address - offset;
      ++heap->blocks_.at(*allocation)->holders;
    }
    for (const Loan& loan : heap->loans_) {
      if (address - loan.address < loan.bytes && (loans.empty() || loans.back() != loan))
        loans.push_back(loan);
    }
    heap->loans_.insert(loans.begin(), loans.end());
  }
  return {nullptr, [heap, allocation, loans](void* /*nothing*/) {
            if (allocation) heap->release(*allocation);
            for (const Loan& loan : loans)
              heap->give_back(loan.address, loan.bytes, loan.is_read_only);
          }};
}

std::optional<Region> Heap::find_released(u64 address) {
  const std::scoped_lock lock(mutex_);
  for (const Released& released : released_) {
    if (released.region.holds(address, 1)) return released.region;
  }
  return std::nullopt;
}

std::pair<Written*, u64> Heap::written_at(u64 address, u64 bytes) {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return {};
  const auto& [first, block] = *std::prev(after);
  if (!Region{first, block->bytes}.holds(address, bytes)) return {};
  return {&block->written, address - first};
}

void Heap::note_written(u64 address, u64 bytes, u64 count, u64 pitch) {
  const std::scoped_lock lock(mutex_);
  const auto [written, offset] = written_at(address, (count - 1) * pitch + bytes);
  if (written == nullptr) return;
  for (u64 row = 0; row < count && !written->is_whole(); ++row)
    written->add(offset + row * pitch, bytes);
}

void Heap::note_copied(u64 to, u64 from, u64 bytes) {
  const std::scoped_lock lock(mutex_);
  const auto [target, target_offset] = written_at(to, bytes);
  const auto [source, source_offset] = written_at(from, bytes);
  if (target == nullptr) return;
  if (source == nullptr) return target->add(target_offset, bytes);
  target->add_from(*source, source_offset, target_offset, bytes);
}

Heap::Loan Heap::Loan::of(u64 address, u64 bytes, bool is_read_only) {
  return {static_cast<int>(std::bit_width(bytes)), address, bytes, is_read_only};
}

void Heap::borrow(u64 address, u64 bytes, bool is_read_only) {
  const std::scoped_lock lock(mutex_);
  loans_.insert(Loan::of(address, bytes, is_read_only));
  // Whoever lends memory can write to it unseen.
  for (auto after = blocks_.lower_bound(address + bytes); after != blocks_.begin();) {
    const auto& [first, block] = *--after;
    if (first + block->bytes <= address) break;
    block->written.add_all();
  }
}

void Heap::give_back(u64 address, u64 bytes, bool is_read_only) {
  const std::scoped_lock lock(mutex_);
  loans_.erase(loans_.find(Loan::of(address, bytes, is_read_only)));
}

std::pair<Region, std::shared_ptr<Heap::Block>> Heap::find(u64 address, u64 bytes, Access access) {
  const std::scoped_lock lock(mutex_);
  Region nearest;
  if (const auto after = blocks_.upper_bound(address); after != blocks_.begin()) {
    const auto& [first, block] = *std::prev(after);
    nearest = {first, block->bytes, block->owner.get(), &block->written};
    if (nearest.holds(address, bytes)) return {nearest, block};
  }
  const auto rank_of = [&](const Region& region) {
    return std::pair(region.holds(address, bytes), region.address + region.bytes);
  };
  for (auto end = loans_.end(); end != loans_.begin();) {
    const int size_class = std::prev(end)->size_class;
    auto loan = loans_.upper_bound({size_class, address, UINT64_MAX, true});
    end = loans_.lower_bound({size_class, 0, 0, false});
    while (loan != end) {
      --loan;
      const Region region{loan->address, loan->bytes, host_pointer(loan->address), nullptr,
                          loan->is_read_only};
      if (region.allows(address, bytes, access)) return {region, nullptr};
      if (rank_of(region) > rank_of(nearest)) nearest = region;
      if (static_cast<int>(std::bit_width(address - loan->address)) > size_class) break;
    }
  }
  return {nearest, nullptr};
}

}  // namespace ptxgen::cpu
