#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/channel.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using ir::Atom;

constexpr int kMaxStages = 32;
constexpr Atom kSink{Atom::Kind::Sink};

Shared<u64> allocate_mbarriers(Builder& k, detail::Text name, int stages, int readers) {
  const Emitter& emitter = Emitter::of(k);
  const int consumers = k.threads() / kWarpgroupSize - 1;
  if (stages < 1 || stages > kMaxStages)
    emitter.fail(name.site, "a channel has 1 to {} stages, not {}", kMaxStages, stages);
  if (readers < 1 || readers > consumers) {
    emitter.fail(name.site, "a channel cannot have {} readers in a block of {} threads", readers,
                 k.threads());
  }
  if (emitter.current_block() != 0)
    emitter.fail(name.site, "a channel must be made before the roles, and in no block");
  return k.shared<u64>(name, 2 * static_cast<std::size_t>(stages));
}

Val<u32> following(const Var<u32>& stage, int stages) {
  const Val<u32> next = stage + 1;
  return select(next == stages, 0U, next);
}

}  // namespace

Channel::Channel(Builder& k, detail::Text name, int stages, int readers, Route route)
    : k_(&k),
      stages_(stages),
      route_(route),
      full_(allocate_mbarriers(k, name, stages, readers)),
      empty_(full_ + stages) {
  const Emitter::Blame blame(Emitter::of(k), name.site);
  if (route != Route::TmaToConsumers && k.cluster_blocks() > 2)
    Emitter::of(k).fail(name.site, "an issuer acts for at most two blocks");
  // Each warp of a consumer releases a stage for itself.
  const auto releases =
      static_cast<u32>(route == Route::TmaToIssuer ? 1 : readers * 4 * k.cluster_blocks());
  k.if_(k.thread_index() == 0, [&] {
    for (int stage = 0; stage < stages; ++stage) {
      k.op<void>("mbarrier.init.shared::cta.b64", full_ + stage, 1U);
      k.op<void>("mbarrier.init.shared::cta.b64", empty_ + stage, releases);
    }
  });
}

Channel::Tiles Channel::tiles(detail::Text name, const TileFormat& format) {
  return {AsyncTile(*k_, name, format, stages_), *this, tile_count_++};
}

void Channel::await(const Shared<u64>& mbarriers, const Position& position, Site site) const {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, site);
  const Shared<u64> mbarrier = mbarriers + position.stage;
  const Atom again = emitter.label("wait");
  emitter.place(again);
  const Val<bool> has_passed =
      k_->op<bool>("mbarrier.try_wait.parity.shared::cta.b64", mbarrier, position.parity);
  emitter.emit(site, isa::Op::Bra, {}, {again}, emitter.guard(Arg<bool>(has_passed), true));
  if (route_ == Route::IssuerToConsumers) emitter.emit(site, "tcgen05.fence::after_thread_sync");
}

Shared<u64> Channel::in_block(const Shared<u64>& mbarrier, const Val<u32>& rank) const {
  detail::Pointer mapped = mbarrier.untyped();
  mapped.base = k_->op<u32>("mapa.shared::cluster.u32", Val<u32>(mapped.base), rank).untyped();
  return Shared<u64>(mapped);
}

void Channel::commit_to(const Shared<u64>& mbarrier) const {
  if (!is_paired()) {
    return k_->op<void>("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64",
                        mbarrier);
  }
  Emitter& emitter = Emitter::of(*k_);
  emitter.emit(
      {},
      "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64",
      {emitter.address(mbarrier.untyped(), {}), emitter.register_for(Arg<u16>(0b11))});
}

void Channel::advance(Position& position) const {
  position.stage = following(position.stage, stages_);
  position.parity ^= select(position.stage == 0, 1U, 0U);
}

void Channel::start(const Load& load, const Stage& stage, Site site) const {
  const AsyncTile tile = load.to[stage];
  const Shared<u64> full = (is_paired() ? in_block(full_, constant<u32>(0)) : full_) + stage.index;
  if (const auto* window = std::get_if<MappedWindow>(&load.from))
    return window->start_copy(tile, full, site, 0, 1, is_paired());
  if (const auto* pieces = std::get_if<std::vector<MappedWindow>>(&load.from)) {
    if (pieces->empty()) Emitter::of(*k_).fail(site, "a tile needs at least one window");
    int rank = 0;
    for (const MappedWindow& piece : *pieces)
      piece.start_copy(tile, full, site, rank++, static_cast<int>(pieces->size()), is_paired());
    return;
  }
  if (is_paired()) Emitter::of(*k_).fail(site, "only mapped matrices can be loaded for a pair");
  const auto bytes = static_cast<u32>(tile.format().bytes());
  if (!tile.format().padding || bytes % 16 != 0)
    Emitter::of(*k_).fail(site, "plain bytes go to a tile with a padding of 0, in multiples of 16");
  k_->op<void>(
      fmt::format("cp.async.bulk.{}.global.mbarrier::complete_tx::bytes", space_of_loads(*k_)),
      tile.data(), std::get<Global<std::byte>>(load.from), bytes, full);
}

