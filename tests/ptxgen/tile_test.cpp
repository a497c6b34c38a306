#include <ptxgen/dsl.hpp>
#include <set>

#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {
namespace {

GlobalMatrix matrix_of(const Global<std::byte>& data, Type type, Layout layout, Extent size,
                       int alignment) {
  const int stride = layout == Layout::RowMajor ? size.cols : size.rows;
  return {data,
          type,
          layout,
          constant<u32>(size.rows),
          constant<u32>(size.cols),
          constant<u32>(stride),
          alignment};
}

TEST_CASE("a tile holds its window, with zeros past the matrix's edges", "[device][tile]") {
  const Layout stored = GENERATE(Layout::RowMajor, Layout::ColumnMajor);
  const Layout held = GENERATE(Layout::RowMajor, Layout::ColumnMajor);
  const std::optional<int> padding = GENERATE(std::optional<int>(), std::optional(2));
  const Extent extent = GENERATE(Extent{8, 8}, Extent{24, 80}, Extent{128, 48});
  constexpr Extent kSize{40, 72};
  const int count = extent.rows * extent.cols;

  Builder k("window", device().target(), {96});
  const GlobalMatrix matrix = matrix_of(k.buffer("in", Type::U16), Type::U16, stored, kSize, 16);
  const Global<u16> out = k.buffer<u16>("out");
  const SharedTile tile(k, "tile", {Type::U16, extent, held, padding});
  copy(tile, matrix.at(8, 16));
  k.barrier();
  k.for_(k.thread_x(), count, 96, [&](const Val<u32>& i) {
    store(out + i, load(tile.at(i / extent.cols, i % extent.cols).as<u16>()));
  });

  const Buffer<u16> result = poisoned<u16>(device(), static_cast<std::size_t>(count));
  device().load(k.finish(Dim3{})).launch(device().upload(ramp<u16>(std::size_t{40} * 72)), result);
  std::vector<u16> wanted;
  for (int i = 0; i < count; ++i) {
    const int row = 8 + i / extent.cols;
    const int col = 16 + i % extent.cols;
    const int index = stored == Layout::RowMajor ? row * kSize.cols + col : col * kSize.rows + row;
    wanted.push_back(row < kSize.rows && col < kSize.cols ? static_cast<u16>(index) : u16{0});
  }
  CHECK(result.download() == wanted);
}

TEST_CASE("the eight rows that ldmatrix reads at once lie in different banks", "[tile]") {
  const int cols = GENERATE(8, 16, 32, 64, 80, 96, 256);
  Builder k("banks", Target{80}, {32});
  const SharedTile tile(k, "tile", {Type::F16, {32, cols}});
  std::set<s64> offsets;
  for (int first_row = 0; first_row < 32; first_row += 8) {
    for (int col = 0; col < cols; col += 8) {
      std::set<s64> banks;
      for (int row = first_row; row < first_row + 8; ++row) {
        const s64 offset = tile.at(row, col).untyped().offset;
        banks.insert(offset % 128 / 16);
        offsets.insert(offset);
      }
      REQUIRE(banks.size() == 8);
    }
  }
  CHECK(static_cast<int>(offsets.size()) * 16 == tile.format().bytes());
  CHECK(*offsets.rbegin() + 16 == tile.format().bytes());
}

TEST_CASE("a pipeline of any depth feeds the tensor cores", "[device][tile]") {
  const Target target = GENERATE(from_range(targets()));
  const int stages = GENERATE(2, 5);
  const u32 steps = GENERATE(0U, 1U, 7U);
  constexpr int kSide = 32;
  constexpr int kDepth = 7 * 16;

  Builder k("product", target, {64});
  const GlobalMatrix a =
      matrix_of(k.buffer("a", Type::F16), Type::F16, Layout::RowMajor, {kSide, kDepth}, 16);
  const GlobalMatrix b =
      matrix_of(k.buffer("b", Type::F16), Type::F16, Layout::RowMajor, {kDepth, kSide}, 2);
  const Global<f32> c = k.buffer<f32>("c");
  const WarpTile warp = WarpTile::of(k, {kSide, kSide}, {2, 1});
  Accumulator sums(k, warp.extent);
  Pipeline pipe(k, stages);
  const Ring a_tiles = pipe.ring("a_tiles", {Type::F16, {kSide, 16}});
  const Ring b_tiles = pipe.ring("b_tiles", {Type::F16, {16, kSide}});
  pipe.run(
      k.scalar<u32>("steps"),
      [&](const Stage& stage, const Val<u32>& step) {
        copy_async(a_tiles[stage], a.at(0, step * 16));
        copy_async(b_tiles[stage], b.at(step * 16, 0));
      },
      [&](const Stage& stage, const Val<u32>&) {
        const Fragment lhs = load_a(a_tiles[stage], warp, 0);
        sums.add_product(lhs, load_b(b_tiles[stage], warp, 0));
      });
  const Global<f32> own = c + ((warp.row + k.lane() / 4) * kSide + k.lane() % 4 * 2);
  for (int i = 0; i < sums.own_rows(); ++i) {
    for (int j = 0; j < sums.own_cols(); ++j)
      store(own + (8 * i * kSide + j / 2 * 8 + j % 2), sums.own(i, j));
  }

  // Small integers keep every sum exact.
  const auto entry = [](std::size_t index, std::size_t period) {
    return static_cast<f32>(index % period) - 3;
  };
  std::vector<f16> left;
  std::vector<f16> right;
  for (std::size_t i = 0; i < std::size_t{kSide} * kDepth; ++i) {
    left.emplace_back(entry(i, 11));
    right.emplace_back(entry(i, 13));
  }
  std::vector<f32> wanted(std::size_t{kSide} * kSide);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    for (std::size_t l = 0; l < std::size_t{16} * steps; ++l)
      wanted[i] += entry(i / kSide * kDepth + l, 11) * entry(l * kSide + i % kSide, 13);
  }
  const Buffer<f32> result = poisoned<f32>(device(), wanted.size());
  device()
      .load(k.finish(Dim3{}))
      .launch(device().upload(left), device().upload(right), result, steps);
  CHECK(result.download() == wanted);
}

}  // namespace
}  // namespace ptxgen::test
