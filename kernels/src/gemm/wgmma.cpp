// The GEMM for sm_90a. Blocks stay for the whole kernel. In each, one thread has the copy engine
// fill a ring of tiles, and two warpgroups multiply them and send the results back.
#include "gemm/wgmma.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/inputs.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kConsumers = 2;
constexpr int kMostStages = 8;
/// The rows of C that the tiles of one band cover.
constexpr int kBandRows = 2048;

/// What follows from a tiling.
struct Shapes {
  const GemmSpec& spec;
  WgmmaTiling tiling = spec.wgmma.value();

  int readers = tiling.ping_pong ? 1 : kConsumers;
  Extent sums{tiling.rows / readers, tiling.cols};
  TileFormat a{spec.type, {tiling.rows, kWgmmaDepth}, layout_of(spec.trans_a)};
  TileFormat b{spec.type, {kWgmmaDepth, tiling.cols}, layout_of(spec.trans_b)};
  /// Results leave in pieces, which spares shared memory for another stage.
  TileFormat c{output_type(spec), {WarpgroupSums::kRows, std::gcd(tiling.cols, 128)}};

  int stages(Target target) const {
    const int room = static_cast<int>(target.shared_bytes_per_block()) - AsyncTile::kAlignment -
                     kConsumers * c.bytes();
    return std::min(room / (a.bytes() + b.bytes()), kMostStages);
  }
};

/// The tiles of C, over the whole batch. The blocks of a pair take one each, the one below the
/// other, and so need the same tiles of B.
struct Work {
  Builder& k;
  const Inputs& in;
  const WgmmaTiling& tiling;

  int height = tiling.rows * tiling.blocks;
  Val<u32> rows = count_pieces(in.m, height);
  Val<u32> cols = count_pieces(in.n, tiling.cols);
  Val<u32> in_item = rows * cols;
  Val<u32> steps = max(count_pieces(in.k, kWgmmaDepth), 1);
  TileScheduler scheduler{k, in_item* in.batch};

  struct Tile {
    Val<u32> item;
    Val<u32> row;
    Val<u32> col;
  };

  Tile tile(const Val<u32>& round) const {
    const Vals<u32> ranks = unravel(scheduler.tile(round), {in_item});
    const TilePlace place = place_in_bands(ranks[1], rows, cols, kBandRows / height);
    return {ranks[0], fma(place.row, height, k.cluster_rank() * tiling.rows),
            place.col * tiling.cols};
  }
};

/// A thread's columns of the bias, as pairs. They are fetched ahead of the products, which hide
/// the wait.
Vals<u32> load_bias(const Inputs& in, const Accumulator& sums, const Val<u32>& first_col) {
  Vals<u32> pairs;
  if (!in.bias) return pairs;
  const Val<u32> own_col = first_col + sums.first_own_col();
  const Val<s32> cols_left = cast<s32>(in.n - own_col);
  const Global<u32> own = in.bias->advanced(own_col, size_of(in.spec.type)).as<u32>();
  for (int j = 0; j < sums.own_cols(); j += 2) {
    const int col = Accumulator::col_step(j);
    pairs.push_back(load_if(cols_left > col, own + col / 2, 0));
  }
  return pairs;
}

Val<f32> finish(const Inputs& in, const Var<f32>& sum, const Vals<u32>& bias, int j) {
  if (!in.bias) return activate(in.spec.activation, in.alpha * sum);
  const auto [even, odd] = unpack(output_type(in.spec), bias[static_cast<std::size_t>(j / 2)]);
  return activate(in.spec.activation, fma(in.alpha, sum, j % 2 == 0 ? even : odd));
}

