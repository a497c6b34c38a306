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

AsyncCopies::Plan::Plan(LaneMask lanes, u32 bytes, const PerLane<s32>& to, const PerLane<s32>& from,
                        const PerLane<u8>& bytes_read)
    : lanes_(lanes) {
  for (const unsigned lane : lanes) {
    const Run& run =
        by_lane_[lane] = {to[lane], from[lane], bytes_read[lane], static_cast<u16>(bytes)};
    Run* const last = runs_.empty() ? nullptr : &runs_.back();
    if (last != nullptr && last->to + last->bytes == run.to &&
        (run.bytes_read == 0 ||
         (last->bytes_read == last->bytes && last->from + last->bytes == run.from))) {
      last->bytes_read += run.bytes_read;
      last->bytes += run.bytes;
    } else {
      runs_.push_back(run);
    }
  }
  for (const Run& run : runs_)
    has_only_words_ &= run.bytes == sizeof(u32) && run.bytes_read == run.bytes;
}

void AsyncCopies::Plan::copy(std::byte* to, const std::byte* from, LaneMask lanes) const {
  const auto make = [&](const Run& run) {
    if (run.bytes_read == 16) {
      std::memcpy(to + run.to, from + run.from, 16);
    } else if (run.bytes_read != 0) {
      std::memcpy(to + run.to, from + run.from, run.bytes_read);
    }
    if (run.bytes != run.bytes_read)
      std::memset(to + run.to + run.bytes_read, 0, run.bytes - run.bytes_read);
  };
  if (lanes != lanes_) {
    for (const unsigned lane : lanes) make(by_lane_[lane]);
  } else if (has_only_words_) {
    for (const Run& run : runs_) std::memcpy(to + run.to, from + run.from, sizeof(u32));
  } else {
    for (const Run& run : runs_) make(run);
  }
}

void AsyncCopies::start(const Plan& plan, std::byte* to, std::byte* from) {
  Batch& batch = start();
  batch.lanes = plan.lanes();
  batch.plan = &plan;
  batch.to[0] = to;
  batch.from[0] = from;
}

AsyncCopies::Batch& AsyncCopies::start() {
  while (pending_.size() >= kMaxPending) {
    finish(pending_.front(), pending_.front().lanes);
    spare_.splice(spare_.begin(), pending_, pending_.begin());
  }
  if (spare_.empty()) spare_.emplace_back();
  pending_.splice(pending_.end(), spare_, spare_.begin());
  pending_.back().commits_since = 0;
  pending_.back().plan = nullptr;
  pending_.back().serial = started_++;
  return pending_.back();
}

bool AsyncCopies::has_room_for(std::size_t batches) const {
  return 2 * (pending_.size() + batches) < kMaxPending;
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
  if (batch.plan != nullptr) {
    batch.plan->copy(batch.to[0], batch.from[0], lanes);
  } else {
    (batch.bytes == 16  ? copy_lanes<16>
     : batch.bytes == 8 ? copy_lanes<8>
                        : copy_lanes<4>)(batch, lanes);
  }
  batch.lanes -= lanes;
}

}  // namespace ptxgen::cpu
