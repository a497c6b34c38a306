#include "tile/copy.hpp"

#include <bit>
#include <numeric>
#include <ptxgen/dsl/math.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using isa::Mod;

/// A larger copy through registers goes in several rounds, lest it crowd out the kernel's own.
constexpr int kMaxHeldRegisters = 16;

/// How the threads cover a tile: each moves one piece in each pass, and neighbours move
/// neighbouring pieces, so that their reads coalesce.
struct Coverage {
  Axes<int> tile;
  int piece_bytes;
  int piece_elements;
  int threads_across;
  Axes<int> pass;  ///< the elements that all the threads cover at once
  /// How many of every eight lines are written together, and so must lie in different banks.
  int lines_together = 1;

  Coverage(const TileFormat& to, const GlobalMatrix& from, int threads)
      : tile(in_memory(from.layout, to.extent.rows, to.extent.cols)) {
    const int element = size_of(from.element);
    const int tile_alignment = std::gcd(std::gcd(tile.inner, to.padding.value_or(0)) * element, 16);
    piece_bytes = from.layout == to.layout ? std::min(from.alignment, tile_alignment) : element;
    piece_elements = piece_bytes / element;
    // Sixteen of the narrowest pieces fill a sector. Going no wider leaves fewer lines to address.
    threads_across =
        std::gcd(tile.inner / piece_elements, piece_bytes == 2 ? std::gcd(threads, 16) : threads);
    // A tile of a few long lines would leave most threads idle. Its last pass is ragged instead.
    const int pieces = tile.inner / piece_elements;
    const int lines = static_cast<int>(std::bit_ceil(static_cast<unsigned>(tile.outer)));
    if (threads % (lines * kWarpSize) == 0 &&
        ceil_div(pieces, threads / lines) < pieces / threads_across)
      threads_across = threads / lines;
    pass = {threads / threads_across, threads_across * piece_elements};

    // In these tiles eight lines begin in eight different chunks, and neighbours overlap the most.
    const int pitch = (tile.inner + to.padding.value_or(0)) * element;
    const bool is_staggered = to.padding ? pitch % 32 == 16 : pitch % 128 == 0;
    const int run = threads_across * piece_bytes;
    if (is_staggered && from.layout == to.layout && pass.outer % 8 == 0 && (run == 32 || run == 64))
      lines_together = 128 / run;
  }

  /// The line of a pass that a thread writes. Those written together are spread evenly.
  Val<u32> line_of(const Val<u32>& thread) const {
    const Val<u32> rank = thread / threads_across;
    if (lines_together == 1) return rank;
    const Val<u32> round = rank % 8 / lines_together;
    const Val<u32> within_eight = fma(rank % lines_together, 8 / lines_together, round);
    return (rank & ~7U) + within_eight;
  }
};

/// One thread's piece of one pass.
struct Piece {
  Shared<std::byte> to;
  Global<std::byte> from;
  Val<bool> is_in_tile;
  Val<bool> is_in_matrix;
};

template <class Move>
void for_each_piece(const SharedTile& to, const Window& from, const Coverage& coverage,
                    const Move& move) {
  const GlobalMatrix& matrix = from.matrix;
  const Layout layout = matrix.layout;
  const int element = size_of(matrix.element);
  const Val<u32> thread(emitter_of(to.data()).thread_index());
  const Axes<Val<u32>> own{coverage.line_of(thread),
                           thread % coverage.threads_across * coverage.piece_elements};
  const Axes<Val<u32>> origin = in_memory(layout, from.row, from.col);
  const Axes<Val<u32>> size = in_memory(layout, matrix.rows, matrix.cols);
  const auto [own_row, own_col] = as_rows_and_cols(layout, own);
  SharedTile::Cursor cursor = to.from(own_row, own_col);

  // The thread's part of each address and bound is kept apart from the window's. In a loop the one
  // is invariant and the other uniform, so that neither takes many registers.
  const auto elements_to = [&](const Axes<Val<u32>>& at) {
    const Val<u64> line = mul_wide(at.outer, matrix.stride);
    return line + cast<u64>(at.inner);
  };
  const Axes<Val<s32>> left{cast<s32>(size.outer - origin.outer),
                            cast<s32>(size.inner - origin.inner)};
  const Val<s32> lines_left = left.outer - cast<s32>(own.outer);

  std::vector<Global<std::byte>> lines;
  const auto next_line = [&](int outer) {
    if (matrix.gather) {
      const Val<bool> exists = lines_left > outer;
      const Val<u64> line = matrix.gather(origin.outer + own.outer + outer, exists);
      return matrix.data.advanced(origin.inner + own.inner, element).advanced(line, element);
    }
    if (outer != 0) return lines.back() + mul_wide(matrix.stride, coverage.pass.outer * element);
    const Global<std::byte> own_start = matrix.data.advanced(elements_to(own), element);
    return own_start.advanced(elements_to(origin), element);
  };

  for (int outer = 0; outer < coverage.tile.outer; outer += coverage.pass.outer) {
    lines.push_back(next_line(outer));
    const int spare = coverage.tile.outer - outer;
    const Val<bool> has_line =
        spare < coverage.pass.outer ? own.outer < spare : constant<bool>(true);
    for (int inner = 0; inner < coverage.tile.inner; inner += coverage.pass.inner) {
      const int rest = coverage.tile.inner - inner;
      const Val<bool> is_in_tile =
          rest < coverage.pass.inner ? has_line & (own.inner < rest) : has_line;
      // Folding the one test into the other leaves a single comparison for each piece.
      const Val<s32> readable = select(cast<s32>(own.inner) < left.inner - inner, lines_left, 0);
      const auto [rows, cols] = as_rows_and_cols(layout, Axes<int>{outer, inner});
      move(Piece{cursor.at(rows, cols), lines.back() + inner * element, is_in_tile,
                 readable > outer});
    }
  }
}

