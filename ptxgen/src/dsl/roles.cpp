#include <ptxgen/dsl/math.hpp>
#include <ptxgen/dsl/roles.hpp>
#include <ptxgen/dsl/warp.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using ir::Atom;

constexpr int kRegistersPerSm = 65536;
constexpr int kRegisterStep = 8;
constexpr int kLeastRegisters = 24;
/// Barrier 0 is the block's. Each consumer's own follow, then those of their turns, then theirs
/// all.
constexpr int kFirstBarrier = 1;

/// `elect` tells the assembler that one lane is active, so that it needs no loop over the lanes for
/// an instruction that takes uniform registers.
void in_one_lane(Builder& k, const Val<bool>& is_the_warp, const Builder::Body& body) {
  k.if_(is_the_warp, [&] {
    Emitter& emitter = Emitter::of(k);
    const detail::Value is_elected = emitter.temporary(Type::Pred);
    ir::Operand result(Atom{Atom::Kind::Sink});
    result.second = emitter.atom({is_elected, {}});
    emitter.emit({}, "elect.sync", {result, detail::kAllLanes});
    k.if_(Val<bool>(is_elected), body);
  });
}

void meet(Builder& k, std::string_view how, const Val<u32>& barrier, int warpgroups,
          const Arg<bool>& when) {
  Emitter& emitter = Emitter::of(k);
  k.if_(when, [&] {
    emitter.emit(
        when.site, how,
        {emitter.atom(Arg<u32>(barrier)), Atom::integer(s64{warpgroups} * kWarpgroupSize)});
  });
}

}  // namespace

void Consumer::barrier() const { meet(*k_, "bar.sync", index_ + kFirstBarrier, 1, true); }

void Consumer::barrier_with_all() const {
  meet(*k_, "bar.sync", constant<u32>(kFirstBarrier + 2 * count()), count(), true);
}

Val<bool> Consumer::any(Arg<bool> condition) const {
  return k_->op<bool>({"bar.red.or.pred", condition.site}, index_ + kFirstBarrier, kWarpgroupSize,
                      Val<bool>(condition));
}

void Consumer::in_one_thread(const Builder::Body& body) const {
  in_one_lane(*k_, warp_ % 4 == 3, body);
}

void Consumer::await_turn(Arg<bool> when) const {
  meet(*k_, "bar.sync", index_ + (kFirstBarrier + count()), 2, when);
}

void Consumer::pass_turn(Arg<bool> when) const {
  const Val<u32> next = select(index_ == count() - 1, 0U, index_ + 1);
  meet(*k_, "bar.arrive", next + (kFirstBarrier + count()), 2, when);
}

void Roles::run(Builder& k, Site site) const {
  Emitter& emitter = Emitter::of(k);
  const int consumers = k.threads() / kWarpgroupSize - 1;
  if (consumers < 2 || consumers > 3 || k.block() != block(consumers))
    emitter.fail(site, "roles need a block of 384 or 512 threads along x, not {}", k.threads());
  if (!producer || !consumer) emitter.fail(site, "roles need both a producer and a consumer");
  if (emitter.current_block() != 0) emitter.fail(site, "roles cannot begin inside a block");

  // The pool is what the launch allocates, which may be less than the multiprocessor has.
  const auto in_steps = [](int registers) { return registers / kRegisterStep * kRegisterStep; };
  const int at_launch = in_steps(kRegistersPerSm / k.threads());
  if (producer_registers < kLeastRegisters || producer_registers > at_launch ||
      producer_registers % kRegisterStep != 0) {
    emitter.fail(site, "a producer has a multiple of 8 registers from {} to {}, not {}",
                 kLeastRegisters, at_launch, producer_registers);
  }
  const int consumer_registers = in_steps(at_launch + (at_launch - producer_registers) / consumers);
  k.min_blocks_per_sm(1, site);

  emitter.emit(site, "fence.mbarrier_init.release.cluster");
  k.cluster_blocks() > 1 ? k.cluster_barrier() : k.barrier();
  if (starts_early) k.await_earlier_kernel(site);

  // The shuffle shows the assembler that the value is the same throughout the warp.
  const Val<u32> warp = shuffle(Shuffle::Index, k.warp_index(), 0);
  k.if_(
      warp < 4,
      [&] {
        k.comment("The producer.");
        emitter.emit(site, "setmaxnreg.dec.sync.aligned.u32", {Atom::integer(producer_registers)});
        in_one_lane(k, warp == 0, producer);
        if (!issuer) return;
        k.comment("The issuer.");
        const Val<bool> is_first_block = k.cluster_rank() == 0;
        in_one_lane(k, is_first_block & (warp == 1), issuer);
      },
      [&] {
        k.comment("The consumers.");
        emitter.emit(site, "setmaxnreg.inc.sync.aligned.u32", {Atom::integer(consumer_registers)});
        consumer(Consumer(k, warp));
      });
}

}  // namespace ptxgen