void multiply(Builder& k, const Inputs& in, const Shapes& shapes) {
  const WgmmaTiling& tiling = shapes.tiling;
  const auto stored = [&](Matrix which) {
    return [spec = in.spec, which](const Call& call) { return stored_matrices(spec, call, which); };
  };
  const MappedMatrices a(k, "a_map", shapes.a, 1, stored(Matrix::A));
  const MappedMatrices b(k, "b_map", shapes.b, 1, stored(Matrix::B),
                         MappedMatrices::Reach::Cluster);
  const MappedMatrices c(k, "c_map", shapes.c, 1, stored(Matrix::C));
  const Work work{k, in, tiling};
  const Val<u32>& rounds = work.scheduler.rounds();

  Channel channel(k, "mbarriers", shapes.stages(k.target()), shapes.readers);
  const Channel::Tiles a_tiles = channel.tiles("a_tiles", shapes.a);
  const Channel::Tiles b_tiles = channel.tiles("b_tiles", shapes.b);

  const auto produce = [&] {
    Channel::Sender sender(channel);
    k.for_(0, rounds, 1, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      const Val<u32> of_a = select(in.stride_a == 0, 0U, tile.item);
      const Val<u32> of_b = select(in.stride_b == 0, 0U, tile.item);
      k.for_(0, work.steps, 1, [&](const Val<u32>& step) {
        const Val<u32> depth = step * kWgmmaDepth;
        sender.send(
            {{a_tiles, a.at(tile.row, depth, {of_a})}, {b_tiles, b.at(depth, tile.col, {of_b})}});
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
    TileWriter writer(consumer, "c_tiles", shapes.c);
    WarpgroupSums sums(k, shapes.sums);
    const auto start_step = [&](WarpgroupSums::Update update) {
      const Stage stage = receiver.receive();
      const AsyncTile lhs = a_tiles[stage];
      sums.start_product(lhs, first_row, b_tiles[stage], update);
    };

    k.for_(first_round, rounds, kConsumers / shapes.readers, [&](const Val<u32>& round) {
      const Work::Tile tile = work.tile(round);
      const Vals<u32> bias = load_bias(in, sums.of_warp(), tile.col);
      if (tiling.ping_pong) {
        receiver.skip(select(round == 0, 0U, work.steps));
        consumer.await_turn(round != 0);
      }
      start_step(WarpgroupSums::Update::Replace);
      k.for_(1, work.steps, 1, [&](const Val<u32>& /*step*/) {
        start_step(WarpgroupSums::Update::Add);
        await_products(k, 1);
        receiver.release();
      });
      if (tiling.ping_pong) consumer.pass_turn(round + 1 < rounds);
      await_products(k);
      receiver.release();

      const auto result = [&](int i, int j) {
        return finish(in, sums.of_warp().own(i, j), bias, j);
      };
      writer.write(sums, result, c.at(tile.row + first_row, tile.col, {tile.item}));
    });
    writer.close();
  };

  Roles{.producer = produce, .consumer = consume, .producer_registers = 40, .starts_early = true}
      .run(k);
}

}  // namespace

std::span<const WgmmaTiling> all_wgmma_tilings() {
  static constexpr WgmmaTiling kAll[] = {
      {128, 256, false, 2}, {128, 256, false, 1}, {128, 192, false, 2},
      {128, 128, true, 2},  {128, 128, true, 1},  {128, 128, false, 1},
      {64, 128, true, 1},   {64, 64, true, 1},    {64, 32, true, 1}};
  return kAll;
}

s64 count_tiles(const WgmmaTiling& tiling, const GemmCall& call) {
  return blocks_in("gemm", {ceil_div(call.m, s64{tiling.rows} * tiling.blocks),
                            ceil_div<s64>(call.n, tiling.cols), call.batch});
}

Kernel multiply_with_wgmma(const GemmSpec& spec, Target target) {
  const Shapes shapes{spec};
  const WgmmaTiling tiling = shapes.tiling;
  const std::span<const WgmmaTiling> all = all_wgmma_tilings();
  if (!suits_wgmma(spec, target) || std::find(all.begin(), all.end(), tiling) == all.end() ||
      spec.processors < 1 || spec.vector_rows != 0 || spec.split_for != 0) {
    throw ArgumentError(
        fmt::format("gemm: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k("gemm", target, Roles::block(kConsumers), tiling.blocks);
  describe_problem(k, spec);
  k.describe(fmt::format("Tiles: {}, {} deep in {} stages; beta must be 0", tiling_of(spec),
                         kWgmmaDepth, shapes.stages(target)));
  k.describe(fmt::format("Grid: x = any multiple of {}, at best one block for each multiprocessor",
                         tiling.blocks));
  multiply(k, Inputs{k, spec}, shapes);

  return k.finish([spec, tiling](const Call& call) {
    if (!check_call(spec, call)) return Dim3{0};
    const GemmCall plain = read_call(spec, call);
    if (!suits_wgmma(spec, plain)) {
      throw ArgumentError(
          "gemm: this kernel needs a beta of 0, sizes from 1 to 2^30 and strides below 2^40 bytes; "
          "generate one with fit()");
    }
    return TileScheduler::grid(static_cast<u32>(count_tiles(tiling, plain)), spec.processors,
                               tiling.blocks);
  });
}

}  // namespace ptxgen::kernels
