#include "training/row_walk.hpp"

#include <algorithm>
#include <bit>

namespace ptxgen::kernels {

RowShare RowShare::choose(s64 cols, Type type, bool is_aligned) {
  constexpr s64 kMostThreads = 512;
  const int widest = 16 / size_of(type);
  const int width = is_aligned && cols % 8 == 0 ? widest : 1;
  const s64 most_held = width == 1 ? 8 : 16 / width;
  const s64 pieces = ceil_div<s64>(cols, width);
  const auto wanted = std::bit_ceil(static_cast<u64>(ceil_div(pieces, most_held)));
  const s64 threads = std::clamp<s64>(static_cast<s64>(wanted), kWarpSize, kMostThreads);
  const s64 held = ceil_div(pieces, threads);
  return {static_cast<int>(threads), width, held <= most_held ? static_cast<int>(held) : 0};
}

RowWalk::RowWalk(Builder& k, const RowShare& share)
    : k_(&k), share_(share), rows_(k.scalar<u32>("rows")), cols_(k.scalar<u32>("cols")) {
  k.min_blocks_per_sm(1);
}

View RowWalk::matrix(const char* name, Type type, const Val<u32>& row_count,
                     View::Access access) const {
  return {*k_, name, type, {row_count, cols_}, access, std::min(width() * size_of(type), 16)};
}

void RowWalk::for_each(const std::function<void(const Piece&)>& visit) const {
  const Val<u32> first = k_->thread_x() * width();
  const int stride = share_.threads * width();
  if (held() == 0) {
    return k_->for_(first, cols_, stride, [&](const Val<u32>& col) {
      visit({std::nullopt, col, constant<bool>(true)});
    });
  }
  for (int number = 0; number < held(); ++number) {
    const Val<u32> col = first + number * stride;
    visit({number, col, col < cols_});
  }
}

Vals<f32> RowWalk::sums(int count, const std::function<Vals<f32>(const Piece&, int)>& terms) const {
  std::vector<Var<f32>> own;
  own.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) own.push_back(k_->var<f32>(0.0F, "sum"));
  for_each([&](const Piece& piece) {
    for (int element = 0; element < width(); ++element) {
      auto sum = own.begin();
      for (const Val<f32>& term : terms(piece, element)) *sum++ += term;
    }
  });
  Vals<f32> totals;
  for (const Var<f32>& sum : own) totals.push_back(block_reduce(*k_, Reduce::Sum, sum));
  return totals;
}

Val<f32> RowOf::at(const Piece& piece, int element) {
  const std::pair key(piece.col.untyped().registers, piece.col.untyped().bits);
  if (!loaded_.contains(key))
    loaded_.emplace(
        key, load_floats(data_.advanced(piece.col, size_of(type_)), type_, width_, piece.exists));
  return loaded_.at(key)[static_cast<std::size_t>(element)];
}

void RowOf::store(const Piece& piece, Arg<bool> adds,
                  const std::function<Val<f32>(int)>& value) const {
  const Global<std::byte> place = data_.advanced(piece.col, size_of(type_));
  const bool may_add = !adds.value.is_constant() || adds.value.bits != 0;
  const Vals<f32> old =
      may_add ? load_floats(place, type_, width_, piece.exists & adds) : Vals<f32>();
  Vals<f32> values;
  for (int element = 0; element < width_; ++element)
    values.push_back(may_add ? value(element) + old[values.size()] : value(element));
  store_floats(place, type_, values, piece.exists);
}

}  // namespace ptxgen::kernels
