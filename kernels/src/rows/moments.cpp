#include <ptxgen/detail/moments.hpp>

#include "checks.hpp"
#include "indexing.hpp"
#include "rows/scaling.hpp"

namespace ptxgen::kernels {

Kernel channel_moments(const MomentsSpec& spec, Target target) {
  constexpr int kThreads = 256;
  constexpr std::string_view kName = "channel_moments";
  check_type(kName, spec.type);
  const int channels_per_block = spec.across_channels ? kWarpSize : 1;
  const int sharers = kThreads / channels_per_block;

  Builder k(kName, target, {kThreads});
  k.await_earlier_kernel();
  k.describe(fmt::format("Grid: x = ceil(channels / {})", channels_per_block));
  const Global<std::byte> x = k.buffer("x", spec.type);
  const Global<f32> means = k.buffer<f32>("mean");
  const Global<f32> spreads = k.buffer<f32>("spread");
  const Global<f32> factors = k.buffer<f32>("factor");
  const Val<u32> batch = k.scalar<u32>("batch");
  const Val<u32> channels = k.scalar<u32>("channels");
  const Val<u32> length = k.scalar<u32>("length");
  const Val<f32> eps = k.scalar<f32>("eps");

  const Val<u32> thread = k.thread_x();
  const Val<u32> own_channel = thread % channels_per_block;
  const Val<u32> sharer = thread / channels_per_block;
  const Val<u32> channel = fma(k.block_x(), channels_per_block, own_channel);
  const Val<bool> exists = channel < channels;
  const Val<u32> count = batch * length;
  const auto element = [&](const Val<u32>& index) {
    const Vals<u32> at = unravel(index, {length});
    const Val<u64> line = mul_wide(at[0], channels) + cast<u64>(channel);
    return load_floats(
        x.advanced(fma(line, cast<u64>(length), cast<u64>(at[1])), size_of(spec.type)), spec.type,
        1, exists)[0];
  };
  const auto average = [&](const auto& term) {
    Var<f32> sum = k.var<f32>(0.0F, "sum");
    // Kahan's summation: a thread may add millions of terms, whose roundings need not cancel.
    Var<f32> excess = k.var<f32>(0.0F, "excess");
    k.for_(sharer, count, sharers, [&](const Val<u32>& index) {
      const Val<f32> addend = term(element(index)) - excess;
      const Val<f32> next = sum + addend;
      excess = next - sum - addend;
      sum = next;
    });
    if (spec.across_channels) {
      const Shared<f32> partials = k.shared<f32>("partials", kThreads);
      store(partials + thread, sum);
      k.barrier();
      sum = 0.0F;
      for (int i = 0; i < sharers; ++i)
        sum += load(partials + own_channel + i * channels_per_block);
    } else {
      sum = block_reduce(k, Reduce::Sum, sum);
    }
    return quotient(sum, cast<f32>(count));
  };

  Var<f32> mean = k.var<f32>(0.0F, "mean");
  Var<f32> spread = k.var<f32>(0.0F, "spread");
  Var<f32> factor = k.var<f32>(1.0F, "factor");
  // Measured from a first estimate of the mean, so that a large offset costs no digits.
  const auto measure = [&](const auto& scaled, const Val<f32>& least_spread) {
    const Val<f32> pivot = average(scaled);
    const Val<f32> rest = average([&](const Val<f32>& value) { return scaled(value) - pivot; });
    spread = least_spread + average([&](const Val<f32>& value) {
               const Val<f32> distance = scaled(value) - pivot - rest;
               return distance * distance;
             });
    mean = pivot + rest;
  };
  measure([](const Val<f32>& value) { return value; }, eps);
  if (may_need_scaling(spec.type)) {
    // Every warp has all the block's channels, so they all go the same way.
    const Val<bool> is_extreme = needs_scaling(spread);
    k.if_(k.ballot(exists & is_extreme) != 0, [&] {
      factor = scaling_for(spread, mean);
      measure([&](const Val<f32>& value) { return value * factor; }, scaled_eps(eps, factor));
    });
  }
  k.if_(exists & (sharer == 0), [&] {
    store(means + channel, mean);
    store(spreads + channel, spread);
    store(factors + channel, factor);
  });

  return k.finish([=](const Call& call) {
    const auto channel_count = call.get<s64>("channels");
    check_range(kName, "channels", channel_count);
    check_range(kName, "batch", call.get<s64>("batch"));
    const s64 each = call.get<s64>("batch") * call.get<s64>("length");
    if (channel_count == 0) return Dim3{0};
    check_range(kName, "the number of elements in a channel", each, 1);
    call.require_elements("x", static_cast<u64>(each * channel_count));
    for (const char* result : {"mean", "spread", "factor"})
      call.require_elements(result, static_cast<u64>(channel_count));
    return Dim3{static_cast<u32>(ceil_div<s64>(channel_count, channels_per_block))};
  });
}

}  // namespace ptxgen::kernels
