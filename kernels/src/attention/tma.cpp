#include "attention/tma.hpp"

#include "attention/tma_feed.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {

// Each tile of Q is read once, and each of K and V for many of those.
using enum MappedMatrices::Eviction;

Feed::Feed(const AttentionInputs& in, const TmaShapes& shapes)
    : in_(in),
      shapes_(shapes),
      q_(MappedMatrices(in.in, in.q, shapes.q).evicted(First)),
      k_(map_cache(in.k, shapes.k)),
      v_(map_cache(in.v, shapes.v)) {
  if (const auto piece = shapes.piece_of_results(in.in.target())) o_.emplace(in.in, in.o, *piece);
}

MappedMatrices Feed::map_cache(const View& cache, const TileFormat& tile) const {
  return MappedMatrices(in_.in, cache, {tile.element, {shapes_.box, tile.extent.cols}},
                        MappedMatrices::Reach::Cluster)
      .evicted(Last);
}

Channel Feed::make_channel(detail::Text name, int stages) const {
  if (shapes_.has_issuer) return {in_.in, name, stages, 1, Channel::Route::TmaToIssuer};
  return {in_.in, name, stages, shapes_.consumers};
}

/// K runs one step ahead of V, as the MMAs do.
void Feed::produce() const {
  Builder& k = in_.in;
  const TmaWork work{in_, shapes_};
  Channel::Sender q_sender(q_channel);
  Channel::Sender k_sender(k_channel);
  Channel::Sender v_sender(v_channel);
  k.for_(0, work.scheduler.rounds(), 1, [&](const Val<u32>& round) {
    const TmaWork::Tile tile = work.tile(round);
    const QueryTile& queries = tile.queries;
    k.continue_if(queries.is_empty());
    const auto send_queries = [&] {
      q_sender.send({{q_tiles, q_.at(queries.sequence.first_query + queries.first_row, 0,
                                     {queries.first_head, queries.sequence.item})}});
    };
    k.for_(0, tile.steps + 1, 1, [&](const Val<u32>& step) {
      k.if_(step < tile.steps, [&] { k_sender.send({{k_tiles, work.windows(k_, tile, step)}}); });
      k.if_(step == 0, send_queries, [&] {
        v_sender.send({{v_tiles, work.windows(v_, tile, step - 1)}});
      });
    });
  });
  for (Channel::Sender* sender : {&q_sender, &k_sender, &v_sender}) sender->close();
}

std::optional<TileWriter> Feed::make_writer(const Consumer& consumer) const {
  if (!o_) return std::nullopt;
  return std::optional<TileWriter>(std::in_place, consumer, "o_tiles", o_->format());
}

void Feed::write(std::optional<TileWriter>& writer, WarpgroupSums& results,
                 const QueryTile& own) const {
  if (!writer) return results.of_warp().store(own.rows_of(in_.o).at(own.first_row, 0));
  writer->write(results, o_.value().at(own.first_row, 0, {own.first_head, own.sequence.item}));
}

void Feed::run(const std::function<void(const Consumer&)>& consumer,
               const Builder::Body& issuer) const {
  // The producer needs more to look up pages or sequences, and an issuer for its descriptors.
  const int usual = in_.spec.page_size != 0 || in_.spec.packed ? 56 : 40;
  Roles{.producer = [this] { produce(); },
        .consumer = consumer,
        .producer_registers = issuer                   ? 88
                              : shapes_.consumers == 3 ? 32
                                                       : usual,
        .starts_early = true,
        .issuer = issuer}
      .run(in_.in);
}

Kernel attend_with_tma(const AttentionSpec& spec, Target target) {
  const TmaAttentionTiling tiling = spec.schedule.tma.value();
  const std::vector<TmaAttentionTiling> all = tma_tilings(spec, target);
  if (std::find(all.begin(), all.end(), tiling) == all.end() || spec.schedule.processors < 1 ||
      spec.schedule.splits) {
    throw ArgumentError(
        fmt::format("attention: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  const TmaShapes shapes{spec};
  Builder k(entry_name(spec), target, Roles::block(shapes.consumers), tiling.blocks);
  describe_problem(k, spec);
  k.describe(
      fmt::format("Tiles: {}, queries by keys; the scale must be positive", tiling_of(spec)));
  k.describe(fmt::format("Grid: x = any multiple of {}, at best one block for each multiprocessor",
                         tiling.blocks));
  (shapes.has_issuer ? attend_in_tensor_memory : attend_in_registers)(k, AttentionInputs{k, spec},
                                                                      shapes);

  return k.finish([spec, tiling](const Call& call) {
    const u32 tiles = AttentionSizes::read(spec, call).tiles(tiling.rows * tiling.blocks, 1);
    return TileScheduler::grid(tiles, spec.schedule.processors, tiling.blocks);
  });
}

}  // namespace ptxgen::kernels
