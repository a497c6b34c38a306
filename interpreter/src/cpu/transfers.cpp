#include "cpu/transfers.hpp"

namespace ptxgen::cpu {
namespace {

/// Past this many, the oldest lands unasked, which it may do on a GPU too.
constexpr std::size_t kMaxPending = 1024;

}  // namespace

void Transfers::start(Transfer transfer) {
  if (pending_.size() >= kMaxPending) land(pending_.begin());
  if (transfer.mbarrier != nullptr) transfer.phase = transfer.mbarrier->phase();
  pending_.push_back(std::move(transfer));
}

std::list<Transfer>::iterator Transfers::land(std::list<Transfer>::iterator transfer) {
  transfer->move();
  if (transfer->bytes != 0) transfer->mbarrier->complete_bytes(transfer->bytes);
  for (u32 i = 0; i < transfer->arrivals; ++i) transfer->mbarrier->arrive();
  return pending_.erase(transfer);
}

void Transfers::land_for(const validator::Mbarrier& mbarrier) {
  const u64 phase = mbarrier.phase();
  for (auto each = pending_.begin(); each != pending_.end() && mbarrier.phase() == phase;)
    each = each->mbarrier == &mbarrier ? land(each) : std::next(each);
}

const Transfer* Transfers::oldest_for(const validator::Mbarrier& mbarrier) const {
  for (const Transfer& transfer : pending_) {
    if (transfer.mbarrier == &mbarrier) return &transfer;
  }
  return nullptr;
}

void Transfers::commit(u32 thread) {
  for (Transfer& transfer : pending_) {
    if (transfer.mbarrier == nullptr && transfer.thread == thread) ++transfer.commits_since;
  }
}

void Transfers::wait(u32 thread, u32 groups) {
  for (auto each = pending_.begin(); each != pending_.end();)
    each = each->thread == thread && each->commits_since > groups ? land(each) : std::next(each);
}

void Transfers::land_all() {
  while (!pending_.empty()) land(pending_.begin());
}

}  // namespace ptxgen::cpu
