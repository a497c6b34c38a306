// The linear kernel on the loop that TMA feeds, for sm_90a. Each consumer has half of a tile's
// weights, and decodes them into the registers that are its `wgmma`'s A. The tokens are N.
#include "linear/epilogue.hpp"
#include "linear/schedule.hpp"
#include "weights/decoder.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kHalf = WarpgroupSums::kRows;
/// The columns of one tile of x: 128 bytes, the widest swizzle.
constexpr int kDepth = 64;
/// So many tokens' sums leave at a time, which spares shared memory for the stages.
constexpr int kTokensAtOnce = 32;
constexpr int kMostStages = 8;

/// What follows from a spec.
struct Shapes {
  const LinearSpec& spec;

  const std::optional<WeightFormat>& format = spec.parts.front().format;
  int depth = slice_depth(spec);
  int steps = ceil_div(spec.depth, depth);
  int rows_in_line = format ? kStripRows : 1;
  TileFormat x{spec.type, {spec.schedule.tokens, kDepth}};

  TileFormat weights(int rows) const {
    return format ? TileFormat{Type::U64,
                               {rows / kStripRows, slice_bytes(spec) / 8},
                               Layout::RowMajor,
                               0}
                  : TileFormat{spec.type, {rows, kDepth}};
  }
  int stages(Target target) const {
    const int of_sums = kTokensAtOnce * (2 * kHalf + 4) * size_of(Type::F32);
    const int room =
        static_cast<int>(target.shared_bytes_per_block()) - 2 * AsyncTile::kAlignment - of_sums;
    const int stage =
        depth / kDepth * x.bytes() + round_up(weights(2 * kHalf).bytes(), AsyncTile::kAlignment);
    return std::min(room / stage, kMostStages);
  }
};

/// Decodes the warp's 16 rows for one tile of x.
void decode(Builder& k, const Shapes& shapes, const SharedTile& weights,
            const Val<u32>& first_strip, int first_run, std::vector<Fragment>& slices) {
  for (std::size_t lower = 0; lower < 2; ++lower) {
    const WeightDecoder<Packed, Space::Shared> decoder(
        k, shapes.format.value(), shapes.spec.type,
        weights.from(first_strip, 0).at(static_cast<int>(lower), 0), k.lane() / 4);
    for (std::size_t run = 0; run < slices.size() / 2; ++run) {
      const std::vector<Packed> pairs =
          decoder.pairs_of_run(first_run + static_cast<int>(run), k.lane() % 4);
      for (std::size_t i = 0; i < pairs.size(); ++i)
        slices[2 * run + i / 2].words()[i % 2 * 2 + lower] = pairs[i].word;
    }
  }
}

void finish(const Consumer& consumer, RegisterTile& sums, const SumsOfTile& staged,
            const LinearInputs& in, const FeatureTile& tile, const Val<u32>& first_token) {
  Builder& k = consumer.builder();
  const Val<u32> feature = fma(consumer.index(), kHalf, sums.row(0));
  const Shared<f32> own = staged.at(0, sums.col(0), feature);
  const AxisLayout& cols = sums.layout().cols;
  k.for_(0, min(in.of_x.tokens - first_token, cols.length()), kTokensAtOnce,
         [&](const Val<u32>& first) {
           k.no_unroll();
           consumer.barrier_with_all();
           for (int start = 0; start < cols.length(); start += kTokensAtOnce) {
             k.if_(first == start, [&] {
               for (int j = start / 4; j < (start + kTokensAtOnce) / 4; ++j) {
                 for (int i = 0; i < 2; ++i)
                   store(own + (staged.distance(cols.step(j) - start) + sums.layout().rows.step(i)),
                         sums.own(i, j));
               }
             });
           }
           consumer.barrier_with_all();
           staged.finish(tile, first_token + first, k.thread_index() - kWarpgroupSize);
         });
}

}  // namespace

