#include "cpu/standstill.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

namespace ptxgen::cpu {
namespace {

constexpr std::chrono::seconds kLongestBackoff{5};

}  // namespace

void Standstill::examine(Residents& residents, Profiler* profiler) {
  // A cluster may have ended while the threads were leaving.
  if (residents.can_admit()) return;
  const auto now = std::chrono::steady_clock::now();
  const bool has_waited_long = !residents.have_all_begun() && residency_.is_limited_by_card() &&
                               now - idle_since_.value_or(now) > kLongestBackoff;
  // Once no proof is needed, one round shows what each polls.
  const u64 rounds = has_waited_long ? 1 : residents.patience();
  bool is_proved = true;
  std::optional<Spin> all;
  for (ClusterRunner* runner : residents.runners()) {
    std::optional<Spin> spin = runner->find_spin(profiler, rounds);
    if (!spin) return idle_since_.reset();
    idle_since_ = idle_since_.value_or(now);
    is_proved &= spin->is_proved;
    if (!is_proved && !has_waited_long) return;
    if (spin->awaited.is_empty()) {
      fail_for_lack_of_writer(spin->poll, job_.cluster_blocks() > 1 ? "every thread of its cluster"
                                                                    : "every thread of its block");
    }
    all ? all->awaited.merge(std::move(spin->awaited)) : void(all = std::move(spin));
  }
  if (!all) return;

  const bool may_await_host = !job_.can_host_write || all->awaited.has_any(job_.can_host_write);
  if (residents.have_all_begun()) {
    if (!may_await_host) fail_for_lack_of_writer(all->poll, "every thread that is left");
  } else if (!residency_.is_limited_by_card()) {
    if (may_await_host) return;
    throw Unsupported(fmt::format(
        "{}: its blocks wait for others, but the interpreter has room for the registers and local "
        "memory of only {}",
        job_.code.entry->name, residency_.most() * job_.cluster_blocks()));
  } else if (!spin_) {
    spin_ = std::move(all);
    if (is_proved && !may_await_host) fail_for_lack_of_room(std::nullopt);
    residents.make_room(residency_.spare());
  }
}

Onlooker Standstill::onlooker() {
  if (!spin_ || has_host_answered_) return {};
  return [this](const Touch& touch, const Group& group) { check_latecomer(touch, group); };
}

void Standstill::check_latecomer(const Touch& touch, const Group& group) {
  if (!spin_ || touch.access == Access::Read || has_host_answered_) return;
  for (const unsigned lane : touch.lanes) {
    if (!spin_->awaited.overlaps(touch.pointers[lane], touch.bytes) ||
        !changes_memory(touch, group, lane))
      continue;
    if (spin_->awaited.is_unchanged()) fail_for_lack_of_room(Site::of(touch.step, group, lane));
    has_host_answered_ = true;
    return;
  }
}

void Standstill::fail_for_lack_of_room(const std::optional<Site>& writer) const {
  const u64 resident = residency_.most() * job_.cluster_blocks();
  Fault fault{rule::kBarrierDeadlock,
              fmt::format("deadlock, since it spins here, and every resident block waits too: the "
                          "card holds only {} of the grid's {} blocks at once",
                          resident, job_.launch.grid.volume())};
  if (writer) {
    fault.notes.push_back(
        {fmt::format("thread {} of block {} would write what they wait for here, but cannot begin",
                     text_of(writer->thread), text_of(writer->block)),
         writer->step});
  }
  fault.notes.push_back({residency_.explain()});
  fault.notes.push_back({fmt::format(
      "launch at most {} blocks, as a cooperative launch would require, or have a block wait only "
      "for those that took a ticket from an atomic counter before it",
      resident)});
  const Site& poll = spin_.value().poll;
  raise(fault, job_.module, *poll.step, poll.block, poll.thread);
}

void Standstill::fail_for_lack_of_writer(const Site& poll, const std::string& spinners) const {
  raise({rule::kBarrierDeadlock,
         fmt::format("deadlock, since it spins here on memory that nothing will change: {} spins "
                     "or waits",
                     spinners),
         {{"check the value that it waits for, that the flag or counter was reset, and that its "
           "writer neither exits first nor is a later kernel"}}},
        job_.module, *poll.step, poll.block, poll.thread);
}

}  // namespace ptxgen::cpu
