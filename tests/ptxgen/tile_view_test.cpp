// Views, whole-tile statements and the table of MMAs, as a user's kernel has them.
#include <numeric>
#include <ptxgen/dsl.hpp>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

/// Takes each row's maximum from a matrix of up to 16×32, and writes twice that, transposed.
Kernel centre(Target target) {
  Builder k("centre", target, {32});
  const Val<u32> rows = k.scalar<u32>("rows");
  const Val<u32> pairs = k.scalar<u32>("pairs");
  const View x(k, "x", Type::F32, {rows, pairs * 2}, View::Access::Read, 8);
  const View y(k, "y", Type::F16, {pairs * 2, rows}, View::Access::Written);
  RegisterTile tile(k, RegisterLayout::of_mma({16, 32}));
  tile.load(x.matrix().at(0, 0));
  tile.keep_where([&](int /*i*/, int j) { return tile.col(j) < x.size(1); }, -INFINITY);
  tile -= tile.reduce_rows(Reduce::Max);
  tile *= 2.0F;
  tile.store(y.matrix({}, Layout::ColumnMajor).at(0, 0));
  return k.finish(Dim3{1});
}

TEST_CASE("a tile goes from one view to another", "[device][tile]") {
  Doubles ramp(std::size_t{13} * 22);
  std::iota(ramp.begin(), ramp.end(), -500);
  const Tensor x = tensor_of(ramp, {13, 22});
  const Tensor y = nans({22, 13}, Type::F16);
  device().load(centre(device().target())).launch(13, 11, x.span(), y.span());
  Doubles wanted;
  for (int col = 0; col < 22; ++col) wanted.insert(wanted.end(), 13, 2.0 * (col - 21));
  CHECK(values_of(y) == wanted);
}

TEST_CASE("each launch is held against the views", "[tile]") {
  const Kernel kernel = centre(Target{80});
  const auto at = [](u64 address, std::size_t bytes = 512) {
    return DeviceSpan{address, bytes, {}, 0};
  };
  CHECK(kernel.plan({8, 8, at(1024), at(1536)}).launches.size() == 1);
  CHECK_FAILS(ShapeError, "reaches 144 elements of 'x'", kernel.plan({8, 9, at(1024), at(4096)}));
  CHECK_FAILS(ArgumentError, "aligned to 8 bytes", kernel.plan({8, 8, at(1028), at(4096)}));
  CHECK_FAILS(ArgumentError, "y overlaps x", kernel.plan({8, 8, at(1024), at(1534)}));
  CHECK_FAILS(ShapeError, "axis of 2147483648", kernel.plan({1, 1 << 30, at(1024), at(4096)}));
}

TEST_CASE("a view needs sizes that the host can know", "[tile]") {
  Builder k("k", Target::parse("sm_90a"), {32});
  CHECK_FAILS(BuildError, "from integer inputs alone", View(k, "a", Type::F32, {k.thread_x() + 1}));
  const View loose(k, "b", Type::F16, {64, 64});
  CHECK_FAILS(BuildError, "be aligned to 16", MappedMatrices(k, loose, {Type::F16, {64, 64}}));
  CHECK_FAILS(BuildError, "as it was declared", View(k, loose.at({constant<u32>(1)}), {{1, 1}}));
}

TEST_CASE("a fragment can be filled from registers", "[device][tile]") {
  Builder k("filled", device().target(), {32});
  const View c(k, "c", Type::F32, {16, 16}, View::Access::Written);
  // Both operands hold their line's number plus its depth.
  const auto filled = [&](Fragment::Side side) {
    Fragment fragment(k, side, Type::F16, 16);
    for (u32 word = 0; word < 4; ++word) {
      const Val<u32> line = k.lane() / 4;
      const Val<f32> sum = cast<f32>(line + k.lane() % 4 * 2 + (word % 2 + word / 2) * 8);
      fragment.words()[word] = pack(Type::F16, sum, sum + 1.0F);
    }
    return fragment;
  };
  const Fragment a = filled(Fragment::Side::A);
  Accumulator sums(k, {16, 16});
  sums.add_product(a, filled(Fragment::Side::B));
  sums.store(c.matrix().at(0, 0));

  const Tensor got = nans({16, 16});
  device().load(k.finish(Dim3{1})).launch(got.span());
  Doubles wanted;
  for (int i = 0; i < 256; ++i) {
    const int row = i / 16;
    wanted.push_back(16 * row * (i % 16) + 120 * (row + i % 16) + 1240);
  }
  CHECK(values_of(got) == wanted);
}

TEST_CASE("each target gets its fastest MMA", "[tile]") {
  using enum MmaAtom::Team;
  CHECK(MmaAtom::require(Warp, Type::F16, Type::F16, {75}).depth == 8);
  CHECK(MmaAtom::require(Warp, Type::F16, Type::F16, {120}).depth == 16);
  CHECK(MmaAtom::find(Warpgroup, Type::F16, Type::F16, {100}) == nullptr);
  CHECK_FAILS(BuildError, "needs sm_80", MmaAtom::require(Warp, Type::BF16, Type::BF16, {75}));
  CHECK_FAILS(BuildError, "f16 by bf16", MmaAtom::require(Warp, Type::F16, Type::BF16, {80}));
}

}  // namespace
}  // namespace ptxgen::test
