#include <algorithm>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/warpgroup.hpp>

#include "tile/registers.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;

constexpr int kRows = WarpgroupSums::kRows;
constexpr int kSquare = 16;

}  // namespace

TileWriter::TileWriter(const Consumer& consumer, detail::Text name, const TileFormat& format,
                       int buffers)
    : consumer_(consumer),
      buffers_(std::clamp(buffers, 1, 2)),
      first_(AsyncTile(consumer.builder(), name, format,
                       consumer.count() * buffers_)[consumer.index() * buffers_]) {
  if (buffers != buffers_) throw BuildError(name.site, "a writer has 1 or 2 buffers");
  if (buffers == 2) next_.emplace(consumer.builder().var<u32>(0, "buffer"));
  if ((format.extent.rows != kRows && format.extent.rows != 2 * kRows) ||
      !is_squares(format.extent.cols) || format.layout != Layout::RowMajor ||
      !detail::is_half(format.element)) {
    throw BuildError(name.site,
                     "sums leave as 64 row-major rows of a multiple of 16 f16 or bf16 each");
  }
}

void TileWriter::write(WarpgroupSums& sums, const Element& element, const MappedWindow& to,
                       Site site) {
  Builder& k = consumer_.builder();
  const Emitter::Blame blame(Emitter::of(k), site);
  const TileFormat& format = first_.format();
  const int width = format.extent.cols;
  if (sums.extent().cols % width != 0)
    Emitter::of(k).fail(site, "{} columns cannot leave in pieces of {}", sums.extent().cols, width);
  // A warp has some consecutive rows of each band.
  const AxisLayout& rows = sums.of_warp().layout().rows;
  const int band = rows.length() / rows.repeats;
  if (format.extent.rows != band)
    Emitter::of(k).fail(site, "these sums leave in pieces of {} rows", band);
  const int of_warp = band / 4;

  // Each eight lanes give the eight rows of one quarter of a square.
  const Val<u32> lane = k.lane();
  const Val<u32> lane_row = k.warp_index() % 4 * of_warp + (lane & 15);
  const Val<u32> next = next_ ? Val<u32>(*next_) : constant<u32>(0);
  const std::array tiles{first_[next], first_[next_ ? next ^ 1 : next]};
  std::array cursors{tiles[0].from(lane_row, lane >> 1 & 8),
                     tiles[1].from(lane_row, lane >> 1 & 8)};
  int pieces = 0;
  const auto square_at = [&](int own_row, int col) {
    Vals<u32> quarters;
    for (const int quarter : {0, 1, 2, 3}) {
      const int i = own_row / 8 + quarter % 2;
      const int j = col / 4 + (quarter & 2);
      const Val<f32> first = element(i, j);
      quarters.push_back(pack(format.element, first, element(i, j + 1)));
    }
    return quarters;
  };

  for (int row = 0; row < sums.extent().rows; row += band) {
    for (int col = 0; col < sums.extent().cols; col += width) {
      // The arithmetic comes first, while the last piece is still leaving.
      std::vector<Vals<u32>> squares;
      for (int down = 0; down < of_warp; down += kSquare) {
        for (int at = 0; at < width; at += kSquare)
          squares.push_back(square_at(row / 4 + down, col + at));
      }
      const auto buffer = static_cast<std::size_t>(pieces++ % buffers_);
      if (buffers_ == 1) {
        close(site);
        consumer_.barrier();
      }
      auto square = squares.begin();
      for (int down = 0; down < of_warp; down += kSquare) {
        for (int at = 0; at < width; at += kSquare) {
          k.op<void>("stmatrix.sync.aligned.m8n8.x4.shared.b16", cursors.at(buffer).at(down, at),
                     *square++);
        }
      }
      publish_stores(k, site);
      // With two, the same barrier tells everyone that the other buffer is free again.
      if (buffers_ == 2) close(site);
      consumer_.barrier();
      consumer_.in_one_thread([&] {
        const Val<u32> first_row = to.row + row;
        to.matrices.at(first_row, to.col + col, to.in_stack)
            .start_copy(tiles.at(buffer), std::nullopt, site);
        k.op<void>("cp.async.bulk.commit_group");
      });
    }
  }
  if (next_ && pieces % 2 != 0) *next_ = next ^ 1;
}

void TileWriter::write(WarpgroupSums& sums, const MappedWindow& to, Site site) {
  const auto sum = [&](int i, int j) {
    return Val<f32>(Emitter::of(consumer_.builder()).pinned(sums.of_warp().own(i, j).untyped()));
  };
  write(sums, sum, to, site);
}

void TileWriter::close(Site site) {
  consumer_.in_one_thread([&] {
    consumer_.builder().op<void>({"cp.async.bulk.wait_group.read", site}, 0);
  });
}

}  // namespace ptxgen
