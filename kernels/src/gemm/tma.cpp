// The GEMM that TMA feeds. Blocks stay for the whole kernel. In each, one thread has TMA fill a
// ring of tiles, and two warpgroups finish the results and send them back. They multiply too,
// unless the target has tensor memory: then a third role does, a tile ahead of them.
#include "gemm/tma.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/promotion.hpp"
#include "gemm/row_tiles.hpp"
#include "gemm/slab_writer.hpp"
#include "gemm/tma_schedule.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kConsumers = 2;
constexpr int kConsumerWarps = kConsumers * kWarpgroupSize / kWarpSize;
/// Enough bytes in flight to cover the memory's latency, however small the tiles.
constexpr int kMostStages = 8;
constexpr int kMostNarrowStages = 16;
/// The rows of C that the tiles of one band cover.
constexpr int kBandRows = 2048;

/// What follows from a tiling.
struct Shapes {
  const GemmSpec& spec;
  TmaTiling tiling = spec.schedule.tma.value();

  bool has_issuer = tiling.team == MmaAtom::Team::Thread;
  int depth = tma_depth(spec, tiling);
  int readers = tiling.ping_pong ? 1 : kConsumers;
  /// A consumer's part of C. Each has all the rows of tensor memory.
  Extent sums = has_issuer ? Extent{tiling.rows, tiling.cols / readers}
                           : Extent{tiling.rows / readers, tiling.cols};
  /// An MMA of a pair takes half of B from each block.
  int parts_of_b = has_issuer ? tiling.blocks : 1;
  TileFormat a{spec.type, {tiling.rows, depth}, layout_of(spec.trans_a)};
  TileFormat b{b_type(spec), {depth, tiling.cols / parts_of_b}, layout_of(spec.trans_b)};
  /// Results leave in pieces, which spares shared memory for another stage. TMA takes them if it
  /// can, and slabs otherwise. Those of a tile for few rows go straight from registers.
  bool stores_directly = tiling.swapped || tiling.cols % 16 != 0;
  bool uses_tma = stores_by_tma(spec) && !stores_directly;
  int buffers = tiling.cols % 64 == 0 ? 2 : 1;
  int piece = tiling.team != MmaAtom::Team::Warpgroup ? 32
              : buffers == 2                          ? 64
              : tiling.cols <= 128                    ? tiling.cols
                                                      : tiling.cols / 2;
  TileFormat c{output_type(spec), {has_issuer ? TensorTile::kRows : WarpgroupSums::kRows, piece}};
  Extent slab{8, std::gcd(sums.cols, tiling.team == MmaAtom::Team::Warpgroup ? 128 : 32)};

  int stages(Target target) const {
    const int of_results = uses_tma ? kConsumers * buffers * c.bytes()
                                    : kConsumerWarps * SlabWriter::format(slab).bytes();
    const int room = static_cast<int>(target.shared_bytes_per_block()) - AsyncTile::kAlignment -
                     of_results - RowTiles::shared_bytes(spec);
    return std::min(room / (a.bytes() + b.bytes()),
                    stores_directly ? kMostNarrowStages : kMostStages);
  }
};

/// The tiles of C, over the whole batch. The blocks of a pair take one each, the one below the
/// other, and so need the same tiles of B. With K split, the last wave's tiles come in parts.
struct Work {
  Builder& k;
  const GemmInputs& in;
  const TmaTiling& tiling;
  const RowTiles& row_tiles;

  int height = tiling.rows * tiling.blocks;
  Val<u32> rows = row_tiles.count();
  Val<u32> cols = count_pieces(in.n, tiling.cols);
  Val<u32> in_item = rows * cols;
  Val<u32> steps = max(count_pieces(in.k, tma_depth(in.spec, tiling)), 1);
  Val<u32> tiles = in_item * in.items;
  Val<u32> shared_tiles = in.split
                              ? tiles % std::max(in.spec.schedule.processors / tiling.blocks, 1)
                              : constant<u32>(0);
  Val<u32> whole_tiles = tiles - shared_tiles;
  Val<u32> parts = in.split ? in.split->parts() : constant<u32>(1);
  Val<u32> steps_of_part = in.split ? count_pieces(steps, parts) : steps;
  TileScheduler scheduler{k, whole_tiles + shared_tiles* parts};

