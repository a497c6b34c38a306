#include "cpu/residents.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace ptxgen::cpu {

std::optional<Residents::Turn> Residents::first(Sweep& sweep) {
  std::unique_lock lock(mutex_);
  return take(sweep, lock);
}

std::optional<Residents::Turn> Residents::next(Sweep& sweep, Turn turn,
                                               ClusterRunner::Outcome outcome) {
  using Outcome = ClusterRunner::Outcome;
  std::unique_lock lock(mutex_);
  if (outcome == Outcome::Done) {
    --resident_;
    if (!is_at_standstill()) stalls_ = 0;
    // A chain of waits that runs down the grid would otherwise take a whole sweep for each link.
    if (parked_.contains(turn.rank - 1)) sweep.next_rank = turn.rank - 1;
    begin_epoch();
    return take(sweep, lock);
  }
  if (outcome == Outcome::Spinning) {
    note_stall(turn);
  } else {
    // It may only be backing off between polls, so the others' stalls still count.
    sweep.epoch = 0;
    turn.epoch = epoch_;
    if (parked_.empty() && !is_at_standstill()) return turn;
  }
  const u64 rank = turn.rank;
  parked_.emplace(rank, std::move(turn));
  return take(sweep, lock);
}

std::optional<Residents::Turn> Residents::take(Sweep& sweep, std::unique_lock<std::mutex>& lock) {
  while (!is_at_standstill()) {
    if (const auto found = parked_.lower_bound(sweep.next_rank); found != parked_.end()) {
      Turn turn = std::move(parked_.extract(found).mapped());
      turn.epoch = epoch_;
      sweep.next_rank = turn.rank + 1;
      return turn;
    }
    if (begun_ < clusters_ && (resident_ < threads_ || admissions_ > 0)) {
      if (resident_++ >= threads_) --admissions_;
      sweep.next_rank = begun_ + 1;
      return Turn{begun_++, nullptr, epoch_};
    }
    if (parked_.empty()) return std::nullopt;
    sweep.next_rank = 0;
    if (std::exchange(sweep.epoch, epoch_) != epoch_) continue;
    // A whole sweep came to nothing, so what they wait for may be with a thread that has no core.
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  return std::nullopt;
}

std::optional<u64> Residents::cancel() {
  const std::scoped_lock lock(mutex_);
  return begun_ < clusters_ ? std::optional(begun_++) : std::nullopt;
}

void Residents::note_stall(Turn& turn) {
  if (turn.epoch != epoch_ || std::exchange(turn.stalled_in, epoch_) == epoch_) return;
  if (++stalled_ < resident_) return;
  if (can_admit()) {
    // Doubling keeps a barrier across the whole grid from taking quadratic time.
    admissions_ = std::min(resident_, most_ - std::max(resident_, threads_));
  } else {
    ++stalls_;
  }
  begin_epoch();
}

std::vector<ClusterRunner*> Residents::runners() const {
  std::vector<ClusterRunner*> all;
  all.reserve(parked_.size());
  for (const auto& [rank, turn] : parked_) all.push_back(turn.runner.get());
  return all;
}

void Residents::resume() {
  stalls_ = 0;
  patience_ *= 2;
}

void Residents::begin_epoch() {
  ++epoch_;
  stalled_ = 0;
}

}  // namespace ptxgen::cpu