void check(const Emitter& emitter, const TileFormat& to, const GlobalMatrix& from, Site site) {
  if (to.element != from.element) {
    emitter.fail(site, "cannot copy {} into a tile of {}", name_of(from.element),
                 name_of(to.element));
  }
  if (from.alignment < size_of(from.element) ||
      !std::has_single_bit(static_cast<unsigned>(from.alignment))) {
    emitter.fail(site, "a matrix of {} cannot have an alignment of {} bytes", name_of(from.element),
                 from.alignment);
  }
}

}  // namespace

std::function<void()> start_copy(const SharedTile& to, const Window& from,
                                 const std::optional<Val<bool>>& in_background, Site site) {
  Emitter& emitter = emitter_of(to.data());
  const Emitter::Blame blame(emitter, site);
  check(emitter, to.format(), from.matrix, site);
  const Coverage coverage(to.format(), from.matrix, static_cast<int>(emitter.block().volume()));
  const int bytes = coverage.piece_bytes;

  if (in_background && emitter.target().sm >= 80 && bytes >= 4) {
    for_each_piece(to, from, coverage, [&](const Piece& piece) {
      const Arg<u32> read = select(piece.is_in_matrix, static_cast<u32>(bytes), 0U);
      emitter.emit(
          site, isa::Op::CpAsync, {bytes == 16 ? Mod::Cg : Mod::Ca, Mod::Shared, Mod::Global},
          {emitter.address(piece.to.untyped(), site), emitter.address(piece.from.untyped(), site),
           ir::Atom::integer(bytes), emitter.atom(read)},
          emitter.guard(Arg<bool>(piece.is_in_tile & *in_background)));
    });
    return {};
  }

  using Held = std::vector<std::pair<Piece, std::vector<detail::Value>>>;
  const auto put_down = [site](const Held& pieces) {
    for (const auto& [piece, values] : pieces)
      detail::store(piece.to.untyped(), values, Arg<bool>(piece.is_in_tile, site));
  };
  Held held;
  const Type unit = bytes >= 4 ? Type::U32 : bytes == 2 ? Type::U16 : Type::U8;
  const int registers = bytes / size_of(unit);
  for_each_piece(to, from, coverage, [&](const Piece& piece) {
    if (static_cast<int>(held.size()) * registers >= kMaxHeldRegisters)
      put_down(std::exchange(held, {}));
    const Arg<bool> is_read = piece.is_in_matrix & piece.is_in_tile;
    held.emplace_back(piece, detail::load(piece.from.untyped(), registers, is_read,
                                          {detail::Value::constant(unit, 0), site}));
  });
  return [held = std::move(held), put_down] { put_down(held); };
}

void copy(const SharedTile& to, const Window& from, Site site) {
  start_copy(to, from, std::nullopt, site)();
}

void copy(const SharedTile& to, const SharedTile& from, Site site) {
  static constexpr int kWidth = 8;
  Emitter& emitter = emitter_of(to.data());
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = to.format();
  const Axes<int> tile = axes_of(format);
  if (format.extent != from.format().extent || format.layout != from.format().layout ||
      tile.inner % kWidth != 0) {
    emitter.fail(site, "the tiles must have one extent and layout, and lines of a multiple of 8");
  }
  const int across = tile.inner / kWidth;
  const auto threads = static_cast<int>(emitter.block().volume());
  // An access must stay within one chunk of a swizzled tile.
  const auto width_in = [](const SharedTile& each) {
    return std::min(kWidth, 16 / size_of(each.format().element));
  };
  for (int first = 0; first < tile.outer * across; first += threads) {
    const Val<u32> piece = Val<u32>(emitter.thread_index()) + first;
    const int left = tile.outer * across - first;
    const Val<bool> exists = left < threads ? piece < first + left : constant<bool>(true);
    const auto place_in = [&](const SharedTile& each, int ahead) {
      const Axes<Val<u32>> own{piece / across, piece % across * kWidth + ahead};
      const auto [row, col] = as_rows_and_cols(format.layout, own);
      return each.at(row, col);
    };
    Vals<f32> values;
    for (int i = 0; i < kWidth; i += width_in(from)) {
      for (const Val<f32>& value :
           load_floats(place_in(from, i), from.format().element, width_in(from), exists))
        values.push_back(value);
    }
    for (int i = 0; i < kWidth; i += width_in(to)) {
      store_floats(place_in(to, i), format.element,
                   Vals<f32>(values.begin() + i, values.begin() + i + width_in(to)), exists);
    }
  }
}

}  // namespace ptxgen