  struct Tile {
    Val<u32> item;
    Val<u32> row;
    Val<u32> col;
    Val<u32> shared;  ///< its rank among the tiles that are in parts
    Val<u32> part;
    RowTiles::Tile of_rows;
  };

  Val<bool> is_part(const Val<u32>& round) const {
    return in.split ? scheduler.tile(round) >= whole_tiles : constant<bool>(false);
  }
  /// Those past the end of K add zeros.
  Val<u32> steps_in(const Val<u32>& round) const {
    return select(is_part(round), steps_of_part, steps);
  }

  Tile tile(const Val<u32>& round) const {
    const Val<u32> number = scheduler.tile(round);
    const Val<u32> whole = in.split ? min(number, whole_tiles) : number;
    const Vals<u32> share = unravel(in.split ? number - whole : constant<u32>(0), {parts});
    const Vals<u32> ranks = unravel(whole + share[0], {in_item});
    const TilePlace place = place_in_bands(ranks[1], rows, cols, kBandRows / height);
    const RowTiles::Tile own = row_tiles.find(place.row, ranks[0]);
    return {ranks[0],
            fma(k.cluster_rank(), tiling.rows, own.first),
            place.col * tiling.cols,
            share[0],
            share[1],
            own};
  }
};

/// Tensor memory for the sums of two tiles, so that the MMAs of one overlap the other's epilogue.
struct Accumulators {
  static constexpr int kStages = 2;

  Builder& k;
  int cols;
  TensorMemory memory{k, "tensor_memory", kStages* cols};
  Channel channel{k, "sum_mbarriers", kStages, kConsumers, Channel::Route::IssuerToConsumers};

  Accumulators(Builder& builder, int of_tile) : k(builder), cols(of_tile) {}
  TensorTile at(const TensorTile& all, const Stage& stage) const {
    return all.columns(stage.index * cols, cols);
  }
};

