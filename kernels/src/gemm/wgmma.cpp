// The GEMM for sm_90a. Blocks stay for the whole kernel. In each, one thread has TMA
// fill a ring of tiles, and two warpgroups multiply them and send the results back.
#include "gemm/wgmma.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/promotion.hpp"
#include "gemm/row_tiles.hpp"
#include "gemm/slab_writer.hpp"
#include "gemm/wgmma_schedule.hpp"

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
  WgmmaTiling tiling = spec.schedule.wgmma.value();

  int readers = tiling.ping_pong ? 1 : kConsumers;
  /// A consumer's part of C.
  Extent sums{tiling.rows / readers, tiling.cols};
  TileFormat a{spec.type, {tiling.rows, wgmma_depth(spec)}, layout_of(spec.trans_a)};
  TileFormat b{b_type(spec), {wgmma_depth(spec), tiling.cols}, layout_of(spec.trans_b)};
  /// Results leave in pieces, which spares shared memory for another stage. TMA takes them if it
  /// can, and slabs otherwise. Those of a tile for few rows go straight from registers.
  bool stores_directly = tiling.swapped || tiling.cols % 16 != 0;
  bool uses_tma = stores_by_tma(spec) && !stores_directly;
  int buffers = tiling.cols % 64 == 0 ? 2 : 1;
  int piece = buffers == 2 ? 64 : tiling.cols <= 128 ? tiling.cols : tiling.cols / 2;
  TileFormat c{output_type(spec), {WarpgroupSums::kRows, piece}};
  Extent slab{8, std::gcd(tiling.cols, 128)};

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
  const WgmmaTiling& tiling;

  int height = tiling.rows * tiling.blocks;
  RowTiles row_tiles{k, in, height};
  Val<u32> rows = row_tiles.count();
  Val<u32> cols = count_pieces(in.n, tiling.cols);
  Val<u32> in_item = rows * cols;
  Val<u32> steps = max(count_pieces(in.k, wgmma_depth(in.spec)), 1);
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

