#include "cpu/async_copies.hpp"

#include <cstring>

namespace ptxgen::cpu {
namespace {

/// Past this many, the oldest batch finishes unasked, which a GPU may do too.
constexpr std::size_t kMaxPending = 1024;

template <u32 Bytes>
void copy_lanes(const AsyncCopies::Batch& batch, LaneMask lanes) {
  if (batch.is_whole && lanes.is_dense()) {
    for (unsigned lane = 0, width = lanes.width(); lane < width; ++lane)
      std::memcpy(batch.to[lane], batch.from[lane], Bytes);
    return;
  }
  for (const unsigned lane : lanes) {
    const u8 count = batch.bytes_read[lane];
    if (count == Bytes) {
      std::memcpy(batch.to[lane], batch.from[lane], Bytes);
    } else {
      std::memset(batch.to[lane], 0, Bytes);
      if (count != 0) std::memcpy(batch.to[lane], batch.from[lane], count);
    }
  }
}

}  // namespace

AsyncCopies::Batch& AsyncCopies::start() {
  while (pending_.size() >= kMaxPending) {
    finish(pending_.front(), pending_.front().lanes);
    spare_.splice(spare_.begin(), pending_, pending_.begin());
  }
  if (spare_.empty()) spare_.emplace_back();
  pending_.splice(pending_.end(), spare_, spare_.begin());
  pending_.back().commits_since = 0;
  pending_.back().serial = started_++;
  return pending_.back();
}

void AsyncCopies::commit(LaneMask lanes) {
  for (auto batch = pending_.begin(); batch != pending_.end(); ++batch) {
    if (!(batch->lanes & lanes)) continue;
    // Groups belong to threads, so lanes that do not commit now part company with those that do.
    if (batch->lanes - lanes) pending_.insert(batch, *batch)->lanes -= lanes;
    batch->lanes = batch->lanes & lanes;
    ++batch->commits_since;
  }
}

template <class IsDue>
void AsyncCopies::finish_if(LaneMask lanes, IsDue is_due) {
  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto batch = next++;
    if (is_due(*batch)) finish(*batch, batch->lanes & lanes);
    if (!batch->lanes) spare_.splice(spare_.begin(), pending_, batch);
  }
}

void AsyncCopies::wait(LaneMask lanes, u32 groups) {
  finish_if(lanes, [groups](const Batch& batch) { return batch.commits_since > groups; });
}

void AsyncCopies::finish_first(u64 batches, LaneMask lanes) {
  finish_if(lanes, [batches](const Batch& batch) { return batch.serial < batches; });
}

void AsyncCopies::finish(Batch& batch, LaneMask lanes) {
  (batch.bytes == 16  ? copy_lanes<16>
   : batch.bytes == 8 ? copy_lanes<8>
                      : copy_lanes<4>)(batch, lanes);
  batch.lanes -= lanes;
}

}  // namespace ptxgen::cpu
