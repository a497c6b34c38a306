// FlashAttention-3's forward pass, for sm_90a. Blocks stay for the whole kernel. In each, one
// thread has the copy engine fetch Q, K and V, and each of two or three warpgroups takes 64
// queries.
#include "attention/wgmma.hpp"

#include <algorithm>
#include <cmath>
#include <ptxgen/kernels/online_softmax.hpp>

#include "attention/query_tiles.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

using Update = WarpgroupSums::Update;

constexpr int kRows = WarpgroupSums::kRows;
constexpr int kStages = 2;

/// Makes the scores that a row does not see -∞. Few tiles have any.
void mask(WarpgroupSums& sums, const QueryTiles& work, const Val<u32>& first_row,
          const Val<u32>& first_key) {
  Accumulator& scores = sums.of_warp();
  const Val<s32> tile_end = cast<s32>(first_key + work.tiling.keys);
  work.k.if_(tile_end > work.keys_seen_by(first_row), [&] {
    const Val<s32> own_key = cast<s32>(first_key + scores.first_own_col());
    for (int i = 0; i < scores.own_rows(); ++i) {
      const Val<s32> end = work.keys_seen_by(first_row + sums.own_row(i)) - own_key;
      for (int j = 0; j < scores.own_cols(); ++j)
        scores.own(i, j) = select(end > Accumulator::col_step(j), scores.own(i, j), -INFINITY);
    }
  });
}

/// Returns what to multiply each own row by, and stores its log-sum-exp if that is wanted.
Vals<f32> finish_rows(OnlineSoftmax& softmax, WarpgroupSums& results, const QueryTiles& work,
                      const QueryTiles::Tile& tile, const Val<u32>& first_row) {
  const Inputs& in = work.in;
  Vals<f32> reciprocals;
  for (int i = 0; i < results.of_warp().own_rows(); ++i) {
    const OnlineSoftmax::Total total = softmax.finish(i);
    reciprocals.push_back(total.reciprocal);
    if (!in.log_sum_exp) continue;
    const Val<u32> query = first_row + results.own_row(i);
    const Val<bool> is_first_lane = results.of_warp().first_own_col() == 0;
    const Val<bool> stores = is_first_lane & (query < in.queries);
    const Val<u32> rank = fma(fma(tile.item, work.heads, tile.head), in.queries, query);
    store_if(stores, *in.log_sum_exp + rank, total.log_sum_exp);
  }
  return reciprocals;
}

MappedMatrices map_heads(Builder& k, const char* name, const AttentionSpec& spec, Extent tile,
                         AttentionOperand AttentionCall::*operand) {
  return {k, name, {spec.type, tile}, 2, [spec, operand](const Call& call) {
            return CheckedCall::read(spec, call).stored_matrices(spec, operand);
          }};
}

