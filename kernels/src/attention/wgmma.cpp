// FlashAttention-3's forward pass, for sm_90a. Blocks stay for the whole kernel. In each, one
// thread has TMA fetch Q, K and V, and each of two or three warpgroups takes 64
// queries.
#include "attention/wgmma.hpp"

#include <algorithm>
#include <numeric>

#include "attention/scores.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

using Update = WarpgroupSums::Update;

constexpr int kRows = WarpgroupSums::kRows;
constexpr int kStages = 2;
/// A piece of the results waits in registers, beside the rest.
constexpr int kWidestPiece = 128;

/// The tiles in shared memory. Head dimensions are padded with zeros to multiples of 16.
struct Shapes {
  const AttentionSpec& spec;
  WgmmaAttentionTiling tiling = spec.schedule.wgmma.value();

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
    return TileFormat{spec.type, {kRows, cols}};
  }
};

/// The tiles of queries, over all heads. They are dealt a band of heads at a time. The blocks of a
/// pair take half of one each.
struct Work {
  /// The part of the L2 cache that the keys and values of a band of heads may fill.
  static constexpr int kCacheBytes = 32 << 20;

  const AttentionInputs& in;
  const Shapes& shapes;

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

/// TMA loads whole boxes. What lies past a sequence's end, or before its window, may be NaNs, which
/// a weight of 0 does not hide. So the consumers together clear the rows of V outside `kept`.
void clear_outside(const Consumer& consumer, const AsyncTile& values, const KeyRange& kept) {
  constexpr int kChunk = 8;
  Builder& k = consumer.builder();
  const Extent extent = values.format().extent;
  const int in_row = extent.cols / kChunk;
  const Val<bool> has_head = kept.begin > 0;
  k.if_(has_head | (kept.end < extent.rows), [&] {
    k.for_(k.thread_index() - kWarpgroupSize, extent.rows * in_row,
           consumer.count() * kWarpgroupSize, [&](const Val<u32>& chunk) {
             k.no_unroll();
             const Val<u32> row = chunk / in_row;
             const Val<bool> is_before = cast<s32>(row) < kept.begin;
             const Val<bool> is_outside = is_before | (cast<s32>(row) >= kept.end);
             store_vector(values.at(row, chunk % in_row * kChunk).as<u32>(),
                          Vals<u32>(4, constant<u32>(0)), is_outside);
           });
    publish_stores(k);
    consumer.barrier_with_all();
  });
}

/// What to do with the steps of a tile, some of which a mask hides.
struct RunVisitor {
  std::function<Val<bool>(const Val<u32>& step)> is_seen;
  Builder::LoopBody first;
  Builder::LoopBody later;
  Builder::LoopBody end;  ///< with the run's last step again
  Builder::LoopBody hidden;
};

/// Goes through the steps in runs of those that are seen, and asks about each step once.
void visit_runs(Builder& k, const Val<u32>& steps, const RunVisitor& visit) {
  auto step = k.var<u32>(0, "step");
  const auto has_more = [&] { return step < steps; };
  k.while_(has_more, [&] {
    k.if_(visit.is_seen(step), [&] {
      visit.first(step);
      step += 1;
      k.while_(has_more, [&] {
        k.break_if(!visit.is_seen(step));
        visit.later(step);
        step += 1;
      });
      visit.end(step - 1);
    });
    k.if_(has_more(), [&] { visit.hidden(step); });
    step += 1;
  });
}

void attend(Builder& k, const AttentionInputs& in, const Shapes& shapes) {
  const AttentionSpec& spec = in.spec;
  const WgmmaAttentionTiling& tiling = shapes.tiling;
  const int consumers = tiling.rows / kRows;
  // Each tile of Q is read once, and each of K and V for many of those.
  using enum MappedMatrices::Eviction;
  const MappedMatrices q = MappedMatrices(k, in.q, shapes.q).evicted(First);
  const auto map_cache = [&](const View& cache, const TileFormat& tile) {
    return MappedMatrices(k, cache, {spec.type, {shapes.box, tile.extent.cols}},
                          MappedMatrices::Reach::Cluster)
        .evicted(Last);
  };
  const MappedMatrices keys = map_cache(in.k, shapes.k);
  const MappedMatrices v = map_cache(in.v, shapes.v);
  std::optional<MappedMatrices> o;
  if (const auto piece = shapes.piece_of_results(k.target())) o.emplace(k, in.o, *piece);

  Channel q_channel(k, "q_mbarriers", 1, consumers);
  Channel k_channel(k, "k_mbarriers", kStages, consumers);
  Channel v_channel(k, "v_mbarriers", kStages, consumers);
  const Channel::Tiles q_tiles = q_channel.tiles("q_tile", shapes.q);
  const Channel::Tiles k_tiles = k_channel.tiles("k_tiles", shapes.k);
  const Channel::Tiles v_tiles = v_channel.tiles("v_tiles", shapes.v);

  // K runs one step ahead of V, as the consumers do.
  const auto produce = [&] {
    const Work work{in, shapes};
    Channel::Sender q_sender(q_channel);
    Channel::Sender k_sender(k_channel);
    Channel::Sender v_sender(v_channel);
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      const QueryTile& queries = tile.queries;
      k.continue_if(queries.is_empty());
      const auto send_queries = [&] {
        q_sender.send({{q_tiles, q.at(queries.sequence.first_query + queries.first_row, 0,
                                      {queries.first_head, queries.sequence.item})}});
      };
      k.for_(0, tile.steps + 1, 1, [&](const Val<u32>& step) {
        k.if_(step < tile.steps, [&] {
          k_sender.send({{k_tiles, work.windows(keys, tile, step)}});
        });
        k.if_(step == 0, send_queries, [&] {
          v_sender.send({{v_tiles, work.windows(v, tile, step - 1)}});
        });
      });
    });
    for (Channel::Sender* sender : {&q_sender, &k_sender, &v_sender}) sender->close();
  };

  const auto consume = [&](const Consumer& consumer) {
    const Work work{in, shapes};
    Channel::Receiver q_receiver(q_channel);
    Channel::Receiver k_receiver(k_channel);
    Channel::Receiver v_receiver(v_channel);
    std::optional<TileWriter> writer;
    if (o) writer.emplace(consumer, "o_tiles", o->format());
    const Val<u32> own_rows = consumer.index() * kRows;

    // The turns go round from tile to tile, so the main loop has no first and no last one.
    // Consumers that skip different steps cannot take turns.
    const Val<bool> takes_turns = constant<bool>(!spec.mask_mod);
    consumer.pass_turn(takes_turns & (consumer.index() == consumers - 1));
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      k.continue_if(tile.queries.is_empty());
      const QueryTile own = tile.queries.part(own_rows, kRows);
      WarpgroupSums scores(k, {kRows, tiling.keys});
      WarpgroupSums results(k, {kRows, shapes.v.extent.cols});
      OnlineSoftmax softmax(k, scores.of_warp().own_rows(), deferred_scale(in));
      std::vector<Fragment> weights;
      for (int key = 0; key < tiling.keys; key += Fragment::kDepth)
        weights.emplace_back(k, Fragment::Side::A, spec.type, scores.of_warp().extent().rows);
      std::optional<MaskBits> bits;
      if (spec.mask_mod) bits.emplace(k, scores.of_warp());
      q_receiver.receive();

      const auto start_scores = [&](const Stage& stage) {
        // Q has one stage. If it is wide, an index that the assembler cannot see to be 0 keeps it
        // from holding the descriptor of every slice in a register.
        const AsyncTile queries =
            q_tiles[{spec.head_dim > 128 ? stage.index / kStages : constant<u32>(0)}];
        scores.start_product(queries, own_rows, k_tiles[stage].transposed(), Update::Replace);
      };
      // Only a page's box can begin before the window, and only the last step can pass the end.
      const bool has_head = spec.window && spec.page_size != 0;
      const bool has_tail = spec.key_lengths || spec.packed || spec.page_size != 0;
      const auto receive_values = [&](const Val<u32>& step, bool is_last) {
        const AsyncTile values = v_tiles[v_receiver.receive()];
        if (!has_head && !(has_tail && is_last)) return values;
        const Val<s32> first = work.first_key(tile, step);
        const Val<s32> begin = has_head ? tile.queries.keys().begin - first : constant<s32>(0);
        clear_outside(consumer, values,
                      {begin, is_last ? own.sequence.keys - first : constant<s32>(tiling.keys)});
        return values;
      };
      const auto weigh = [&](const Val<u32>& step) {
        k_receiver.release();
        cap_scores(scores.of_warp(), in);
        mask_scores(scores.of_warp(), own, work.first_key(tile, step), bits);
        return softmax.weigh(scores.of_warp());
      };
      const auto round_weights = [&] {
        for (std::size_t i = 0; i < weights.size(); ++i)
          weights[i].take(scores.of_warp(), static_cast<int>(i) * Fragment::kDepth);
      };

      // A run of steps has a first, and any number of later ones, and then the last MMA with V.
      const auto first_step = [&](const Val<u32>& step) {
        start_scores(k_receiver.receive());
        await_products(k);
        const OnlineSoftmax::Correction correction = weigh(step);
        if (bits) softmax.correct(results.of_warp(), correction);
        round_weights();
      };
      // The softmax of one step overlaps this consumer's product for the step before, and then,
      // because they take turns, the other consumers' products.
      const auto later_step = [&](const Val<u32>& step) {
        const Stage stage = k_receiver.receive();
        // The consumers cannot meet while one has its turn.
        std::optional<AsyncTile> values;
        if (has_head) values.emplace(receive_values(step - 1, false));
        consumer.await_turn(takes_turns);
        start_scores(stage);
        results.start_product(weights, values ? *values : receive_values(step - 1, false),
                              Update::Add);
        consumer.pass_turn(takes_turns);
        await_products(k, 1);
        const OnlineSoftmax::Correction correction = weigh(step);
        await_products(k);
        v_receiver.release();
        softmax.correct(results.of_warp(), correction);
        round_weights();
      };

      if (bits) {
        const auto is_seen = [&](const Val<u32>& step) {
          return consumer.any(bits->ask(own, work.first_key(tile, step)));
        };
        const auto end_run = [&](const Val<u32>& last) {
          results.start_product(weights, receive_values(last, true), Update::Add);
          await_products(k);
          v_receiver.release();
        };
        const auto skip = [&](const Val<u32>& step) {
          k_receiver.receive();
          k_receiver.release();
          receive_values(step, true);
          v_receiver.release();
        };
        visit_runs(k, tile.steps, {is_seen, first_step, later_step, end_run, skip});
        q_receiver.release();
      } else {
        first_step(constant<u32>(0));
        k.for_(1, tile.steps, 1, later_step);
        q_receiver.release();
        results.start_product(weights, receive_values(tile.steps - 1, true), Update::Add);
      }
      const Vals<f32> factors = finish_rows(results.of_warp(), own, softmax);
      if (!bits) {
        await_products(k);
        v_receiver.release();
      }
      results.of_warp() *= factors;
      if (writer) {
        writer->write(results, o.value().at(own.first_row, 0, {own.first_head, own.sequence.item}));
      } else {
        results.of_warp().store(own.rows_of(in.o).at(own.first_row, 0));
      }
    });
    consumer.await_turn(takes_turns & (consumer.index() == 0));
    if (writer) writer->close();
  };

  // The producer needs more to look up pages or sequences.
  const int registers = consumers == 3 ? 32 : spec.page_size != 0 || spec.packed ? 56 : 40;
  Roles{.producer = produce,
        .consumer = consume,
        .producer_registers = registers,
        .starts_early = true}
      .run(k);
}

}  // namespace

Kernel attend_with_wgmma(const AttentionSpec& spec, Target target) {
  const WgmmaAttentionTiling tiling = spec.schedule.wgmma.value();
  const std::vector<WgmmaAttentionTiling> all = wgmma_tilings(spec, target);
  if (std::find(all.begin(), all.end(), tiling) == all.end() || spec.schedule.processors < 1 ||
      spec.schedule.splits) {
    throw ArgumentError(
        fmt::format("attention: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k(entry_name(spec), target, Roles::block(tiling.rows / kRows), tiling.blocks);
  describe_problem(k, spec);
  k.describe(
      fmt::format("Tiles: {}, queries by keys; the scale must be positive", tiling_of(spec)));
  k.describe(fmt::format("Grid: x = any multiple of {}, at best one block for each multiprocessor",
                         tiling.blocks));
  attend(k, AttentionInputs{k, spec}, Shapes{spec});

  return k.finish([spec, tiling](const Call& call) {
    const u32 tiles = AttentionSizes::read(spec, call).tiles(tiling.rows * tiling.blocks, 1);
    return TileScheduler::grid(tiles, spec.schedule.processors, tiling.blocks);
  });
}

}  // namespace ptxgen::kernels
