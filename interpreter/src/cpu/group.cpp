#include "cpu/group.hpp"

#include <ptxgen/runtime/errors.hpp>

#include "cpu/host.hpp"

namespace ptxgen::cpu {
namespace {

/// Zeros that cost nothing until they are touched, as most of a stack never is.
HostBytes allocate_zeros(std::size_t bytes) {
  void* memory = std::calloc(bytes + 1, 1);
  if (memory == nullptr) throw OutOfMemory("cpu", bytes, host_memory().free);
  return {static_cast<std::byte*>(memory), [](std::byte* owned) { std::free(owned); }};
}

}  // namespace

Group::Group(Block& block, u32 first_thread, u32 threads)
    : block_(&block),
      cluster_(&block.cluster),
      job_(&block.job),
      code_(&block.job.code),
      simd_(&block.job.simd),
      first_thread_(first_thread),
      first_in_cluster_(block.placement.rank * block.job.block_warps() * kWarpLanes + first_thread),
      threads_(threads),
      width_(round_up(threads, kWarpLanes)),
      registers_(allocate_filled(code().register_bytes, 0)),
      local_stride_(code().frame_bytes + code().stack_bytes),
      local_(allocate_zeros(local_stride_ * threads)),
      stacks_(code().stack_bytes != 0 ? threads : 0),
      surveys_(code().settled_addresses) {
  for (const auto& [slot, bits, is_shared_address] : code().constants)
    fill(slot, bits + (is_shared_address ? block.shared.address : 0));
  for (const auto& [slot, special, axis] : code().specials) {
    if (slot.uniform) continue;
    for (unsigned lane = 0; lane < threads; ++lane)
      set(slot, lane, value_of(special, axis, block.placement, first_thread + lane));
  }
  restart();
  for (const Step& step : code().prologue) step.action(step, *this, live_);
}

void Group::restart() {
  live_ = LaneMask::first(threads_);
  steps_ = 0;
  async_copies_.clear();
  for (Products& pending : products_) {
    if (!pending.empty()) pending.clear();
  }
  for (CallStack& stack : stacks_) {
    stack.top = static_cast<u32>(code().frame_bytes);
    stack.frames.clear();
    stack.saved.clear();
  }
  for (const auto& [slot, special, axis] : code().specials) {
    if (slot.uniform) fill(slot, value_of(special, axis, block_->placement, 0));
  }
}

void Group::fill(Slot slot, u64 value) const {
  if (slot.bits == 1)
    return set_predicate(slot, ~LaneMask(), (value & 1) != 0 ? ~LaneMask() : LaneMask());
  if (slot.bits == 64) {
    std::fill_n(reinterpret_cast<u64*>(bytes(slot)), slot.bytes() / sizeof(u64), value);
    return;
  }
  const u32 word = static_cast<u32>(value) & ~u32{0} >> (32 - slot.bits);
  slot.uniform ? std::fill_n(words(slot), kWarpLanes, word)
               : std::fill_n(words(slot), kLanes, word);
}

Region Group::local_memory(unsigned lane) const {
  return {0, stacks_.empty() ? local_stride_ : stacks_[lane].top,
          local_.get() + lane * local_stride_};
}

Dim3 Group::coordinates(unsigned lane) const {
  return isa::coordinates_of(first_thread_ + lane, block_->placement.block_size);
}
std::string Group::name_of(unsigned lane) const { return "thread " + text_of(coordinates(lane)); }

void Group::fault(const Step& step, unsigned lane, const Fault& fault) const {
  raise(fault, job().module, step, block_->placement.block, coordinates(lane));
}

void Group::fault(const Step& step, unsigned lane, const std::string& reason) const {
  fault(step, lane, Fault{rule::kIllegalOperation, reason});
}

}  // namespace ptxgen::cpu
