// How the sanitizer follows unwritten bytes through shared memory: a struct's padding, or the part
// of a TMA box that lies past a sequence's end.
#include "cpu/inspect/sanitizer.hpp"

namespace ptxgen::cpu {

using validator::AccessKind;
using validator::EachLane;

void Sanitizer::carry_padding(u32 host, const validator::Access& access) {
  const Step& step = job_.code.steps[access.site];
  if (access.manner.proxy == validator::Proxy::Mma) return;
  Doubts& doubts = warps_[access.lanes.warp].doubts;
  for (const u32 lane : EachLane{access.lanes.mask}) {
    const u64 start = u64{host} << kSharedOffsetBits | access.offsets[lane];
    const auto first = padding_.lower_bound(start);
    const auto end = padding_.lower_bound(start + access.bytes);
    if (Doubts::can_follow(step)) {
      for (auto each = first; each != end; ++each)
        doubts.add(step, lane, static_cast<u32>(each->first - start), each->second);
    } else if (writes(access.manner.kind) && access.manner.kind != AccessKind::AtomicUpdate) {
      padding_.erase(first, end);
    } else if (first != end) {
      judge(Doubts::Use{first->second.cause, &step, "is used"});
    }
  }
  for (auto& [address, doubt] : doubts.take_stored()) padding_[address] = std::move(doubt);
}

void Sanitizer::note_copied(const Suspicion& unwritten) {
  // Neighbours share a cause.
  const u64 address = unwritten.conflict.place;
  const auto before = copied_padding_.find(address - 1);
  copied_padding_.emplace(address, before != copied_padding_.end()
                                       ? before->second
                                       : std::make_shared<const Suspicion>(unwritten));
}

void Sanitizer::carry_copy(Group& group, const std::byte* to, const std::byte* from, u32 bytes) {
  const Block& block = *group.cluster().owner_of(to);
  const u64 start = u64{block.placement.rank} << kSharedOffsetBits | block.offset_of(to);
  const auto source = reinterpret_cast<u64>(from);
  const auto end = copied_padding_.lower_bound(source + bytes);
  for (auto each = copied_padding_.lower_bound(source); each != end; ++each)
    padding_[start + (each->first - source)] = {0xff, each->second};
}

void Sanitizer::carry_tile(const Step& step, const Group& group, Doubts::Operand operand, u32 tile,
                           const validator::MatrixDescriptor::Lines& lines, bool is_transposed) {
  std::array<Doubt, 8> by_position;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    const u64 start = u64{group.block().placement.rank} << kSharedOffsetBits | lines[line];
    const auto end = padding_.lower_bound(start + validator::MatrixDescriptor::kLineBytes);
    // Only 16-bit elements can be transposed.
    for (auto each = padding_.lower_bound(start); each != end; ++each)
      by_position[is_transposed ? (each->first - start) / 2 : line % 8].absorb(each->second);
  }
  for (u32 position = 0; position < by_position.size(); ++position) {
    if (by_position[position])
      warp_of(group).doubts.add_to_product(step, operand, 8 * tile + position,
                                           by_position[position]);
  }
}

}  // namespace ptxgen::cpu
