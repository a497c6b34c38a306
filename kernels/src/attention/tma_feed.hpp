// What the attention kernels that TMA feeds have in common: their tiles, the order of their work,
// and the producer. Blocks stay for the whole kernel.
#pragma once

#include <algorithm>
#include <numeric>

#include "attention/scores.hpp"

namespace ptxgen::kernels {

/// The tiles in shared memory. Head dimensions are padded with zeros to multiples of 16.
struct TmaShapes {
  static constexpr int kStages = 2;
  /// A piece of the results waits in registers, beside the rest.
  static constexpr int kWidestPiece = 128;

  const AttentionSpec& spec;
  TmaAttentionTiling tiling = spec.schedule.tma.value();

  bool has_issuer = tiling.team == MmaAtom::Team::Thread;
  int own_rows = has_issuer ? TensorTile::kRows : WarpgroupSums::kRows;
  int consumers = tiling.rows / own_rows;
  TileFormat q{spec.type, {tiling.rows, round_up(spec.head_dim, 16)}};
  TileFormat k{spec.type, {tiling.keys, q.extent.cols}};
  TileFormat v{spec.type, {tiling.keys, round_up(value_dim(spec), 16)}};
  /// The keys that one TMA load fetches.
  int box = std::gcd(tiling.keys, spec.page_size);

  /// The widest piece of a consumer's results for which there is room. With none they leave
  /// straight from registers, as they must if a box of them would overwrite the next packed
  /// sequence's.
  std::optional<TileFormat> piece_of_results(Target target) const {
    const int room = static_cast<int>(target.shared_bytes_per_block()) - AsyncTile::kAlignment -
                     q.bytes() - kStages * (k.bytes() + v.bytes());
    int cols = std::min(
        {v.extent.cols, kWidestPiece, room / (tiling.rows * size_of(spec.type)) / 16 * 16});
    if (cols < 16 || spec.packed) return std::nullopt;
    while (v.extent.cols % cols != 0) cols -= 16;
    return TileFormat{spec.type, {own_rows, cols}};
  }
};

/// The tiles of queries, over all heads. They are dealt a band of heads at a time. The blocks of a
/// pair take half of one each.
struct TmaWork {
  /// The part of the L2 cache that the keys and values of a band of heads may fill.
  static constexpr int kCacheBytes = 32 << 20;

  const AttentionInputs& in;
  const TmaShapes& shapes;

  TileShape shape{shapes.tiling.rows * shapes.tiling.blocks, 1};
  Val<u32> heads = in.heads();
  Val<u32> all_heads = in.items() * heads;
  Val<u32> slots = shape.slots(in);
  Val<u32> cached_heads =
      kCacheBytes / ((in.spec.head_dim + value_dim(in.spec)) * size_of(in.spec.type)) / in.keys;
  Val<u32> band = max(min(cached_heads, in.items() * in.kv_heads), 1) * in.spec.group;
  Val<u32> last_band = (all_heads - 1) / band;
  TileScheduler scheduler{in.in, all_heads* slots};

  struct Tile {
    QueryTile queries;
    KeyRange keys;
    Val<u32> steps;
  };

  /// With the causal mask the last queries take longest. They go first in the last band, and in
  /// every other one before it, so that neighbours in rank cost alike and blocks end together.
  Tile tile(const Val<u32>& round) const {
    const Val<u32> rank = scheduler.tile(round);
    const TilePlace place = place_in_bands(rank, all_heads, slots, band);
    const Val<u32> own_band = rank / (slots * band);
    const Val<bool> is_descending =
        in.spec.causal ? ((last_band - own_band) & 1) == 0 : constant<bool>(false);
    const Val<u32> slot = select(is_descending, slots - 1 - place.col, place.col);
    const Vals<u32> ranks = unravel(place.row, {heads});
    const QueryTile queries = QueryTile::find(in, shape, ranks[0], ranks[1], slot);
    const auto [first, end] = queries.keys();
    const Val<s32> begin = in.block_table ? first - first % shapes.box : first;
    const Val<u32> steps = count_pieces(cast<u32>(max(end - begin, 1)), shapes.tiling.keys);
    const int rows = shapes.tiling.rows;
    return {queries.part(in.in.cluster_rank() * rows, rows), {begin, end}, steps};
  }