void multiply(Builder& k, const GemmInputs& in, const Shapes& shapes) {
  const TmaTiling& tiling = shapes.tiling;
  // It comes first, since the assembler spills what is live across an allocation.
  std::optional<Accumulators> accumulators;
  if (shapes.has_issuer) accumulators.emplace(k, tiling.cols);
  const MappedMatrices a(k, in.a, shapes.a);
  using enum MappedMatrices::Reach;
  const MappedMatrices any_b(k, in.b, shapes.b, shapes.has_issuer ? Block : Cluster);
  // With so few rows, B is read only once.
  const MappedMatrices b =
      shapes.stores_directly ? any_b.evicted(MappedMatrices::Eviction::First) : any_b;
  std::optional<MappedMatrices> c;
  if (shapes.uses_tma) c.emplace(k, in.c, shapes.c);
  // The groups' offsets are read before the roles begin.
  if (in.offsets) k.await_earlier_kernel();
  const RowTiles row_tiles(k, in, tiling.rows * tiling.blocks);
  // Blackwell's assembler spills what the roles share, so there each works it out for itself.
  std::optional<Work> shared_work;
  if (tiling.team == MmaAtom::Team::Warpgroup) shared_work.emplace(Work{k, in, tiling, row_tiles});
  const auto find_work = [&] {
    return shared_work ? *shared_work : Work{k, in, tiling, row_tiles};
  };
  const bool promotes = promotes_steps(in.spec, tiling);

  using enum Channel::Route;
  Channel channel(k, "mbarriers", shapes.stages(k.target()), accumulators ? 1 : shapes.readers,
                  accumulators ? TmaToIssuer : TmaToConsumers);
  const Channel::Tiles a_tiles = channel.tiles("a_tiles", shapes.a);
  const Channel::Tiles b_tiles = channel.tiles("b_tiles", shapes.b);

  const auto produce = [&] {
    const Work work = find_work();
    const Val<u32>& rounds = work.scheduler.rounds();
    Channel::Sender sender(channel);
    k.for_(0, rounds, 1, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      const Val<u32> first_step =
          select(tile.of_rows.has_product, tile.part * work.steps_of_part, work.steps);
      const Val<u32> col = tile.col + k.cluster_rank() % shapes.parts_of_b * shapes.b.extent.cols;
      k.for_(0, work.steps_in(round), 1, [&](const Val<u32>& step) {
        const Val<u32> depth = (first_step + step) * shapes.depth;
        sender.send({{a_tiles, a.at(tile.row, depth, {tile.item})},
                     {b_tiles, b.at(depth, col, {tile.of_rows.item_of_b})}});
      });
    });
    sender.close();
  };

  const auto issue = [&] {
    const Work work = find_work();
    const Val<u32>& rounds = work.scheduler.rounds();
    const TensorTile all = accumulators.value().memory.tile();
    Channel::Receiver receiver(channel);
    Channel::Sender sender(accumulators.value().channel);
    const auto hand_over = [&](const Val<u32>& steps) {
      const TensorTile sums = accumulators.value().at(all, sender.acquire());
      k.for_(0, steps, 1, [&](const Val<u32>& step) {
        k.no_unroll();
        const Stage stage = receiver.receive();
        sums.start_product(a_tiles[stage], 0, b_tiles[stage], step != 0);
        receiver.release();
      });
      sender.commit();
    };
    k.for_(0, promotes ? rounds * work.steps : rounds, 1, [&](const Val<u32>& round) {
      hand_over(promotes ? constant<u32>(1) : work.steps_in(round));
    });
  };

  // Consumers either share out each tile, or play ping-pong with whole tiles: the one
  // multiplies while the other finishes its results.
  const auto consume = [&](const Consumer& consumer) {
    const Work work = find_work();
    const Val<u32>& rounds = work.scheduler.rounds();
    const Val<u32> zero = constant<u32>(0);
    const Val<u32> first_round = tiling.ping_pong ? consumer.index() : zero;
    const Val<u32> share = tiling.ping_pong ? zero : consumer.index();
    const Val<u32> first_row = accumulators ? zero : share * shapes.sums.rows;
    const Val<u32> first_col = accumulators ? share * shapes.sums.cols : zero;
    Channel::Receiver receiver(accumulators ? accumulators->channel : channel);
    std::optional<TensorTile> held;
    if (accumulators) held.emplace(accumulators->memory.tile());
    std::optional<TileWriter> writer;
    std::optional<SlabWriter> slabs;
    if (c) {
      writer.emplace(consumer, "c_tiles", shapes.c, shapes.buffers);
    } else if (!shapes.stores_directly) {
      slabs.emplace(k, shapes.slab, kConsumerWarps, k.warp_index() % kConsumerWarps);
    }
    const auto make_sums = [&] {
      if (held) return held->columns(0, shapes.sums.cols).registers();
      return WarpgroupSums(k, tiling.swapped ? Extent{tiling.cols, tiling.rows} : shapes.sums);
    };
    WarpgroupSums sums = make_sums();
    RegisterTile transposed = sums.of_warp().transposed();
    std::optional<WarpgroupSums> partial;
    if (promotes) partial.emplace(make_sums());
    RegisterTile& own = tiling.swapped ? transposed : sums.of_warp();
    const auto start_step = [&](WarpgroupSums& into, WarpgroupSums::Update update) {
      if (held) return;
      const Stage stage = receiver.receive();
      const AsyncTile lhs = a_tiles[stage];
      const AsyncTile rhs = b_tiles[stage];
      tiling.swapped ? into.start_product(rhs.transposed(), 0, lhs.transposed(), update)
                     : into.start_product(lhs, first_row, rhs, update);
    };
    const auto await_sums = [&](WarpgroupSums& into) {
      if (held) {
        const TensorTile whole = accumulators.value().at(*held, receiver.receive());
        whole.columns(first_col, shapes.sums.cols).load(into);
      } else {
        await_products(k);
      }
      receiver.release();
    };
    // Each step's MMAs start before the last step's have ended, and the final ones are left
    // running.
    const auto overlap_steps = [&](const Val<u32>& round) {
      if (held) return;
      k.for_(1, work.steps_in(round), 1, [&](const Val<u32>& /*step*/) {
        start_step(sums, WarpgroupSums::Update::Add);
        await_products(k, 1);
        receiver.release();
      });
    };
    // While one consumer promotes a step, the other has the tensor cores.
    const auto promote_steps = [&](const Val<u32>& row, const Val<u32>& col) {
      own.clear();
      Promotion promotion(in, own, row, col);
      k.for_(0, work.steps, 1, [&](const Val<u32>& step) {
        k.no_unroll();
        const Vals<f32> factors = promotion.factors(step);
        start_step(partial.value(), WarpgroupSums::Update::Replace);
        await_sums(partial.value());
        promotion.add(partial.value().of_warp(), factors);
      });
    };

    k.for_(first_round, rounds, kConsumers / shapes.readers, [&](const Val<u32>& round) {
      if (tiling.ping_pong) {
        receiver.skip(select(round == 0, 0U, work.steps_in(round - 1)));
        consumer.await_turn(round != 0);
      }
      if (!partial) start_step(sums, WarpgroupSums::Update::Replace);
      // Only the epilogue needs the tile's place, so its divisions wait until an MMA hides them.
      const Work::Tile tile = work.tile(round);
      const Val<u32> row = tile.row + first_row;
      const Val<u32> col = tile.col + first_col;
      partial ? promote_steps(row, col) : overlap_steps(round);
      if (tiling.ping_pong) consumer.pass_turn(round + 1 < rounds);

      // The last step hides the wait for the bias.
      const Epilogue epilogue(in, tile.item, tile.of_rows.end);
      const Vals<f32> bias = epilogue.prefetch_bias(own, col);
      if (!partial) await_sums(sums);
      Promotion(in, own, row, col).finish();
      k.if_(work.is_part(round), [&] {
        const Val<u32> of_block = fma(tile.shared, tiling.blocks, k.cluster_rank());
        const Val<u32> meeting = of_block * shapes.readers + share;
        const auto has_row = [&](int i) { return row + own.row(i) < in.m; };
        k.continue_if(!in.split.value().add_up(own, has_row, meeting, tile.part, &consumer));
      });
      epilogue.apply(own, bias, row, col);
      if (writer) writer->write(sums, c.value().at(row, col, {tile.item}));
      if (slabs) slabs->write(own, SlabWriter::Sums::Finished, epilogue, row, col);
      if (shapes.stores_directly) own.store(epilogue.c().at(row, col));
    });
    if (writer) writer->close();
  };

  Roles{.producer = produce,
        .consumer = consume,
        .producer_registers = 40,
        .starts_early = !in.offsets,
        .issuer = accumulators ? Builder::Body(issue) : nullptr}
      .run(k);
  if (accumulators) accumulators->memory.close();
}

