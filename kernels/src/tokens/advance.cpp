#include <ptxgen/kernels/tokens.hpp>

#include "checks.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {

Kernel advance(Type type, Target target) {
  constexpr u32 kThreads = 128;
  if (!is_integer(type) || size_of(type) < 4)
    throw ArgumentError(
        fmt::format("advance takes integers of 32 or 64 bits, not {}", name_of(type)));
  Builder k("advance", target, {kThreads});
  k.describe(fmt::format("counters += by. Grid: x = ceil(count / {})", kThreads));
  k.await_earlier_kernel();
  const Global<std::byte> data = k.buffer("counters", type);
  const Val<u32> count = k.scalar<u32>("count");
  const Val<s64> by = k.scalar<s64>("by");
  const View counters(k, data, {{count, 1}}, View::Access::Written);

  const Val<u32> i = fma(k.block_x(), kThreads, k.thread_x());
  k.return_if(i >= count);
  const Global<std::byte> own = counters.at({i});
  const Val<s64> sum = load_index(own, type) + by;
  size_of(type) == 8 ? store(own.as<s64>(), sum) : store(own.as<s32>(), cast<s32>(sum));
  return k.finish(
      [](const Call& call) { return Dim3{ceil_div(call.get<u32>("count"), kThreads)}; });
}

}  // namespace ptxgen::kernels
