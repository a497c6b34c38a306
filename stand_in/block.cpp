#include "block.hpp"

#include <utility>

#include "cpu/host.hpp"
#include "state.hpp"

namespace ptxgen::standin {

Block::Block(Kind kind, Context& context, std::size_t bytes, std::shared_ptr<Pool> pool)
    : kind_(kind), context_(&context), pool_(std::move(pool)), bytes_(bytes) {
  State& state = State::instance();
  require(bytes != 0);
  charged_bytes_ = kind == Kind::Pinned || kind == Kind::Managed ? 0 : bytes;
  const auto fits = [&] {
    return charged_bytes_ <= state.settings.memory_bytes - gpu().used_bytes &&
           (!pool_ || bytes <= pool_->max_bytes - pool_->used);
  };
  if (!fits()) state.schedule.finish(context);  // which may free some
  require(fits(), Result::OutOfMemory);

  if (is_lent()) {
    constexpr std::size_t kPageBytes = 4096;
    if (bytes <= cpu::host_memory().free) storage_ = cpu::allocate_host(bytes, kPageBytes);
    require(storage_ != nullptr, Result::OutOfMemory);
    address_ = reinterpret_cast<Address>(storage_.get());
  } else {
    address_ = state.heap->allocate(bytes).address;
  }
  gpu().used_bytes += charged_bytes_;
  if (pool_) {
    pool_->used += bytes;
    pool_->reserved = std::max(pool_->reserved, pool_->used);
    pool_->most_used = std::max(pool_->most_used, pool_->used);
    pool_->most_reserved = std::max(pool_->most_reserved, pool_->reserved);
  }
  enlist();
}

Block::Block(Kind kind, Context& context, Address address, std::size_t bytes)
    : kind_(kind), context_(&context), address_(address), bytes_(bytes) {
  enlist();
}

void Block::enlist() {
  State& state = State::instance();
  id_ = state.next_id();
  state.blocks[address_] = this;
  set_usable(!is_stream_ordered());
}

Block::~Block() {
  State& state = State::instance();
  set_usable(false);
  state.blocks.erase(address_);
  if (!is_lent()) state.heap->release(address_, /*quarantine=*/true);
  gpu().used_bytes -= charged_bytes_;
  if (pool_) pool_->used -= bytes_;
}

void Block::set_usable(bool is_usable) {
  if (std::exchange(is_usable_, is_usable) == is_usable || !is_lent()) return;
  cpu::Heap& heap = *State::instance().heap;
  is_usable ? heap.borrow(address_, bytes_) : heap.give_back(address_, bytes_);
}

Block* Block::holding(Address address) {
  const auto& blocks = State::instance().blocks;
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  Block* block = std::prev(after)->second;
  return block->holds(address, 1) ? block : nullptr;
}

bool Block::any_overlaps(Address address, std::size_t bytes) {
  const auto& blocks = State::instance().blocks;
  const auto next = blocks.lower_bound(address);
  return holding(address) != nullptr || (next != blocks.end() && next->first - address < bytes);
}

}  // namespace ptxgen::standin
