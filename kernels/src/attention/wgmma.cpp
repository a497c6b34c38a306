// FlashAttention-3's forward pass. Each of two or three warpgroups takes 64 queries, and keeps
// their scores and results in its registers.
#include "attention/tma_feed.hpp"

namespace ptxgen::kernels {
namespace {

using Update = WarpgroupSums::Update;

constexpr int kRows = WarpgroupSums::kRows;

/// The consumers together clear the rows of V outside `kept`.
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

}  // namespace

void attend_in_registers(Builder& k, const AttentionInputs& in, const TmaShapes& shapes) {
  const AttentionSpec& spec = in.spec;
  const TmaAttentionTiling& tiling = shapes.tiling;
  const Feed feed(in, shapes);

  const auto consume = [&](const Consumer& consumer) {
    const TmaWork work{in, shapes};
    Channel::Receiver q_receiver(feed.q_channel);
    Channel::Receiver k_receiver(feed.k_channel);
    Channel::Receiver v_receiver(feed.v_channel);
    std::optional<TileWriter> writer = feed.make_writer(consumer);
    const Val<u32> own_rows = consumer.index() * kRows;

    // The turns go round from tile to tile, so the main loop has no first and no last one.
    // Consumers that skip different steps cannot take turns.
    const Val<bool> takes_turns = constant<bool>(!spec.mask_mod);
    consumer.pass_turn(takes_turns & (consumer.index() == shapes.consumers - 1));
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const TmaWork::Tile tile = work.tile(round);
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
        const AsyncTile queries =
            spec.head_dim > 128 ? feed.queries_beside(stage) : feed.q_tiles[{constant<u32>(0)}];
        scores.start_product(queries, own_rows, feed.k_tiles[stage].transposed(), Update::Replace);
      };
      const auto receive_values = [&](const Val<u32>& step, bool is_last) {
        const AsyncTile values = feed.v_tiles[v_receiver.receive()];
        if (const auto kept = work.kept_values(tile, step, is_last))
          clear_outside(consumer, values, *kept);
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
        if (work.has_head()) values.emplace(receive_values(step - 1, false));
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
      feed.write(writer, results, own);
    });
    consumer.await_turn(takes_turns & (consumer.index() == 0));
    if (writer) writer->close();
  };

  feed.run(consume);
}

}  // namespace ptxgen::kernels
