#include "cpu/written.hpp"

#include <algorithm>
#include <bit>

namespace ptxgen::cpu {

template <class Visit>
void Written::for_each_word(u64 offset, u64 bytes, Visit visit) {
  std::call_once(has_map_, [this] { map_.resize(ceil_div(bytes_, 64)); });
  for (const u64 end = offset + bytes; offset < end;) {
    const u64 count = std::min(end - offset, 64 - offset % 64);
    visit(std::atomic_ref(map_[offset / 64]), ~u64{0} >> (64 - count) << offset % 64);
    offset += count;
  }
}

void Written::add(u64 offset, u64 bytes) {
  if (bytes == bytes_) add_all();
  if (is_whole()) return;
  u64 added = 0;
  for_each_word(offset, bytes, [&](std::atomic_ref<u64> word, u64 bits) {
    added += static_cast<u64>(std::popcount(bits & ~word.fetch_or(bits)));
  });
  if ((missing_ -= added) == 0) add_all();
}

void Written::add_from(Written& source, u64 from, u64 offset, u64 bytes) {
  if (source.is_whole()) return add(offset, bytes);
  if (is_whole()) return;
  u64 start = from / 64 * 64;
  source.for_each_word(from, bytes, [&](std::atomic_ref<u64> word, u64 bits) {
    for (bits &= word.load(); bits != 0;) {
      const u64 lowest = bits & -bits;
      const u64 run = bits & ~(bits + lowest);
      add(start + static_cast<u64>(std::countr_zero(run)) - from + offset,
          static_cast<u64>(std::popcount(run)));
      bits ^= run;
    }
    start += 64;
  });
}

bool Written::covers(u64 offset, u64 bytes) {
  if (is_whole()) return true;
  u64 lacking = 0;
  for_each_word(offset, bytes,
                [&](std::atomic_ref<u64> word, u64 bits) { lacking |= bits & ~word.load(); });
  return lacking == 0;
}

}  // namespace ptxgen::cpu