// A wait for parity 1 passes at once on a fresh mbarrier, so every stage begins free.
Channel::Sender::Sender(const Channel& channel)
    : channel_(&channel), next_{channel.k_->var<u32>(0, "stage"), channel.k_->var<u32>(1, "lap")} {}

void Channel::Sender::send(const std::vector<Load>& loads, Site site) {
  const Channel& channel = *channel_;
  Emitter& emitter = Emitter::of(*channel.k_);
  const Emitter::Blame blame(emitter, site);
  if (channel.route_ == Route::IssuerToConsumers)
    emitter.fail(site, "an issuer fills a stage between acquire() and commit()");
  std::vector<bool> is_loaded(channel.tile_count_);
  s64 bytes = 0;
  for (const Load& load : loads) {
    if (load.to.channel_ != channel_) emitter.fail(site, "these tiles are another channel's");
    is_loaded[load.to.rank_] = true;
    bytes += load.to.first_.format().bytes();
  }
  if (is_loaded != std::vector<bool>(loads.size(), true))
    emitter.fail(site, "a stage needs one load for each of its {} tiles", channel.tile_count_);

  const Stage stage = acquire(site);
  // A pair's loads all report to the first block.
  const bool is_paired = channel.is_paired();
  const Atom expects =
      is_paired ? emitter.guard(Arg<bool>(channel.k_->cluster_rank() == 0)) : Atom{};
  emitter.emit(site, "mbarrier.arrive.expect_tx.shared::cta.b64",
               {kSink, emitter.address((channel.full_ + stage.index).untyped(), site),
                Atom::integer(is_paired ? 2 * bytes : bytes)},
               expects);
  for (const Load& load : loads) channel.start(load, stage, site);
  channel.advance(next_);
}

Stage Channel::Sender::acquire(Site site) {
  channel_->await(channel_->empty_, next_, site);
  return {next_.stage};
}

void Channel::Sender::commit(Site site) {
  Emitter& emitter = Emitter::of(*channel_->k_);
  const Emitter::Blame blame(emitter, site);
  if (channel_->route_ != Route::IssuerToConsumers)
    emitter.fail(site, "a producer fills a stage with send()");
  channel_->commit_to(channel_->full_ + next_.stage);
  channel_->advance(next_);
}

void Channel::Sender::close(Site site) {
  const Channel& channel = *channel_;
  if (channel.k_->cluster_blocks() == 1) return;
  channel.k_->for_(0, channel.stages_, 1, [&](const Val<u32>& /*stage*/) {
    channel.await(channel.empty_, next_, site);
    channel.advance(next_);
  });
}

Channel::Receiver::Receiver(const Channel& channel)
    : channel_(&channel),
      next_{channel.k_->var<u32>(0, "stage"), channel.k_->var<u32>(0, "lap")},
      oldest_(channel.k_->var<u32>(0, "held")) {}

Stage Channel::Receiver::receive(Site site) {
  channel_->await(channel_->full_, next_, site);
  const Stage stage{next_.stage};
  channel_->advance(next_);
  return stage;
}

void Channel::Receiver::release(Site site) {
  Builder& k = *channel_->k_;
  Emitter& emitter = Emitter::of(k);
  const Emitter::Blame blame(emitter, site);
  const Shared<u64> empty = channel_->empty_ + oldest_;
  if (channel_->route_ == Route::TmaToIssuer) {
    channel_->commit_to(empty);
  } else {
    const bool is_for_issuer = channel_->route_ == Route::IssuerToConsumers;
    if (is_for_issuer) emitter.emit(site, "tcgen05.fence::before_thread_sync");
    // Lane r tells the sender of block r.
    const bool is_alone = k.cluster_blocks() == 1;
    const int senders = is_for_issuer ? 1 : k.cluster_blocks();
    const Val<u32> lane = k.lane();
    const Shared<u64> told = is_alone ? empty : channel_->in_block(empty, lane % senders);
    const Atom is_messenger = emitter.guard(Arg<bool>(lane < senders));
    emitter.emit(
        site, is_alone ? "mbarrier.arrive.shared::cta.b64" : "mbarrier.arrive.shared::cluster.b64",
        {kSink, emitter.address(told.untyped(), site)}, is_messenger);
  }
  oldest_ = following(oldest_, channel_->stages_);
}

void Channel::Receiver::skip(Arg<u32> count) {
  const Val<u32> ahead = next_.stage + count;
  const Val<u32> laps = ahead / channel_->stages_;
  next_.stage = ahead - laps * channel_->stages_;
  next_.parity ^= laps & 1;
  oldest_ = next_.stage;
}

}  // namespace ptxgen