void attend(Builder& k, const Inputs& in, const WgmmaAttentionTiling& tiling) {
  const AttentionSpec& spec = in.spec;
  const int width = spec.head_dim;
  const int consumers = tiling.rows / kRows;
  const MappedMatrices q = map_heads(k, "q_map", spec, {tiling.rows, width}, &AttentionCall::q);
  const MappedMatrices keys = map_heads(k, "k_map", spec, {tiling.keys, width}, &AttentionCall::k);
  const MappedMatrices v = map_heads(k, "v_map", spec, {tiling.keys, width}, &AttentionCall::v);
  const MappedMatrices o = map_heads(k, "o_map", spec, {kRows, tiling.out_cols}, &AttentionCall::o);
  const QueryTiles work{k, in, tiling};

  Channel q_channel(k, "q_mbarriers", 1, consumers);
  Channel k_channel(k, "k_mbarriers", kStages, consumers);
  Channel v_channel(k, "v_mbarriers", kStages, consumers);
  const Channel::Tiles q_tiles = q_channel.tiles("q_tile", q.format());
  const Channel::Tiles k_tiles = k_channel.tiles("k_tiles", keys.format());
  const Channel::Tiles v_tiles = v_channel.tiles("v_tiles", v.format());

  // K runs one step ahead of V, as the consumers do.
  const auto produce = [&] {
    Channel::Sender q_sender(q_channel);
    Channel::Sender k_sender(k_channel);
    Channel::Sender v_sender(v_channel);
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const QueryTiles::Tile tile = work.tile(round);
      const Vals<u32> cache{tile.head / spec.group, tile.item};
      k.for_(0, tile.steps + 1, 1, [&](const Val<u32>& step) {
        const Val<u32> key = step * tiling.keys;
        k.if_(step < tile.steps, [&] { k_sender.send({{k_tiles, keys.at(key, 0, cache)}}); });
        k.if_(
            step == 0,
            [&] {
              q_sender.send({{q_tiles, q.at(tile.row, 0, {tile.head, tile.item})}});
            },
            [&] {
              v_sender.send({{v_tiles, v.at(key - tiling.keys, 0, cache)}});
            });
      });
    });
  };

  const auto consume = [&](const Consumer& consumer) {
    Channel::Receiver q_receiver(q_channel);
    Channel::Receiver k_receiver(k_channel);
    Channel::Receiver v_receiver(v_channel);
    TileWriter writer(consumer, "o_tiles", o.format());
    const Val<u32> own_rows = consumer.index() * kRows;

    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const QueryTiles::Tile tile = work.tile(round);
      const Val<u32> first_row = tile.row + own_rows;
      WarpgroupSums scores(k, {kRows, tiling.keys});
      WarpgroupSums results(k, {kRows, width});
      OnlineSoftmax softmax(k, scores.of_warp().own_rows(), in.scale);
      std::vector<Fragment> weights;
      for (int key = 0; key < tiling.keys; key += Fragment::kDepth)
        weights.emplace_back(k, Fragment::Side::A, spec.type, scores.of_warp().extent().rows);
      const AsyncTile queries = q_tiles[q_receiver.receive()];

      const auto start_scores = [&](const Stage& stage) {
        scores.start_product(queries, own_rows, k_tiles[stage].transposed(), Update::Replace);
      };
      const auto start_results = [&] {
        results.start_product(weights, v_tiles[v_receiver.receive()], Update::Add);
      };
      const auto weigh = [&](const Val<u32>& step) {
        k_receiver.release();
        mask(scores, work, first_row, step * tiling.keys);
        return softmax.weigh(scores.of_warp());
      };
      const auto round_weights = [&] {
        for (std::size_t i = 0; i < weights.size(); ++i)
          weights[i].take(scores.of_warp(), static_cast<int>(i) * Fragment::kDepth);
      };

      start_scores(k_receiver.receive());
      await_products(k);
      weigh(constant<u32>(0));
      round_weights();

      // The softmax of one step overlaps this consumer's product for the step before, and then,
      // because they take turns, the other consumers' products.
      k.for_(1, tile.steps, 1, [&](const Val<u32>& step) {
        const Stage stage = k_receiver.receive();
        const Val<bool> is_first = consumer.index() == 0;
        consumer.await_turn(!(is_first & (step == 1)));
        start_scores(stage);
        start_results();
        const Val<bool> is_last = consumer.index() == consumers - 1;
        consumer.pass_turn(!(is_last & (step + 1 == tile.steps)));
        await_products(k, 1);
        const OnlineSoftmax::Correction correction = weigh(step);
        await_products(k);
        v_receiver.release();
        softmax.correct(results.of_warp(), correction);
        round_weights();
      });
      q_receiver.release();

      start_results();
      const Vals<f32> reciprocals = finish_rows(softmax, results, work, tile, first_row);
      await_products(k);
      v_receiver.release();
      const auto result = [&](int i, int j) {
        return results.of_warp().own(i, j) * reciprocals[static_cast<std::size_t>(i)];
      };
      writer.write(results, result, o.at(first_row, 0, {tile.head, tile.item}));
    });
    writer.close();
  };

  const int registers = consumers == 2 ? 40 : 32;
  Roles{.producer = produce,
        .consumer = consume,
        .producer_registers = registers,
        .starts_early = true}
      .run(k);
}

}  // namespace

Kernel attend_with_wgmma(const AttentionSpec& spec, Target target) {
  const WgmmaAttentionTiling tiling = spec.wgmma.value();
  const std::span<const WgmmaAttentionTiling> all = wgmma_tilings(spec, target);
  if (std::find(all.begin(), all.end(), tiling) == all.end() || spec.processors < 1 ||
      spec.group < 1 || spec.split_for != 0) {
    throw ArgumentError(
        fmt::format("attention: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k(entry_name(spec), target, Roles::block(tiling.rows / kRows));
  describe_problem(k, spec);
  k.describe(
      fmt::format("Tiles: {}, queries by keys; the scale must be positive", tiling_of(spec)));
  k.describe("Grid: any x, at best one block for each multiprocessor");
  attend(k, Inputs{k, spec}, tiling);

  return k.finish([spec, tiling](const Call& call) {
    const CheckedCall checked = CheckedCall::read(spec, call);
    if (checked.is_empty()) return Dim3{0};
    if (!suits_wgmma(spec, checked)) {
      throw ArgumentError(
          "attention: this kernel needs keys, a positive scale, and strides above 0 and below 2^40 "
          "bytes; generate one with fit()");
    }
    return TileScheduler::grid(checked.tiles(tiling.rows), spec.processors);
  });
}

}  // namespace ptxgen::kernels
