#include "gemm/row_tiles.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kEntries = kMostGroups + 2;

}  // namespace

RowTiles::RowTiles(Builder& k, const GemmInputs& in, int height)
    : in_(in),
      height_(height),
      firsts_(in.offsets ? std::optional(k.shared<u32>("first_tiles", kEntries)) : std::nullopt),
      count_(firsts_ ? count_grouped(k) : count_pieces(in.m, height)) {}

int RowTiles::shared_bytes(const GemmSpec& spec) {
  return spec.grouped ? round_up(kEntries * size_of(Type::U32), AsyncTile::kAlignment) : 0;
}

Val<u32> RowTiles::end_of(const Val<u32>& group) const {
  const Global<u32> offset = in_.offsets.value().at({group}).as<u32>();
  return load_if(group < in_.batch, offset, in_.m);
}

Val<u32> RowTiles::start_of(const Val<u32>& group) const {
  const Val<u32> earlier = end_of(group - 1);
  return select(group == 0, 0U, earlier);
}

Val<u32> RowTiles::count_grouped(Builder& k) const {
  const Shared<u32>& firsts = firsts_.value();
  k.if_(k.warp_index() == 0, [&] {
    store_if(k.lane() == 0, firsts, 0);
    Var<u32> earlier = k.var<u32>(0, "tiles");
    k.for_(0, in_.batch + 1, kWarpSize, [&](const Val<u32>& first) {
      k.no_unroll();
      const Val<u32> group = first + k.lane();
      const Val<u32> start = start_of(group);
      const Val<u32> end = end_of(group);
      const Val<bool> falls = end < start;
      k.trap_if(falls | (end > in_.m));
      Vals<u32> sums{count_pieces(end - start, height_)};
      for (int distance = 1; distance < kWarpSize; distance *= 2) {
        const Val<u32> other = shuffle(Shuffle::Up, sums.back(), distance);
        sums.push_back(sums.back() + select(k.lane() >= distance, other, 0U));
      }
      const Val<u32> total = earlier + sums.back();
      store_if(group <= in_.batch, firsts + group + 1, total);
      earlier = shuffle(Shuffle::Index, total, kWarpSize - 1);
    });
  });
  k.barrier();
  return load(firsts + in_.batch + 1);
}

RowTiles::Tile RowTiles::find(const Val<u32>& number, const Val<u32>& item) const {
  if (!firsts_) return {number * height_, in_.m, item, constant<bool>(true)};
  Vals<u32> groups{constant<u32>(0)};
  for (int step = kMostGroups; step >= 1; step /= 2) {
    const Val<u32> later = groups.back() + step;
    const Val<u32> first = load_if(later <= in_.batch, *firsts_ + later, ~0U);
    groups.push_back(select(first <= number, later, groups.back()));
  }
  const Val<u32>& group = groups.back();
  const Val<u32> within = number - load(*firsts_ + group);
  return {fma(within, height_, start_of(group)), end_of(group), min(group, in_.batch - 1),
          group < in_.batch};
}

}  // namespace ptxgen::kernels