void multiply_by_warpgroups(Builder& k, const LinearInputs& in) {
  const LinearSpec& spec = in.spec;
  const Shapes shapes{spec};
  const MappedMatrices x(k, in.of_x.x, shapes.x);
  std::map<const View*, MappedMatrices> maps;
  for (const LinearInputs::Part& part : in.parts) {
    for (const View* view : {&part.weights, &part.lower_weights()})
      maps.try_emplace(view, k, *view, shapes.weights(kHalf));
  }
  const Val<u32> token_tiles = count_pieces(in.of_x.tokens, spec.schedule.tokens);
  const Val<u32> feature_tiles = in.feature_tiles();
  const TileScheduler scheduler(k, token_tiles * feature_tiles);
  const auto for_tiles = [&](const std::function<void(const FeatureTile&, const Val<u32>&)>& body) {
    k.for_(0, scheduler.rounds(), 1, [&](const Val<u32>& round) {
      const TilePlace place = place_in_bands(scheduler.tile(round), token_tiles, feature_tiles, 16);
      const FeatureTile tile = in.feature_tile(place.col);
      body(tile, place.row * spec.schedule.tokens);
    });
  };

  Channel channel(k, "mbarriers", shapes.stages(k.target()), 2);
  const Channel::Tiles weight_tiles = channel.tiles("weight_tiles", shapes.weights(2 * kHalf));
  std::vector x_tiles{channel.tiles("x_tiles", shapes.x)};
  if (shapes.format) x_tiles.push_back(channel.tiles("later_x_tiles", shapes.x));
  const SumsOfTile staged(in, 1, kTokensAtOnce);

  const auto produce = [&] {
    Channel::Sender sender(channel);
    for_tiles([&](const FeatureTile& tile, const Val<u32>& first_token) {
      in.for_part(tile.part, [&](const LinearInputs::Part& part) {
        k.for_(0, shapes.steps, 1, [&](const Val<u32>& step) {
          k.no_unroll();
          const Val<u32> col = step * shapes.weights(kHalf).extent.cols;
          std::vector<Channel::Load> loads{
              {weight_tiles,
               std::vector{
                   maps.at(&part.weights).at(tile.upper / shapes.rows_in_line, col),
                   maps.at(&part.lower_weights()).at(tile.lower / shapes.rows_in_line, col)}}};
          for (std::size_t i = 0; i < x_tiles.size(); ++i)
            loads.push_back({x_tiles[i], x.at(first_token, step * shapes.depth + i * kDepth)});
          sender.send(loads);
        });
      });
    });
    sender.close();
  };

  const auto consume = [&](const Consumer& consumer) {
    Channel::Receiver receiver(channel);
    WarpgroupSums sums(k, {kHalf, spec.schedule.tokens});
    // One tile of x is multiplied while the weights for the other are decoded.
    std::array<std::vector<Fragment>, 2> decoded;
    for (std::vector<Fragment>& slices : decoded) {
      for (int i = 0; shapes.format && i < kDepth / Fragment::kDepth; ++i)
        slices.emplace_back(k, Fragment::Side::A, spec.type, 2 * kStripRows);
    }
    const Val<u32> first_strip = (k.warp_index() - 4) * 2;

    for_tiles([&](const FeatureTile& tile, const Val<u32>& first_token) {
      sums.of_warp().clear();
      k.for_(0, shapes.steps, 1, [&](const Val<u32>& step) {
        k.no_unroll();
        const Stage stage = receiver.receive();
        for (std::size_t i = 0; i < x_tiles.size(); ++i) {
          const AsyncTile b = x_tiles[i][stage].transposed();
          if (shapes.format) {
            decode(k, shapes, weight_tiles[stage], first_strip, 2 * static_cast<int>(i),
                   decoded.at(i));
            // The fence orders those loads before TMA refills the stage.
            if (i + 1 == x_tiles.size()) publish_stores(k);
            sums.start_product(decoded.at(i), b, WarpgroupSums::Update::Add);
          } else {
            sums.start_product(weight_tiles[stage], consumer.index() * kHalf, b,
                               WarpgroupSums::Update::Add);
          }
          await_products(k, 1);
          if (i == 0) k.if_(step != 0, [&] { receiver.release(); });
        }
      });
      await_products(k);
      receiver.release();
      finish(consumer, sums.of_warp(), staged, in, tile, first_token);
    });
  };

  Roles{.producer = produce, .consumer = consume, .producer_registers = 40, .starts_early = true}
      .run(k);
}

}  // namespace ptxgen::kernels
