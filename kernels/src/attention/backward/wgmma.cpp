// The backward pass for sm_90a. One thread has TMA fetch both sides, and two warpgroups each take
// 64 of the kept rows. P and dS are A operands in registers, so neither passes through memory.
#include <fmt/format.h>

#include "attention/backward/work.hpp"

namespace ptxgen::kernels {
namespace {

using Update = WarpgroupSums::Update;

constexpr int kRows = WarpgroupSums::kRows;
constexpr int kConsumers = 2;
constexpr int kKeptRows = kConsumers * kRows;
constexpr int kMostStages = 4;

struct Shapes {
  const AttentionBackwardSpec& spec;

  std::array<int, 2> widths{round_up(spec.forward.head_dim, 16),
                            round_up(value_dim(spec.forward), 16)};
  /// A thread holds half as many accumulators as there are columns in its gradients, S and dP.
  int gradient_cols = spec.pass == BackwardInputs::Pass::KV  ? widths[0] + widths[1]
                      : spec.pass == BackwardInputs::Pass::V ? widths[1]
                                                             : widths[0];
  int step = choose_step();

  int choose_step() const {
    const bool is_crowded = changes_scores(spec.forward);
    if (widths[0] + widths[1] > 384 || gradient_cols > 192)
      return is_crowded ? 16 : widths[0] > 128 ? 32 : 64;
    if (is_crowded) return 32;
    return gradient_cols <= 128 && widths[0] + widths[1] <= 256 &&
                   spec.pass == BackwardInputs::Pass::Q
               ? 128
               : 64;
  }
  TileFormat format(int rows, std::size_t which) const {
    return {spec.forward.type, {rows, widths.at(which)}};
  }
  int stages(Target target) const {
    const auto bytes = [&](int rows) {
      return round_up(format(rows, 0).bytes(), AsyncTile::kAlignment) +
             round_up(format(rows, 1).bytes(), AsyncTile::kAlignment);
    };
    const int room = static_cast<int>(target.shared_bytes_per_block()) - AsyncTile::kAlignment -
                     bytes(kKeptRows);
    return std::min(room / bytes(step), kMostStages);
  }
};

/// The two arrays of one side, and their way into shared memory.
struct Side {
  Channel channel;
  std::vector<MappedMatrices> maps;
  std::vector<Channel::Tiles> tiles;

  Side(const BackwardInputs& in, const Shapes& shapes, bool is_kept)
      : channel(in.k, is_kept ? "kept_mbarriers" : "mbarriers",
                is_kept ? 1 : shapes.stages(in.k.target()), kConsumers) {
    for (int which = 0; which < (is_kept && !in.from_slopes ? 1 : 2); ++which) {
      const TileFormat format = shapes.format(is_kept ? kKeptRows : shapes.step, maps.size());
      maps.emplace_back(in.k, is_kept ? in.kept(which) : in.streamed(which), format);
      tiles.push_back(channel.tiles(is_kept ? "kept" : "streamed", format));
    }
  }

  void send(Channel::Sender& sender, const BackwardWork::Place& place, const Val<u32>& item) const {
    std::vector<Channel::Load> loads;
    loads.reserve(maps.size());
    for (std::size_t which = 0; which < maps.size(); ++which)
      loads.push_back({tiles[which], maps[which].at(place.row, 0, {place.head, item})});
    sender.send(loads);
  }
};

/// Rounds accumulators into A operands, and starts to add their product with a tile to others.
void start_weighing(Builder& k, WarpgroupSums& sums, WarpgroupSums& factors,
                    const AsyncTile& tile) {
  std::vector<Fragment> slices;
  for (int col = 0; col < factors.extent().cols; col += Fragment::kDepth) {
    slices
        .emplace_back(k, Fragment::Side::A, tile.format().element, factors.of_warp().extent().rows)
        .take(factors.of_warp(), col);
  }
  sums.start_product(slices, tile, Update::Add);
}

void consume(const BackwardInputs& in, const Shapes& shapes, const Side& kept, const Side& streamed,
             const Consumer& consumer) {
  Builder& k = in.k;
  const BackwardWork work(in, kKeptRows, shapes.step);
  const Val<u32> first = consumer.index() * kRows;
  const auto sums_for = [&](const std::optional<View>& gradient, int width) {
    std::optional<WarpgroupSums> sums;
    if (gradient) work.begin(sums.emplace(k, Extent{kRows, width}).of_warp(), *gradient, first);
    return sums;
  };
  std::optional<WarpgroupSums> of_slopes = sums_for(in.from_slopes, shapes.widths[0]);
  std::optional<WarpgroupSums> of_weights = sums_for(in.from_weights, shapes.widths[1]);
  WarpgroupSums weights(k, {kRows, shapes.step});
  std::optional<WarpgroupSums> slopes;
  if (of_slopes) slopes.emplace(k, weights.extent());
  Channel::Receiver(kept.channel).receive();
  Channel::Receiver receiver(streamed.channel);

  // The exponentials overlap the MMAs of dP, and the rest overlaps the other consumer's.
  k.for_(0, work.steps(), 1, [&](const Val<u32>& step) {
    k.no_unroll();
    const Stage stage = receiver.receive();
    // An index that the assembler cannot see to be 0 keeps it from holding every slice's
    // descriptor.
    const Stage only{stage.index / kMostStages};
    const auto start_scores = [&](WarpgroupSums& into, std::size_t which) {
      into.start_product(kept.tiles[which][only], first, streamed.tiles[which][stage].transposed(),
                         Update::Replace);
    };
    start_scores(weights, 0);
    if (slopes) start_scores(*slopes, 1);
    const BackwardWork::Place place = work.streamed(step);
    await_products(k, slopes ? 1 : 0);
    const Vals<f32> of_softcap = work.weigh(weights.of_warp(), first, place);
    if (slopes) {
      await_products(k);
      work.differentiate(slopes->of_warp(), weights.of_warp(), of_softcap, first, place);
    }
    if (of_weights) start_weighing(k, *of_weights, weights, streamed.tiles[1][stage]);
    if (slopes) start_weighing(k, of_slopes.value(), *slopes, streamed.tiles[0][stage]);
    await_products(k);
    receiver.release();
  });
  if (of_slopes) work.end(of_slopes->of_warp(), in.from_slopes.value(), first);
  if (of_weights) work.end(of_weights->of_warp(), in.from_weights.value(), first);
}

}  // namespace

Kernel differentiate_with_wgmma(const AttentionBackwardSpec& spec, Target target) {
  const Shapes shapes{spec};
  Builder k(entry_name(spec), target, Roles::block(kConsumers));
  k.describe(fmt::format("Tiles: {} kept rows by {} streamed ones, in {} stages", kKeptRows,
                         shapes.step, shapes.stages(target)));
  const BackwardInputs in{k, spec};
  const Side kept(in, shapes, true);
  const Side streamed(in, shapes, false);

  const auto produce = [&] {
    const BackwardWork work(in, kKeptRows, shapes.step);
    Channel::Sender kept_sender(kept.channel);
    Channel::Sender sender(streamed.channel);
    kept.send(kept_sender, work.kept(), work.item());
    k.for_(0, work.steps(), 1, [&](const Val<u32>& step) {
      k.no_unroll();
      streamed.send(sender, work.streamed(step), work.item());
    });
  };
  Roles{
      .producer = produce,
      .consumer = [&](const Consumer& consumer) { consume(in, shapes, kept, streamed, consumer); },
      .producer_registers = 24,
      .starts_early = true}
      .run(k);
  return k.finish(backward_grid(spec, kKeptRows));
}

}  // namespace ptxgen::kernels
