// Each row of the table belongs to one block. A block looks through all the ids, 32 at a time, and
// adds its own tokens in their order.
#include <ptxgen/detail/training.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {

Kernel generate(const EmbeddingBackwardSpec& spec, Target target) {
  constexpr u32 kThreads = 128;
  constexpr u32 kAtOnce = 4;
  Builder k("embedding_backward", target, {kThreads});
  k.describe("Grid: x = blocks, a power of two");
  k.await_earlier_kernel();
  const Val<u32> tokens = k.scalar<u32>("tokens");
  const Val<u32> depth = k.scalar<u32>("depth");
  const Val<u32> rows = k.scalar<u32>("rows");
  const Val<u32> blocks = k.scalar<u32>("blocks");
  const View ids(k, "ids", spec.ids, {tokens});
  const View dy(k, "dy", spec.dy, {tokens, depth});
  const View dtable(k, "dtable", Type::F32, {rows, depth}, View::Access::Written);

  const auto add = [&](const Val<u32>& token, const Val<u32>& row) {
    k.for_(k.thread_x(), depth, kThreads * kAtOnce, [&](const Val<u32>& first) {
      k.no_unroll();
      const Global<f32> to = dtable.at({row, first}).as<f32>();
      const Global<std::byte> from = dy.at({token, first});
      Vals<f32> sums;
      for (u32 step = 0; step < kThreads * kAtOnce; step += kThreads) {
        const Val<bool> exists = first + step < depth;
        const Val<f32> term =
            load_floats(from.advanced(step, size_of(spec.dy)), spec.dy, 1, exists)[0];
        sums.push_back(term + load_if(exists, to + step, 0.0F));
      }
      for (u32 i = 0; i < kAtOnce; ++i)
        store_if(first + i * kThreads < depth, to + i * kThreads, sums[i]);
    });
  };
  k.for_(0, tokens, kWarpSize, [&](const Val<u32>& first) {
    const Val<u32> own = first + k.lane();
    const Val<s64> id = load_index(ids.at({min(own, tokens - 1)}), spec.ids);
    k.trap_if(cast<u64>(id) >= cast<u64>(rows));
    const Val<u32> row = cast<u32>(id);
    const Val<bool> is_ours = (row & (blocks - 1)) == k.block_x();
    auto left = k.var<u32>(k.ballot(is_ours & (own < tokens)), "left");
    k.while_([&] { return left != 0; },
             [&] {
               const Val<u32> lane = k.op<u32>("clz.b32", k.op<u32>("brev.b32", left));
               left &= left - 1;
               add(first + lane, shuffle(Shuffle::Index, row, lane));
             });
  });
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("blocks")}; });
}

}  // namespace ptxgen::kernels
