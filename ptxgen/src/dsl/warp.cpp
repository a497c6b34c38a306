#include <bit>
#include <ptxgen/dsl/builder.hpp>
#include <ptxgen/dsl/warp.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen::detail {

Value shuffle(Shuffle mode, const Use& value, const Use& n) {
  using isa::Mod;
  if (value.value.is_constant()) return value.value;
  Emitter& emitter = *value.value.emitter;
  const Site site = value.site;
  const auto shuffle_word = [&](const Value& word) {
    constexpr Mod kModes[] = {Mod::Idx, Mod::Bfly, Mod::Up, Mod::Down};
    const ir::Atom last_lane = ir::Atom::integer(mode == Shuffle::Up ? 0 : kWarpSize - 1);
    return emitter.compute(
        word.type, site, isa::Op::Shfl,
        {Mod::Sync, kModes[static_cast<std::size_t>(mode)], Mod::B32},
        std::array{emitter.atom({word, site}), emitter.atom(n), last_lane, kAllLanes});
  };
  if (size_of(value.value.type) == 4) return shuffle_word(value.value);

  Value words[] = {emitter.temporary(Type::U32), emitter.temporary(Type::U32)};
  emitter.emit(site, isa::Op::Mov, {Mod::B64}, {emitter.vector(words, site), emitter.atom(value)});
  for (Value& word : words) word = shuffle_word(word);
  const Value whole = emitter.temporary(value.value.type);
  emitter.emit(site, isa::Op::Mov, {Mod::B64},
               {emitter.atom({whole, site}), emitter.vector(words, site)});
  return whole;
}

Value warp_reduce(Reduce operation, const Use& value, int lanes) {
  const Site site = value.site;
  if (lanes < 1 || lanes > kWarpSize || !std::has_single_bit(static_cast<unsigned>(lanes))) {
    throw BuildError(site,
                     fmt::format("a warp reduces over 1, 2, 4, 8, 16 or 32 lanes, not {}", lanes));
  }
  constexpr Binary kOperations[] = {Binary::Add, Binary::Min, Binary::Max};
  Value total = snapshot(value);
  for (auto distance = static_cast<u64>(lanes) / 2; distance > 0; distance /= 2) {
    const Value other =
        shuffle(Shuffle::Xor, {total, site}, {Value::constant(Type::U32, distance), site});
    total = apply(kOperations[static_cast<std::size_t>(operation)], {total, site}, {other, site});
  }
  return total;
}

}  // namespace ptxgen::detail

namespace ptxgen {

Val<f32> block_reduce(Builder& k, Reduce operation, Arg<f32> value) {
  detail::Emitter& emitter = detail::Emitter::of(k);
  const detail::Emitter::Blame blame(emitter, value.site);
  const int warps = k.threads() / kWarpSize;
  if (k.threads() != kWarpSize * static_cast<int>(std::bit_floor(static_cast<unsigned>(warps)))) {
    emitter.fail(value.site, "a block reduces over 32 threads times a power of two, not {}",
                 k.threads());
  }
  const Val<f32> of_warp = warp_reduce(operation, Val<f32>(value));
  if (warps == 1) return of_warp;
  const Shared<f32> partials = k.shared<f32>("partials", static_cast<std::size_t>(warps));
  // In a loop, slower warps may still be reading the last turn's.
  if (!emitter.loops().empty()) k.barrier();
  const Val<bool> is_first_lane = k.lane() == 0;
  store_if(is_first_lane, partials + k.warp_index(), of_warp);
  k.barrier();
  return warp_reduce(operation, load(partials + k.lane() % warps), warps);
}

Val<f32> cluster_reduce(Builder& k, Reduce operation, Arg<f32> value) {
  detail::Emitter& emitter = detail::Emitter::of(k);
  const detail::Emitter::Blame blame(emitter, value.site);
  const int blocks = k.cluster_blocks();
  if (!std::has_single_bit(static_cast<unsigned>(blocks)) || !emitter.loops().empty())
    emitter.fail(value.site, "a cluster of 1, 2, 4 or 8 blocks reduces in no loop");
  const Val<f32> of_block = block_reduce(k, operation, value);
  if (blocks == 1) return of_block;
  // Thread r tells block r, so that no block is visited after the barrier.
  const Shared<f32> totals = k.shared<f32>("totals", static_cast<std::size_t>(blocks));
  k.if_(k.thread_index() < blocks, [&] {
    detail::Pointer theirs = (totals + k.cluster_rank()).untyped();
    theirs.base =
        k.op<u32>("mapa.shared::cluster.u32", Val<u32>(theirs.base), k.thread_index()).untyped();
    k.op<void>("st.shared::cluster.f32", Shared<f32>(theirs), of_block);
  });
  k.cluster_barrier();
  return warp_reduce(operation, load(totals + k.lane() % blocks), blocks);
}

}  // namespace ptxgen
