// The forward pass in tensor memory, after FlashAttention-4. Each of two consumers takes 128
// queries, and turns their scores into weights where they lie. The issuer serves them in turn, so
// one's softmax overlaps the other's MMAs.
#include "attention/tma_feed.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kConsumers = 2;
/// The columns of results that are corrected at a time.
constexpr int kPiece = 64;

/// One consumer's half of tensor memory.
struct Workspace {
  static constexpr int kColumns = TensorMemory::kMostColumns / kConsumers;

  Workspace(const TensorTile& all, const Val<u32>& consumer, const TmaShapes& shapes)
      : scores(all.columns(consumer * kColumns, shapes.tiling.keys)),
        results(all.columns(consumer * kColumns + kColumns / 2, shapes.v.extent.cols)) {}

  TensorTile scores;
  TensorTile results;
};

void clear_outside(Builder& k, const AsyncTile& values, const KeyRange& kept) {
  const int rows = values.format().extent.rows;
  const auto clear = [&](const Val<s32>& first, const Val<s32>& end) {
    k.if_(first < end, [&] {
      values.clear_rows(cast<u32>(first), cast<u32>(end));
      publish_stores(k);
    });
  };
  clear(constant<s32>(0), min(kept.begin, rows));
  clear(max(kept.end, 0), constant<s32>(rows));
}

void scale_rows(const TensorTile& results, const Vals<f32>& factors) {
  for (int col = 0; col < results.cols(); col += kPiece) {
    const TensorTile piece = results.columns(col, std::min(kPiece, results.cols() - col));
    WarpgroupSums sums = piece.registers();
    piece.load(sums);
    sums.of_warp() *= factors;
    piece.store(sums);
  }
}

}  // namespace

void attend_in_tensor_memory(Builder& k, const AttentionInputs& in, const TmaShapes& shapes) {
  const AttentionSpec& spec = in.spec;
  const TensorMemory memory(k, "tensor_memory", TensorMemory::kMostColumns);
  // Its stages are the consumers' workspaces. With one, a consumer gets a step's scores and the
  // results so far, and gives back that step's weights.
  const Channel turns(k, "turn_mbarriers", kConsumers, 1, Channel::Route::IssuerToConsumers);
  // With a mask_mod it also says whether it sees any of the next step, in an extra turn at first.
  std::optional<Shared<u32>> sees_next;
  if (spec.mask_mod) sees_next.emplace(k.shared<u32>("sees_next", kConsumers));
  const Feed feed(in, shapes);

  const auto issue = [&] {
    const TmaWork work{in, shapes};
    const TensorTile all = memory.tile();
    Channel::Receiver q_receiver(feed.q_channel);
    Channel::Receiver k_receiver(feed.k_channel);
    Channel::Receiver v_receiver(feed.v_channel);
    Channel::Sender sender(turns);
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const TmaWork::Tile tile = work.tile(round);
      k.continue_if(tile.queries.is_empty());
      std::vector<Var<bool>> has_weights;
      std::vector<Var<bool>> has_results;
      for (int i = 0; i < kConsumers; ++i) {
        has_weights.push_back(k.var<bool>(true));
        has_results.push_back(k.var<bool>(false));
      }
      q_receiver.receive();
      const auto values_of = [&](const Val<u32>& step, bool is_last) {
        const AsyncTile values = feed.v_tiles[v_receiver.receive()];
        if (const auto kept = work.kept_values(tile, step, is_last))
          clear_outside(k, values, *kept);
        return values;
      };
      const auto serve = [&](const std::optional<Stage>& keys,
                             const std::optional<AsyncTile>& values) {
        for (u32 i = 0; i < kConsumers; ++i) {
          const Workspace own(all, constant<u32>(i), shapes);
          const auto if_seen = [&](const Builder::Body& body) {
            sees_next ? k.if_(has_weights[i], body) : body();
          };
          sender.acquire();
          if (values) {
            if_seen([&] {
              own.results.start_product(own.scores, *values, has_results[i]);
              has_results[i] = true;
            });
          }
          if (keys) {
            if (sees_next) has_weights[i] = load(*sees_next + i) != 0;
            if_seen([&] {
              own.scores.start_product(feed.queries_beside(*keys), i * TensorTile::kRows,
                                       feed.k_tiles[*keys].transposed(), false);
            });
          }
          sender.commit();
        }
        if (keys) k_receiver.release();
        if (values) v_receiver.release();
      };

      if (sees_next) serve({}, {});
      serve(k_receiver.receive(), {});
      k.for_(1, tile.steps, 1, [&](const Val<u32>& step) {
        k.no_unroll();
        const Stage keys = k_receiver.receive();
        serve(keys, values_of(step - 1, false));
      });
      q_receiver.release();
      serve({}, values_of(tile.steps - 1, true));
    });
  };

  const auto consume = [&](const Consumer& consumer) {
    const TmaWork work{in, shapes};
    const Workspace held(memory.tile(), consumer.index(), shapes);
    std::optional<TileWriter> writer = feed.make_writer(consumer);
    Channel::Receiver receiver(turns);
    receiver.skip(consumer.index());
    const auto take_turn = [&](const Builder::Body& body) {
      receiver.receive();
      body();
      receiver.release();
      receiver.skip(kConsumers - 1);
    };
    k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const TmaWork::Tile tile = work.tile(round);
      k.continue_if(tile.queries.is_empty());
      const QueryTile own = tile.queries.part(consumer.index() * shapes.own_rows, shapes.own_rows);
      WarpgroupSums scores = held.scores.registers();
      OnlineSoftmax softmax(k, scores.of_warp().own_rows(), deferred_scale(in));
      auto has_results = k.var<bool>(false);
      auto is_seen = k.var<bool>(true);
      std::optional<MaskBits> bits;
      if (sees_next) bits.emplace(k, scores.of_warp());

      const auto look_at = [&](const Val<u32>& step) {
        is_seen = consumer.any(bits.value().ask(own, work.first_key(tile, step)));
        consumer.in_one_thread(
            [&] { store(sees_next.value() + consumer.index(), select(is_seen, 1U, 0U)); });
        k.warp_barrier();
      };
      const auto weigh = [&](const Val<u32>& step) {
        held.scores.load(scores);
        cap_scores(scores.of_warp(), in);
        mask_scores(scores.of_warp(), own, work.first_key(tile, step), bits);
        const OnlineSoftmax::Correction correction = softmax.weigh(scores.of_warp());
        held.scores.store(scores, spec.type);
        k.if_(correction.is_needed & has_results,
              [&] { scale_rows(held.results, correction.factors); });
        has_results = true;
      };

      if (bits) take_turn([&] { look_at(constant<u32>(0)); });
      k.for_(0, tile.steps, 1, [&](const Val<u32>& step) {
        k.no_unroll();
        take_turn([&] {
          if (!bits) return weigh(step);
          k.if_(is_seen, [&] { weigh(step); });
          k.if_(step + 1 < tile.steps, [&] { look_at(step + 1); });
        });
      });
      const Vals<f32> factors = finish_rows(scores.of_warp(), own, softmax);
      WarpgroupSums results = held.results.registers();
      take_turn([&] {
        k.if_(bits ? Val<bool>(has_results) : constant<bool>(true),
              [&] { held.results.load(results); });
      });
      results.of_warp() *= factors;
      feed.write(writer, results, own);
    });
    if (writer) writer->close();
  };

  feed.run(consume, issue);
  memory.close();
}

}  // namespace ptxgen::kernels
