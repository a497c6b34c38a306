#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/pipeline.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"
#include "tile/copy.hpp"

namespace ptxgen {
namespace {

constexpr int kTileAlignment = 128;

int stage_bytes(const TileFormat& format) { return round_up(format.bytes(), kTileAlignment); }

}  // namespace

StageTile Ring::operator[](const Stage& stage) const {
  const TileFormat& format = first_.format();
  return {SharedTile(first_.data().advanced(stage.index, stage_bytes(format)), format), *pipeline_};
}

void copy_async(const StageTile& to, const Window& from, Site site) {
  Pipeline& pipeline = *to.pipeline_;
  if (!pipeline.is_filling_)
    throw BuildError(site, "copy_async() belongs in the fill function of its pipeline");
  if (std::function<void()> landing = start_copy(to, from, true, site)) {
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

void Pipeline::start(const Fill& fill, const Stage& stage, const Val<u32>& step) {
  is_filling_ = true;
  fill(stage, step);
  is_filling_ = false;
  if (is_asynchronous_) k_->op<void>("cp.async.commit_group");
}

void Pipeline::land() {
  for (const std::function<void()>& landing : std::exchange(landings_, {})) landing();
}

void Pipeline::await(int copies_left) {
  if (is_asynchronous_) k_->op<void>("cp.async.wait_group", copies_left);
  k_->barrier();
}

void Pipeline::prime(const Fill& fill) {
  k_->comment("Fill all stages but one.");
  k_->for_(0, stages_ - 1, 1, [&](const Val<u32>& step) {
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
  k_->for_({0, steps.site}, steps, 1, [&](const Val<u32>& step) {
    await(stages_ - 2);
    const Stage free{writing};
    start(fill, free, step + (stages_ - 1));
    compute({reading}, step);
    land();
    advance(reading, writing);
  });
  await(0);
}

void Pipeline::run(Arg<u32> steps, const Fill& fill, const Slices& slices) {
  if (slices.count < 2 || slices.count % 2 != 0) {
    throw BuildError(steps.site,
                     fmt::format("a step has an even number of slices, not {}", slices.count));
  }
  prime(fill);
  await(stages_ - 2);
  slices.fetch({constant<u32>(0)}, 0, 0);
  auto reading = k_->var<u32>(0, "reading");
  auto writing = k_->var<u32>(stages_ - 1, "writing");
  k_->comment("The main loop.");
  k_->for_({0, steps.site}, steps, 1, [&](const Val<u32>& step) {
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
        start(fill, free, step + (stages_ - 1));
      }
      slices.compute(slice % 2);
    }
  });
  await(0);
}

}  // namespace ptxgen
