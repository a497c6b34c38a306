#include "cpu/inspect/flags.hpp"

namespace ptxgen::cpu {

using validator::EachLane;
using validator::Lanes;

void Flags::restart(u32 cluster) {
  cluster_ = cluster;
  outside_ = order_.add_agent();
  has_fences_ = false;
  for (Fence& fence : fences_) {
    if (fence.exists) fence = {};
  }
  for (; used_buckets_ != 0; used_buckets_ &= used_buckets_ - 1)
    buckets_[static_cast<u32>(std::countr_zero(used_buckets_))].clear();
}

u64 Flags::buckets_of(Lanes lanes, std::byte* const* places) {
  u64 buckets = 0;
  for (const u32 lane : EachLane{lanes.mask})
    buckets |= u64{1} << reinterpret_cast<u64>(places[lane]) / 4 % kBuckets;
  return buckets;
}

void Flags::fence(Lanes lanes, bool reaches_other_clusters) {
  Fence& fence = fences_[lanes.warp];
  fence.exists = true;
  order_.release(lanes, fence.near);
  fence.thread = lanes.thread(validator::lowest_lane(lanes.mask));
  fence.time = order_.now(lanes.warp).time;
  has_fences_ = true;
  if (!reaches_other_clusters) return;
  fence.far = fence.near.seen;
  fence.is_far_published = false;
}

/// When every warp fences and then meets at a barrier, one thread may raise the flag for them all.
void Flags::adopt_earlier_fences(Lanes lanes) {
  Fence& own = fences_[lanes.warp];
  const u32 writer = lanes.thread(validator::lowest_lane(lanes.mask));
  for (const Fence& other : fences_) {
    if (&other == &own || other.time == 0 || own.near.seen[other.thread] >= other.time - 1 ||
        !order_.precedes(other.thread, other.time, writer))
      continue;
    own.exists = true;
    own.near.join(other.near);
    own.far.join(other.far);
    own.is_far_published = false;
  }
}

void Flags::write(Lanes lanes, std::byte* const* places, bool is_global) {
  if (has_fences_) adopt_earlier_fences(lanes);
  Fence& fence = fences_[lanes.warp];
  if (!fence.exists) return;
  u64 buckets = buckets_of(lanes, places);
  for (used_buckets_ |= buckets; buckets != 0; buckets &= buckets - 1)
    buckets_[static_cast<u32>(std::countr_zero(buckets))].join(fence.near);
  if (!is_global) return;
  if (!fence.is_far_published) fence.release = releases_.publish(cluster_, fence.far);
  fence.is_far_published = true;
  for (const u32 lane : EachLane{lanes.mask}) releases_.attach(fence.release, places[lane]);
}

void Flags::read(Lanes lanes, std::byte* const* places) {
  u64 buckets = buckets_of(lanes, places) & used_buckets_;
  validator::Time release = 0;
  for (const u32 lane : EachLane{lanes.mask})
    release = std::max(release, releases_.attached_to(places[lane]));
  if (buckets == 0 && release == 0) return;
  learnt_.clear();
  learnt_.seen.raise(outside_, release);
  for (; buckets != 0; buckets &= buckets - 1)
    learnt_.join(buckets_[static_cast<u32>(std::countr_zero(buckets))]);
  // Cooperative groups have one lane acquire, and tell the others by a shuffle.
  order_.acquire({lanes.warp, validator::kAllLanes}, learnt_);
}

}  // namespace ptxgen::cpu