  Val<s32> first_key(const Tile& tile, const Val<u32>& step) const {
    return tile.keys.begin + cast<s32>(step * shapes.tiling.keys);
  }

  /// TMA loads whole boxes. What lies past a sequence's end, or before its window, may be NaNs,
  /// which a weight of 0 does not hide. This gives the rows of a step's V that must not be cleared,
  /// unless that is sure to be all of them.
  std::optional<KeyRange> kept_values(const Tile& tile, const Val<u32>& step, bool is_last) const {
    const AttentionSpec& spec = in.spec;
    const bool has_tail = is_last && (spec.key_lengths || spec.packed || spec.page_size != 0);
    if (!has_head() && !has_tail) return std::nullopt;
    const Val<s32> first = first_key(tile, step);
    const Val<s32> begin = has_head() ? tile.queries.keys().begin - first : constant<s32>(0);
    return KeyRange{
        begin, is_last ? tile.queries.sequence.keys - first : constant<s32>(shapes.tiling.keys)};
  }
  /// Only a page's box can begin before the window.
  bool has_head() const { return in.spec.window && in.spec.page_size != 0; }

  /// One step of K or V. A box past the tile's keys comes from no page, and so is zeros.
  std::vector<MappedWindow> windows(const MappedMatrices& cache, const Tile& tile,
                                    const Val<u32>& step) const {
    const Sequence& sequence = tile.queries.sequence;
    const Val<u32> kv_head = tile.queries.first_head / in.spec.group;
    const Val<u32> first = cast<u32>(first_key(tile, step));
    if (!in.block_table) return {cache.at(sequence.first_key + first, 0, {kv_head, sequence.item})};
    std::vector<MappedWindow> boxes;
    for (int row = 0; row < shapes.tiling.keys; row += shapes.box) {
      const Val<u32> key = first + row;
      const Val<bool> exists = cast<s32>(key) < tile.keys.end;
      const Val<u32> page = select(exists, page_of(tile.queries, key, exists), in.pages.value());
      boxes.push_back(cache.at(key % in.spec.page_size, 0, {kv_head, page}));
    }
    return boxes;
  }
};

/// The ways of Q, K and V into a block, and of its results out.
class Feed {
 public:
  Feed(const AttentionInputs& in, const TmaShapes& shapes);

  /// Q has one stage. An index that the assembler cannot see to be 0 keeps it from holding the
  /// descriptor of every slice in a register.
  AsyncTile queries_beside(const Stage& keys) const {
    return q_tiles[{keys.index / TmaShapes::kStages}];
  }
  /// For one consumer. There is none if results leave straight from registers.
  std::optional<TileWriter> make_writer(const Consumer& consumer) const;
  void write(std::optional<TileWriter>& writer, WarpgroupSums& results, const QueryTile& own) const;
  /// Emits those roles, and the producer.
  void run(const std::function<void(const Consumer&)>& consumer,
           const Builder::Body& issuer = {}) const;

 private:
  Channel make_channel(detail::Text name, int stages) const;
  MappedMatrices map_cache(const View& cache, const TileFormat& tile) const;
  void produce() const;

  const AttentionInputs& in_;
  const TmaShapes& shapes_;
  MappedMatrices q_;
  MappedMatrices k_;
  MappedMatrices v_;
  std::optional<MappedMatrices> o_;

 public:
  Channel q_channel = make_channel("q_mbarriers", 1);
  Channel k_channel = make_channel("k_mbarriers", TmaShapes::kStages);
  Channel v_channel = make_channel("v_mbarriers", TmaShapes::kStages);
  Channel::Tiles q_tiles = q_channel.tiles("q_tile", shapes_.q);
  Channel::Tiles k_tiles = k_channel.tiles("k_tiles", shapes_.k);
  Channel::Tiles v_tiles = v_channel.tiles("v_tiles", shapes_.v);
};

// The two bodies of the entry.
void attend_in_registers(Builder& k, const AttentionInputs& in, const TmaShapes& shapes);
void attend_in_tensor_memory(Builder& k, const AttentionInputs& in, const TmaShapes& shapes);

}  // namespace ptxgen::kernels