Split::Needs needs_of_split(const GemmSpec& spec, const Call& call) {
  const GemmSizes sizes = GemmSizes::read(spec, call);
  if (sizes.is_empty()) return {};
  const Shapes shapes{spec};
  const TmaTiling& tiling = shapes.tiling;
  const s64 parts = estimate(spec, spec.schedule, sizes).parts;
  const s64 blocks = Waves(tiling, sizes, spec.schedule.processors).in_last_wave * tiling.blocks;
  return {static_cast<u32>(parts), static_cast<std::size_t>(blocks * shapes.readers),
          static_cast<std::size_t>(blocks * parts * tiling.rows * tiling.cols)};
}

}  // namespace

Kernel multiply_with_tma(const GemmSpec& spec, Target target) {
  choose_variant(spec, target);  // which checks the types and alignments
  const Shapes shapes{spec};
  const TmaTiling tiling = shapes.tiling;
  const std::span<const TmaTiling> all = all_tma_tilings(target);
  if (!suits_tma(spec, target) || std::find(all.begin(), all.end(), tiling) == all.end() ||
      spec.schedule.processors < 1 || spec.schedule.vector_rows != 0) {
    throw ArgumentError(
        fmt::format("gemm: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k("gemm", target, Roles::block(kConsumers), tiling.blocks);
  describe_problem(k, spec);
  k.describe(fmt::format("Tiles: {}, {} deep in {} stages{}", tiling_of(spec), shapes.depth,
                         shapes.stages(target), spec.reads_c ? "" : "; beta must be 0"));
  k.describe(fmt::format("Grid: x = any multiple of {}, at best one block for each multiprocessor",
                         tiling.blocks));
  multiply(k, GemmInputs{k, spec}, shapes);

  Kernel kernel = k.finish([spec, tiling](const Call& call) {
    const GemmSizes sizes = GemmSizes::read(spec, call);
    if (sizes.is_empty()) return Dim3{0};
    const Waves waves(tiling, sizes, spec.schedule.processors);
    const s64 parts = spec.schedule.splits ? call.get<s64>("splits") : 1;
    return TileScheduler::grid(static_cast<u32>(waves.tiles + waves.in_last_wave * (parts - 1)),
                               spec.schedule.processors, tiling.blocks);
  });
  if (!spec.schedule.splits) return kernel;
  return Split::supply(std::move(kernel),
                       [spec](const Call& call) { return needs_of_split(spec, call); });
}

}  // namespace ptxgen::kernels
