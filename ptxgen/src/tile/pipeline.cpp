#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/pipeline.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"
#include "tile/copy.hpp"

namespace ptxgen {
namespace {

constexpr int kTileAlignment = 128;
constexpr int kMostSlices = 1024;

int stage_bytes(const TileFormat& format) { return round_up(format.bytes(), kTileAlignment); }

/// A loop that its body cannot leave early, which would skip the upkeep of the stages.
void loop(Builder& k, Arg<u32> steps, const Builder::LoopBody& body) {
  k.for_({0, steps.site}, steps, 1, [&](const Val<u32>& step) {
    detail::Emitter::of(k).loops().back() = {};
    body(step);
  });
}

}  // namespace

StageTile Ring::operator[](const Stage& stage) const {
  const TileFormat& format = first_.format();
  return {SharedTile(first_.data().advanced(stage.index, stage_bytes(format)), format), *pipeline_};
}

void copy_async(const StageTile& to, const Window& from, Site site) {
  Pipeline& pipeline = *to.pipeline_;
  if (pipeline.filling_block_ != emitter_of(to.data()).current_block()) {
    throw BuildError(site,
                     "copy_async() belongs in its pipeline's fill function, outside any if_() or "
                     "loop; shorten the matrix to skip a copy");
  }
  if (std::function<void()> landing = start_copy(to, from, pipeline.is_wanted_, site)) {
    pipeline.landings_.push_back(std::move(landing));
  } else {
    pipeline.is_asynchronous_ = true;
  }
}

Pipeline::Pipeline(Builder& k, int stages, Site site) : k_(&k), stages_(stages) {
  if (stages < 2)
    throw BuildError(site, fmt::format("a pipeline has at least 2 stages, not {}", stages));
}

Ring Pipeline::ring(detail::Text name, const TileFormat& format) {
  check_format(format, name.site);
  const auto bytes = static_cast<std::size_t>(stage_bytes(format));
  return {
      SharedTile(k_->shared_bytes(name, static_cast<std::size_t>(stages_), bytes, kTileAlignment),
                 format),
      *this};
}

void Pipeline::start(const Fill& fill, const Stage& stage, const Val<u32>& step,
                     const Val<bool>& is_wanted) {
  is_wanted_.emplace(is_wanted);
  filling_block_ = detail::Emitter::of(*k_).current_block();
  fill(stage, step);
  filling_block_.reset();
  if (is_asynchronous_) k_->op<void>("cp.async.commit_group");
}

void Pipeline::land() {
  for (const std::function<void()>& landing : std::exchange(landings_, {})) landing();
}

void Pipeline::await(int copies_left) {
  if (is_asynchronous_) k_->op<void>("cp.async.wait_group", copies_left);
  k_->barrier();
}

void Pipeline::finish(bool has_copies_in_flight) {
  if (is_asynchronous_ && has_copies_in_flight) k_->op<void>("cp.async.wait_group", 0);
  if (!keeps_rings_) k_->barrier();
}

void Pipeline::prefetch(const Fill& fill) {
  prime(fill);
  prefetched_ = with_prefetched(fill);
}

Pipeline::Fill Pipeline::with_prefetched(const Fill& fill) const {
  return [earlier = prefetched_, fill](const Stage& stage, const Val<u32>& step) {
    if (earlier) earlier(stage, step);
    if (fill) fill(stage, step);
  };
}

void Pipeline::prime(const Fill& fill) {
  if (!fill) return;
  k_->comment("Fill all stages but one.");
  loop(*k_, stages_ - 1, [&](const Val<u32>& step) {
    start(fill, {step}, step);
    land();
  });
}

/// The stage that has just been read is the next to be written.
void Pipeline::advance(Var<u32>& reading, Var<u32>& writing) const {
  writing = reading;
  const Val<bool> wraps = reading == stages_ - 1;
  reading = select(wraps, 0, reading + 1);
}

void Pipeline::run(Arg<u32> steps, const Fill& fill, const Compute& compute) {
  prime(fill);
  auto reading = k_->var<u32>(0, "reading");
  auto writing = k_->var<u32>(stages_ - 1, "writing");
  k_->comment("The main loop.");
  loop(*k_, steps, [&](const Val<u32>& step) {
    await(stages_ - 2);
    const Stage free{writing};
    start(with_prefetched(fill), free, step + (stages_ - 1));
    compute({reading}, step);
    land();
    advance(reading, writing);
  });
  finish(true);
}

void Pipeline::run(Arg<u32> steps, const std::vector<Phase>& phases) {
  if (static_cast<int>(phases.size()) != stages_) {
    throw BuildError(steps.site,
                     fmt::format("{} stages take as many phases, not {}", stages_, phases.size()));
  }
  if (prefetched_) throw BuildError(steps.site, "a pipeline of phases cannot prefetch");
  const Val<u32> count(steps);
  start(phases[0].fill, {constant<u32>(0)}, constant<u32>(0), count != 0);
  land();
  k_->comment("The main loop.");
  loop(*k_, steps, [&](const Val<u32>& step) {
    for (std::size_t phase = 0; phase < phases.size(); ++phase) {
      const std::size_t next = (phase + 1) % phases.size();
      await(0);
      const Val<u32> filled = step + (next == 0 ? 1 : 0);
      start(phases[next].fill, {constant<u32>(next)}, filled,
            next == 0 ? filled < count : constant<bool>(true));
      phases[phase].compute({constant<u32>(phase)}, step);
      land();
    }
  });
  finish(false);
}

void Pipeline::run(Arg<u32> steps, const Fill& fill, const Slices& slices) {
  if (slices.count < 2 || slices.count > kMostSlices || slices.count % 2 != 0) {
    throw BuildError(steps.site,
                     fmt::format("a step has an even number of slices, not {}, and up to {}",
                                 slices.count, kMostSlices));
  }
  prime(fill);
  await(stages_ - 2);
  slices.fetch({constant<u32>(0)}, 0, 0);
  auto reading = k_->var<u32>(0, "reading");
  auto writing = k_->var<u32>(stages_ - 1, "writing");
  k_->comment("The main loop.");
  loop(*k_, steps, [&](const Val<u32>& step) {
    const Stage current{reading};
    for (int slice = 0; slice < slices.count; ++slice) {
      const int next = (slice + 1) % slices.count;
      // The last slice is in registers by now, so the stage is free once all have come this far.
      if (next == 0) {
        land();
        await(stages_ - 2);
        advance(reading, writing);
      }
      slices.fetch(next == 0 ? Stage{reading} : current, next, next % 2);
      if (slice == 0) {
        const Stage free{writing};
        start(with_prefetched(fill), free, step + (stages_ - 1));
      }
      slices.compute(slice % 2);
    }
    if (slices.finish) slices.finish(step);
  });
  finish(stages_ > 2);
}

}  // namespace ptxgen