void multiply(Builder& k, const GemmInputs& in, const Shapes& shapes) {
  const WgmmaTiling& tiling = shapes.tiling;
  const MappedMatrices a(k, in.a, shapes.a);
  const MappedMatrices any_b(k, in.b, shapes.b, MappedMatrices::Reach::Cluster);
  // With so few rows, B is read only once.
  const MappedMatrices b =
      shapes.stores_directly ? any_b.evicted(MappedMatrices::Eviction::First) : any_b;
  std::optional<MappedMatrices> c;
  if (shapes.uses_tma) c.emplace(k, in.c, shapes.c);
  // The groups' offsets are read before the roles begin.
  if (in.offsets) k.await_earlier_kernel();
  const Work work{k, in, tiling};
  const Val<u32>& rounds = work.scheduler.rounds();

  Channel channel(k, "mbarriers", shapes.stages(k.target()), shapes.readers);
  const Channel::Tiles a_tiles = channel.tiles("a_tiles", shapes.a);
  const Channel::Tiles b_tiles = channel.tiles("b_tiles", shapes.b);

  const auto produce = [&] {
    Channel::Sender sender(channel);
    k.for_(0, rounds, 1, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      const Val<u32> first_step =
          select(tile.of_rows.has_product, tile.part * work.steps_of_part, work.steps);
      k.for_(0, work.steps_in(round), 1, [&](const Val<u32>& step) {
        const Val<u32> depth = (first_step + step) * wgmma_depth(in.spec);
        sender.send({{a_tiles, a.at(tile.row, depth, {tile.item})},
                     {b_tiles, b.at(depth, tile.col, {tile.of_rows.item_of_b})}});
      });
    });
    sender.close();
  };

  // Consumers either share out the rows of each tile, or play ping-pong with whole tiles: the one
  // multiplies while the other finishes its results.
  const auto consume = [&](const Consumer& consumer) {
    const Val<u32> zero = constant<u32>(0);
    const Val<u32> first_round = tiling.ping_pong ? consumer.index() : zero;
    const Val<u32> first_row = tiling.ping_pong ? zero : consumer.index() * shapes.sums.rows;
    Channel::Receiver receiver(channel);
    std::optional<TileWriter> writer;
    std::optional<SlabWriter> slabs;
    if (c) {
      writer.emplace(consumer, "c_tiles", shapes.c, shapes.buffers);
    } else if (!shapes.stores_directly) {
      slabs.emplace(k, shapes.slab, kConsumerWarps, k.warp_index() % kConsumerWarps);
    }
    WarpgroupSums sums(k, tiling.swapped ? Extent{tiling.cols, tiling.rows} : shapes.sums);
    RegisterTile transposed = sums.of_warp().transposed();
    std::optional<WarpgroupSums> partial;
    if (is_fp8(in.spec.type)) partial.emplace(k, shapes.sums);
    RegisterTile& own = tiling.swapped ? transposed : sums.of_warp();
    const auto start_step = [&](WarpgroupSums& into, WarpgroupSums::Update update) {
      const Stage stage = receiver.receive();
      const AsyncTile lhs = a_tiles[stage];
      const AsyncTile rhs = b_tiles[stage];
      tiling.swapped ? into.start_product(rhs.transposed(), 0, lhs.transposed(), update)
                     : into.start_product(lhs, first_row, rhs, update);
    };
    // Each step's MMAs start before the last step's have ended, and the final ones are left
    // running.
    const auto overlap_steps = [&](const Val<u32>& round) {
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
        await_products(k);
        receiver.release();
        promotion.add(partial.value().of_warp(), factors);
      });
      promotion.finish();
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
      partial ? promote_steps(row, tile.col) : overlap_steps(round);
      if (tiling.ping_pong) consumer.pass_turn(round + 1 < rounds);

      // The last step hides the wait for the bias.
      const Epilogue epilogue(in, tile.item, tile.of_rows.end);
      const Vals<f32> bias = epilogue.prefetch_bias(own, tile.col);
      if (!partial) {
        await_products(k);
        receiver.release();
      }
      k.if_(work.is_part(round), [&] {
        const Val<u32> of_block = fma(tile.shared, tiling.blocks, k.cluster_rank());
        const Val<u32> meeting = of_block * shapes.readers + first_row / shapes.sums.rows;
        const auto has_row = [&](int i) { return row + own.row(i) < in.m; };
        k.continue_if(!in.split.value().add_up(own, has_row, meeting, tile.part, &consumer));
      });
      epilogue.apply(own, bias, row, tile.col);
      if (writer) writer->write(sums, c.value().at(row, tile.col, {tile.item}));
      if (slabs) slabs->write(own, SlabWriter::Sums::Finished, epilogue, row, tile.col);
      if (shapes.stores_directly) own.store(epilogue.c().at(row, tile.col));
    });
    if (writer) writer->close();
  };

  Roles{.producer = produce,
        .consumer = consume,
        .producer_registers = 40,
        .starts_early = !in.offsets}
      .run(k);
}

Split::Needs needs_of_split(const GemmSpec& spec, const Call& call) {
  const GemmSizes sizes = GemmSizes::read(spec, call);
  if (sizes.is_empty()) return {};
  const Shapes shapes{spec};
  const WgmmaTiling& tiling = shapes.tiling;
  const s64 parts = estimate(spec, spec.schedule, sizes).parts;
  const s64 blocks = Waves(tiling, sizes, spec.schedule.processors).in_last_wave * tiling.blocks;
  return {static_cast<u32>(parts), static_cast<std::size_t>(blocks * shapes.readers),
          static_cast<std::size_t>(blocks * parts * tiling.rows * tiling.cols)};
}

}  // namespace

Kernel multiply_with_wgmma(const GemmSpec& spec, Target target) {
  choose_variant(spec, target);  // which checks the types and alignments
  const Shapes shapes{spec};
  const WgmmaTiling tiling = shapes.tiling;
  const std::span<const WgmmaTiling> all = all_wgmma_tilings();
  if (!suits_wgmma(spec, target) || std::find(all.begin(), all.end(), tiling) == all.end() ||
      spec.schedule.processors < 1 || spec.schedule.vector_rows != 0) {
    throw ArgumentError(
        fmt::format("gemm: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k("gemm", target, Roles::block(kConsumers), tiling.blocks);
  describe_problem(k, spec);
  k.describe(fmt::format("Tiles: {}, {} deep in {} stages{}", tiling_of(spec), wgmma_depth(spec),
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
